sources:
  - name: app
    schema: raw
    tables:
      - name: orders
        description: One row an order.
        config:
          event_time: order_date
          meta: {external_location: ../data/orders/*.csv}
        columns:
          - name: status
            data_tests:
              - accepted_values: {arguments: {values: [paid, refunded]}}
      - name: customers
        config:
          meta: {external_location: ../data/customers.csv}
      - name: never_read
