expectations:
  - type: expect_column_values_to_be_between
    kwargs: {column: revenue, min_value: 0}
