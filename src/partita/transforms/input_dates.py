"""Which column of an input tells the period of its rows: by the model's code, and by the rows themselves."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from partita.core.build import Input
from partita.core.grain import Grain
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.jobs import DatingColumn
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_scopes import Models, TooComplexError
from partita.pipeline.sql_values import Value
from partita.storage.periods import period_start
from partita.storage.relations import PARTITION, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type
from partita.transforms.stored_times import as_time, may_store_times


class Strays(NamedTuple):
    rows: int
    earliest: str | None
    periods: int
    """How many of the input's partitions have any row with a date."""


def names_partition(table: Table) -> bool:
    """Such a model tells deliveries from dates itself."""
    return PARTITION.name in column_use(table).names


def picks_by_partition(table: Table) -> bool:
    """Whether `_partition` may decide which rows count, and is not merely shown in the result."""
    if not (names_partition(table) and table.sql and isinstance(tree := parse(table.sql.text).tree, exp.Select)):
        return names_partition(table)
    shown = [each for each in tree.expressions if _is_partition(each.unalias())]
    names = {PARTITION.name, *(each.alias.lower() for each in shown)}
    uses = sum(each.name.lower() in names for each in tree.find_all(exp.Column))
    return not shown or uses > len(shown)


def _is_partition(value: exp.Expr) -> bool:
    column = value.this if isinstance(value, exp.Max | exp.Min | exp.AnyValue) else value
    return isinstance(column, exp.Column) and column.name.lower() == PARTITION.name


def named_dates(table: Table, seen: Input, with_text: bool = False) -> Columns:
    """The input's columns from which the model may take a date."""
    names = {*column_use(table).names, (table.model.date_column or "").lower()}
    named = (column for column in seen.columns if column.name.lower() in names)
    return tuple(each for each in named if is_date_type(each.type) or (with_text and each.type == "VARCHAR"))


def named_times(table: Table, seen: Input) -> Columns:
    """Also text and numbers that are named like a time."""
    stored = (each for each in seen.columns if may_store_times(each) and each.name.lower() in column_use(table).names)
    return (*named_dates(table, seen), *stored)


def find_dating_columns(table: Table, tables: Mapping[str, Table]) -> tuple[DatingColumn, ...]:
    """The inputs' columns that become the model's `date_column`, unless they also decide the inputs' periods."""
    name = (table.model.date_column or "").lower()
    if not (name and (table.model.lookback or table.reads_itself)) or names_partition(table):
        return ()
    inputs = [tables[each] for each in table.inputs if each != table.name and tables[each].is_partitioned]
    found = [DatingColumn(each.name, name, is_guess=True) for each in inputs]
    with suppress(TooComplexError, RecursionError):
        value = Models(tables).output(table, name)
        if value and (value.is_build_day or (value.origin and value.origin.is_build_day)):
            return ()
        if value and not table.model.lookback and _starts_with_own_period(value):
            return ()
        if value and value.table and value.table in inputs:
            is_moved = value.added or (value.unit and not (table.grain and value.unit.lies_within(table.grain)))
            found = [DatingColumn(value.table.name, None if is_moved else value.name, is_guess=False)]
    declared = {each.name: ((each.source or each.model).date_column or "").lower() for each in inputs}
    return tuple(each for each in found if each.is_guess or each.name != declared[each.table])


def _starts_with_own_period(value: Value) -> bool:
    """Whether a WHERE leaves out the earlier rows on purpose."""
    bounds = (bound for scope in value.scopes for each in scope.conditions() for bound in scope.bounds(each))
    return any(low.is_build_day and not low.added and high == value for low, high, _ in bounds)


def find_strays(
    seen: Input, name: str, grain: Grain, session: DuckDBSession, span: str = f"{PARTITION.name} AND {PARTITION.name}"
) -> Strays:
    """The rows whose date is not BETWEEN the periods of `span`, which by default is the one that they came for."""
    column = next((as_time(each) for each in seen.columns if each.name == name), identifier(name))
    is_stray = f"{period_start(column, grain)} NOT BETWEEN {span}"
    [found] = session.db.execute(
        f"SELECT count(*) FILTER ({is_stray}), (min({identifier(name)}) FILTER ({is_stray}))::VARCHAR, "
        f"count(DISTINCT {PARTITION.name}) FROM ({select_input(session.store, seen, with_partition=True)}) "
        f"WHERE {column} IS NOT NULL"
    ).fetchall()
    return Strays(*found)


def dates_its_rows(seen: Input, name: str, session: DuckDBSession) -> bool:
    """Whether several partitions each have only their own period in the column, and so bring no history."""
    assert seen.grain is not None
    strays = find_strays(seen, name, seen.grain, session)
    return strays.periods > 1 and not strays.rows
