name: weather
start: 2026-03-01
end: 2026-03-04
sources:
  forecasts:
    path: data/{date}.csv
    columns:
      city: text
      forecast_date: date
      created_at: timestamptz
      high_celsius: decimal(4,1)
      rain_mm: decimal(5,1)
models:
  latest_forecast:
    kind: upsert
    from: forecasts
    key: [city, forecast_date]
    order_by: created_at
