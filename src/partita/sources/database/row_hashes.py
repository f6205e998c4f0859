"""For a capture of changes, PostgreSQL sends a hash of every row, and then only the rows whose hash is new.

Each capture notes the hashes that have come and gone. Their sum is the table as it was last filed."""

import time
from collections.abc import Sequence
from dataclasses import replace

from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.sources.database import connections
from partita.sources.database.queries import Statement
from partita.sources.database.reader import Reader
from partita.sources.remote.answers import Rows
from partita.sources.remote.captures import Changes
from partita.sources.remote.filed_rows import FiledRows
from partita.sources.remote.row_states import compared_columns
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_HASH = "_partita_hash"
_MOST_ASKED_FOR = 1_000_000


def capture_by_hashes(changes: Changes, reader: Reader, statement: Statement, session: DuckDBSession) -> Delivery:
    compared = compared_columns(reader.source, list(reader.columns()))
    fields = ", ".join(map(reader.query.column_name, compared.values()))
    hashed = f"hashtextextended(CAST(ROW({fields}) AS text), 0) AS {_HASH}"
    delivered = f"FROM ({statement.sql}\n) delivered"
    whole = replace(statement, sql=f"SELECT *, {hashed} {delivered}")
    job, source = changes.job, reader.source
    # Other readers may want rows that were not filed, or refuse those that were.
    label = (
        "row hashes " + digest_of([repr((compared, job.keys, job.readers, source.key, source.allow_duplicates))])[:16]
    )

    def compare(rows: Rows, unsent: int = 0) -> FiledRows:
        plain = replace(rows, select=f"SELECT * EXCLUDE ({_HASH}) FROM ({rows.select})", names=rows.names[:-1])
        return changes.compare([plain], session, unsent)

    def deliver(filed: FiledRows, present: str) -> Delivery:
        notes = _difference(present, changes.notes_under(label, with_own=False), session)
        return changes.deliver(filed, session, label, f"{notes} ORDER BY ALL")

    if known := changes.notes_under(label, with_own=True):
        with connections.one_snapshot(reader.connection):
            started = time.monotonic()
            listed = reader.read(replace(statement, sql=f"SELECT {hashed} {delivered}"))
            # The next scan takes as long as this one did, and may send nothing until its end.
            patience = 2 * (time.monotonic() - started)
            new = f"SELECT {_HASH} FROM ({_difference(listed.select, known, session)}) WHERE copies > 0"
            hashes = [each for (each,) in session.db.execute(f"{new} LIMIT {_MOST_ASKED_FOR}").fetchall()]
            is_new = f"{_HASH} IN (SELECT unnest(CAST(:hashes AS bigint[])))" if hashes else "false"
            asked = whole.where(Statement(is_new, {"hashes": hashes}))
            rows = reader.read(asked, patience) if len(hashes) < _MOST_ASKED_FOR else None
        # A row with a value such as `random()` has another hash in each scan.
        if rows and session.count(f"SELECT DISTINCT {_HASH} FROM ({rows.select})") == len(hashes):
            filed = compare(rows, session.count(f"FROM ({listed.select}) ANTI JOIN ({new}) USING ({_HASH})"))
            # Only the whole table shows whether a row is a further one, or stands in for one that was filed.
            if not filed.needs_all_rows:
                return deliver(filed, listed.select)
    rows = reader.read(whole)
    return deliver(compare(rows), rows.select)


def _difference(present: str, notes: Sequence[Part], session: DuckDBSession) -> str:
    """Each hash with the number of copies that it has gained or lost."""
    counts = f"SELECT {_HASH}, 1 AS copies FROM ({present})"
    if notes:
        counts += f" UNION ALL SELECT {_HASH}, -copies FROM {scan(*(session.store.raw(each.sha256) for each in notes))}"
    return f"SELECT {_HASH}, sum(copies)::BIGINT AS copies FROM ({counts}) GROUP BY {_HASH} HAVING sum(copies) <> 0"
