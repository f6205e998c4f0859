-- This counts refunded orders as revenue. README.md has the fix.
select order_date, count(*) as orders, sum(quantity * unit_price) as revenue
from orders
group by order_date
