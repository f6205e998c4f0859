name: shop-year
start: 2025-01-01
end: 2025-12-31
dbt: {project: ., executable: ./counting_dbt}
sources:
  raw_orders:
    path: ${SHOP_YEAR}/orders/{date}.csv
    columns:
      order_id: bigint
      order_date: date
      customer_id: integer
      product_id: integer
      quantity: integer
      unit_price: decimal(12,2)
      status: text
  raw_products:
    path: ${SHOP_YEAR}/products.csv
    columns:
      product_id: integer
      category: text
targets:
  - {type: duckdb, path: partita.duckdb}
