expectations:
  # A currency with no rate must not drop out of the total.
  - type: expect_column_pair_values_to_be_equal
    kwargs: {column_A: payments, column_B: converted}
