-- A day sees its 23, 24 or 25 hours of payments, and its month's rates.
select
    $date as day,
    count(*) as payments,
    count(rates.currency) as converted,
    coalesce(sum(round(amount * dollars, 2)), 0) as dollars
from payments
left join rates using (currency)
having count(*) > 0
