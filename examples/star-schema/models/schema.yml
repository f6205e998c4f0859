sources:
  - name: staging
    tables:
      - name: stg_orders
        description: One row for each line of an order, as the shop exports it.
        columns:
          - name: customer_id
            data_tests:
              - not_null
              - relationships:
                  arguments: {to: ref('dim_customer'), field: customer_id}
                  config: {severity: warn}

models:
  - name: dim_product
    description: The products on sale.
    columns:
      - name: product_key
        data_tests: [unique, not_null]
      - name: list_price
        description: The price before any discount.
  - name: dim_store
    columns:
      - name: store_key
        data_tests: [unique, not_null]
  - name: dim_date
    columns:
      - name: quarter
        data_tests:
          - accepted_values:
              arguments: {values: [1, 2, 3, 4], quote: false}
