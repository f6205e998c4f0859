"""`init --from` on the shop year's files."""

import shutil
from pathlib import Path

from benchmarks.measuring import Project, Seconds, peak_memory
from benchmarks.scenarios import serving, timed
from benchmarks.workload import Workload

INIT = "init --from"
INIT_GIGABYTES = "init --from, GB"


def with_serve(parent: Path, workload: Workload) -> Seconds:
    """Only the run that checks what `init` wrote uses `serve`."""
    folder = parent / "inferred"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    project = Project.at(folder, {"PREFECT_HOME": folder / ".prefect"})
    with peak_memory() as peak:
        seconds = timed(project, "init", ".", "--from", workload.folder / "orders")
    with serving(project):
        project.run("partita", "run")
    project.require_sum("sum(quantity * unit_price) from orders", workload.revenue())
    project.require_sum("count(distinct order_date) from orders where typeof(order_date) = 'DATE'", workload.days)
    return {INIT: seconds, INIT_GIGABYTES: peak[0] / 10**9}
