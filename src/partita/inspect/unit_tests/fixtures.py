"""A unit test's rows as a SELECT."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from partita.core.errors import PartitaError, suggest
from partita.core.schema import Column, Columns
from partita.core.sql import identifier, literal
from partita.pipeline.files import Bare
from partita.storage.relations import select_nothing

Rows = Sequence[Mapping[str, object]]
_TIMES = {
    "DATE": re.compile(r"\d{4}-\d\d-\d\d"),
    "TIMESTAMP": re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+"),
    "TIMESTAMP WITH TIME ZONE": re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[-+][\d:]+)"),
}


def names_in(rows: Rows) -> list[str]:
    return list({name.lower(): name for row in rows for name in row}.values())


def find_columns(names: Sequence[str], columns: Columns, table: str) -> Columns:
    by_name = {column.name.lower(): column for column in columns}
    for name in (name for name in names if name.lower() not in by_name):
        raise PartitaError(f"{table} has no column {name}", suggest(name, (column.name for column in columns)))
    return tuple(by_name[name.lower()] for name in names)


def select_rows(rows: Rows, columns: Columns) -> str:
    """As in dbt, a value is cast to its column's type, and a column that a row leaves out is NULL."""
    if not rows:
        return select_nothing(columns)
    folded = [{name.lower(): value for name, value in row.items()} for row in rows]
    for name, type_ in (column for column in columns if "STRUCT" in column.type):
        for row in folded:
            _require_fields(row.get(name.lower()), duckdb.sqltype(type_), name)
    values = ", ".join(
        "(" + ", ".join(f"CAST({_sql(row.get(name.lower()))} AS {type_})" for name, type_ in columns) + ")"
        for row in folded
    )
    return f"FROM (VALUES {values}) AS given({', '.join(identifier(column.name) for column in columns)})"


def _require_fields(value: object, type_: Any, path: str) -> None:
    """A cast to a struct drops the fields that it lacks."""
    if isinstance(value, list) and type_.id in ("list", "array"):
        for each in value:
            _require_fields(each, type_.children[0][1], path)
    elif isinstance(value, dict) and type_.id == "map":
        for key, each in value.items():
            _require_fields(each, type_.children[1][1], f"{path}.{key}")
    elif isinstance(value, dict) and type_.id == "struct":
        fields = {name.lower(): each for name, each in type_.children}
        for name, each in value.items():
            if name.lower() not in fields:
                raise PartitaError(f"{path} has no field {name}", suggest(name, dict(type_.children)))
            _require_fields(each, fields[name.lower()], f"{path}.{name}")


def _sql(value: object) -> str:
    if _typed(value) is None:
        return "NULL"
    if isinstance(value, list):
        return f"[{', '.join(map(_member, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {_member(each)}" for key, each in value.items()) + "}"
    return literal(str(value)) if isinstance(value, str) else repr(value)


def _member(value: object) -> str:
    """In a JSON column, a number must stay one."""
    return _sql(_typed(value))


def _typed(value: object) -> object:
    return value.typed() if isinstance(value, Bare) else value


def guess_column(name: str, rows: Rows) -> Column:
    """For a table whose types only its data decides, such as a Python model's."""
    given = (_typed(value) for row in rows for key, value in row.items() if key.lower() == name.lower())
    return Column(name, _guess_type([value for value in given if value is not None]))


def _guess_type(values: Sequence[object]) -> str:
    types = set(map(type, values))
    if types <= {int}:
        return "BIGINT"
    if types == {bool}:
        return "BOOLEAN"
    if types == {list}:
        members = (_typed(each) for value in values if isinstance(value, list) for each in value)
        return _guess_type([each for each in members if each is not None]) + "[]"
    if all(isinstance(value, int | float) for value in values):
        return "DOUBLE"
    return next((type_ for type_, form in _TIMES.items() if all(form.fullmatch(str(v)) for v in values)), "VARCHAR")
