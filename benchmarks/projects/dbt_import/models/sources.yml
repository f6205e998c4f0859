sources:
  - name: raw
    tables:
      - name: orders
        config:
          meta:
            formatter: template
            external_location: >-
              read_csv('{{ env_var("SHOP_YEAR") }}/orders/*.csv', header = true, auto_detect = false, columns = {
              'order_id': 'bigint', 'order_date': 'date', 'customer_id': 'integer', 'product_id': 'integer',
              'quantity': 'integer', 'unit_price': 'decimal(12,2)', 'status': 'text'})
      - name: products
        config:
          meta:
            external_location: "{{ env_var('SHOP_YEAR') }}/products.csv"
