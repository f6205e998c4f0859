unit_tests:
  - name: revenue_is_quantity_times_price
    model: daily_sales
    given:
      - input: ref('orders')
        rows:
          - {order_date: 2026-01-10, quantity: 2, unit_price: 19.90, status: paid}
          - {order_date: 2026-01-10, quantity: 1, unit_price: 5.00, status: paid}
    expect:
      rows:
        - {order_date: 2026-01-10, orders: 2, revenue: 44.80}
