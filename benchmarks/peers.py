"""The scenarios in the other tools. They cannot see a corrected file, so they are told which day to rebuild."""

from datetime import date, timedelta
from pathlib import Path

from benchmarks.measuring import Project, Seconds, peer_python
from benchmarks.workload import CORRECTED_DAY, CORRECTION, LAST_DAY, Workload

_DAY = timedelta(1)


def sqlmesh_project(parent: Path, workload: Workload) -> Project:
    project = Project.copy("sqlmesh", parent, {"SHOP_YEAR": workload.folder})
    project.python = peer_python(parent, "sqlmesh", "sqlmesh")
    return project


def sqlmesh(parent: Path, workload: Workload) -> Seconds:
    project = sqlmesh_project(parent, workload)

    def plan(today: date, *more: object) -> float:
        return project.time("sqlmesh", "plan", "--auto-apply", "--no-prompts", "--execution-time", today, *more)

    seconds = {"backfill": plan(LAST_DAY)}
    project.require_revenue(workload.revenue(LAST_DAY - _DAY), "shop.daily_sales")
    for scenario in ("new day", "nothing to do"):
        seconds[scenario] = project.time("sqlmesh", "run", "--end", LAST_DAY)
        project.require_revenue(workload.revenue(), "shop.daily_sales")
    with workload.corrected():
        one_day = "--start", CORRECTED_DAY, "--end", CORRECTED_DAY
        seconds["corrected day"] = plan(LAST_DAY + _DAY, "--restate-model", "shop.orders", *one_day)
        project.require_revenue(workload.revenue() + CORRECTION, "shop.daily_sales")
        project.fix_refunds()
        seconds["refund fix"] = plan(LAST_DAY + _DAY)
        project.require_revenue(workload.revenue(refunds=False) + CORRECTION, "shop.daily_sales")
    return seconds


def dbt(parent: Path, workload: Workload, microbatch: bool) -> Seconds:
    project = Project.copy("dbt", parent, {"SHOP_YEAR": workload.folder})
    project.python = peer_python(parent, "dbt", "dbt-core<1.12", "dbt-duckdb")
    if not microbatch:
        project.edit("dbt_project.yml", "+materialized: incremental", "+materialized: table")

    def build(first: date, last: date, *more: str) -> float:
        span = ["--event-time-start", first, "--event-time-end", last + _DAY] if microbatch else []
        return project.time("dbt", "build", "--profiles-dir", ".", *span, *more)

    seconds = {"backfill": build(workload.first_day, LAST_DAY - _DAY)}
    project.require_revenue(workload.revenue(LAST_DAY - _DAY * microbatch))
    seconds["new day"] = build(LAST_DAY, LAST_DAY)
    project.require_revenue(workload.revenue())
    with workload.corrected():
        seconds["corrected day"] = build(CORRECTED_DAY, CORRECTED_DAY)
        project.require_revenue(workload.revenue() + CORRECTION)
        project.fix_refunds()
        seconds["refund fix"] = build(workload.first_day, LAST_DAY, "--select", "order_lines+")
        project.require_revenue(workload.revenue(refunds=False) + CORRECTION)
    return seconds


def bare_duckdb(parent: Path, workload: Workload) -> Seconds:
    project = Project.copy("duckdb", parent, {"SHOP_YEAR": workload.folder})
    seconds = {"backfill": project.time("python", "floor.py")}
    project.require_revenue(workload.revenue(), "'sales-*.parquet'", ":memory:")
    return seconds
