"""The shop year as a dbt project of tables, built by dbt and by partita."""

import json
import shutil
from pathlib import Path

from benchmarks.measuring import PROJECTS, Project, Seconds
from benchmarks.scenarios import serving, timed
from benchmarks.workload import Workload

UNCHANGED = "dbt project: nothing changed"
EDITED = "dbt project: one model edited"
UNIT_TESTS = "dbt project: unit tests"
STARTS = "dbt project: starts of dbt with nothing changed"
_DBT = Path(__file__).parents[1] / ".tools/bin/dbt"
_UNIT_TESTS = 3


def with_serve(parent: Path, workload: Workload) -> Seconds:
    project = _project(parent, workload)
    project.environment["PREFECT_HOME"] = str(project.folder / ".prefect")
    project.edit("pipeline.yaml", "start: 2025-01-01", f"start: {workload.first_day}")
    counting, starts = project.folder / "counting_dbt", project.folder / "starts"
    counting.write_text(f'#!/bin/sh\necho >> "{starts}"\nexec "{_DBT}" "$@"\n')
    counting.chmod(0o755)
    with serving(project):
        project.run("partita", "run")
        starts.write_text("")
        found = {UNCHANGED: timed(project, "run"), STARTS: len(starts.read_text())}
        project.require_revenue(workload.revenue(), file="partita.duckdb")
        project.fix_refunds()
        found[EDITED] = timed(project, "run")
        project.require_revenue(workload.revenue(refunds=False), file="partita.duckdb")
    found[UNIT_TESTS] = timed(project, "test", "--json")
    _require_passed([test["passed"] for test in json.loads(project.output)["tests"]])
    return found


def dbt(parent: Path, workload: Workload) -> Seconds:
    project = _project(parent, workload)
    project.python = _DBT.resolve().with_name("python")
    project.run("dbt", "build")
    found = {UNCHANGED: project.time("dbt", "build")}
    project.require_revenue(workload.revenue())
    project.fix_refunds()
    found[EDITED] = project.time("dbt", "build")
    project.require_revenue(workload.revenue(refunds=False))
    found[UNIT_TESTS] = project.time("dbt", "test", "--select", "test_type:unit")
    results = json.loads((project.folder / "target/run_results.json").read_text())["results"]
    _require_passed([result["status"] == "pass" for result in results])
    return found


def _project(parent: Path, workload: Workload) -> Project:
    """It has the models and tests of the other dbt project, but reads its files as sources."""
    if not _DBT.exists():
        raise SystemExit(f"{_DBT} is absent: `make tools` installs it")
    project = Project.copy("dbt_import", parent, {"SHOP_YEAR": workload.folder})
    own = shutil.ignore_patterns("dbt_project.yml", "orders.sql", "products.sql")
    shutil.copytree(PROJECTS / "dbt", project.folder, ignore=own, dirs_exist_ok=True)
    return project


def _require_passed(verdicts: list[bool]) -> None:
    if verdicts != [True] * _UNIT_TESTS:
        raise SystemExit(f"{sum(verdicts)} of {len(verdicts)} unit tests passed, and the project has {_UNIT_TESTS}")
