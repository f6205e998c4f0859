{{ config(materialized='view') }}
select {{ helpers.star(source('app', 'customers'), except=['email']) }}
from {{ source('app', 'customers') }}
where customers.id is not null
