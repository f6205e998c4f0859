"""The few rows that a failed check shows, each by its key and the checked columns."""

from collections.abc import Iterable, Mapping, Sequence

import duckdb

from partita.core.build import BuildFile
from partita.core.checks import FailingRow
from partita.core.sql import identifier
from partita.expectations.checks import columns_named
from partita.expectations.messages import EXAMPLES, examples, shown
from partita.pipeline.spec import DataTestKind, Table
from partita.storage.relations import POSITION, scan_with_positions
from partita.storage.session import DuckDBSession
from partita.storage.store import Store

_UNIQUENESS = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")


def failing_rows(
    session: DuckDBSession, table: Table, file: BuildFile, positions: Sequence[int], checked: Iterable[str]
) -> tuple[FailingRow, ...]:
    """`checked` may hold names that are no columns of the file."""
    if not (positions := positions[:EXAMPLES]):
        return ()
    columns = {column.name.lower(): column.name for column in file.columns}
    names = _among(columns, [*_key(table, columns), *checked]) or [file.columns[0].name]
    found = session.db.execute(
        f"SELECT {POSITION}, {', '.join(f'{identifier(name)}::VARCHAR' for name in names)} "
        f"FROM {scan_with_positions(session.store, file)} "
        f"WHERE {POSITION} IN ({', '.join(map(str, positions))}) LIMIT {len(positions)}"
    ).fetchall()
    return tuple(
        FailingRow(position, ", ".join(f"{name}={shown(text)}" for name, text in zip(names, texts, strict=True)))
        for position, *texts in found
    )


def first_rows(db: duckdb.DuckDBPyConnection, relation: str) -> tuple[str, ...]:
    """Of what a query has returned, as examples."""
    first = db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM (FROM {relation} ORDER BY ALL LIMIT {EXAMPLES})")
    rows = [zip(first.columns, row, strict=True) for row in first.fetchall()]
    return examples([f"{name}={shown(text)}" for name, text in row] for row in rows)


def positions_of(db: duckdb.DuckDBPyConnection, store: Store, file: BuildFile, relation: str) -> list[int]:
    """The file's first rows among those that a query has returned, if it has returned them with all their columns."""
    returned = db.sql(f"FROM {relation}")
    if not set(file.columns) <= set(zip(returned.columns, map(str, returned.types), strict=True)):
        return []
    row = f"hash({', '.join(identifier(column.name) for column in file.columns)})"
    [(positions,)] = db.execute(
        f"SELECT min({POSITION}, {EXAMPLES}) FROM {scan_with_positions(store, file)} "
        f"WHERE {row} IN (SELECT {row} FROM {relation})"
    ).fetchall()
    return list(positions or ())


def _key(table: Table, columns: Mapping[str, str]) -> list[str]:
    """A source's row has its line. A model with no key makes do with what is checked to be unique, or a column."""
    if (declared := _among(columns, table.diff_key)) or table.source:
        return declared
    suite = table.suite
    unique = [columns_named(check.get("kwargs") or {}) for check in suite.checks if check.get("type") in _UNIQUENESS]
    unique += [[test.column] for test in suite.data_tests if test.kind is DataTestKind.UNIQUE]
    return next((found for names in unique if (found := _among(columns, names))), [*columns.values()][:1])


def _among(columns: Mapping[str, str], names: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(columns[name.lower()] for name in names if name.lower() in columns)]
