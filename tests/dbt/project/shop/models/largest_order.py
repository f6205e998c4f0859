def model(dbt, session):
    return dbt.ref("customer_totals").aggregate("max(items) // 2 as pairs")
