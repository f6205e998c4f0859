"""Builds into a table by COPY, a bounded batch at a time."""

import io
from collections.abc import Iterable, Sequence

from psycopg import sql

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.schema import Column, Columns
from partita.storage.relations import published_columns, select_files, select_published
from partita.storage.session import DuckDBSession
from partita.storage.store import explain_damage
from partita.targets.postgres.connection import Database, listed
from partita.targets.postgres.dialect import as_text, unstorable
from partita.targets.postgres.wanted import Layout, labelled_columns

_CELLS_PER_BATCH = 100_000


def find_obstacle(session: DuckDBSession, table: str, builds: Sequence[Build], only: str = "") -> PartitaError | None:
    """Why these builds cannot be copied just as they were published, if they cannot. `only` is a table with those
    rows of a single build that are to be copied."""
    if damaged := next((key for build in builds for key in build.file.keys if not session.store.is_intact(key)), None):
        return explain_damage(damaged)
    columns = published_columns(builds)
    risks = [(column.name, risk) for column in columns if (risk := unstorable(column))]
    tests = [risk.test for _, risk in risks]
    if not tests:
        return None
    places = {Column("_partition", "INTEGER"): range(len(builds))}
    rows = select_files(session.store, [build.file for build in builds], columns, places)
    rows = f"SELECT *, 0 AS _partition FROM {only}" if only else rows
    select = f"SELECT _partition, list_position([{', '.join(tests)}], true) FROM ({rows}) WHERE {' OR '.join(tests)}"
    if not (found := session.db.execute(f"{select} LIMIT 1").fetchall()):
        return None
    [(place, position)] = found
    name, risk = risks[position - 1]
    return PartitaError(
        f"the column {name} holds {risk.what}, which PostgreSQL cannot store",
        f"{risk.remedy} in a model, and leave the table that has it out of `tables`.",
        str(Partition(table, builds[place].period)),
    )


def copy_builds(
    db: Database, session: DuckDBSession, table: sql.Identifier, layout: Layout, builds: Iterable[Build]
) -> None:
    by_columns: dict[Columns, list[Build]] = {}
    for build in builds:
        by_columns.setdefault(labelled_columns(build), []).append(build)
    for columns, alike in by_columns.items():
        copy_rows(db, session, table, layout, columns, select_published(session.store, alike))


def copy_rows(
    db: Database, session: DuckDBSession, table: sql.Identifier, layout: Layout, columns: Columns, select: str
) -> None:
    """The rows go as text in their own types, which the table's wider types read without loss."""
    import pyarrow.csv

    names = listed(sql.Identifier(layout.find(column.name)) for column in columns)
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, names)
    rows = session.db.sql(f"SELECT {', '.join(map(as_text, columns))} FROM ({select})")
    for batch in rows.to_arrow_reader(_CELLS_PER_BATCH // len(columns)):
        text = io.BytesIO()
        pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
        # A statement a batch: libpq would buffer all that a slow server has not yet taken.
        with db.connection.cursor().copy(statement) as copy:
            copy.write(text.getvalue())
