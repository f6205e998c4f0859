select $date as month, count(*) as days, sum(payments) as payments, sum(dollars) as dollars
from daily_totals
