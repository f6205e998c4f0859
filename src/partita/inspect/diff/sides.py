"""A table's rows before and after, as SELECTs whose columns can be compared exactly."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import IntEnum
from typing import NamedTuple

from partita.core.build import Build
from partita.core.changeset import Move
from partita.core.diff import Row
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.schema import FLOAT_TYPES, NULL_TYPE, Column, Columns, is_numeric, unite
from partita.core.sql import identifier
from partita.inspect.diff.sums import json_number
from partita.storage.relations import select_files
from partita.storage.session import DuckDBSession

PARTITION = "_partition"
BATCH_VALUES = 2_000_000
"""Partitions are compared in batches of about this many values a side, so that hash tables stay small."""


class Side(IntEnum):
    BEFORE = 0
    AFTER = 1


class Pair(NamedTuple):
    """One partition's builds."""

    period: PartitionKey
    before: Build | None
    after: Build | None

    @classmethod
    def of(cls, move: Move) -> "Pair":
        return cls(move.partition.period, move.before.latest, move.after.latest)

    @property
    def builds(self) -> list[Build]:
        return [build for build in (self.before, self.after) if build]

    @property
    def keys(self) -> list[str]:
        """The files of the store that hold both sides."""
        return [key for build in self.builds for key in build.file.keys]

    @property
    def differs(self) -> bool:
        return (self.before and self.before.file.sha256) != (self.after and self.after.file.sha256)

    def build(self, side: Side) -> Build | None:
        return self.after if side else self.before


class _Compared(NamedTuple):
    """A column that both sides have."""

    name: str
    field: str
    type: str
    """One that holds all its values on both sides. Failing that, VARCHAR."""
    is_numeric: bool

    def expression(self, own_type: str | None) -> str:
        if own_type in (None, NULL_TYPE):
            return f"NULL::{self.type}"
        if self.is_numeric and self.type == "VARCHAR":
            return _number_as_text(identifier(self.name), own_type in FLOAT_TYPES)
        return f"{identifier(self.name)}::{self.type}"


class Sides:
    """In its SELECTs, `p` is a partition's position in `pairs`, and the shared columns are `c0`, `c1` and so on."""

    def __init__(self, session: DuckDBSession, pairs: Sequence[Pair]) -> None:
        self.db = session.db
        self.pairs = pairs
        self._store = session.store
        before, after = (_types(pair.build(side) for pair in pairs) for side in Side)
        self.grains = [{pair.period.grain for pair in pairs if pair.period and pair.build(side)} for side in Side]
        self.is_one_table = all(self.grains) and self.grains[0] != self.grains[1]
        """After a change of `every` no partition has both sides, and a row's partition is no part of it."""
        self.has_both = bool(before and after)
        shared = [(name, types | before[folded][1]) for folded, (name, types) in after.items() if folded in before]
        self._compared = [_compared(name, f"c{place}", types) for place, (name, types) in enumerate(shared)]
        self.fields = {column.name: column.field for column in self._compared}
        """By the name of a column that both sides have."""

    def batches(self, positions: Iterable[int]) -> Iterator[list[int]]:
        if self.is_one_table:
            yield list(positions)
            return
        batch: list[int] = []
        values = 0
        for position in positions:
            size = max(build.file.rows for build in self.pairs[position].builds) * (len(self.fields) + 1)
            if batch and values + size > BATCH_VALUES:
                yield batch
                batch = []
                values = 0
            batch.append(position)
            values += size
        if batch:
            yield batch

    def select(self, side: Side, positions: Iterable[int], with_texts: bool = False) -> str:
        """A subquery. `with_texts` adds `texts`, the whole row as `row` takes it."""
        by_schema: dict[Columns, dict[int, Build]] = {}
        for position in positions:
            if build := self.pairs[position].build(side):
                by_schema.setdefault(build.file.columns, {})[position] = build
        selects = []
        for columns, builds in (by_schema or {(): {}}).items():
            types = {name.lower(): type_ for name, type_ in columns}
            fields = [f"{each.expression(types.get(each.name.lower()))} AS {each.field}" for each in self._compared]
            if with_texts:
                fields.append(f"[{', '.join(f'{identifier(name)}::VARCHAR' for name, _ in columns)}] AS texts")
            files = [build.file for build in builds.values()]
            rows = select_files(self._store, files, columns, {Column(PARTITION, "INTEGER"): list(builds)})
            selects.append(f"SELECT {', '.join([f'{PARTITION} AS p', *fields])} FROM ({rows})")
        return f"({' UNION ALL '.join(selects)})"

    def row(self, side: Side, position: int, texts: Sequence[str | None]) -> Row:
        build = self.pairs[position].build(side)
        assert build
        return {name: _json_value(text, type_) for (name, type_), text in zip(build.file.columns, texts, strict=True)}


def same(fields: Iterable[str]) -> str:
    """The condition that the rows `a` and `b` agree. NULL equals NULL, and NaN equals NaN."""
    return " AND ".join(f"a.{field} IS NOT DISTINCT FROM b.{field}" for field in fields)


def _types(builds: Iterable[Build | None]) -> dict[str, tuple[str, set[str]]]:
    """By a column's name in lower case, its spelling and its types."""
    types: dict[str, tuple[str, set[str]]] = {}
    for columns in dict.fromkeys(build.file.columns for build in builds if build):
        for name, type_ in columns:
            types.setdefault(name.lower(), (name, set()))[1].add(type_)
    return types


def _compared(name: str, field: str, types: set[str]) -> _Compared:
    types = types - {NULL_TYPE} or {"VARCHAR"}
    common = "VARCHAR"
    # To DuckDB 30 days equal a month, though they add up differently.
    if not any("INTERVAL" in type_ for type_ in types):
        with suppress(PartitaError):
            [(_, common)] = unite((Column(name, type_),) for type_ in sorted(types))
    return _Compared(name, field, common, all(map(is_numeric, types)))


def _number_as_text(value: str, is_float: bool) -> str:
    """Equal numbers give equal text. A float with a fraction stands for the decimal that it prints as."""
    if not is_float:
        return _without_padding(f"{value}::VARCHAR")
    value = f"{value}::DOUBLE"
    tiny = f"TRY_CAST({value}::VARCHAR AS DECIMAL(38,37))::VARCHAR"
    return f"""CASE
        WHEN {value} = 0 THEN '0'
        WHEN isnan({value}) THEN 'nan'
        WHEN {value} = trunc({value}) THEN printf('%.0f', {value})
        WHEN abs({value}) < 0.001 AND {tiny}::DOUBLE = {value} THEN {_without_padding(tiny)}
        ELSE {value}::VARCHAR END"""


def _without_padding(text: str) -> str:
    # A decimal with no whole digits prints as `.5`.
    with_zero = rf"regexp_replace({text}, '^(-?)\.', '\10.')"
    return f"CASE WHEN contains({text}, '.') THEN rtrim(rtrim({with_zero}, '0'), '.') ELSE {text} END"


def _json_value(text: str | None, type_: str) -> object:
    if text is None:
        return None
    if is_numeric(type_):
        return json_number(float(text) if type_ in FLOAT_TYPES else Decimal(text))
    return text == "true" if type_ == "BOOLEAN" else text
