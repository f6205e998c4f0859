unit_tests:
  - name: the_amount_is_quantity_times_price
    model: order_lines
    given:
      - input: ref('orders')
        rows:
          - {order_id: 1, product_id: 1, quantity: 2, unit_price: 1.25, status: paid}
      - input: ref('products')
        rows:
          - {product_id: 1, category: tea}
    expect:
      rows:
        - {order_id: 1, category: tea, amount: 2.50}
  - name: an_unknown_product_has_no_line
    model: order_lines
    given:
      - input: ref('orders')
        rows:
          - {order_id: 1, product_id: 2, status: paid}
      - input: ref('products')
        rows:
          - {product_id: 1, category: tea}
    expect:
      rows: []
  - name: sales_are_summed_by_day_and_category
    model: daily_sales
    given:
      - input: ref('order_lines')
        rows:
          - {order_date: 2025-01-01, category: tea, amount: 2.50}
          - {order_date: 2025-01-01, category: tea, amount: 1.00}
          - {order_date: 2025-01-02, category: tea, amount: 4.00}
    expect:
      rows:
        - {order_date: 2025-01-01, orders: 2, revenue: 3.50}
        - {order_date: 2025-01-02, orders: 1, revenue: 4.00}
