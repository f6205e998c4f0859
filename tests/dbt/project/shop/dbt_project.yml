name: shop
profile: shop
vars:
  factor: 1
models:
  shop:
    +materialized: table
    batches:
      +materialized: incremental
      +incremental_strategy: microbatch
      +event_time: order_date
      +batch_size: day
      +begin: "2025-01-01"
