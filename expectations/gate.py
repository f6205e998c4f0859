"""The gate's entry points. Importing this module is cheap; `warm_up` pays for Great Expectations."""

from partita.core.checks import CheckResult, Verdict
from partita.core.period import PartitionKey
from partita.expectations.adapter import warm_up
from partita.jobs import DataTestJob, GateJob
from partita.storage.session import open_session

__all__ = ["unable_to_test", "validate_builds", "validate_data_tests", "warm_up"]


def validate_builds(job: GateJob, *, reduce: bool = True) -> list[Verdict]:
    """One verdict for each of the job's days, with one result for each check, both in order.

    Without `reduce`, per-value checks get every row of every day: the same results, more slowly.
    """
    if not job.table.suite.checks:
        return [Verdict(spec.period, ()) for spec in job.specs]
    warm_up()
    from partita.expectations.pushdown import run_check
    from partita.expectations.user_defined import run_user_check

    with open_session(job.context) as session:
        by_check = [
            (run_user_check if saved.get("type") in job.table.suite.code else run_check)(session, job, saved, reduce)
            for saved in job.table.suite.checks
        ]
    return [Verdict(spec.period, tuple(results)) for spec, *results in zip(job.specs, *by_check, strict=True)]


def validate_data_tests(job: DataTestJob) -> dict[PartitionKey, list[CheckResult]]:
    """For each of the job's subjects, one result for each test, in order."""
    warm_up()
    from partita.expectations.data_tests import run_data_tests

    with open_session(job.context) as session:
        return run_data_tests(session, job)


def unable_to_test(job: DataTestJob, error: Exception) -> dict[PartitionKey, list[CheckResult]]:
    warm_up()
    from partita.expectations.data_tests import unable_results

    return unable_results(job, error)
