"""What the report shows, as the engine hands it over."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.delivery import Part
from partita.pipeline.spec import Definition, PipelineSpec, Table
from partita.planning.status import PartitionState, PartitionStatus
from partita.registry.history import History, PastDecision

if TYPE_CHECKING:
    from partita.inspect.status import StatusRow

STATES = {
    PartitionState.FAILED: "the last try failed",
    PartitionState.HELD: "rolled back",
    PartitionState.MISSING: "never built",
    PartitionState.WAITING: "an input is missing or failed, or a delivery is not due yet",
    PartitionState.STALE: "its code or inputs have changed",
    PartitionState.UNCHECKED: "its suite has changed",
    PartitionState.PARTIAL: "more is to come",
    PartitionState.SKIPPED: "no delivery, or given up on",
    PartitionState.CLOSED: "its books are closed",
    PartitionState.CURRENT: "built or verified with today's code and inputs",
}
"""The most pressing first."""


class Cell(NamedTuple):
    """One partition."""

    row: "StatusRow"
    status: PartitionStatus
    build: Build | None
    """The published one."""
    checks: Sequence[CheckResult]
    blocked_checks: Sequence[CheckResult]
    """The verdict on a newer build that its gate held back."""
    files: Sequence[Part]
    new_files: Sequence[Part]
    """A delivery other than the one that is published."""
    decisions: Sequence[PastDecision]

    @property
    def is_flagged(self) -> bool:
        """Published although a check did not pass."""
        return not all(check.passed for check in self.checks)


@dataclass(frozen=True)
class TableView:
    table: Table
    inputs: Sequence[str]
    version: str
    """Of today's code."""
    definitions: Mapping[str, Definition]
    """By version, oldest first."""
    cells: Sequence[Cell]
    scan_error: str | None = None
    """Why its files could not be looked at."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def kind(self) -> str:
        return "source" if self.table.source else self.table.model.kind

    @cached_property
    def tally(self) -> dict[PartitionState, int]:
        """Partitions by state, the most pressing first."""
        counts = Counter(cell.status.state for cell in self.cells)
        return {state: counts[state] for state in STATES if counts[state]}

    @property
    def state(self) -> PartitionState:
        if self.scan_error:
            return PartitionState.FAILED
        return min(self.tally, key=lambda state: state is PartitionState.SKIPPED, default=PartitionState.MISSING)


@dataclass(frozen=True)
class Overview:
    pipeline: PipelineSpec
    now: datetime
    last_day: date
    tables: Sequence[TableView]
    """Each after its parents."""
    history: History
    """The newest runs, and every decision."""
