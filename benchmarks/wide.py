"""A wide pipeline: 50 small models over one source, for a month."""

from datetime import timedelta
from pathlib import Path

import yaml

from benchmarks.measuring import Project, Seconds
from benchmarks.peers import sqlmesh_project
from benchmarks.scenarios import serving, shop, timed
from benchmarks.workload import LAST_DAY, Workload, generate

WIDE = "50 small models"
_MODELS = 50
_SQL = "select order_date, {number} as model, sum(quantity * unit_price) as revenue from {orders} group by 1"
_HEADER = "MODEL (name shop.model_{number}, kind INCREMENTAL_BY_TIME_RANGE (time_column order_date));"


def with_serve(parent: Path, year: Workload) -> Seconds:
    month = _month(parent)
    project = _only_orders(shop(parent, month))
    settings = yaml.safe_load((project.folder / "pipeline.yaml").read_text())
    del settings["sources"]["products"]
    settings["models"] = {f"model_{number}": {"kind": "partitioned"} for number in range(_MODELS)}
    (project.folder / "pipeline.yaml").write_text(yaml.safe_dump(settings))
    for number in range(_MODELS):
        (project.folder / "models" / f"model_{number}.sql").write_text(_SQL.format(number=number, orders="orders"))
    with serving(project):
        seconds = timed(project, "run")
    project.require_revenue(_MODELS * month.revenue(), _all_models(""))
    return {WIDE: seconds}


def sqlmesh(parent: Path, year: Workload) -> Seconds:
    month = _month(parent)
    project = _only_orders(sqlmesh_project(parent, month))
    project.edit("config.yaml", "2025-01-01", str(month.first_day))
    project.edit("macros/order_files.py", "date(2025, 1, 1)", f"date.fromisoformat('{month.first_day}')")
    orders = "shop.orders where order_date between @start_date and @end_date"
    for number in range(_MODELS):
        text = f"{_HEADER}\n{_SQL}".format(number=number, orders=orders)
        (project.folder / "models" / f"model_{number}.sql").write_text(text)
    today = LAST_DAY + timedelta(1)
    seconds = project.time("sqlmesh", "plan", "--auto-apply", "--no-prompts", "--execution-time", today)
    project.require_revenue(_MODELS * month.revenue(), _all_models("shop."))
    return {WIDE: seconds}


def _month(parent: Path) -> Workload:
    return generate(parent, days=31, rows=1000)


def _only_orders(project: Project) -> Project:
    for path in (*project.folder.glob("models/*"), *project.folder.glob("expectations/*")):
        if path.stem != "orders":
            path.unlink()
    return project


def _all_models(schema: str) -> str:
    return f"({' union all '.join(f'select revenue from {schema}model_{number}' for number in range(_MODELS))})"
