select orders.order_id, orders.order_date, orders.customer_id, products.category,
    orders.quantity * orders.unit_price as amount
from orders
join products using (product_id)
where true
