select distinct lower(category) as category from {{ ref('products') }}
