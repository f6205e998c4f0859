"""A checksum of each period's dates and cursors. It changes when a row is edited, added, deleted or redated.

Unlike a highest cursor, it does not matter how late a change commits. With no cursor, rows are only counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.delivery import CHECKSUM_MARK
from partita.core.digest import digest_of
from partita.core.period import Period
from partita.sources.casting.columns import texts_of
from partita.sources.database.queries import Query, Statement
from partita.sources.date_column import tally_rows
from partita.sources.formats.batches import Batch
from partita.sources.remote.answers import Rows
from partita.sources.remote.staging import joined
from partita.sources.row_periods import Label
from partita.sources.typed_rows import Typer

_VECTOR_ROWS = 2048


def dates_and_cursors(query: Query, rows: Statement, date: str, date_type: str | None, cursor: str) -> Statement:
    """The date comes first. Where PostgreSQL can tell the hours apart, it sends one row for each."""
    day, changed = query.column_name(date), query.column_name(cursor)
    fields = f"{day} AS {query.alias(date)}, {changed} AS _partita_cursor"
    if grouping := _by_hour(day, date_type):
        hashes = f"sum(hashtextextended(concat({day}, ' ', {changed}), 0))"
        fields = f"min({day}) AS {query.alias(date)}, concat(count(*), ' ', {hashes}) AS _partita_cursor"
    return Statement(f"SELECT {fields} FROM ({rows.sql}\n) delivered{grouping}", rows.values)


def dates_and_counts(query: Query, rows: Statement, date: str, date_type: str | None) -> Statement:
    """Where PostgreSQL can tell the hours apart, it sends one row for each."""
    day, grouping = query.column_name(date), _by_hour(query.column_name(date), date_type)
    fields = f"min({day}) AS {query.alias(date)}, count(*)" if grouping else f"{day} AS {query.alias(date)}, 1"
    return Statement(f"SELECT {fields} AS _partita_rows FROM ({rows.sql}\n) delivered{grouping}", rows.values)


def _by_hour(day: str, date_type: str | None) -> str:
    if date_type not in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        return ""
    return f" GROUP BY {day}" if date_type == "DATE" else f" GROUP BY date_trunc('hour', {day})"


def row_counts(rows: Rows, periods: Sequence[Period]) -> list[int]:
    typer, counts = Typer(rows.source, rows.session.timezone), Counter[Label]()
    for labels, batch in _labelled(rows, typer):
        table = pa.table({"label": labels, "rows": batch[1].cast(pa.int64())})
        for each in table.group_by("label").aggregate([("rows", "sum")]).to_pylist():
            counts[each["label"]] += each["rows_sum"]
    return [counts[typer.periods.label(period)] for period in periods]


def _labelled(rows: Rows, typer: Typer) -> Iterator[tuple[Any, Any]]:
    """Each batch, after the labels of its rows' periods."""
    name = rows.source.date_column
    assert name is not None
    with rows.session.db.cursor() as reading:
        for batch in joined(reading.sql(rows.select).to_arrow_reader(_VECTOR_ROWS)):
            yield typer.labels(Batch(range(len(batch)), {name: batch[0]}, (), str, list, list))[0], batch


def checksums(rows: Rows, periods: Sequence[Period]) -> list[str]:
    """A row with no readable date counts for none. If it had one, its old period changes."""
    typer, sums = Typer(rows.source, rows.session.timezone), Counter[Label]()
    for labels, batch in _labelled(rows, typer):
        # By text, as a loose column's type depends on the other rows read.
        texts = pc.binary_join_element_wise(*map(texts_of, batch.columns), "\x1f", null_handling="replace")
        for label, total, _ in tally_rows(rows.session.db, labels, texts):
            sums[label] += total
    return [CHECKSUM_MARK + digest_of([str(sums[typer.periods.label(period)])])[:32] for period in periods]
