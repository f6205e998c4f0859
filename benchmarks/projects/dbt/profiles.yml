shop:
  target: here
  outputs:
    here:
      type: duckdb
      path: warehouse.duckdb
      threads: 2
