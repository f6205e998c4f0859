"""The gate's entry points. Importing this module is cheap; `warm_up` pays for Great Expectations."""

from partita.expectations.startup import warm_up
from partita.jobs import GateJob
from partita.records import Verdict
from partita.storage.workbench import open_workbench

__all__ = ["judge", "warm_up"]


def judge(job: GateJob, *, reduce: bool = True) -> list[Verdict]:
    """One verdict for each of the job's days, with one result for each check, both in order.

    Without `reduce`, per-value checks get every row of every day: the same results, more slowly.
    """
    if not job.table.suite.checks:
        return [Verdict(day.day, ()) for day in job.days]
    warm_up()
    from partita.expectations.judging import judge_check

    with open_workbench(job.site) as bench:
        by_check = [judge_check(bench, job, saved, reduce) for saved in job.table.suite.checks]
    return [Verdict(day.day, tuple(results)) for day, *results in zip(job.days, *by_check, strict=True)]
