"""A pipeline once read. A `Table` holds all its code, so a worker needs no copy of the folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from partita.core.partition import Partition
from partita.core.schema import Column, Columns
from partita.pipeline.settings import ModelSettings, SourceSettings, TargetSettings

HIDDEN_SUFFIX = ".all"
"""An upsert with a `date_column` is two tables: the hidden whole `NAME.all`, and `NAME`, split from it by day."""


class Kind(StrEnum):
    SOURCE = "source"
    FULL = "full"
    PARTITIONED = "partitioned"
    UPSERT = "upsert"
    SCD2 = "scd2"
    SPLIT = "split"


@dataclass(frozen=True)
class SqlCode:
    file: str
    """Relative to the pipeline's folder."""
    text: str
    """One SELECT with Jinja rendered and no closing semicolon. It may hold `$date`, and end in a comment."""
    names_partition: bool = False
    line_label: str = ":"
    """What goes between `file` and a line number of `text`. It says so if Jinja has moved the lines."""


@dataclass(frozen=True)
class PythonModule:
    file: str
    text: str
    is_package: bool = False


@dataclass(frozen=True)
class PythonCode:
    module: str
    function: str
    parameters: tuple[str, ...]
    modules: Mapping[str, PythonModule]
    """By dotted name: `module`, and each module of the pipeline's own that it imports, directly or not."""


@dataclass(frozen=True)
class Definition:
    """What decides a table's rows. The registry keeps it, so a newer library can hash it again."""

    language: str
    """`sql`, `python` (a JSON object of module texts), or `none`."""
    code: str
    settings: str
    """Canonical JSON, with the time zone, and no location or credential."""


@dataclass(frozen=True)
class Suite:
    file: str = ""
    checks: tuple[Mapping[str, Any], ...] = ()
    """Each as Great Expectations saves it: `type`, `kwargs`, and perhaps `severity` and `meta`."""
    digest: str = ""
    """Empty when there are no checks."""
    tables: tuple[str, ...] = ()
    """The other tables that its checks name."""
    days_back: int = 0
    """How many earlier built days its checks compare with."""


class Terms(NamedTuple):
    """Digests of the settings under which a delivery was taken, and which a rebuild from raw cannot change."""

    cut: str = ""
    """What decided which rows belong to its day."""
    query: str = ""


@dataclass(frozen=True)
class Table:
    name: str
    kind: Kind
    dated: bool
    definition: Definition = Definition("none", "", "{}")
    digest: str = ""
    inputs: tuple[str, ...] = ()
    """The other tables that it reads, sorted."""
    reads_itself: bool = False
    source: SourceSettings | None = None
    model: ModelSettings = field(default_factory=ModelSettings)
    sql: SqlCode | None = None
    python: PythonCode | None = None
    suite: Suite = Suite()
    terms: Terms = field(default_factory=Terms)

    @property
    def hidden(self) -> bool:
        return self.name.endswith(HIDDEN_SUFFIX)

    @property
    def shown_name(self) -> str:
        return self.name.removesuffix(HIDDEN_SUFFIX)

    @property
    def keyed(self) -> bool:
        return self.kind in (Kind.UPSERT, Kind.SCD2)

    @property
    def declared_columns(self) -> Columns:
        declared = self.source.columns if self.source else self.model.columns
        return tuple(Column(name, column.type) for name, column in declared.items())

    @property
    def parents(self) -> tuple[str, ...]:
        """The tables that must be built first: inputs, and those that its checks name."""
        return tuple(dict.fromkeys((*self.inputs, *self.suite.tables)))


@dataclass(frozen=True)
class PipelineSpec:
    name: str
    folder: Path
    timezone: str
    start: date
    end: date | None
    tables: Mapping[str, Table]
    """Each after all its parents."""
    targets: tuple[TargetSettings, ...] = ()
    schedule: str | None = None
    variables: tuple[str, ...] = ()
    """The names of the environment variables that it reads."""

    def last_day(self, moment: datetime) -> date:
        """The last complete day at this moment, at most `end`."""
        complete = Partition.last_complete_day(moment, self.timezone)
        return min(complete, self.end) if self.end else complete
