"""The small pipeline that `partita init` writes when it is given no data."""

from datetime import date
from pathlib import Path

from partita.core.period import Period
from partita.starter.folder import name_for, write_pipeline, yaml_text

_PIPELINE = """\
name: {name}
timezone: UTC
start: {start}
end: {end}  # Remove this once a file arrives each day.
# schedule: "30 6 * * *"  # A cron line, for `partita serve`.

sources:
  orders:
    path: data/orders/{{date}}.csv
    columns:
      order_id: bigint
      order_date: date
      quantity: int
      unit_price: decimal(12,2)
      status: text

models:
  daily_sales: {{kind: partitioned}}

targets:
  - {{type: duckdb, path: warehouse.duckdb}}
"""
_MODEL = """\
-- Runs once a day, and sees that day of `orders`. Edit it, then try `partita reprocess --dry-run`.
select order_date, count(*) as orders, sum(quantity * unit_price) as revenue
from orders
where status = 'paid'
group by order_date
"""
_UNIT_TEST = """\
# `partita test` runs the model on these rows.
unit_tests:
  - name: refunds_are_no_revenue
    model: daily_sales
    given:
      - input: ref('orders')
        rows:
          - {quantity: 2, unit_price: 19.90, status: paid}
          - {quantity: 1, unit_price: 12.50, status: refunded}
    expect:
      rows:
        - {orders: 1, revenue: 39.80}
"""
_ORDERS_SUITE = """\
{"expectations": [
  {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "order_id"}},
  {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "order_id"}},
  {"type": "expect_column_values_to_be_between", "kwargs": {"column": "quantity", "min_value": 1}}
]}
"""
_SALES_SUITE = """\
{"expectations": [
  {"type": "expect_column_values_to_be_between", "kwargs": {"column": "revenue", "min_value": 0}}
]}
"""
_ORDERS_BY_DAY = (
    ("2,19.90,paid", "1,45.00,paid", "1,12.50,refunded"),
    ("3,12.50,paid", "1,19.90,paid", "2,45.00,paid"),
    ("1,45.00,refunded", "4,12.50,paid", "2,19.90,paid"),
)


def write_starter(folder: Path, today: date) -> list[Path]:
    days = [period.first_day for period in Period(today).preceding(len(_ORDERS_BY_DAY), "UTC")]
    files = {
        "pipeline.yaml": _PIPELINE.format(name=yaml_text(name_for(folder)), start=days[0], end=days[-1]),
        "models/daily_sales.sql": _MODEL,
        "models/daily_sales.yml": _UNIT_TEST,
        "expectations/orders.json": _ORDERS_SUITE,
        "expectations/daily_sales.json": _SALES_SUITE,
    }
    for number, (day, orders) in enumerate(zip(days, _ORDERS_BY_DAY, strict=True), 1):
        rows = "".join(f"{order_id},{day},{order}\n" for order_id, order in enumerate(orders, 100 * number + 1))
        files[f"data/orders/{day}.csv"] = f"order_id,order_date,quantity,unit_price,status\n{rows}"
    return write_pipeline(folder, files)
