select * from {{ ref('customer_totals') }} where items >= 100
