"""What the engine asks of a step. Jobs hold no frames, connections or secrets, and pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from partita.core.partition import Day, Partition
from partita.core.records import BuildFile, Built, Delivery, Part
from partita.core.schema import Columns

if TYPE_CHECKING:
    from partita.pipeline.spec import Table
    from partita.storage.store import Store


@dataclass(frozen=True)
class ExecutionContext:
    """Where and how a job runs."""

    store: "Store"
    timezone: str
    threads: int = 1


class Piece(NamedTuple):
    day: Day
    file: BuildFile
    rows_dropped: int = 0


@dataclass(frozen=True)
class Input:
    """What one partition sees of one table."""

    table: str
    dated: bool
    pieces: tuple[Piece, ...]
    """Oldest first. Empty if the table was skipped, or on the first day of a model that reads itself."""
    columns: Columns
    """The union of the pieces' columns; with no pieces, those of the empty table."""
    keyed: Built | None = None
    """Set when the reader must see only a slice of this keyed build: as it stood on, or belongs to, its day."""

    @property
    def keys(self) -> list[str]:
        companion = self.keyed.companion if self.keyed else None
        return [piece.file.key for piece in self.pieces] + ([companion.key] if companion else [])


@dataclass(frozen=True)
class BuildSpec:
    day: Day
    delivery: Delivery | None = None
    inputs: tuple[Input, ...] = ()
    base: Built | None = None
    """For a keyed table, an earlier build by the same version. `inputs` then holds only the later days."""
    published: BuildFile | None = None
    leftover: Built | None = None
    """A build from the same code and inputs, left by a crash or a dry run."""


@dataclass(frozen=True)
class Job:
    context: ExecutionContext
    table: "Table"


@dataclass(frozen=True)
class FetchJob(Job):
    """Keep a source's deliveries as raw. Runs where the pipeline's folder and environment are."""

    folder: Path
    days: tuple[Day, ...]
    seen: tuple[Delivery, ...] = ()
    """For watched files: what the survey found on these days."""
    previous: Delivery | None = None
    """For a capture: its newest delivery so far."""
    earlier: tuple[Part, ...] = ()
    """For files: the last that was kept under each name."""
    captured: tuple[tuple[Part, ...], ...] = ()
    """For `capture: changes`: the parts of each day's delivery so far."""
    is_edited: bool = False
    """Whether the source asks for something else than it did for `previous`."""

    def __str__(self) -> str:
        return f"fetch {self.table.name} {Partition.span(self.days)}".strip()


@dataclass(frozen=True)
class BuildJob(Job):
    days: tuple[BuildSpec, ...]

    def __str__(self) -> str:
        verb = "extract" if self.table.source else "transform"
        return f"{verb} {self.table.shown_name} {Partition.span([day.day for day in self.days])}".strip()


class DayFacts(NamedTuple):
    day: date
    rows: int
    columns: Columns
    delivered_columns: tuple[str, ...] | None


@dataclass(frozen=True)
class GateSpec:
    day: Day
    file: BuildFile
    notes: Mapping[str, Any] = field(default_factory=dict)
    others: tuple[Input, ...] = ()
    """The tables that the suite names: that day of a dated one, or all days if this partition is whole."""
    earlier: tuple[DayFacts, ...] = ()
    """Up to `suite.days_back` earlier days that have a build, passed or not, oldest first."""


@dataclass(frozen=True)
class GateJob(Job):
    days: tuple[GateSpec, ...]

    def __str__(self) -> str:
        return f"gate {self.table.name} {Partition.span([day.day for day in self.days])}".strip()
