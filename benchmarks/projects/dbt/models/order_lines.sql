select orders.order_id, orders.order_date, orders.customer_id, products.category,
    orders.quantity * orders.unit_price as amount
from (from {{ ref('orders') }}) as orders
join {{ ref('products') }} as products using (product_id)
where true
