select avg(unit_price)::decimal(9,1) as price, product_id from {{ source('app', 'orders') }} group by product_id
