select account, sum(balance) as balance
from (select account, balance from balances union all select account, amount from feed)
group by account
