"""The gate's entry points. Importing this module is cheap; `warm_up` pays for Great Expectations."""

from dataclasses import replace

from partita.core.checks import CheckResult, Verdict
from partita.core.period import PartitionKey
from partita.expectations.adapter import warm_up
from partita.jobs import DataTestJob, GateJob, GateSpec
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
    from partita.expectations.replaced_rows import find_replaced, for_each_row
    from partita.expectations.user_defined import run_user_check

    with open_session(job.context) as session:
        by_check = [
            (run_user_check if saved.get("type") in job.table.suite.code else run_check)(session, job, saved, reduce)
            for saved in job.table.suite.checks
        ]
        rows = job.specs[0].replaced if job.specs and any(map(for_each_row, job.table.suite.checks)) else None
        if rows and (replaced := find_replaced(session, rows)):
            on_replaced = replace(job, specs=(GateSpec(replaced.build),))
            for saved, results in zip(job.table.suite.checks, by_check, strict=True):
                if (per_row := for_each_row(saved)) and saved.get("type") not in job.table.suite.code:
                    [found] = run_check(replaced.session, on_replaced, per_row, reduce)
                    results[0] = replaced.verdict(results[0], found)
    return [Verdict(spec.period, tuple(results)) for spec, *results in zip(job.specs, *by_check, strict=True)]


def validate_data_tests(job: DataTestJob) -> dict[PartitionKey, list[CheckResult]]:
    """For each of the job's subjects, one result for each test, in order."""
    warm_up()
    from partita.expectations.data_tests import run_data_tests
    from partita.expectations.replaced_rows import find_replaced, tests_each_row

    with open_session(job.context) as session:
        results = run_data_tests(session, job)
        numbers = [number for number, test in enumerate(job.tests) if tests_each_row(test)]
        if numbers and job.replaced and (replaced := find_replaced(session, job.replaced)):
            tests = tuple(job.tests[number] for number in numbers)
            found = run_data_tests(replaced.session, job._replace(tests=tests, builds=(replaced.build,)))
            for number, each in zip(numbers, found[None], strict=True):
                results[None][number] = replaced.verdict(results[None][number], each)
        return results


def unable_to_test(job: DataTestJob, error: Exception) -> dict[PartitionKey, list[CheckResult]]:
    warm_up()
    from partita.expectations.data_tests import unable_results

    return unable_results(job, error)
