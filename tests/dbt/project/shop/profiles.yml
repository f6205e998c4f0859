shop:
  target: prod
  outputs:
    prod: {type: duckdb, path: ../dbt.duckdb, settings: {TimeZone: UTC}}
