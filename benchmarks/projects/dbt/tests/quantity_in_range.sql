select * from {{ ref('orders') }} where quantity < 1 or quantity > 100
