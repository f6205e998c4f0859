name: shop
timezone: Europe/Rome
start: 2026-01-10
end: 2026-01-11
sources:
  orders:
    path: data/orders/{date}.csv
    columns:
      order_id: bigint
      order_date: date
      quantity: int
      unit_price: decimal(12,2)
      status: text
models:
  daily_sales: {kind: partitioned}
targets:
  - {type: duckdb, path: warehouse.duckdb}
