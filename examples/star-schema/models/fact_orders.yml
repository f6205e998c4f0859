unit_tests:
  - name: an_order_finds_the_customer_of_its_day
    model: fact_orders
    given:
      - input: ref('stg_orders')
        rows:
          - {order_id: 1, order_date: 2026-02-03, customer_id: 7, quantity: 2, price: 10.00, discount: 1.50}
          - {order_id: 2, order_date: 2026-02-03, customer_id: 8, quantity: 1, price: 10.00, discount: 0}
      - input: ref('dim_customer')
        rows:
          - {sk: in_rome, customer_id: 7, valid_from: 2026-02-01, valid_to: 2026-02-02}
          - {sk: in_milan, customer_id: 7, valid_from: 2026-02-03, valid_to: 9999-12-31}
    expect:
      rows:
        - {order_id: 1, customer_sk: in_milan, total: 18.50}
        - {order_id: 2, customer_sk: null, total: 10.00}
