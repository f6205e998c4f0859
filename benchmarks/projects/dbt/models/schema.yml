models:
  - name: orders
    columns:
      - name: order_id
        data_tests: [not_null, unique]
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [paid, refunded]
  - name: order_lines
    columns:
      - name: category
        data_tests: [not_null]
