MODEL (
  name shop.orders,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_date),
  audits (
    number_of_rows(threshold := 1),
    not_null(columns := (order_id)),
    unique_values(columns := (order_id)),
    accepted_range(column := quantity, min_v := 1, max_v := 100),
    accepted_values(column := status, is_in := ('paid', 'refunded'))
  )
);

select order_id::bigint, order_date::date, customer_id::integer, product_id::integer,
    quantity::integer, unit_price::decimal(12,2), status::text
from read_csv(@order_files(), header = true, auto_detect = false, columns = {
    'order_id': 'bigint', 'order_date': 'date', 'customer_id': 'integer', 'product_id': 'integer',
    'quantity': 'integer', 'unit_price': 'decimal(12,2)', 'status': 'text'
})
