name: month-end
timezone: Europe/Rome
start: 2026-03-28
end: 2026-04-02
sources:
  payments:
    path: data/payments.csv
    every: hour
    date_column: paid_at
    missing: skip  # most hours have no payment
    key: payment_id
    columns:
      payment_id: int
      paid_at: timestamptz
      currency: text
      amount: decimal(12,2)
  rates:
    path: data/rates/{date:%Y-%m}.csv
    every: month
    key: [_partition, currency]
    columns:
      currency: text
      dollars: decimal(10,4)
models:
  daily_totals: {kind: partitioned, key: day}
  monthly_close: {kind: partitioned, every: month, key: month}
