select
    $date as month,
    count(*) as days,
    sum(nuovi_positivi) as new_cases,
    max(terapia_intensiva) as peak_intensive_care,
    arg_max(deceduti, day) as deaths_to_date
from daily_totals
group by all
