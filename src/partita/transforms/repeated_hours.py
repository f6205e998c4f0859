"""The hour that clocks show twice. DuckDB's `date_trunc` gives the second for both."""

import re
from itertools import pairwise

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Column
from partita.core.sql import identifier
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.periods import INSTANT, is_in
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen
from partita.transforms.trials import text_of

_END = re.compile(r"\$end\b", re.IGNORECASE)
_TRUNCATION = re.compile(r"date_?trunc\s*\(\s*'(h|hrs?|hours?)'", re.IGNORECASE)


def refuse_repetition(
    table: Table, spec: BuildSpec, hour: Period, select: str, column: Column, session: DuckDBSession
) -> None:
    """The first hour would lose its rows. The second would gain them, if the model sees all of a day or a table."""
    name, zone = identifier(column.name), session.timezone
    for first, second in pairwise(hour.shift(step, zone) for step in (-1, 0, 1)):
        if len({each.bounds(zone)[0].replace(tzinfo=None) for each in (first, second)}) > 1:
            continue
        is_cut = any(seen.grain is Grain.HOUR for seen in spec.inputs) or _END.search(text_of(table))
        if not (hour == first if is_cut else _truncates_rows_of(first, table, spec, session)):
            continue
        test = f"bool_or({is_in(name, second)}) AND NOT bool_or({is_in(name, first)})"
        if session.db.execute(f"SELECT {test} FROM ({select}\n)").fetchall() == [(True,)]:
            raise PartitaError(
                f"clocks repeat the hour {first}, and the date_column {column.name} puts its rows into {second}",
                "date_trunc('hour', ts) does that, and so does a cast through timestamp. Keep the rows from $start to "
                "$end and select $start, or write ts - (ts::timestamp - date_trunc('hour', ts::timestamp)).",
            )


def _truncates_rows_of(hour: Period, table: Table, spec: BuildSpec, session: DuckDBSession) -> bool:
    """Otherwise the hour may rightly be empty."""
    return bool(_TRUNCATION.search(text_of(table))) and any(
        session.count(f"FROM ({select_seen(session.store, seen, hour)}) WHERE {is_in(identifier(name), hour)} LIMIT 1")
        for seen in spec.inputs
        for name, type_ in seen.columns
        if type_ == INSTANT
    )
