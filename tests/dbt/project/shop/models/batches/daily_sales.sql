select order_date, count(*) as orders, sum(amount) as revenue
from {{ ref('order_lines') }}
group by order_date
