"""Builds into a table by COPY, a bounded batch at a time."""

import io
from collections.abc import Iterable

from psycopg import sql

from partita.catalog import PublishedBuild
from partita.schema import Columns
from partita.storage.relations import select_published
from partita.storage.workbench import Workbench
from partita.targets.postgres.connection import Database, listed
from partita.targets.postgres.dialect import as_text
from partita.targets.postgres.wanted import Layout, labelled_columns

_CELLS_PER_BATCH = 100_000


def copy_builds(
    db: Database, bench: Workbench, table: sql.Identifier, layout: Layout, builds: Iterable[PublishedBuild]
) -> None:
    """Each build goes as text in its own types, which the table's wider types read without loss."""
    import pyarrow.csv

    by_columns: dict[Columns, list[PublishedBuild]] = {}
    for build in builds:
        by_columns.setdefault(labelled_columns(build), []).append(build)
    for columns, alike in by_columns.items():
        names = listed(sql.Identifier(layout.find(column.name)) for column in columns)
        statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, names)
        rows = bench.db.sql(f"SELECT {', '.join(map(as_text, columns))} FROM ({select_published(bench.store, alike)})")
        for batch in rows.to_arrow_reader(_CELLS_PER_BATCH // len(columns)):
            text = io.BytesIO()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            # A statement a batch: libpq would buffer all that a slow server has not yet taken.
            with db.connection.cursor().copy(statement) as copy:
                copy.write(text.getvalue())
