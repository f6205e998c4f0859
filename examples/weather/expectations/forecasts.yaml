expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: created_at}
  - type: expect_column_values_to_be_between
    kwargs: {column: high_celsius, min_value: -60, max_value: 60}
  - type: expect_column_values_to_be_between
    kwargs: {column: rain_mm, min_value: 0}
