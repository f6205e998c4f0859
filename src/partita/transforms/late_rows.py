"""Rows that came in another period than their date's, in a model that sees several periods.

Such a model returns rows of other periods by design, so its output does not show the late ones. The column that its
date is taken from does. Where the date is computed, so do trial runs on the period's own rows alone.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import duckdb

from partita.core.build import Input
from partita.core.errors import PartitaError, is_transient
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Column, Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import PARAMETERS, Table
from partita.storage.periods import fetchable, period_start, read_period
from partita.storage.relations import select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import find_strays, named_dates

RunModel = Callable[[BuildSpec], tuple[str, Columns]]
"""Gives a SELECT of the model's rows, which holds until the next call."""

_PARAMETER = re.compile(r"\$\w")
_CUTS_OUTPUT = re.compile(r"\b(qualify|limit)\b", re.IGNORECASE)
_MAKES_SERIES = re.compile(r"\b(generate_series|unnest|values|(date_|period_)?range)\s*\(|\brecursive\b", re.IGNORECASE)
_REMEDY = (
    "To file late rows under their own date, use kind: upsert with a date_column. "
    "To leave them out, filter on `_partition`."
)


def refuse_late_rows(table: Table, spec: BuildSpec, run: RunModel, session: DuckDBSession) -> None:
    wanted, own = {each.table: each for each in spec.dating_columns}, spec.period
    if not (wanted and own):
        return
    trial, is_computed = _Trial(table, spec, own, run, session), False
    for seen in (each for each in spec.inputs if each.table in wanted):
        _, name, is_guess = wanted[seen.table]
        dates = named_dates(table, seen) if is_guess else seen.columns
        column = next((each for each in dates if each.name.lower() == name and is_date_type(each.type)), None)
        # A name alone does not prove that the model's date is this one, unchanged.
        is_computed = is_computed or not column or is_guess
        if not (column and (cause := _describe_strays(table, own, seen, column.name, session))):
            continue
        if not (is_guess and trial.is_unrelated(seen, column)) and not trial.leaves_out_strays():
            raise PartitaError(f"{cause}, and the model's partition of that date does not see them", _REMEDY)
    if is_computed and (example := trial.find_late_date() or trial.find_cut_date()):
        raise PartitaError(
            f"{table.model.date_column} is an earlier {own.grain}, such as {example}, in rows that the model makes "
            f"from what came for {own}, and its partition of that date does not see them",
            f"{_REMEDY} For totals of a longer period, set `every` to it.",
        )


