"""A pipeline once read. A `Table` holds all its code, so a worker needs no copy of the folder."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from partita.core.checks import VerdictKey
from partita.core.delivery import FetchSettings
from partita.core.grain import Grain
from partita.core.partition import is_public, public_name
from partita.core.period import PartitionKey, Period
from partita.core.schema import Column, Columns
from partita.pipeline.files import Document, Place
from partita.pipeline.settings import ModelSettings, SourceSettings, TargetSettings

PARAMETERS = ("date", "start", "end")
"""What a partition's code may ask for: its period's first day, and its bounds."""
LASTING_TYPES = "lasting_types"
"""The key of `Definition.settings` for `Table.needs_lasting_types`. No pipeline.yaml has it."""
CUTS_INPUTS = "cuts_inputs"
"""Likewise for `Table.cuts_inputs`."""
_NEED_A_WHOLE_PERIOD = ("expect_row_count_to_be_near_recent", "expect_column_to_be_fresh")


class Kind(StrEnum):
    SOURCE = "source"
    FULL = "full"
    PARTITIONED = "partitioned"
    UPSERT = "upsert"
    SCD2 = "scd2"
    SPLIT = "split"
    """An upsert with a `date_column`. It takes its rows, by period, from an internal table of kind upsert."""

    @property
    def step(self) -> str:
        """The name of the task that builds it."""
        return "extract" if self is Kind.SOURCE else "transform"

    @property
    def computes_floats(self) -> bool:
        """Only a model's arithmetic can differ between runs. A delivered float is data, to the last bit."""
        return self in (Kind.FULL, Kind.PARTITIONED)


@dataclass(frozen=True)
class SqlCode:
    file: str
    """Relative to the pipeline's folder."""
    text: str
    """One SELECT with Jinja rendered and no closing semicolon. It may hold `PARAMETERS`, and end in a comment."""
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
    takes_session: bool = False
    """The function gets a DuckDB connection in which `parameters` are views, and no frames."""


@dataclass(frozen=True)
class Definition:
    """What decides a table's rows. The registry keeps it, so a newer library can hash it again."""

    language: str
    """`sql`, `python` (a JSON object of module texts), or `none`."""
    code: str
    settings: str
    """Canonical JSON, with the time zone, and no location or credential."""


class DataTestKind(StrEnum):
    NOT_NULL = "not_null"
    UNIQUE = "unique"
    ACCEPTED_VALUES = "accepted_values"
    RELATIONSHIPS = "relationships"
    SQL = "sql"
    """A query whose rows are the failures."""


@dataclass(frozen=True)
class DataTest:
    """One of dbt's data tests, with Jinja rendered. `data_tests.with_data_tests` puts it on a table."""

    name: str
    kind: DataTestKind
    origin: str = ""
    """Where it is written, as FILE:LINE."""
    column: str = ""
    """A column's name, or else an SQL expression. For the kind `sql` it is only a label."""
    values: tuple[str, ...] = ()
    """For `accepted_values`, as SQL: see `data_tests.accepted_value`."""
    to: str = ""
    """For `relationships`: the other table."""
    field: str = ""
    """For `relationships`: that table's column, or an expression."""
    query: str = ""
    """For `sql`: one SELECT that calls tables by their plain names. Any `where` is already part of it."""
    where: str = ""
    severity: str = "error"
    """`error` or `warn`."""
    warn_if: str = "!= 0"
    error_if: str = "!= 0"
    fail_calc: str = "count(*)"
    limit: int | None = None
    tables: tuple[str, ...] = ()
    """The other tables that it reads. `with_data_tests` fills this in."""

    @property
    def has_thresholds(self) -> bool:
        """Whether anything but the presence of a failing row decides it."""
        return (self.warn_if, self.error_if, self.fail_calc, self.limit) != ("!= 0", "!= 0", "count(*)", None)

    def names_own_table(self, table: str) -> bool:
        """Whether a change to one partition may make another fail, other than by repeating its values."""
        has_subquery = re.search(r"\bfrom\b", f"{self.column} {self.field} {self.where}", re.IGNORECASE)
        return self.kind is DataTestKind.SQL or self.to == table or bool(has_subquery)

    def reads_whole_table(self, table: str) -> bool:
        return self.kind is DataTestKind.UNIQUE or self.has_thresholds or self.names_own_table(table)


