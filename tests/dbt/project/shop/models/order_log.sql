{{ config(materialized='incremental', unique_key='order_id') }}
select order_id, order_date, '{{ env_var("SHOP_REGION", "north") }}' as region
from {{ source('app', 'orders') }}
{% if is_incremental() %}where order_date > (select max(order_date) from {{ this }}){% endif %}
