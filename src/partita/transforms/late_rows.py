"""Rows that came in another period than their date's, in a model that sees several periods.

Such a model returns rows of other periods by design, so its output does not show the late ones. The column that its
date is taken from does. Where the date is computed, so does a trial run on the period's own rows alone.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import duckdb

from partita.core.build import Input
from partita.core.errors import PartitaError, is_transient
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import PARAMETERS, Table
from partita.pipeline.sql_scopes import Models, TooComplexError, Value
from partita.storage.periods import period_start
from partita.storage.relations import PARTITION, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type

RunModel = Callable[[BuildSpec], tuple[str, Columns]]
"""Gives a SELECT of the model's rows, which holds until the next call."""

_COMPUTED = ""
_MAY_CUT_OUTPUT = re.compile(r"\$\w|\b(qualify|limit)\b", re.IGNORECASE)
_MAKES_SERIES = re.compile(r"\b(generate_series|unnest|values|(date_|period_)?range)\s*\(|\brecursive\b", re.IGNORECASE)
_REMEDY = (
    "To file late rows under their own date, use kind: upsert with a date_column. "
    "To leave them out, filter on `_partition`."
)


def find_dating_columns(table: Table, tables: Mapping[str, Table]) -> tuple[tuple[str, str], ...]:
    """The inputs' columns that become the model's `date_column`, unless they also decide the inputs' periods."""
    name = (table.model.date_column or "").lower()
    # A model that names `_partition` can tell late rows itself.
    if not (name and (table.model.lookback or table.reads_itself)) or PARTITION.name in column_use(table).names:
        return ()
    inputs = [tables[each] for each in table.inputs if each != table.name and tables[each].is_partitioned]
    found = [(each, name) for each in inputs]
    with suppress(TooComplexError, RecursionError):
        value = Models(tables).output(table, name)
        if value and (value.is_build_day or (value.origin and value.origin.is_build_day)):
            return ()
        if value and not table.model.lookback and _starts_with_own_period(value):
            return ()
        if value and value.table and value.table in inputs:
            found = [(value.table, _COMPUTED if value.added else value.name)]
    return tuple(
        (each.name, column)
        for each, column in found
        if column == _COMPUTED or column != ((each.source or each.model).date_column or "").lower()
    )


def _starts_with_own_period(value: Value) -> bool:
    """Whether a WHERE leaves out the earlier rows on purpose."""
    bounds = (bound for scope in value.scopes for each in scope.conditions() for bound in scope.bounds(each))
    return any(low.is_build_day and not low.added and high == value for low, high, _ in bounds)


def refuse_late_rows(table: Table, spec: BuildSpec, run: RunModel, session: DuckDBSession) -> None:
    wanted, own = dict(spec.dating_columns), spec.period
    if not (wanted and own):
        return
    suspects, is_computed = [], False
    for seen in (each for each in spec.inputs if each.table in wanted):
        names = [name for name, type_ in seen.columns if name.lower() == wanted[seen.table] and is_date_type(type_)]
        is_computed = is_computed or not names
        if names and (cause := _describe_strays(table, own, seen, names[0], session)):
            suspects.append(cause)
    if not (suspects or is_computed):
        return
    trial = _Trial(table, spec, own, run, session)
    if suspects and not trial.leaves_out_strays():
        raise PartitaError(f"{suspects[0]}, and the model's partition of that date does not see them", _REMEDY)
    if is_computed and (example := trial.find_late_date()):
        raise PartitaError(
            f"{table.model.date_column} is an earlier {own.grain}, such as {example}, in rows that the model makes "
            f"from what came for {own}, and its partition of that date does not see them",
            _REMEDY,
        )


def _describe_strays(table: Table, own: Period, seen: Input, name: str, session: DuckDBSession) -> str | None:
    assert seen.grain is not None
    first, last = _span(table, own, seen.grain, session)
    column = identifier(name)
    [(rows, example)] = session.db.execute(
        f"SELECT count(*), min({column})::VARCHAR FROM ({select_input(session.store, _delivered(seen, own))}) "
        f"WHERE {period_start(column, first.grain)} NOT BETWEEN {literal(first)} AND {literal(last)}"
    ).fetchall()
    cause = f"{name} is another {first.grain}, such as {example}, in {rows:,} of the rows that {seen.table} has"
    return f"{cause} for {own}" if rows else None


def _span(table: Table, own: Period, grain: Grain, session: DuckDBSession) -> tuple[Period, Period]:
    """The first and the last period whose partitions see what an input of that grain has for `own`."""
    if own.grain.is_finer_than(grain):
        return Period.on(own.first_day, grain), Period.on(own.first_day, grain)
    # A row that comes early is seen through the lookback of its own period.
    return own, own.shift(table.model.lookback, session.timezone)


def _delivered(seen: Input, own: Period) -> Input:
    return replace(seen, builds=tuple(each for each in seen.builds if each.period and own.overlaps(each.period)))


