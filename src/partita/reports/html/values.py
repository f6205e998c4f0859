"""What the report shows, as the engine hands it over."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple

from partita.core.branch import Branch
from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.delivery import Part
from partita.core.diff import Diff
from partita.core.partition import Partition
from partita.core.period import Period
from partita.inspect.causes import Causes
from partita.inspect.gaps import Gap
from partita.inspect.rejects import Rejection
from partita.inspect.status import StatusRow
from partita.pipeline.spec import Definition, PipelineSpec, Table
from partita.planning.status import PartitionState, PartitionStatus
from partita.registry.history import History, PastDecision, PastRun
from partita.registry.run_changes import RowsBefore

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
FLAGS = {
    "rejects": "with rejected rows",
    "warning": "with a warning",
    "gap": "built over a gap",
    "change": "with a change waiting",
}
"""What a partition's state does not tell."""


class Cell(NamedTuple):
    """One partition."""

    row: StatusRow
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
    causes: Causes
    """What has changed since it was built."""
    gaps: Sequence[Gap]
    blocker: Partition | None
    """The partition at the root of its wait."""
    expected_path: str | None
    """Of a file that has not been delivered."""
    flags: tuple[str, ...]
    """Keys of `FLAGS`."""
    rejected_rows: int
    """Of the published build. A model that gives fewer rows than it reads rejects none."""

    @property
    def is_undelivered(self) -> bool:
        """Its source was asked for it, and it is due."""
        return self.status.state is PartitionState.MISSING and "detail" in self.row

    def end(self) -> tuple[date, float]:
        """Orders the partitions of any grains."""
        return Period.parse(key).last_mark if (key := self.row["partition"]) else (date.min, 0)


@dataclass(frozen=True)
class TableView:
    table: Table
    inputs: Sequence[str]
    version: str
    """Of today's code."""
    definitions: Mapping[str, Definition]
    """By version, oldest first."""
    cells: Sequence[Cell]
    scan_error: str | None
    """Why its files could not be looked at."""
    closed_through: date | None

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def kind(self) -> str:
        return "source" if self.table.source else self.table.model.kind

    @property
    def has_python(self) -> bool:
        return any(definition.language == "python" for definition in self.definitions.values())

    @property
    def columns(self) -> list[tuple[str, str, str]]:
        """Each one's name, type and description. One that is described but not published has no type."""
        newest = max(filter(None, (cell.build for cell in self.cells)), key=lambda build: build.id, default=None)
        descriptions = dict(self.table.column_descriptions)
        known = newest.file.columns if newest else self.table.declared_columns
        columns = [(name, type_, descriptions.pop(name.lower(), "")) for name, type_ in known]
        return columns + [(name, "", description) for name, description in descriptions.items()]

    @property
    def flags(self) -> list[str]:
        return sorted({flag for cell in self.cells for flag in cell.flags})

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
    branch: str | None
    """The one that it shows. None for main."""
    branches: Sequence[Branch]
    publication: int
    """The number of main's newest."""
    rejections: Mapping[str, Sequence[Rejection]]
    """By the key of a build's file of rejected rows."""
    replaced_rows: Mapping[str, RowsBefore]
    diffs: Mapping[tuple[str, str], Diff]

    @property
    def own_runs(self) -> list[PastRun]:
        """Those that worked on what it shows."""
        return [run for run in self.history["runs"] if run["branch"] == self.branch]

    def rejections_of(self, build: Build | None) -> tuple[Rejection, ...]:
        file = build.source.rejects if build else None
        return tuple(self.rejections.get(file.key, ())) if file else ()

    @cached_property
    def readers(self) -> Mapping[str, list[str]]:
        return {view.name: [each.name for each in self.tables if view.name in each.inputs] for view in self.tables}
