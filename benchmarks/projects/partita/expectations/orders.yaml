expectations:
  - type: expect_table_row_count_to_be_between
    kwargs: {min_value: 1}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: order_id}
  - type: expect_column_values_to_be_unique
    kwargs: {column: order_id}
  - type: expect_column_values_to_be_between
    kwargs: {column: quantity, min_value: 1, max_value: 100}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: status, value_set: [paid, refunded]}
