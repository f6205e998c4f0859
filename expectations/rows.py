"""The rows that a check looks at, and the forms in which Great Expectations is handed them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partita.core.build import Input
from partita.core.checks import FailingRow
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.expectations.checks import Check, columns_named
from partita.expectations.comparing import Comparison, comparable
from partita.expectations.conditions import as_sql, find_column, value_of
from partita.expectations.failing_rows import failing_rows
from partita.expectations.messages import EXAMPLES
from partita.expectations.pandas_conditions import pick_rows
from partita.expectations.validation import Frame
from partita.jobs import GateSpec
from partita.pipeline.spec import Table
from partita.storage.relations import POSITION, scan, scan_file, scan_with_positions, select_input
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen

Array = NDArray[Any]
_HELD = '"held rows"'


@dataclass(frozen=True)
class Rows:
    """A SELECT of a check's columns, renamed `v0`, `v1` and so on."""

    session: DuckDBSession
    select: str
    columns: Columns

    @property
    def names(self) -> list[str]:
        return [f"v{position}" for position in range(len(self.columns))]

    def derive(self, fields: str, rest: str = "") -> "Rows":
        return replace(self, select=f"SELECT {fields} FROM ({self.select}) {rest}")

    def hold(self) -> "HeldRows":
        """Read the rows once and number them. They last until others are held."""
        [(count,)] = self.session.db.execute(f"CREATE OR REPLACE TEMP TABLE {_HELD} AS {self.select}").fetchall()
        return HeldRows(self.session, f"FROM {_HELD}", self.columns, count)


@dataclass(frozen=True)
class HeldRows(Rows):
    count: int
    source: str = _HELD
    """They with their `rowid`, for a FROM clause."""
    repeated: int = 0
    """How many of a slice's rows are also in the slice before."""

    def where(self, test: str, repeated: int = 0) -> "HeldRows":
        """A slice of all that are held."""
        source = f"(SELECT rowid, * FROM {_HELD} WHERE {test})"
        [(count,)] = self.session.db.execute(f"SELECT count(*) FROM {source}").fetchall()
        return replace(self, select=f"FROM {_HELD} WHERE {test}", count=count, source=source, repeated=repeated)

    def fetch(self, fields: str, rest: str) -> list[tuple[Any, ...]]:
        return self.session.db.execute(f"SELECT {fields} FROM {self.source} {rest}").fetchall()

    def ids(self, positions: Sequence[int]) -> list[int]:
        """Where these rows of a slice stand among all that are held."""
        if self.source == _HELD or not positions:
            return list(positions)
        return [int(each) for each in self.numbers("rowid")[list(positions)]]

    def frame(self, arrays: Iterable[Array]) -> Frame:
        return Frame(self.count, dict(zip(self.names, arrays, strict=True)))

    def numbers(self, expression: str) -> Array:
        return self._array(f"SELECT ({expression})::DOUBLE FROM {self.source} ORDER BY rowid")

    def objects(self, expression: str) -> Array:
        return self._array(f"SELECT {expression} FROM {self.source} ORDER BY rowid").astype(object)

    def ranks(self, names: Sequence[str], comparison: Comparison) -> tuple[list[Array], list[float | None]]:
        """Each value of these columns, and each constant, as its place among them all.

        Great Expectations compares doubles. Places are exact as doubles whatever the type, and keep order and
        equality, which is all that most checks ask about.
        """
        values = [f"{name}::{comparison.type}" for name in names]
        if len(names) > 1 and not comparison.texts:
            values = comparable(names, [self.columns[self.names.index(name)] for name in names])
        parts = [f"SELECT {n}, rowid, {value} FROM {self.source}" for n, value in enumerate(values)]
        if comparison.texts:
            parts.append(f"SELECT {len(names)}, unnest(range({len(comparison.texts)})), unnest({comparison.constants})")
        places = self._array(
            "SELECT CASE WHEN value IS NOT NULL THEN dense_rank() OVER (ORDER BY value) END::DOUBLE "
            f"FROM ({' UNION ALL '.join(parts)}) AS every(part, number, value) ORDER BY part, number"
        )
        *arrays, constants = np.split(places, [self.count * (n + 1) for n in range(len(names))])
        return arrays, [None if np.isnan(place) else float(place) for place in constants]

    def values(self, positions: Sequence[int]) -> list[object]:
        """These rows as DuckDB prints them, in the order asked for."""
        if not positions:
            return []
        fields = ", ".join(f"{name}::VARCHAR" for name in self.names)
        found = self.session.db.execute(
            f"SELECT rowid, {fields} FROM {_HELD} WHERE rowid IN ({', '.join(map(str, positions))})"
        ).fetchall()
        by_position = {position: texts if len(texts) > 1 else texts[0] for position, *texts in found}
        return [by_position[position] for position in positions]

    def _array(self, select: str) -> Array:
        array: Array = self.session.db.sql(select).to_arrow_table().column(0).to_numpy()
        return array


