"""What the report shows, as the engine hands it over."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from partita.pipeline.values import Definition, Pipeline, Table
from partita.planning.facts import Build
from partita.planning.standing import Standing, State
from partita.records import CheckResult, Part
from partita.registry.history import History, PastDecision

if TYPE_CHECKING:
    from partita.engine.inspection import StatusRow

STATES = {
    State.FAILED: "the last try failed",
    State.HELD: "rolled back",
    State.MISSING: "never built",
    State.WAITING: "an input is missing or failed",
    State.STALE: "its code or inputs have changed",
    State.UNCHECKED: "its suite has changed",
    State.SKIPPED: "no delivery, or given up on",
    State.CURRENT: "built or verified with today's code and inputs",
}
"""The most pressing first."""


class Cell(NamedTuple):
    """One partition."""

    row: "StatusRow"
    standing: Standing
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
    unsurveyed: str | None = None
    """Why its files could not be looked at."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def kind(self) -> str:
        return "source" if self.table.source else self.table.model.kind

    @cached_property
    def tally(self) -> dict[State, int]:
        """Partitions by state, the most pressing first."""
        counts = Counter(cell.standing.state for cell in self.cells)
        return {state: counts[state] for state in STATES if counts[state]}

    @property
    def state(self) -> State:
        if self.unsurveyed:
            return State.FAILED
        return min(self.tally, key=lambda state: state is State.SKIPPED, default=State.MISSING)


@dataclass(frozen=True)
class Overview:
    pipeline: Pipeline
    now: datetime
    tables: Sequence[TableView]
    """Each after its parents."""
    history: History
    """The newest runs, and every decision."""
