"""The small pipeline that `partita init` writes."""

import json
import os
import re
from datetime import date
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.period import Period
from partita.pipeline.prefect_yaml import prefect_yaml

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
_GITIGNORE = ".partita/\n*.duckdb\n*.duckdb.wal\nreport.html\n__pycache__/\n.env\n"
_ORDERS_BY_DAY = (
    ("2,19.90,paid", "1,45.00,paid", "1,12.50,refunded"),
    ("3,12.50,paid", "1,19.90,paid", "2,45.00,paid"),
    ("1,45.00,refunded", "4,12.50,paid", "2,19.90,paid"),
)


def write_starter(folder: Path, today: date) -> list[Path]:
    """The files written. If one of them exists already, none is; a .gitignore that exists is kept."""
    files = {folder / name: text for name, text in _starter(_name_for(folder), today).items()}
    if not os.path.lexists(folder / ".gitignore"):
        files[folder / ".gitignore"] = _GITIGNORE
    for path in files:
        if os.path.lexists(path):
            raise UsageError(f"{path} exists already, so nothing was written", "Choose a new or empty folder.")
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            with path.open("x", encoding="utf-8") as stream:
                stream.write(text)
    except OSError as error:
        cause = f"cannot write {error.filename or folder}: {error.strerror}"
        raise UsageError(cause, "Choose a folder that you can write to.") from None
    return list(files)


def _name_for(folder: Path) -> str:
    return re.sub(r"\W+", "-", folder.resolve().name)[:60].strip("-") or "pipeline"


def _starter(name: str, today: date) -> dict[str, str]:
    days = [period.first_day for period in Period(today).preceding(len(_ORDERS_BY_DAY), "UTC")]
    # Some YAML readers would take a bare 2026, `no` or `null` for something other than a name.
    is_plain = name[0].isalpha() and name.lower() not in ("null", "true", "false", "yes", "no", "on", "off")
    spelled = name if is_plain else json.dumps(name, ensure_ascii=False)
    files = {
        "pipeline.yaml": _PIPELINE.format(name=spelled, start=days[0], end=days[-1]),
        "models/daily_sales.sql": _MODEL,
        "expectations/orders.json": _ORDERS_SUITE,
        "expectations/daily_sales.json": _SALES_SUITE,
        "prefect.yaml": prefect_yaml(name),
    }
    for number, (day, orders) in enumerate(zip(days, _ORDERS_BY_DAY, strict=True), 1):
        rows = "".join(f"{order_id},{day},{order}\n" for order_id, order in enumerate(orders, 100 * number + 1))
        files[f"data/orders/{day}.csv"] = f"order_id,order_date,quantity,unit_price,status\n{rows}"
    return files
