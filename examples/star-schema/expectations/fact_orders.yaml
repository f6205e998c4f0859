expectations:
  - type: expect_compound_columns_to_be_unique
    kwargs: {column_list: [order_id, line]}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: customer_sk}
  - type: expect_column_values_to_exist_in
    kwargs: {column: product_key, table: dim_product, key: product_key}
  - type: expect_column_values_to_exist_in
    kwargs: {column: store_key, table: dim_store, key: store_key}
  - type: expect_query_to_return_no_rows
    kwargs:
      query: |
        select staged, built
        from (select sum(quantity * price - discount) as staged from stg_orders),
             (select sum(total) as built from fact_orders)
        where staged is distinct from built
