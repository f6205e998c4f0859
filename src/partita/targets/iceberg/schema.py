"""DuckDB's columns as Iceberg's fields."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import count
from typing import NamedTuple, cast

import duckdb
from duckdb.sqltypes import DuckDBPyType
from pyiceberg import types
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.types import DecimalType, IcebergType, ListType, MapType, NestedField, StructType

from partita.core.errors import PartitaError
from partita.core.schema import Column, Columns
from partita.core.sql import identifier, literal
from partita.storage.relations import PARTITION

PERIOD = "_period"
"""Stands for `_partition`, which Iceberg reserves: Spark refuses to read a table's own column of that name."""
_RESERVED = frozenset({PERIOD, "_pos", "_deleted", "_spec_id", "_row_id", "_last_updated_sequence_number"})
_SAME_TYPES: dict[str, IcebergType] = {
    "BOOLEAN": types.BooleanType(),
    "INTEGER": types.IntegerType(),
    "BIGINT": types.LongType(),
    "FLOAT": types.FloatType(),
    "DOUBLE": types.DoubleType(),
    "VARCHAR": types.StringType(),
    "BLOB": types.BinaryType(),
    "UUID": types.UUIDType(),
    "DATE": types.DateType(),
    "TIME": types.TimeType(),
    "TIMESTAMP": types.TimestampType(),
    "TIMESTAMP WITH TIME ZONE": types.TimestamptzType(),
}
_NEAREST_TYPES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "UTINYINT", "USMALLINT"), "INTEGER"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS"), "TIMESTAMP"),
    **dict.fromkeys(("ENUM", "NULL"), "VARCHAR"),
    "UINTEGER": "BIGINT",
}
_DUCKDB_TYPES = {theirs: ours for ours, theirs in _SAME_TYPES.items()}
_PROMOTIONS = ((types.IntegerType(), types.LongType()), (types.FloatType(), types.DoubleType()))


class _UnfitTypeError(Exception):
    pass


class Field(NamedTuple):
    column: Column
    name: str
    """In Iceberg."""
    type: IcebergType
    """With no ids yet inside it."""


def fields_of(table: str, columns: Columns) -> list[Field]:
    """Refuses a type that Iceberg cannot hold."""
    taken, fields, unfit = {column.name.lower() for column in columns}, [], []
    for column in columns:
        name = PERIOD if column.name == PARTITION.name else column.name
        while column.name.lower() in _RESERVED and name.lower() in taken:
            name += "_"
        try:
            fields.append(Field(column, name, _iceberg_type(column.type)))
        except _UnfitTypeError:
            unfit.append(f"{column.name} ({column.type})")
    if unfit:
        raise PartitaError(
            f"Iceberg has no type for the column{'s' * (len(unfit) > 1)} {', '.join(unfit)}, so nothing was written",
            "Cast to text, a number or timestamp in a model, and leave the table that has the type out of `tables`.",
            table,
        )
    return fields


@cache
def _iceberg_type(text: str) -> IcebergType:
    with duckdb.connect() as db:
        return _converted(db.sqltype(text))


def _converted(type_: DuckDBPyType) -> IcebergType:
    kind = type_.id.upper()
    if kind == "DECIMAL":
        return DecimalType(*(int(str(number)) for _, number in type_.children))
    if kind == "UBIGINT":
        return DecimalType(20, 0)
    if kind in ("LIST", "ARRAY", "MAP", "STRUCT"):
        inner = [(name, _converted(child)) for name, child in type_.children if isinstance(child, DuckDBPyType)]
        if kind == "STRUCT":
            return StructType(*(NestedField(0, name, child, required=False) for name, child in inner))
        if kind == "MAP":
            return MapType(0, inner[0][1], 0, inner[1][1], value_required=False)
        return ListType(0, inner[0][1], element_required=False)
    if (same := _NEAREST_TYPES.get(kind, kind)) not in _SAME_TYPES:
        raise _UnfitTypeError
    return _SAME_TYPES[same]


def duckdb_type(type_: IcebergType) -> str:
    match type_:
        case StructType():
            inner = (f"{identifier(field.name)} {duckdb_type(field.field_type)}" for field in type_.fields)
            return f"STRUCT({', '.join(inner)})"
        case ListType():
            return f"{duckdb_type(type_.element_type)}[]"
        case MapType():
            return f"MAP({duckdb_type(type_.key_type)}, {duckdb_type(type_.value_type)})"
        case DecimalType():
            return f"DECIMAL({type_.precision},{type_.scale})"
    return _DUCKDB_TYPES.get(type_, "")


def field_ids(field: NestedField) -> str:
    """An entry of DuckDB's FIELD_IDS. Readers of Iceberg find a file's columns by these."""
    match type_ := field.field_type:
        case StructType():
            inner = list(type_.fields)
        case ListType():
            inner = [type_.element_field]
        case MapType():
            inner = [type_.key_field, type_.value_field]
        case _:
            return f"{literal(field.name)}: {field.field_id}"
    return f"{literal(field.name)}: {{__duckdb_field_id: {field.field_id}, {', '.join(map(field_ids, inner))}}}"


def evolve(schema: Schema, last_id: int, fields: list[Field], docs: Mapping[str, str | None]) -> list[NestedField]:
    """A column keeps its id, and so its files, unless its type changes in a way that readers do not follow.

    `docs` has the comments to set or remove, by the columns' lower-case names."""
    ids: Iterator[int] = count(last_id + 1)
    existing = {field.name.lower(): field for field in schema.fields}
    evolved = []
    for column, name, type_ in fields:
        old = existing.get(name.lower())
        doc = docs.get(column.name.lower(), old.doc if old else None)
        if old and duckdb_type(old.field_type) == duckdb_type(type_):
            field_id, type_ = old.field_id, old.field_type
        elif old and _is_promotion(old.field_type, type_):
            field_id = old.field_id
        else:
            field_id = next(ids)
            type_ = cast(IcebergType, assign_fresh_schema_ids(type_, ids.__next__))
        evolved.append(NestedField(field_id, name, type_, required=False, doc=doc))
    return evolved


def _is_promotion(old: IcebergType, new: IcebergType) -> bool:
    if isinstance(old, DecimalType) and isinstance(new, DecimalType):
        return old.scale == new.scale and old.precision < new.precision
    return (old, new) in _PROMOTIONS