class _Trial:
    """Runs the model with no earlier periods to read, so that a row with an earlier date must have another cause."""

    def __init__(self, table: Table, spec: BuildSpec, own: Period, run: RunModel, session: DuckDBSession) -> None:
        self._table, self._spec, self._own, self._run, self._session = table, spec, own, run, session
        others = [seen for seen in spec.inputs if seen.table != table.name]
        grains = {seen.grain for seen in others}
        self._first, self._last = _span(table, own, next(each for each in Grain if each in grains), session)
        self._feeds = [seen for seen in others if seen.grain and not self._first.grain.is_finer_than(seen.grain)]
        self._lookups = [seen for seen in others if seen not in self._feeds]
        self._date = identifier(table.model.date_column or "")
        self._period = period_start(self._date, self._first.grain)

    def leaves_out_strays(self) -> bool:
        """Whether the model's own conditions drop them anyway. One that returns only its own period would seem to."""
        if not self._table.sql or _MAY_CUT_OUTPUT.search(self._table.sql.text):
            return False
        rows = self._rows("_partita_strays", self._feeds, f"{self._period} > {literal(self._last)}")
        return rows is not None and self._earliest(rows) is None

    def find_late_date(self) -> str | None:
        rows = self._rows("_partita_late", self._feeds)
        if rows is None or self._earliest(rows) is None:
            return None
        if (unfed := self._rows("_partita_unfed", ())) is None:
            unfed = f"({rows} LIMIT 0)"
        if not self._may_have_calendar():
            return self._earliest(f"FROM ({rows}) WHERE {self._date} NOT IN (SELECT {self._date} FROM ({unfed}))")
        # A calendar gives earlier rows by itself, and more with each new group. So the input must have that date too.
        dates = " UNION ALL ".join(["SELECT NULL", *self._select_delivered_dates()])
        suspects = f"FROM ({rows} EXCEPT {unfed}) WHERE {self._period} IN ({dates})"
        if self._earliest(suspects) is None:
            return None
        # That may be an unrelated date, such as a signup's. Then the rows stay the same if nothing is late.
        on_time = self._rows("_partita_on_time", self._feeds, is_on_time=True)
        return self._earliest(f"{suspects} EXCEPT {on_time}" if on_time else suspects)

    def _may_have_calendar(self) -> bool:
        sql, python = self._table.sql, self._table.python
        texts = [sql.text] if sql else [module.text for module in python.modules.values()] if python else []
        return (
            any(map(_MAKES_SERIES.search, texts))
            or bool(python and set(PARAMETERS).intersection(python.parameters))
            or any(is_date_type(type_) for seen in self._lookups for _, type_ in self._used(seen))
        )

    def _used(self, seen: Input) -> Columns:
        named = {*column_use(self._table).names, (self._table.model.date_column or "").lower()}
        return tuple(column for column in seen.columns if column.name.lower() in named)

    def _select_delivered_dates(self) -> list[str]:
        return [
            f"SELECT {self._period_of(name)} FROM ({select_input(self._session.store, _delivered(seen, self._own))})"
            for seen in self._feeds
            for name, _ in self._possible_dates(seen)
        ]

    def _possible_dates(self, seen: Input) -> Columns:
        return tuple(each for each in self._used(seen) if is_date_type(each.type) or each.type == "VARCHAR")

    def _period_of(self, name: str) -> str:
        return period_start(f"try_cast({identifier(name)} AS TIMESTAMPTZ)", self._first.grain)

    def _made_on_time(self, seen: Input) -> Input:
        """With each earlier date moved into the period. A time goes to noon, as the model may shift it by hours."""
        start, terms = literal(self._first), []
        for name, type_ in self._possible_dates(seen):
            is_time = type_.startswith("TIMESTAMP") and self._first.grain is not Grain.HOUR
            moved, column = f"({start} + INTERVAL 12 HOURS)" if is_time else start, identifier(name)
            terms.append(f"if({self._period_of(name)} < {start}, ({moved})::{type_}, {column}) AS {column}")
        return replace(seen, replaced=tuple(terms))

    def _rows(self, name: str, feeds: Sequence[Input], also: str = "false", is_on_time: bool = False) -> str | None:
        """Each row that is too early, as its date and a hash. None if the model cannot run on so little."""
        inputs = tuple(
            seen
            if seen in self._lookups
            else _delivered(self._made_on_time(seen) if is_on_time else seen, self._own)
            if seen in feeds
            else replace(seen, builds=())
            for seen in self._spec.inputs
        )
        try:
            select, _ = self._run(replace(self._spec, inputs=inputs))
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {self._date}, hash(_partita_row) AS _partita_hash "
                f"FROM ({select}\n) AS _partita_row WHERE {self._period} < {literal(self._first)} OR {also}"
            )
        except (PartitaError, duckdb.Error) as error:
            if is_transient(error):
                raise
            return None
        return f"FROM {name}"

    def _earliest(self, rows: str) -> str | None:
        [(found,)] = self._session.db.execute(f"SELECT min({self._date})::VARCHAR FROM ({rows})").fetchall()
        return None if found is None else str(found)
