"""What a gate found."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from partita.core.period import PartitionKey

UNABLE = "could not run"
"""How `observed` starts for a check that gave no verdict."""
HAS_ROWS = "delivery_has_rows"
HAS_NO_COPIES = "delivery_has_no_copies"
IS_NOT_CUT_SHORT = "delivery_is_not_cut_short"
BUILT_IN_CHECKS = (HAS_ROWS, HAS_NO_COPIES, IS_NOT_CUT_SHORT)
"""Every source has these, with or without a suite."""
WITH_REPLACED = "+replaced"
"""Ends the `others` of a verdict that also covers an upsert's replaced rows."""
_ON_PART = ":partial"


class VerdictKey(NamedTuple):
    """What a verdict holds for. The registry keeps it as text."""

    suite: str
    """The suite's digest."""
    others: str = ""
    """A digest of the rows of other tables that the checks saw."""
    is_short: bool = False
    """They saw part of a period, so the whole period is checked again."""

    def __str__(self) -> str:
        return self.suite + (self.others and f":{self.others}") + (_ON_PART if self.is_short else "")

    @classmethod
    def parse(cls, text: str) -> Self:
        suite, _, others = text.removesuffix(_ON_PART).partition(":")
        return cls(suite, others, text.endswith(_ON_PART))


@dataclass(frozen=True)
class FailingRow:
    position: int
    """In the build's file, from 0."""
    values: str
    """Its key and the checked columns, as `order_id=7, amount=NULL`."""
    place: str = ""
    """For a source, where it was delivered, as `orders.csv:42`."""

    def __str__(self) -> str:
        return f"{self.place}: {self.values}" if self.place else self.values


@dataclass(frozen=True)
class CheckResult:
    check: str
    column: str | None
    severity: str
    passed: bool
    blocks: bool
    """It did not pass, and is either critical or could not run."""
    rows: int
    """How many rows the partition had."""
    expected: str
    observed: str
    examples: tuple[str, ...] = ()
    failing_rows: tuple[FailingRow, ...] = ()
    """The first few, if it failed and is about rows."""

    def __str__(self) -> str:
        subject = f"{self.check}({self.column})" if self.column else self.check
        expected = f"expected {self.expected}; " if self.expected else ""
        examples = f", such as {', '.join(self.examples)}" if self.examples else ""
        rows = "".join(f"\n    at {row}" for row in self.failing_rows)
        return f"{subject}: {expected}{self.observed}{examples}{rows}"


@dataclass(frozen=True)
class Verdict:
    """The result of each check of a suite on one partition."""

    period: PartitionKey
    results: tuple[CheckResult, ...]
