{{ config(materialized='table', event_time=none) }}
select * from read_csv('{{ env_var("SHOP_YEAR") }}/products.csv')
