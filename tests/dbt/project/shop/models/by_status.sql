pivot {{ source('app', 'orders') }} on status using sum(quantity) group by customer_id
