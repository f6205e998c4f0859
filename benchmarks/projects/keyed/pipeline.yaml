name: keyed
start: 2025-01-01
sources:
  feed:
    path: feed/{date}.csv
    columns: {customer_id: bigint, name: text, amount: bigint}
models:
  customers: {kind: upsert, from: feed, key: customer_id}
  customer_history: {kind: scd2, from: feed, key: customer_id, feed: changes}
targets:
  - {type: duckdb, path: warehouse.duckdb}