@dataclass(frozen=True)
class UnitTestEntry:
    """One item under `unit_tests`, as written. `document.error((*place, KEY), ...)` names the line of any key."""

    document: Document
    place: Place
    content: Any


Fixture = str | Sequence[Mapping[str, object]]
"""A unit test's rows, or a SELECT of them."""


@dataclass(frozen=True)
class CompiledUnitTest:
    """A unit test of a dbt project."""

    name: str
    model: str
    where: str
    sql: str
    """The model's SELECT, with the given rows in it."""
    expect: Fixture
    error: str = ""
    """Why there is no `sql`."""


@dataclass(frozen=True)
class Suite:
    file: str = ""
    checks: tuple[Mapping[str, Any], ...] = ()
    """Each as Great Expectations saves it: `type`, `kwargs`, and perhaps `severity` and `meta`."""
    digest: str = ""
    """Empty when there are no checks."""
    tables: tuple[str, ...] = ()
    """The other tables that its checks name."""
    periods_back: int = 0
    """How many earlier built periods its checks compare with."""
    code: Mapping[str, PythonCode] = field(default_factory=dict)
    """The pipeline's own expectations that its checks use, by `type`. Each one's `function` is its class."""
    data_tests: tuple[DataTest, ...] = ()

    def digest_for(self, is_short: bool, others: str = "") -> str:
        """What a verdict is filed under. Some checks say less of a period that is open, lacks inputs or is cut."""
        says_less = is_short and (self.tables or any(check["type"] in _NEED_A_WHOLE_PERIOD for check in self.checks))
        return str(VerdictKey(self.digest, others, bool(says_less)))


