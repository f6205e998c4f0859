name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
models:
  shop:
    +materialized: incremental
    +incremental_strategy: microbatch
    +event_time: order_date
    +batch_size: day
    +begin: "2025-01-01"
