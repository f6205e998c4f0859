select * from {{ ref('order_lines') }} where amount < 0
