MODEL (
  name shop.order_lines,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_date),
  audits (not_null(columns := (category)), accepted_range(column := amount, min_v := 0))
);

select orders.order_id, orders.order_date, orders.customer_id, products.category,
    orders.quantity * orders.unit_price as amount
from shop.orders as orders
join shop.products as products using (product_id)
where true and orders.order_date between @start_date and @end_date
