"""Runs of a model on copies of its inputs' partitions that are moved in time, and the comparison of their rows."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import accumulate, count

from partita.core.build import Build, Input
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import FLOAT_TYPES, Column, Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.lengths import LENGTHS
from partita.pipeline.spec import Table
from partita.storage.periods import is_in
from partita.storage.relations import PARTITION, partition_column
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import names_partition
from partita.transforms.late_rows import RunModel, may_not_run
from partita.transforms.stored_times import as_time, stored_as

CYCLE_DAYS = 10_227
"""28 years, after which the calendar repeats."""
MOST_MADE_UP_ROWS = 2_000_000
_FAR_DAYS = 3_850
"""Beyond any window, on the same weekday, and in another month."""
_FAR_MONTHS = 126

Rows = str | None
"""A query for a hash of each of the period's rows, or None if the model cannot run so."""


class Trials:
    def __init__(self, table: Table, spec: BuildSpec, run: RunModel, session: DuckDBSession) -> None:
        assert spec.period is not None
        self.table, self.spec, self.own, self.session = table, spec, spec.period, session
        self.lookback, self._run, self._numbers = table.model.lookback, run, count()
        self.sql = ""
        """Runs in place of the model's, if set."""
        months = LENGTHS[self.own.grain].months
        self.far = _FAR_MONTHS // months if months else self.periods(_FAR_DAYS)

    def periods(self, days: int) -> int:
        return round(days / LENGTHS[self.own.grain].size)

    def can_move(self, seen: Input) -> bool:
        """Whether each of its partitions lies within one of the model's periods."""
        is_other = seen.table != self.table.name and bool(seen.builds)
        return is_other and seen.grain is not None and not self.own.grain.is_finer_than(seen.grain)

    def rows(
        self,
        change: Callable[[Input], Input],
        dates: Collection[Column] = (),
        later: int = 0,
        by_column: bool = False,
        sql: str = "",
    ) -> Rows:
        """Of the model with its inputs changed, for a period that many `later`.

        With no date_column, the first of the `dates` in its result tells which rows are the period's.
        With `by_column`, the hash of each column follows that of the row. `sql` runs in place of the model's.
        """
        name, period = f"_partita_reach_{next(self._numbers)}", self.own.shift(later, self.session.timezone)
        with may_not_run():
            inputs = tuple(map(change, self.spec.inputs))
            select, columns = self._run(BuildSpec(period, inputs=inputs, sql=sql or self.sql))
            date = self.table.model.date_column or next((each.name for each in columns if each in dates), None)
            hashes = [hash_row(columns), *(f"hash({each})" for each in _values(columns) if by_column)]
            self.session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {', '.join(hashes)} FROM ({select}\n) "
                f"WHERE {is_in(identifier(date), period) if date else 'true'}"
            )
            return f"FROM {name}"
        return None

    def with_label(self, seen: Input, dates: Columns) -> Columns:
        """`_partition` moves with the dates, if the model sees it."""
        return (*dates, partition_column(seen.grain)) if seen.grain and names_partition(self.table) else dates

    def shifted(self, dates: Columns, periods: int | str, grain: Grain | None = None) -> tuple[str, ...]:
        """Terms for `Input.replaced`."""
        unit = grain or self.own.grain
        return tuple(stored_as(each, f"{as_time(each)} + to_{unit}s({periods})") for each in dates)

    def copies(self, seen: Input, dates: Columns, build: Build, backs: Sequence[int]) -> Input:
        """One of the build at each distance before the model's period, in that order."""
        assert seen.grain is not None and build.period is not None
        zone, grain = self.session.timezone, seen.grain

        def label(period: Period) -> Period:
            return Period.at(period.bounds(zone)[0], grain, zone)

        origin = label(Period.at(build.period.bounds(zone)[0], self.own.grain, zone))
        steps = (one - other for one, other in zip((0, *backs), backs, strict=False))
        _, *periods = accumulate(steps, lambda period, step: period.shift(step, zone), initial=self.own)
        by = f"date_diff('{self.own.grain}', {literal(origin)}, {PARTITION.name})::INT"
        builds = tuple(build._replace(period=label(each)) for each in periods)
        return replace(seen, builds=builds, replaced=self.shifted(dates, by))

    def exceeds(self, rows: Rows, other: Rows) -> bool:
        return bool(rows and other and self.session.db.execute(f"{rows} EXCEPT ALL {other} LIMIT 1").fetchall())

    def is_same(self, rows: Rows, other: Rows) -> bool:
        return bool(rows and other) and not (self.exceeds(rows, other) or self.exceeds(other, rows))

    def same_columns(self, rows: Rows, other: Rows) -> dict[int, bool]:
        """For rows `by_column`: whether they are the same, and then each column, counted from 1."""
        if not (rows and other):
            return {}
        width, other_width = (len(self.session.db.sql(each).columns) for each in (rows, other))
        if width != other_width:
            return {1: False}
        if self.is_same(rows, other):
            return dict.fromkeys(range(1, width + 1), True)
        return {at: self.is_same(f"SELECT #{at} {rows}", f"SELECT #{at} {other}") for at in range(1, width + 1)}

    def refusal(self, cause: str, remedy: str) -> PartitaError:
        sql, python = self.table.sql, self.table.python
        return PartitaError(cause, remedy, sql.file if sql else python.modules[python.module].file if python else "")


def carries_history(table: Table, spec: BuildSpec, rows: str, columns: Columns, session: DuckDBSession) -> bool:
    """Whether a model that reads itself keeps earlier periods' dates in its `rows`, and so may need no `lookback`."""
    if not (table.reads_itself and spec.period and spec.longer_inputs) or table.model.lookback:
        return False
    own = (table.model.date_column or "").lower()
    dated = [each for each in columns if each.name.lower() != own and re.search("DATE|TIMESTAMP", each.type)]
    tests = [f"NOT {is_in(identifier(name), spec.period)}" if is_date_type(type_) else "true" for name, type_ in dated]
    return bool(tests and session.db.execute(f"FROM ({rows}) WHERE {' OR '.join(tests)} LIMIT 1").fetchall())


def with_rows(seen: Input) -> list[Build]:
    """Its partitions that are worth a copy, or all if none is."""
    return [each for each in seen.builds if each.file.rows] or list(seen.builds)


def text_of(table: Table) -> str:
    modules = table.python.modules.values() if table.python else ()
    return table.sql.text if table.sql else "\n".join(module.text for module in modules)


def hash_row(columns: Columns) -> str:
    return f"hash({', '.join(_values(columns))})"


def _values(columns: Columns) -> list[str]:
    # The last digits of a rolling mean depend on the rows before it.
    return [
        f"printf('%.9g', #{at})" if each.type in FLOAT_TYPES else f"#{at}::VARCHAR"
        for at, each in enumerate(columns, 1)
    ]
