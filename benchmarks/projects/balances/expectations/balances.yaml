expectations:
  - {type: expect_column_values_to_not_be_null, kwargs: {column: account}}
  - {type: expect_column_values_to_be_between, kwargs: {column: balance, min_value: 0}}
