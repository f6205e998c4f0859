models:
  - name: order_lines
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: amount
        data_tests:
          - helpers.at_least: {arguments: {least: 0}}
  - name: daily_sales
    description: One row a day.
    columns:
      - name: revenue
        description: "{{ doc('revenue') }}"
        data_tests:
          - helpers.at_least: {arguments: {least: 5}, config: {severity: warn}}
  - name: order_log
    columns:
      - name: order_id
        data_tests:
          - relationships: {arguments: {to: ref('order_lines'), field: order_id}}
  - name: prices
    config:
      contract: {enforced: true}
    columns:
      - {name: product_id, data_type: bigint, constraints: [{type: primary_key}]}
      - {name: price, data_type: "decimal(9,1)"}
  - name: baskets
    versions: [{v: 1}, {v: 2}]
    columns:
      - {name: pairs, data_tests: [not_null]}

unit_tests:
  - name: an_odd_item_is_no_pair
    model: baskets
    versions: {include: [1]}
    given:
      - input: ref('customer_totals')
        rows:
          - {customer_id: 1, items: 3}
    expect:
      rows:
        - {pairs: 1}
  - name: the_factor_scales_the_amount
    model: order_lines
    overrides:
      vars: {factor: 10}
      macros: {is_incremental: false}
    given:
      - input: source('app', 'orders')
        format: sql
        rows: select 1 as order_id, null as order_date, 1 as product_id, 2 as quantity, 1.5 as unit_price
      - input: ref('products')
        format: csv
        rows: |
          product_id,category
          1,tea
    expect:
      rows:
        - {order_id: 1, category: tea, amount: 30}
  - name: items_are_summed
    model: customer_totals
    given:
      - input: ref('paid_orders')
        format: sql
        rows: select 1 as customer_id, unnest([2, 3]) as quantity
      - input: ref('customers')
        rows:
          - {id: 1, city: Rome}
    expect:
      rows:
        - {city: Rome, items: 5}
