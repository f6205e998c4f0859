"""What one check found on one day."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from partita.core.checks import CheckResult, FailingRow
from partita.expectations.checks import severity_of, subject_of
from partita.expectations.messages import counted
from partita.expectations.rows import Scope
from partita.jobs import GateJob


class Finding(NamedTuple):
    passed: bool
    observed: str
    examples: tuple[str, ...] = ()
    failing_rows: tuple[FailingRow, ...] = ()


def check_results(
    job: GateJob, saved: Mapping[str, Any], expected: str, findings: Iterable[Finding | str]
) -> list[CheckResult]:
    """One for each of the job's days. Text says why the check could not run, which blocks at any severity."""
    severity = severity_of(saved)
    result = partial(CheckResult, str(saved.get("type")), subject_of(saved), severity)
    return [
        result(False, True, spec.file.rows, expected, found)
        if isinstance(found, str)
        else result(found.passed, not found.passed and severity == "critical", spec.file.rows, expected, *found[1:])
        for spec, found in zip(job.specs, findings, strict=True)
    ]


def rows_seen(scope: Scope, count: int) -> str:
    return counted(count, "matching row" if scope.check.condition else "row")


def failures_among(scope: Scope, failures: int, count: int) -> str:
    return f"{failures:,} of {rows_seen(scope, count)} failed" if count else f"saw {rows_seen(scope, 0)}"
