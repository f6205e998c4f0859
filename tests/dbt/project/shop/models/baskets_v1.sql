select list(n order by n) as sizes, sum(n // 2) as pairs from {{ ref('customer_totals') }} as renamed(id, n)
