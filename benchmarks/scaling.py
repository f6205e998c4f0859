"""How partita's time and memory grow with rows, history and tables."""

from datetime import timedelta
from pathlib import Path
from statistics import median

from benchmarks.measuring import Seconds, peak_memory
from benchmarks.scenarios import backfill, serving, shop, timed
from benchmarks.workload import LAST_DAY, Workload

_GIGABYTE = 10**9


def backfill_with_memory(parent: Path, workload: Workload) -> tuple[float, float]:
    """Seconds, and gigabytes in the largest process."""
    project = shop(parent, workload)
    with serving(project), peak_memory() as peak:
        return backfill(project, workload), peak[0] / _GIGABYTE


def new_day(parent: Path, workload: Workload, repeats: int) -> Seconds:
    """The medians over the last few days, each added by a plain run that another then follows."""
    project, end, samples = shop(parent, workload), LAST_DAY, []
    with serving(project):
        backfill(project, workload, days_left=repeats)
        for left in reversed(range(repeats)):
            project.edit("pipeline.yaml", f"end: {end}", f"end: {LAST_DAY - timedelta(left)}")
            end = LAST_DAY - timedelta(left)
            samples.append((timed(project, "run"), timed(project, "run")))
            project.require_revenue(workload.revenue(end))
    return dict(zip(("new day", "nothing to do"), map(median, zip(*samples, strict=True)), strict=True))
