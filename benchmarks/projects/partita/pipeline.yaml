name: shop-year
start: 2025-01-01
end: 2025-12-31
sources:
  orders:
    path: ${SHOP_YEAR}/orders/{date}.csv
    columns:
      order_id: bigint
      order_date: date
      customer_id: integer
      product_id: integer
      quantity: integer
      unit_price: decimal(12,2)
      status: text
  products:
    path: ${SHOP_YEAR}/products.csv
    columns:
      product_id: integer
      category: text
models:
  order_lines:
    kind: partitioned
  daily_sales:
    kind: partitioned
