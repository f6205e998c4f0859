select order_date, category, count(*) as orders, sum(amount) as revenue
from {{ ref('order_lines') }}
group by 1, 2
