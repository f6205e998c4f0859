"""`TABLE_latest`: the rows of an append table whose builds are published now. The ledger lists those."""

from psycopg import sql

from partita.targets.postgres.connection import listed
from partita.targets.postgres.ledger import Ledger
from partita.targets.postgres.wanted import Layout, Wanted, partition_text

_SELECT = """
    SELECT {} FROM {} ledger
    CROSS JOIN jsonb_to_recordset(ledger.published) AS build (day {}, version text, run_id text)
    JOIN {} history ON (history._version, history._run_id) = (build.version, build.run_id) AND {}
    WHERE ledger.name = {}
"""


def published_labels(wanted: Wanted) -> list[dict[str, str | None]]:
    return [
        {"day": partition_text(build.period), "version": build.version, "run_id": build.run_id}
        for build in wanted.published
    ]


def select_latest(ledger: Ledger, wanted: Wanted, layout: Layout) -> str:
    if "_partition" not in layout.types:
        on_period = "true"
    elif wanted.published and wanted.published[0].period is None:
        on_period = "history._partition IS NULL"
    else:
        on_period = "history._partition = build.day"
    fields = listed(_field(name, type_, layout.shown_types[name]) for name, type_ in layout.types.items())
    table = ledger.db.name(wanted.name)
    partition_type = sql.SQL(layout.types.get("_partition", "date"))
    return (
        sql.SQL(_SELECT)
        .format(fields, ledger.table, partition_type, table, sql.SQL(on_period), wanted.name)
        .as_string()
    )


def _field(name: str, stored: str, shown: str) -> sql.Composed:
    # Naming the build keeps a reader's filter from casting the text of builds that are not published.
    cast = "CASE WHEN build.run_id IS NOT NULL THEN history.{0}::{1} END AS {0}"
    return sql.SQL("history.{0}" if stored == shown else cast).format(sql.Identifier(name), sql.SQL(shown))
