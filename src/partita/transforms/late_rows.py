"""Rows that came in another period than their date's, in a model that sees several periods.

Such a model returns rows of other periods by design, so its output does not show the late ones. Its inputs do.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Table
from partita.pipeline.sql_scopes import Models, TooComplexError
from partita.storage.periods import period_start
from partita.storage.relations import PARTITION, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type


def find_dating_columns(table: Table, tables: Mapping[str, Table]) -> tuple[tuple[str, str], ...]:
    """The inputs' columns that become the model's `date_column`, unless they also decide the inputs' periods."""
    name = (table.model.date_column or "").lower()
    # A model that names `_partition` can tell late rows itself.
    if not (name and (table.model.lookback or table.reads_itself)) or PARTITION.name in column_use(table).names:
        return ()
    found = [(tables[each], name) for each in table.inputs]
    with suppress(TooComplexError, RecursionError):
        value = Models(tables).output(table, name)
        if value and (value.is_build_day or value.added or (value.origin and value.origin.is_build_day)):
            return ()
        if value and value.table and value.table.name in table.inputs:
            found = [(value.table, value.name)]
    return tuple(
        (each.name, column)
        for each, column in found
        if each.is_partitioned and column != ((each.source or each.model).date_column or "").lower()
    )


def refuse_late_rows(table: Table, spec: BuildSpec, session: DuckDBSession) -> None:
    wanted, own = set(spec.dating_columns), spec.period
    for seen in spec.inputs if wanted else ():
        assert own is not None
        names = [name for name, type_ in seen.columns if (seen.table, name.lower()) in wanted and is_date_type(type_)]
        if not (names and seen.grain):
            continue
        if own.grain.is_finer_than(seen.grain):
            first = last = Period.on(own.first_day, seen.grain)
        else:
            # A row that comes early is seen through the lookback of its own period.
            first, last = own, own.shift(table.model.lookback, session.timezone)
        delivered = replace(
            seen, builds=tuple(each for each in seen.builds if each.period and own.overlaps(each.period))
        )
        column = identifier(names[0])
        [(rows, example)] = session.db.execute(
            f"SELECT count(*), min({column})::VARCHAR FROM ({select_input(session.store, delivered)}) "
            f"WHERE {period_start(column, first.grain)} NOT BETWEEN {literal(first)} AND {literal(last)}"
        ).fetchall()
        if rows:
            raise PartitaError(
                f"{names[0]} is another {first.grain}, such as {example}, in {rows:,} of the rows that {seen.table} "
                f"has for {own}, and the model's partition of that date does not see them",
                "To file late rows under their own date, use kind: upsert with a date_column. "
                "To leave them out, filter on `_partition`.",
            )
