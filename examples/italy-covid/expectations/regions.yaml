expectations:
  - type: expect_table_row_count_to_equal
    kwargs: {value: 21}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: codice_regione}
  - type: expect_column_values_to_be_unique
    kwargs: {column: codice_regione}
  # The publisher corrects earlier counts with a negative number, so this only warns.
  - type: expect_column_values_to_be_between
    kwargs: {column: nuovi_positivi, min_value: 0}
    severity: warning
  - type: expect_schema_to_be_unchanged
    severity: warning
