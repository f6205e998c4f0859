"""Foreign keys that pass a delete on. Rows that are deleted only to be copied again must take no others along."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql

from partita.core.errors import PartitaError
from partita.targets.postgres.connection import Database

# These counts need no right to read the table. A server that keeps none gives NULL.
_CHANGED_ROWS = """
    SELECT conrelid::regclass::text, CASE WHEN current_setting('track_counts')::boolean
        THEN pg_stat_get_xact_tuples_deleted(conrelid) + pg_stat_get_xact_tuples_updated(conrelid) END
    FROM pg_constraint WHERE confrelid = {}::regclass AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""


@contextmanager
def refusing_cascades(db: Database, table: sql.Identifier, where: str) -> Iterator[None]:
    """The error rolls the load back, and with it what the deletes within did to other tables."""
    before = dict(db.run(_CHANGED_ROWS, table.as_string()).fetchall())
    yield
    for name, count in db.run(_CHANGED_ROWS, table.as_string()).fetchall() if before else ():
        if count is None or count != before.get(name):
            raise PartitaError(
                f"its rows are deleted and copied again, and a foreign key's ON DELETE would change rows of {name}",
                "Declare that key with no ON DELETE and as DEFERRABLE INITIALLY DEFERRED, or drop it, and run again.",
                where,
            )
