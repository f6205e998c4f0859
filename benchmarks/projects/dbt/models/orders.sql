{% set day = model.batch.event_time_start.date() if model.batch else '*' %}
select *
from read_csv('{{ env_var("SHOP_YEAR") }}/orders/{{ day }}.csv', header = true, auto_detect = false, columns = {
    'order_id': 'bigint', 'order_date': 'date', 'customer_id': 'integer', 'product_id': 'integer',
    'quantity': 'integer', 'unit_price': 'decimal(12,2)', 'status': 'text'
})
