snapshots:
  - name: customer_history
    relation: source('app', 'customers')
    config: {unique_key: id, strategy: timestamp, updated_at: updated_at}
  - name: city_history
    relation: ref('customers')
    config:
      unique_key: id
      strategy: check
      check_cols: [city]
      hard_deletes: invalidate
      snapshot_meta_column_names: {dbt_valid_to: until}
