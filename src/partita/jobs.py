"""What the engine asks of a step. Jobs hold no frames, connections or secrets, and can be pickled."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple, Self

from partita.core.build import Build, BuildFile, Input
from partita.core.delivery import Delivery, Part
from partita.core.partition import SkippedInput
from partita.core.period import PartitionKey, Period, describe_range
from partita.pipeline.spec import DataTest, Table
from partita.pipeline.state_readers import StateReaders
from partita.storage.session import ExecutionContext


@dataclass(frozen=True)
class BuildSpec:
    """What one partition is to be built from."""

    period: PartitionKey
    delivery: Delivery | None = None
    inputs: tuple[Input, ...] = ()
    base: Build | None = None
    """For a keyed table, an earlier build by the same version. `inputs` then holds only the later partitions."""
    published: BuildFile | None = None
    """If the rows come out the same, this file is kept."""
    skipped_inputs: tuple[tuple[Period, SkippedInput], ...] = ()
    """For an scd2, the snapshots that count as complete though they were built without an input, each with that."""
    dating_columns: tuple["DatingColumn", ...] = ()
    """For the inputs that may hold late rows which the output would not show."""
    doubtful_windows: tuple["DoubtfulWindow", ...] = ()
    longer_inputs: tuple[Input, ...] = ()
    """For a model that may reach back: `inputs`, each with the partition before those that it sees."""
    histories: tuple[Input, ...] = ()
    """For a window in time order or a lookup of the latest row: the last partitions before those that it sees."""
    distant_histories: tuple[Input, ...] = ()
    """For a window with no length: the partitions before `histories`, in which its groups may have been last seen."""
    samples: tuple[Input, ...] = ()
    """For a search for the next event: a partition that the model does not see, from before those or else after."""
    uncaptured: tuple["UncapturedInput", ...] = ()
    """For a model whose code does not show whether it needs them."""
    sql: str = ""
    """For a trial run, the text that runs in place of the model's."""


class UncapturedInput(NamedTuple):
    """One that is empty only because it was not captured, with the refusal of a model that needs it."""

    table: str
    cause: str
    remedy: str


class DatingColumn(NamedTuple):
    """Where a model's date comes from."""

    table: str
    name: str | None
    """None if it is computed."""
    is_guess: bool
    """Whether it only has the name of the model's `date_column`."""


class DoubtfulWindow(NamedTuple):
    """SQL that needs a longer `lookback` if some columns turn out to tell the period of their rows, and others not.

    Each is given as what the model sees of it, with the partition before that.
    """

    times: tuple[Input, ...]
    other_dates: tuple[Input, ...]
    """Dates by which the SQL keeps rows apart. That is enough if they are the rows' own day."""
    cause: str
    remedy: str
    where: str


class ReplacedRows(NamedTuple):
    """Where to find the rows of an upsert that only its readers' earlier days see."""

    history: BuildFile
    published: BuildFile | None
    """The published build's history, whose rows have had their verdict. If it is damaged, they get another."""

    @property
    def keys(self) -> list[str]:
        return self.history.keys


class GateSpec(NamedTuple):
    """One build, and what its checks compare it with."""

    build: Build
    others: tuple[Input, ...] = ()
    """The tables that the suite names, as a model of this table would see them."""
    earlier: tuple[Build, ...] = ()
    """The last build, passed or not, of up to `suite.periods_back` earlier whole periods, oldest first."""
    previous: Build | None = None
    """That of the period before, whole or not."""
    is_short: bool = False
    """Its period is open, lacks inputs, or is cut by `start` or `end`."""
    replaced: ReplacedRows | None = None

    @property
    def period(self) -> PartitionKey:
        return self.build.period

    @property
    def file(self) -> BuildFile:
        return self.build.file


