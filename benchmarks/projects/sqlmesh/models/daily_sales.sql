MODEL (
  name shop.daily_sales,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_date),
  audits (accepted_range(column := revenue, min_v := 0))
);

select order_date, category, count(*) as orders, sum(amount) as revenue
from shop.order_lines
where order_date between @start_date and @end_date
group by 1, 2
