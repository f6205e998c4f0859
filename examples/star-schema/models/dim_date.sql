select
    strftime(day, '%Y%m%d')::int as date_key,
    day::date as date,
    year(day) as year,
    quarter(day) as quarter,
    month(day) as month,
    dayname(day) as weekday,
    isodow(day) >= 6 as is_weekend
from generate_series(date '{{ var("year") }}-01-01', date '{{ var("year") }}-12-31', interval 1 day) as days (day)