@dataclass(frozen=True)
class FetchJob:
    """Keep a source's deliveries as raw. It runs where the pipeline's folder and environment are."""

    context: ExecutionContext
    table: Table
    folder: Path
    periods: tuple[PartitionKey, ...]
    scanned: tuple[Delivery, ...] = ()
    """What was found in these periods beforehand: the scan of watched files, or a database's checksums."""
    previous: Delivery | None = None
    """For a capture: its newest delivery so far."""
    earlier: tuple[Part, ...] = ()
    """For files: the last that was kept under each name."""
    captured: tuple[Delivery, ...] = ()
    """For `capture: changes`: each period's delivery so far, oldest first, unless it was given up."""
    dated: tuple[Part, ...] = ()
    """For `capture: changes`: what a database gave for other periods by their dates, before it was set."""
    given_up: tuple[Period, ...] = ()
    """For `capture: changes`: the periods whose newest capture will never be published, oldest first."""
    keys: tuple[tuple[str, ...], ...] = ()
    """For `capture: changes`: the key of each `upsert` and `scd2` that it feeds."""
    readers: StateReaders = field(default_factory=StateReaders)
    """For `capture: changes`: the models that read it past those."""
    start: date | None = None
    """For `capture: changes`: the source's first day."""
    is_only_period: bool = False
    """Whether the source has no other period yet, in which the same records could count again."""
    only_checksums: bool = False
    """For a database with a `date_column`: read no rows, and give each period only its `cursor` or `row_count`."""

    def __str__(self) -> str:
        return _name("look for changes in" if self.only_checksums else "fetch", self.table, self.periods)

    def only(self, periods: Collection[PartitionKey]) -> Self:
        scanned = tuple(each for each in self.scanned if each.period in periods)
        return replace(self, periods=tuple(each for each in self.periods if each in periods), scanned=scanned)


@dataclass(frozen=True)
class BuildJob:
    context: ExecutionContext
    table: Table
    specs: tuple[BuildSpec, ...]

    def __str__(self) -> str:
        return _name(self.table.kind.step, self.table, self.periods)

    @property
    def periods(self) -> list[PartitionKey]:
        return [spec.period for spec in self.specs]

    def only(self, periods: Collection[PartitionKey]) -> Self:
        return replace(self, specs=tuple(spec for spec in self.specs if spec.period in periods))


@dataclass(frozen=True)
class GateJob:
    context: ExecutionContext
    table: Table
    specs: tuple[GateSpec, ...]

    def __str__(self) -> str:
        return _name("gate", self.table, self.periods)

    @property
    def periods(self) -> list[PartitionKey]:
        return [spec.period for spec in self.specs]

    def only(self, periods: Collection[PartitionKey]) -> Self:
        return replace(self, specs=tuple(spec for spec in self.specs if spec.period in periods))


class DataTestJob(NamedTuple):
    """It needs the whole table, so it is not cut into chunks."""

    context: ExecutionContext
    table: Table
    tests: tuple[DataTest, ...]
    builds: tuple[Build, ...]
    """The table as it would be if all passed, oldest first."""
    subjects: frozenset[PartitionKey]
    """The partitions that get a verdict."""
    published: Mapping[PartitionKey, Build]
    """What stays if a subject is blocked."""
    failed: frozenset[PartitionKey] = frozenset()
    """The subjects that another check has blocked, and other partitions that have failed in this run."""
    others: tuple[Input, ...] = ()
    replaced: ReplacedRows | None = None

    @property
    def keys(self) -> set[str]:
        """The files of the store whose rows decide the verdicts."""
        is_whole = any(test.reads_whole_table(self.table.name) for test in self.tests)
        own = {key for build in self.builds if is_whole or build.period in self.subjects for key in build.file.keys}
        return own.union(*(other.keys for other in self.others), self.replaced.keys if self.replaced else ())


def _name(step: str, table: Table, periods: Sequence[PartitionKey]) -> str:
    return f"{step} {table.public_name} {describe_range(periods)}".strip()
