"""Branch, diff and publish in partita, and the nearest commands in SQLMesh."""

import json
import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from benchmarks.measuring import Project, Seconds, peak_memory
from benchmarks.peers import sqlmesh_project
from benchmarks.scenarios import serving, shop, timed
from benchmarks.workload import LAST_DAY, Workload

EMPTY_BRANCH = "empty branch"
PUBLISH = "publish"
DIFF = "diff of every row"
FILES_WRITTEN = "empty branch: data files written"
REBUILT = "publish: partitions rebuilt"
DIFF_GIGABYTES = "diff of every row: GB"
_EVERY_ROW = "models/order_lines.sql", " as amount", " + 1 as amount"


def with_serve(parent: Path, workload: Workload) -> Seconds:
    project = shop(parent, workload)
    project.edit("pipeline.yaml", "  order_lines:\n", "  order_lines:\n    key: order_id\n")
    with serving(project):
        project.run("partita", "run")
        files = _data_files(project)
        found = {EMPTY_BRANCH: timed(project, "reprocess", "--branch", "empty")}
        found[FILES_WRITTEN] = len(_data_files(project) - files)
        file, old, new = _EVERY_ROW
        project.edit(file, old, new)
        project.run("partita", "reprocess", "--branch", "every-row")
        project.edit(file, new, old)
        project.fix_refunds()
        project.run("partita", "reprocess", "--branch", "fix")
        project.require_revenue(workload.revenue())
        found[PUBLISH] = timed(project, "publish", "fix")
        found[REBUILT] = _rebuilt_by_publish(project)
        project.require_revenue(workload.revenue(refunds=False))
    # The diff needs no server, whose workers' memory would count as its own.
    with peak_memory() as peak:
        found[DIFF] = timed(project, "diff", "every-row", "--select", "order_lines", "--json")
    [table] = json.loads(project.output)["tables"]
    _require_every_row(table["changed"], workload)
    return found | {DIFF_GIGABYTES: peak[0] / 10**9}


def sqlmesh(parent: Path, workload: Workload) -> Seconds:
    project = sqlmesh_project(parent, workload)
    plan = "--auto-apply", "--no-prompts", "--execution-time", LAST_DAY + timedelta(1)
    project.run("sqlmesh", "plan", *plan)
    found = {"nothing to do": project.time("sqlmesh", "run", "--end", LAST_DAY)}
    project.edit(*_EVERY_ROW)
    project.run("sqlmesh", "plan", "dev", *plan, "--start", workload.first_day)
    found[DIFF] = project.time("sqlmesh", "table_diff", "prod:dev", "shop.order_lines", "--on", "order_id")
    changed = re.search(r"PARTIAL MATCH: (\d+)", project.output)
    _require_every_row(int(changed[1]) if changed else 0, workload)
    return found


def _data_files(project: Project) -> set[Path]:
    return {path for area in ("raw", "builds") for path in project.folder.glob(f".partita/store/{area}/*/*")}


def _rebuilt_by_publish(project: Project) -> int:
    """A build that is reused is recorded again with the time that it first took."""
    publishes = "select run_id from run where command = 'publish'"
    builds = "select table_name, day, seconds from build where run_id"
    with closing(sqlite3.connect(project.folder / ".partita/registry.db")) as registry:
        return len(registry.execute(f"{builds} in ({publishes}) except {builds} not in ({publishes})").fetchall())


def _require_every_row(changed: int, workload: Workload) -> None:
    if changed != workload.days * workload.rows:
        raise SystemExit(f"the diff has {changed:,} changed rows, and the table {workload.days * workload.rows:,}")
