-- The CTE has the name of the table that the next one reads.
with customers as (select customer_id, sum(quantity) as items from {{ ref('paid_orders') }} group by 1),
cities as (select id as customer_id, city from {{ ref('customers') }})
select * from customers join cities using (customer_id)
