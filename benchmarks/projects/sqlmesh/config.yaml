gateways:
  here:
    connection:
      type: duckdb
      database: warehouse.duckdb
default_gateway: here
model_defaults:
  dialect: duckdb
  start: "2025-01-01"
variables:
  data: "{{ env_var('SHOP_YEAR') }}"
