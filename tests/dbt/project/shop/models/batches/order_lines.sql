select o.order_id, o.order_date, category, {{ amount() }} as amount
from (from {{ source('app', 'orders') }}) o
join {{ ref('products') }} using (product_id)