@dataclass(frozen=True)
class Table:
    name: str
    kind: Kind
    is_partitioned: bool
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
    fetch_settings: FetchSettings = field(default_factory=FetchSettings)
    tested_against: tuple[str, ...] = ()
    """The tables that its data tests read, other than those that need it first. `parents_first` fills this in."""
    description: str = ""
    column_descriptions: Mapping[str, str] = field(default_factory=dict)
    """By lower-case name. Descriptions are no part of a version or of the published code."""

    @property
    def public_name(self) -> str:
        return public_name(self.name)

    @property
    def grain(self) -> Grain | None:
        """None for an unpartitioned table."""
        return (self.source or self.model).every if self.is_partitioned else None

    @cached_property
    def timezone(self) -> str:
        return str(json.loads(self.definition.settings).get("timezone", "UTC"))

    @cached_property
    def needs_lasting_types(self) -> bool:
        """Its readers were written for the types that it computes, and cannot be told which those are."""
        return LASTING_TYPES in json.loads(self.definition.settings)

    @property
    def cuts_inputs(self) -> bool:
        """Its SQL takes only the period's part of its inputs, so no other partition would give the same rows."""
        return CUTS_INPUTS in json.loads(self.definition.settings)

    def has_period(self, period: Period) -> bool:
        """False for a period from before a change of `every`, and for an hour of another time zone."""
        return period.is_of((self.source or self.model).every, self.timezone)

    def fits(self, period: PartitionKey) -> bool:
        """False also for a partition from before the table became partitioned, or stopped being so."""
        return self.is_partitioned and self.has_period(period) if period else not self.is_partitioned

    @property
    def is_keyed(self) -> bool:
        return self.kind in (Kind.UPSERT, Kind.SCD2)

    @property
    def can_move_rows(self) -> bool:
        """Whether a correction can take a row from one of its periods to another."""
        return self.kind is Kind.SPLIT or bool(self.source and self.source.date_column)

    @property
    def unique_key(self) -> tuple[str, ...]:
        """The columns that its kind keeps unique."""
        return {Kind.UPSERT: self.model.key, Kind.SCD2: ("sk",)}.get(self.kind, ())

    @property
    def diff_key(self) -> tuple[str, ...]:
        """The columns by which the diff matches rows. An scd2 has a row for each version of its key."""
        key = self.source.key if self.source else self.model.key
        return (*key, "valid_from") if self.kind is Kind.SCD2 else key

    @property
    def key_spans_periods(self) -> bool:
        """Whether no two periods of this source may deliver one `key`."""
        if not (self.source and self.is_partitioned) or self.source.capture:
            return False
        # A database or API with a `date_column` is asked again for the period that a row seems to have left.
        is_asked_again = self.source.date_column and not self.source.path
        return not (is_asked_again or {"_partition", self.source.date_column} & set(self.source.key))

    @property
    def declares_all_columns(self) -> bool:
        return self.source is not None or self.reads_itself

    @property
    def declared_columns(self) -> Columns:
        declared = self.source.columns if self.source else self.model.columns
        return tuple(Column(name, column.type) for name, column in declared.items())

    @property
    def parents(self) -> tuple[str, ...]:
        """The tables that must be built first: inputs, and those that its checks name."""
        return tuple(dict.fromkeys((*self.inputs, *self.suite.tables, *self.tested_against)))

    @property
    def late_tests(self) -> list[DataTest]:
        """The data tests that must wait for a table that is built after this one."""
        return [test for test in self.suite.data_tests if not set(test.tables) <= set(self.tested_against)]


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
    protected: bool = False
    unit_tests: tuple[UnitTestEntry | CompiledUnitTest, ...] = ()

    @cached_property
    def public_tables(self) -> Mapping[str, Table]:
        return {name: table for name, table in self.tables.items() if is_public(name)}

    @cached_property
    def readers_of_moving_rows(self) -> set[str]:
        return self.dependants(name for name, table in self.tables.items() if table.can_move_rows) | {
            name for name, table in self.tables.items() if table.kind is Kind.SPLIT
        }

    @cached_property
    def gathering_tables(self) -> set[str]:
        """The partitioned models in which one period's rows may come from deliveries for other periods."""

        def gathers(table: Table) -> bool:
            grains = filter(None, (self.tables[name].grain for name in table.inputs))
            has_finer_input = table.grain and any(each.is_finer_than(table.grain) for each in grains)
            return bool(table.is_keyed or table.reads_itself or table.model.lookback or has_finer_input)

        first = [name for name, table in self.tables.items() if gathers(table)]
        found = self.dependants(first).union(first)
        return {name for name in found if self.tables[name].is_partitioned and not self.tables[name].source}

    def shows_replaced_rows(self, table: Table) -> bool:
        """Whether it is an upsert that some model reads as it stood."""
        if table.kind is not Kind.UPSERT or table.model.date_column:
            return False
        return any(each.is_partitioned and table.name in each.inputs for each in self.tables.values())

    def partitioned_inputs(self, table: Table) -> list[str]:
        """Those that it reads period by period."""
        return [name for name in table.inputs if table.is_partitioned and self.tables[name].is_partitioned]

    def is_feed(self, table: Table) -> bool:
        """Whether only keyed tables read it. They take a key's later row for a change, and count the key once."""
        readers = [each for each in self.tables.values() if table.name in each.inputs]
        return bool(readers) and all(each.is_keyed for each in readers)

    def is_daily_list(self, table: Table) -> bool:
        """Whether an `scd2` says that each of its periods lists every live key."""
        return any(each.model.feed == "snapshot" for each in self.tables.values() if table.name in each.inputs)

    def checked_key(self, table: Table) -> list[str]:
        """The columns of a source's `key`, unless it may be delivered twice."""
        source = table.source
        if not (source and source.key and (source.path or table.key_spans_periods)):
            return []
        may_repeat = source.allow_duplicates or self.is_feed(table)
        return [] if may_repeat else [name for name in source.key if name != "_partition"]

    def is_tested_whole(self, table: Table) -> bool:
        """Whether some check sees all its partitions together."""
        return bool(table.suite.data_tests or self.checked_key(table))

    def ancestors(self, name: str, until: Collection[str] = ()) -> list[str]:
        """Parents first. The search stops at the tables in `until`, and leaves them out."""
        found = reach([name], lambda each: [parent for parent in self.tables[each].parents if parent not in until])
        return sorted(found, key=self._positions.__getitem__)

    def dependants(self, names: Iterable[str]) -> set[str]:
        return reach(names, self._children.__getitem__)

    @cached_property
    def _positions(self) -> Mapping[str, int]:
        return {name: position for position, name in enumerate(self.tables)}

    @cached_property
    def _children(self) -> Mapping[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.tables}
        for name, table in self.tables.items():
            for parent in table.parents:
                children[parent].append(name)
        return children


def reach(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    reached, pending = set[str](), list(starts)
    while pending:
        new = set(neighbours(pending.pop())) - reached
        reached |= new
        pending += new
    return reached
