"""The DuckDB that macros see: a table for each node that has been compiled, with its columns and no rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

Columns = list[list[str]]
"""Pairs of a name and a type."""
_UNKNOWN = "partita_unknown_"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _without_parameters(select: str) -> str:
    return re.sub(r"\$(start|end)\b", "NULL::TIMESTAMPTZ", re.sub(r"\$date\b", "NULL::DATE", select))


class Scratch:
    def __init__(self, adapter: Any, readable: Iterable[str], timezone: str) -> None:
        self.db = adapter.connections.get_thread_connection().handle.cursor()
        self._unknown: list[str] = []
        self._fillers: dict[str, Callable[[], object]] = {}
        self.constant: set[str] = set()
        """The nodes whose rows follow from the project's files alone."""
        # So that no macro or model can reach a warehouse, whatever it attaches or reads.
        self.db.execute(f"SET TimeZone = {text(timezone)}; SET allowed_paths = [{', '.join(map(text, readable))}]")
        self.db.execute("SET enable_external_access = false")

    def make_schema(self, node: Any) -> None:
        self.db.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {quoted(node.database)}")
        self.db.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(node.database)}.{quoted(node.schema)}")

    def create(self, relation: str, name: str, columns: Sequence[Sequence[str]] | None) -> None:
        if columns:
            fields = ", ".join(f"NULL::{type_} AS {quoted(column)}" for column, type_ in columns)
            self.db.execute(f"CREATE OR REPLACE TABLE {relation} AS SELECT {fields} LIMIT 0")
            return
        # A view of a table that is gone exists, but any question about its columns is an error.
        gone = f"memory.main.{_UNKNOWN}{len(self._unknown)}"
        self._unknown.append(name)
        self.db.execute(f"CREATE TABLE {gone} (x INT); CREATE VIEW {relation} AS FROM {gone}; DROP TABLE {gone}")

    def lacking(self, error: BaseException) -> str:
        """The table for want of whose columns this was raised, if any."""
        match = re.search(rf"Table with name {_UNKNOWN}(\d+)", str(error))
        return self._unknown[int(match[1])] if match else ""

    def describe(self, select: str) -> Columns | None:
        """None if the data decides them, as for a PIVOT that does not list its values."""
        select = _without_parameters(select)
        if not self.is_one_select(select):
            return None
        return [[name, type_] for name, type_, *_ in self.db.execute(f"DESCRIBE {select}").fetchall()]

    def has_collation(self, select: str, is_bound: bool) -> bool:
        """Whether a column may have one, which DESCRIBE does not show."""
        if not re.search(r"\bcollate\b", select, re.I):
            return False
        if not is_bound:
            return True
        select = _without_parameters(select).rstrip().rstrip(";")
        self.db.execute(f"CREATE OR REPLACE TEMP TABLE partita_probe AS FROM ({select}\n) LIMIT 0")
        [(made,)] = self.db.execute("SELECT sql FROM duckdb_tables() WHERE table_name = 'partita_probe'").fetchall()
        return " COLLATE " in made

    def has_single_quotes(self, path: str, delimiter: str) -> bool:
        """Whether DuckDB takes them for a CSV file's quotes."""
        if b"'" not in Path(path).read_bytes():
            return False
        sniff = f"SELECT Quote FROM sniff_csv({text(path)}, header = true, delim = {text(delimiter)})"
        return bool(self.db.execute(sniff).fetchall() == [("'",)])

    def is_one_select(self, sql: str) -> bool:
        return [statement.type.name for statement in self.db.extract_statements(sql)] == ["SELECT"]

    def offer_rows(self, node: str, parents: Sequence[str], insert: Callable[[], object]) -> None:
        """`insert` runs only if a macro reads the rows."""
        if self.constant.issuperset(parents):
            self.constant.add(node)
            self._fillers[node] = lambda: (list(map(self.fill, parents)), insert())

    def fill(self, node: str) -> None:
        if node in self._fillers:
            self._fillers[node]()
            del self._fillers[node]
