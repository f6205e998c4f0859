"""Whether two files hold the same rows, in any order."""

import duckdb

from partita.core.schema import FLOAT_TYPES, Columns
from partita.core.sql import identifier

RELATIVE_TOLERANCE = 1e-12
ABSOLUTE_TOLERANCE = 0.004
"""Also must hold, so that a cent on a large sum, or a millisecond on a timestamp, is a change."""


def same_rows(db: duckdb.DuckDBPyConnection, one: str, other: str, columns: Columns, forgive_rounding: bool) -> bool:
    """`one` and `other` are for a FROM clause. They must have the same columns and the same number of rows."""
    floats = [identifier(name) for name, type_ in columns if type_ in FLOAT_TYPES]
    one, other = _comparable(one, columns), _comparable(other, columns)
    if not _finds_a_row(db, f"FROM {one} EXCEPT ALL FROM {other}"):
        return True
    if not (forgive_rounding and floats):
        return False
    exact = [identifier(name) for name, type_ in columns if type_ not in FLOAT_TYPES]
    # `_file` is reserved, so no user's column has that name.
    numbered = f"SELECT *, row_number() OVER (ORDER BY {', '.join(exact + floats)}) AS _file FROM "
    agreements = [f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in exact] + [_close(name) for name in floats]
    pairs = f"({numbered}{one}) a JOIN ({numbered}{other}) b USING (_file)"
    return not _finds_a_row(db, f"SELECT 1 FROM {pairs} WHERE ({' AND '.join(agreements)}) IS NOT TRUE")


def _comparable(rows: str, columns: Columns) -> str:
    """To DuckDB 30 days equal a month, though they add up differently."""
    spans = [identifier(name) for name, type_ in columns if "INTERVAL" in type_]
    texts = ", ".join(f"{name}::VARCHAR AS {name}" for name in spans)
    return f"(SELECT * REPLACE ({texts}) FROM {rows})" if spans else f"(FROM {rows})"


def _close(name: str) -> str:
    a, b = f"a.{name}::DOUBLE", f"b.{name}::DOUBLE"
    allowed = f"least({RELATIVE_TOLERANCE} * greatest(abs({a}), abs({b})), {ABSOLUTE_TOLERANCE})"
    return f"({a} IS NOT DISTINCT FROM {b} OR abs({a} - {b}) <= {allowed})"


def _finds_a_row(db: duckdb.DuckDBPyConnection, select: str) -> bool:
    return bool(db.execute(f"SELECT 1 FROM ({select}) LIMIT 1").fetchall())