@dataclass(frozen=True)
class Scope:
    """One check on days of one table that have the same columns."""

    session: DuckDBSession
    table: Table
    check: Check
    specs: Sequence[GateSpec]

    @property
    def spec(self) -> GateSpec:
        return self.specs[0]

    def on(self, specs: Sequence[GateSpec]) -> "Scope":
        return replace(self, specs=specs)

    @property
    def columns(self) -> Columns:
        return tuple(find_column(name, self.spec.file.columns) for name in columns_named(self.check.kwargs))

    def rows(self) -> Rows:
        columns = self.columns
        fields = ", ".join(f"{value_of(column)} AS v{position}" for position, column in enumerate(columns))
        return Rows(self.session, f"SELECT {fields} FROM {self.source()}", columns)

    def whole_rows(self) -> pa.Table:
        """Every column of the rows that meet the check's condition, in stored order."""
        fields = ", ".join(identifier(column.name) for column in self.spec.file.columns)
        return self.session.db.sql(f"SELECT {fields} FROM {self.source()}").to_arrow_table()

    def count(self) -> int:
        """How many rows meet the check's condition."""
        if self.check.condition is None:
            return sum(spec.file.rows for spec in self.specs)
        [(count,)] = self.session.db.execute(f"SELECT count(*) FROM {self.source()}").fetchall()
        return int(count)

    def tables(self, with_partition: bool = False) -> dict[str, str]:
        """A SELECT for each table that the first day's checks can see: the others, and this build."""
        store, spec = self.session.store, self.spec
        own = Input(self.table.public_name, spec.period and spec.period.grain, (spec.build,), spec.file.columns)
        others = {seen.table.lower(): select_seen(store, seen, spec.period, with_partition) for seen in spec.others}
        return others | {own.table.lower(): select_input(store, own, with_partition)}

    def failing(self, places: Sequence[int]) -> tuple[FailingRow, ...]:
        """The first day's rows that have these places among those that meet the check's condition."""
        places = sorted(places)[:EXAMPLES]
        if self.check.condition is None or not places:
            return self.rows_at(places)
        numbered = f"SELECT {POSITION}, row_number() OVER () - 1 AS place FROM {self.source(with_positions=True)}"
        return self._first_of(f"({numbered}) WHERE place IN ({', '.join(map(str, places))})")

    def failing_where(self, test: str) -> tuple[FailingRow, ...]:
        """The first day's first rows that meet the check's condition, and this test of `v0`."""
        rows = f"SELECT {POSITION}, {value_of(self.columns[0])} AS v0 FROM {self.source(with_positions=True)}"
        return self._first_of(f"({rows}) WHERE {test}")

    def rows_at(self, positions: Sequence[int]) -> tuple[FailingRow, ...]:
        return failing_rows(self.session, self.table, self.spec.file, positions, columns_named(self.check.kwargs))

    def _first_of(self, rows: str) -> tuple[FailingRow, ...]:
        [(positions,)] = self.session.db.execute(f"SELECT min({POSITION}, {EXAMPLES}) FROM {rows}").fetchall()
        return self.rows_at(positions or ())

    def source(self, with_positions: bool = False) -> str:
        store, keys = self.session.store, [spec.file.key for spec in self.specs]
        # Only an unpartitioned table has segments, so a batch of several builds has none.
        files = scan_file(store, self.spec.file) if len(keys) == 1 else scan(*map(store.local, keys))
        source = scan_with_positions(store, self.spec.file) if with_positions else files
        columns, condition = self.spec.file.columns, self.check.condition
        if isinstance(condition, str):
            # Registered under one name, so it holds only until the next call.
            self.session.db.register("picked rows", pick_rows(self.session, files, columns, condition))
            return f'{source} POSITIONAL JOIN "picked rows" WHERE "picked rows"."is picked"'
        return source if condition is None else f"{source} WHERE {as_sql(condition, columns, self.session.timezone)}"
