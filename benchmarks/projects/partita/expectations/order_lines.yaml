expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: category}
  - type: expect_column_values_to_be_between
    kwargs: {column: amount, min_value: 0}
