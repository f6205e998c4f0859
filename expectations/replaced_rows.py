"""The rows that an upsert gains and loses between two publications. Its file lacks them, but days read them."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.sql import identifier
from partita.jobs import ReplacedRows
from partita.storage.relations import POSITION, scan_file, scan_with_positions
from partita.storage.session import DuckDBSession
from partita.storage.slices import SINCE, UNTIL
from partita.storage.store import Store


class Replaced(NamedTuple):
    session: DuckDBSession
    """Its store is the scratch folder."""
    build: Build

    def verdict(self, own: CheckResult, found: CheckResult) -> CheckResult:
        """`own` is the result on the table's file, and `found` the same check's on these rows."""
        if found.passed:
            return own
        positions = [row.position for row in found.failing_rows] or [0]
        [(since,)] = self.session.db.execute(
            f"SELECT min({SINCE})::VARCHAR FROM {scan_with_positions(self.session.store, self.build.file)} "
            f"WHERE {POSITION} IN {positions}"
        ).fetchall()
        where = f"among rows that are replaced now, but that a model reads as of {since} or later"
        return replace(found, check=own.check, rows=own.rows, observed=f"{where}, {found.observed}")


def find_replaced(session: DuckDBSession, rows: ReplacedRows) -> Replaced | None:
    select = f"SELECT * EXCLUDE ({UNTIL}) FROM {scan_file(session.store, rows.history)} WHERE {UNTIL} IS NOT NULL"
    if rows.published and session.store.is_intact(*rows.published.keys):
        shared = [column for column in rows.history.columns if column in rows.published.columns]
        names = [identifier(column.name) for column in shared if column.name != UNTIL]
        same = " AND ".join(f"new.{name} IS NOT DISTINCT FROM old.{name}" for name in names) or "false"
        select = f"FROM ({select}) AS new ANTI JOIN {scan_file(session.store, rows.published)} AS old ON {same}"
    return as_replaced(session, f"FROM ({select}) ORDER BY {SINCE}")


def as_replaced(session: DuckDBSession, select: str) -> Replaced | None:
    written = session.write(select)
    if not written.rows:
        return None
    in_scratch = copy(session)
    in_scratch.store = Store(written.path.parent)
    return Replaced(in_scratch, Build(None, written.as_build_file()._replace(key=written.path.name)))
