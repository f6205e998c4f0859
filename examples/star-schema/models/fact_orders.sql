select
    o.order_id,
    o.line,
    strftime(o.order_date, '%Y%m%d')::int as date_key,
    c.sk as customer_sk,
    o.store_id as store_key,
    o.product_id as product_key,
    o.quantity,
    o.price,
    o.discount,
    o.quantity * o.price - o.discount as total
from stg_orders as o
-- A left join, so that an order with no customer fails a check and is not lost.
left join dim_customer as c
    on c.customer_id = o.customer_id and o.order_date between c.valid_from and c.valid_to
