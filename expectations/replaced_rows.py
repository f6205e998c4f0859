"""The rows that an upsert gains and loses between two publications. Its file lacks them, but days read them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.sql import identifier
from partita.jobs import ReplacedRows
from partita.storage.relations import POSITION, scan_file, scan_with_positions
from partita.storage.session import DuckDBSession
from partita.storage.slices import SINCE, UNTIL
from partita.storage.store import Store

_PER_ROW = (
    "expect_column_values_to_",
    "expect_column_value_lengths_",
    "expect_column_pair_values_",
    "expect_multicolumn_sum_",
    "expect_select_column_values_",
)
_NEEDS_OTHER_ROWS = ("_be_unique", "_be_increasing", "_be_decreasing", "_outliers", "_exist_in")
_LIMITS = {
    "expect_column_max_to_be_between": ("expect_column_values_to_be_between", "max_value", ("min_value", "strict_min")),
    "expect_column_min_to_be_between": ("expect_column_values_to_be_between", "min_value", ("max_value", "strict_max")),
    "expect_column_distinct_values_to_be_in_set": ("expect_column_values_to_be_in_set", "value_set", ()),
}
"""Checks on a whole column that one value can fail: the check on values, its limit, and the settings that it lacks."""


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


def for_each_row(saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """What the check asks of every single row, if anything."""
    name, kwargs = str(saved.get("type")), saved.get("kwargs") or {}
    if name in _LIMITS:
        per_value, limit, dropped = _LIMITS[name]
        kept = {key: value for key, value in kwargs.items() if key not in dropped}
        return None if kept.get(limit) is None else {**saved, "type": per_value, "kwargs": kept}
    is_per_row = name.startswith(_PER_ROW) and not name.endswith(_NEEDS_OTHER_ROWS) and kwargs.get("mostly", 1) == 1
    return dict(saved) if is_per_row else None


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
