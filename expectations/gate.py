"""The gate's entry points. Importing this module is cheap; `warm_up` pays for Great Expectations."""

from dataclasses import replace
from functools import cache, partial

from partita.core.checks import CheckResult, Verdict
from partita.core.period import PartitionKey
from partita.expectations.adapter import warm_up
from partita.jobs import DataTestJob, GateJob, GateSpec
from partita.pipeline.check_types import for_each_row
from partita.pipeline.spec import DataTestKind
from partita.storage.session import open_session

__all__ = ["unable_to_test", "validate_builds", "validate_data_tests", "warm_up"]


def validate_builds(job: GateJob, *, reduce: bool = True) -> list[Verdict]:
    """One verdict for each of the job's days, with one result for each check, both in order.

    Without `reduce`, per-value checks get every row of every day: the same results, more slowly.
    """
    if not job.table.suite.checks:
        return [Verdict(spec.period, ()) for spec in job.specs]
    warm_up()
    from partita.expectations.past_repeats import is_unique_check, repeats_for_check
    from partita.expectations.pushdown import run_check
    from partita.expectations.replaced_rows import find_replaced
    from partita.expectations.user_defined import run_user_check

    with open_session(job.context) as session:
        by_check = [
            (run_user_check if saved.get("type") in job.table.suite.code else run_check)(session, job, saved, reduce)
            for saved in job.table.suite.checks
        ]
        if job.specs and (rows := job.specs[0].replaced):
            replaced = cache(partial(find_replaced, session, rows))
            for saved, results in zip(job.table.suite.checks, by_check, strict=True):
                if saved.get("type") in job.table.suite.code or not results[0].passed:
                    continue
                if is_unique_check(saved):
                    check, past = dict(saved), repeats_for_check(session, job.table, saved, rows)
                else:
                    check = for_each_row(saved) or {}
                    past = replaced() if check else None
                if past:
                    [found] = run_check(past.session, replace(job, specs=(GateSpec(past.build),)), check, reduce)
                    results[0] = past.verdict(results[0], found)
    return [Verdict(spec.period, tuple(results)) for spec, *results in zip(job.specs, *by_check, strict=True)]


def validate_data_tests(job: DataTestJob) -> dict[PartitionKey, list[CheckResult]]:
    """For each of the job's subjects, one result for each test, in order."""
    warm_up()
    from partita.expectations.data_tests import run_data_tests
    from partita.expectations.past_repeats import repeats_for_test
    from partita.expectations.replaced_rows import find_replaced

    with open_session(job.context) as session:
        results = run_data_tests(session, job)
        if rows := job.replaced:
            replaced = cache(partial(find_replaced, session, rows))
            for number, test in enumerate(job.tests):
                if test.has_thresholds or not results[None][number].passed:
                    continue
                if test.kind is DataTestKind.UNIQUE:
                    past = repeats_for_test(session, job, test, rows)
                else:
                    past = replaced() if test.kind in (DataTestKind.NOT_NULL, DataTestKind.ACCEPTED_VALUES) else None
                if past:
                    [found] = run_data_tests(past.session, job._replace(tests=(test,), builds=(past.build,)))[None]
                    results[None][number] = past.verdict(results[None][number], found)
        return results


def unable_to_test(job: DataTestJob, error: Exception) -> dict[PartitionKey, list[CheckResult]]:
    warm_up()
    from partita.expectations.data_tests import unable_results

    return unable_results(job, error)
