select sizes[-1] // 2 as pairs from {{ ref('baskets', v=1) }}