def _describe_strays(table: Table, own: Period, seen: Input, name: str, session: DuckDBSession) -> str | None:
    assert seen.grain is not None
    first, last = _span(table, own, seen.grain, session)
    span = f"{literal(first)} AND {literal(last)}"
    rows, example, _ = find_strays(_delivered(seen, own), name, first.grain, session, span)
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
        feeds = [seen for seen in others if seen.grain and not self._first.grain.is_finer_than(seen.grain)]
        self._feeds = {seen.table: _delivered(seen, own) for seen in feeds}
        self._lookups = [seen for seen in others if seen.table not in self._feeds]
        self._date = identifier(table.model.date_column or "")
        self._period = period_start(self._date, self._first.grain)
        self._is_early = f"{self._period} < {literal(self._first)}"
        self._numbers = count()
        self._unfed: dict[tuple[Period, str], str | None] = {}

    def leaves_out_strays(self) -> bool:
        """Whether the model's own conditions drop them anyway. One that returns only its own period would seem to."""
        if not self._table.sql or self._knows_period() or _CUTS_OUTPUT.search(self._table.sql.text):
            return False
        rows = self._rows(self._feeds, f"{self._is_early} OR {self._period} > {literal(self._last)}")
        return rows is not None and self._earliest(rows) is None

    def is_unrelated(self, seen: Input, column: Column) -> bool:
        """Whether the column only shares its name with the model's date."""
        return seen.table in self._feeds and self._is_dated_by(seen, column, self._own) is False

    def find_late_date(self) -> str | None:
        rows = self._rows(self._feeds, self._is_early)
        if rows is None or self._earliest(rows) is None:
            return None
        if (unfed := self._rows({}, self._is_early)) is None:
            unfed = f"({rows} LIMIT 0)"
        if not self._may_have_calendar():
            return self._earliest(f"FROM ({rows}) WHERE {self._date} NOT IN (SELECT {self._date} FROM ({unfed}))")
        # A calendar gives earlier rows by itself, and more with each new group. So the input must have that date too.
        dates = " UNION ALL ".join(["SELECT NULL", *(self._select_periods(*each) for each in self._possible_dates())])
        suspects = f"FROM ({rows} EXCEPT {unfed}) WHERE {self._period} IN ({dates})"
        if self._earliest(suspects) is None:
            return None
        # That may be an unrelated date, such as a signup's. Then the rows stay the same if nothing is late.
        on_time = self._rows({name: self._made_on_time(seen) for name, seen in self._feeds.items()}, self._is_early)
        return self._earliest(f"{suspects} EXCEPT {on_time}" if on_time else suspects)

    def find_cut_date(self) -> str | None:
        """A model that keeps only its period shows a late row when it is run as the period of that row."""
        is_cut_on_purpose = not self._table.model.lookback
        if is_cut_on_purpose or self._first != self._own or not self._knows_period():
            return None
        for seen, column in self._possible_dates():
            periods = self._earlier_periods(seen, column)
            # An unrelated date has many earlier periods, and one that dates the rows mostly has none.
            if len(periods) == 1 and not self._gives_rows(self._feeds, periods[0]):
                continue
            if periods and self._is_dated_by(seen, column, periods[0]):
                return next((str(each) for each in periods if self._gives_rows(self._feeds, each)), None)
        return None

    def _is_dated_by(self, seen: Input, column: Column, period: Period) -> bool | None:
        """Whether the rows count for a period just if the column lies in it. None if the model cannot be tried."""
        # In Python, rows that count for later periods too may have been given `date`, which SQL would show.
        back = self._table.model.lookback + 1 if self._table.sql and period != self._own else 1
        ahead = self._own if period != self._own else self._last.shift(1, self._session.timezone)
        for moved_to in (period, ahead, period.shift(-back, self._session.timezone)):
            moved = replace(self._feeds[seen.table], replaced=(self._move(column, moved_to, "true"),))
            others = {**self._feeds, seen.table: moved}
            if (gives := self._gives_rows(others, period, seen.table)) != (moved_to == period):
                return None if gives is None else False
        return True

    def _gives_rows(self, feeds: Mapping[str, Input], period: Period, without: str = "") -> bool | None:
        """Whether the model, run as that period, has rows of it that it lacks without one feed, or without any."""
        is_own = f"{self._period} = {literal(period)}"
        if (rows := self._rows(feeds, is_own, period)) is None:
            return None
        if self._earliest(rows) is None:
            return False
        if (period, without) not in self._unfed:
            kept = {name: each for name, each in feeds.items() if without not in ("", name)}
            self._unfed[period, without] = self._rows(kept, is_own, period)
        unfed = self._unfed[period, without]
        return unfed is None or self._earliest(f"{rows} EXCEPT {unfed}") is not None

    def _knows_period(self) -> bool:
        sql, python = self._table.sql, self._table.python
        return bool(_PARAMETER.search(sql.text) if sql else python and set(PARAMETERS).intersection(python.parameters))

    def _may_have_calendar(self) -> bool:
        sql, python = self._table.sql, self._table.python
        texts = [sql.text] if sql else [module.text for module in python.modules.values()] if python else []
        return (
            any(map(_MAKES_SERIES.search, texts))
            or bool(python and self._knows_period())
            or any(named_dates(self._table, seen) for seen in self._lookups)
        )

    def _possible_dates(self) -> Iterator[tuple[Input, Column]]:
        return ((seen, each) for seen in self._feeds.values() for each in named_dates(self._table, seen, True))

    def _select_periods(self, seen: Input, column: Column) -> str:
        return f"SELECT {self._period_of(column)} AS period FROM ({select_input(self._session.store, seen)})"

    def _earlier_periods(self, seen: Input, column: Column) -> list[Period]:
        """Latest first. A time of the period itself may be shifted into the one before."""
        grain, zone = self._own.grain, self._session.timezone
        found = self._session.db.execute(
            f"SELECT DISTINCT {fetchable('period', grain)} FROM ({self._select_periods(seen, column)}) "
            f"WHERE period <= {literal(self._own)} AND year(period) > 1000"
        ).fetchall()
        periods = {read_period(each, grain, zone) for (each,) in found}
        if periods and column.type != "DATE":
            periods.add(self._own.shift(-1, zone))
        return sorted(periods - {self._own}, key=lambda each: each.first_mark, reverse=True)

    def _period_of(self, column: Column) -> str:
        return period_start(f"try_cast({identifier(column.name)} AS TIMESTAMPTZ)", self._first.grain)

    def _made_on_time(self, seen: Input) -> Input:
        dates, start = named_dates(self._table, seen, with_text=True), self._first
        terms = (self._move(each, start, f"{self._period_of(each)} < {literal(start)}") for each in dates)
        return replace(seen, replaced=tuple(terms))

    def _move(self, column: Column, period: Period, condition: str) -> str:
        """A time goes to noon, as the model may shift it by hours. A text keeps what follows its date."""
        name, moved = identifier(column.name), literal(period)
        if period.grain is not Grain.HOUR and column.type.startswith("TIMESTAMP"):
            moved = f"{moved} + INTERVAL 12 HOURS"
        elif period.grain is not Grain.HOUR and column.type == "VARCHAR":
            moved = f"{moved}::VARCHAR || regexp_replace({name}[11:], '\\d\\d', '12')"
        return f"if({condition}, ({moved})::{column.type}, {name}) AS {name}"

    def _rows(self, feeds: Mapping[str, Input], condition: str, period: Period | None = None) -> str | None:
        """The model's rows that meet the condition, each as its date and a hash. None if it cannot run on so little."""
        inputs = tuple(
            seen if seen in self._lookups else feeds.get(seen.table) or replace(seen, builds=())
            for seen in self._spec.inputs
        )
        name = f"_partita_trial_{next(self._numbers)}"
        with may_not_run():
            select, _ = self._run(BuildSpec(period or self._own, inputs=inputs))
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {self._date}, hash(_partita_row) AS _partita_hash "
                f"FROM ({select}\n) AS _partita_row WHERE {condition}"
            )
            return f"FROM {name}"
        return None

    def _earliest(self, rows: str) -> str | None:
        [(found,)] = self._session.db.execute(f"SELECT min({self._date})::VARCHAR FROM ({rows})").fetchall()
        return None if found is None else str(found)


@contextmanager
def may_not_run() -> Iterator[None]:
    """A model may fail on a trial's made-up inputs. An outage says nothing about it, and is raised."""
    try:
        yield
    except (PartitaError, duckdb.Error) as error:
        if is_transient(error):
            raise
