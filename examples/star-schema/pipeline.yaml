name: star-schema
start: 2026-02-01
end: 2026-02-08
sources:
  stg_customers:  # every customer on the first day, then only those who changed
    path: data/customers/{date}.csv
    missing: skip
    columns: {customer_id: int, name: text, city: text, segment: text}
  stg_products:
    path: data/products.csv
    columns: {product_id: int, name: text, category: text, list_price: "decimal(10,2)"}
  stg_stores:
    path: data/stores.csv
    columns: {store_id: int, name: text, region: text}
  stg_orders:
    path: data/orders.csv
    date_column: order_date
    columns:
      order_id: int
      line: int
      order_date: date
      customer_id: int
      store_id: int
      product_id: int
      quantity: int
      price: decimal(10,2)
      discount: decimal(10,2)
models:
  dim_customer:
    kind: scd2
    from: stg_customers
    key: customer_id
    feed: changes
    valid_to: inclusive
  fact_orders: {kind: partitioned}
vars:
  year: 2026
