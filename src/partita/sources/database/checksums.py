"""A checksum of each period's dates and cursors. It changes when a row is edited, added, deleted or redated.

Unlike a highest cursor, it does not matter how late a change commits."""

from collections import Counter
from collections.abc import Sequence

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
    fields, grouping = f"{day} AS {query.alias(date)}, {changed} AS _partita_cursor", ""
    if date_type in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        hashes = f"sum(hashtextextended(concat({day}, ' ', {changed}), 0))"
        fields = f"min({day}) AS {query.alias(date)}, concat(count(*), ' ', {hashes}) AS _partita_cursor"
        grouping = f" GROUP BY {day}" if date_type == "DATE" else f" GROUP BY date_trunc('hour', {day})"
    return Statement(f"SELECT {fields} FROM ({rows.sql}\n) delivered{grouping}", rows.values)


def checksums(rows: Rows, periods: Sequence[Period]) -> list[str]:
    """A row with no readable date counts for none. If it had one, its old period changes."""
    source, db = rows.source, rows.session.db
    assert source.date_column is not None
    typer, sums = Typer(source, rows.session.timezone), Counter[Label]()
    with db.cursor() as reading:
        for batch in joined(reading.sql(rows.select).to_arrow_reader(_VECTOR_ROWS)):
            labels, _ = typer.labels(Batch(range(len(batch)), {source.date_column: batch[0]}, (), str, list, list))
            # By text, as a loose column's type depends on the other rows read.
            texts = pc.binary_join_element_wise(*map(texts_of, batch.columns), "\x1f", null_handling="replace")
            for label, total, _ in tally_rows(db, labels, texts):
                sums[label] += total
    return [CHECKSUM_MARK + digest_of([str(sums[typer.periods.label(period)])])[:32] for period in periods]
