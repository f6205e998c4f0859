"""How partita's time and memory grow with rows, history and tables."""

import json
from datetime import timedelta
from pathlib import Path
from statistics import median

import yaml

from benchmarks.measuring import peak_memory
from benchmarks.scenarios import backfill, serving, shop, timed
from benchmarks.workload import LAST_DAY, Workload, generate

_GIGABYTE = 10**9


def backfill_with_memory(parent: Path, workload: Workload) -> tuple[float, float]:
    """Seconds, and gigabytes in the largest process."""
    project = shop(parent, workload)
    with serving(project), peak_memory() as peak:
        return backfill(project, workload), peak[0] / _GIGABYTE


def new_day(parent: Path, workload: Workload, repeats: int) -> float:
    """The median over the last few days, each added by a plain run."""
    project, end, seconds = shop(parent, workload), LAST_DAY, []
    with serving(project):
        backfill(project, workload, days_left=repeats)
        for left in reversed(range(repeats)):
            project.edit("pipeline.yaml", f"end: {end}", f"end: {LAST_DAY - timedelta(left)}")
            end = LAST_DAY - timedelta(left)
            seconds.append(timed(project, "run"))
            project.require_revenue(workload.revenue(end))
    return median(seconds)


def status_of_many_tables(parent: Path, repeats: int) -> float:
    """50 tables over 3 years: 10 sources, each followed by a chain of 4 models. Rows do not matter to `status`."""
    workload = generate(parent, days=1095, rows=2)
    project = shop(parent, workload)
    settings = yaml.safe_load((project.folder / "pipeline.yaml").read_text())
    for path in project.folder.glob("*/*.*"):
        path.unlink()
    settings["sources"] = {f"table_{chain}_0": settings["sources"]["orders"] for chain in range(10)}
    settings["models"] = {}
    for chain in range(10):
        for link in range(1, 5):
            settings["models"][f"table_{chain}_{link}"] = {"kind": "partitioned"}
            sql = f"select order_id, quantity + 1 as quantity from table_{chain}_{link - 1}"
            (project.folder / "models" / f"table_{chain}_{link}.sql").write_text(sql)
    (project.folder / "pipeline.yaml").write_text(yaml.safe_dump(settings))
    with serving(project):
        project.run("partita", "run")
    states = [row["state"] for row in json.loads(project.run("partita", "status", "--json"))["partitions"]]
    if states != ["current"] * 50 * workload.days:
        raise SystemExit("the 50 tables are not all current")
    return median(timed(project, "status") for _ in range(repeats))
