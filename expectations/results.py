"""What one check found on one day."""

from typing import NamedTuple

from partita.expectations.messages import counted
from partita.expectations.rows import Scope


class Finding(NamedTuple):
    passed: bool
    observed: str
    examples: tuple[str, ...] = ()


def rows_seen(scope: Scope, count: int) -> str:
    return counted(count, "matching row" if scope.check.condition else "row")


def failures_among(scope: Scope, failures: int, count: int) -> str:
    return f"{failures:,} of {rows_seen(scope, count)} failed" if count else f"saw {rows_seen(scope, 0)}"
