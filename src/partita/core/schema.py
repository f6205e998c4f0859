"""Columns, and how the columns of days built by different versions unite."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from partita.core.errors import PartitaError


class Column(NamedTuple):
    name: str
    type: str
    """As DuckDB prints it: `BIGINT`, `DECIMAL(12,2)`, `TIMESTAMP WITH TIME ZONE`."""


Columns = tuple[Column, ...]

# Ordered so that the first type that holds two others is the narrowest.
_INTEGER_RANGES = {
    "TINYINT": (-(2**7), 2**7 - 1),
    "UTINYINT": (0, 2**8 - 1),
    "SMALLINT": (-(2**15), 2**15 - 1),
    "USMALLINT": (0, 2**16 - 1),
    "INTEGER": (-(2**31), 2**31 - 1),
    "UINTEGER": (0, 2**32 - 1),
    "BIGINT": (-(2**63), 2**63 - 1),
    "UBIGINT": (0, 2**64 - 1),
}
_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
# Quoted text is matched first, so that a struct's field or an enum's value of that name is left alone.
_QUOTED = r"""("(?:[^"]|"")*"|'(?:[^']|'')*')"""
_HUGEINT = re.compile(rf"{_QUOTED}|\bU?HUGEINT\b(?! [A-Z])")
_NOT_IN_PARQUET = re.compile(
    rf"{_QUOTED}|\b(?:U?HUGEINT|BIGNUM|BIT|TIMESTAMP_M?S)\b(?! [A-Z])|\b(?:ENUM|UNION)\(|\[\d+\]"
)
TYPE_CLASH = "no type holds both without loss"
FLOAT_TYPES = frozenset({"FLOAT", "DOUBLE"})
NULL_TYPE = '"NULL"'
"""The type of a bare `NULL AS name`."""


def with_hugeint_as(other: str, type_: str) -> str:
    return _HUGEINT.sub(lambda match: match[1] or other, type_)


def is_stored_as_another(type_: str) -> bool:
    """Whether it, or a type inside it, comes back from Parquet as one that sorts or computes differently."""
    return any(not match[1] for match in _NOT_IN_PARQUET.finditer(type_))


def is_numeric(type_: str) -> bool:
    return type_ in FLOAT_TYPES or exact_digits(type_) is not None


def exact_digits(type_: str) -> tuple[int, int] | None:
    """Digits before and after the point, for an exact numeric type."""
    if type_ in _INTEGER_RANGES:
        return len(str(_INTEGER_RANGES[type_][1])), 0
    if match := _DECIMAL.fullmatch(type_):
        return int(match[1]) - int(match[2]), int(match[2])
    return None


def widen(one: str, other: str) -> str | None:
    """The narrowest type that holds every value of both, or None."""
    if one == other:
        return one
    pair = {one, other}
    if NULL_TYPE in pair:
        return other if one == NULL_TYPE else one
    if pair <= _INTEGER_RANGES.keys():
        low = min(_INTEGER_RANGES[type_][0] for type_ in pair)
        high = max(_INTEGER_RANGES[type_][1] for type_ in pair)
        for type_, (least, most) in _INTEGER_RANGES.items():
            if least <= low and high <= most:
                return type_
    if (left := exact_digits(one)) and (right := exact_digits(other)):
        whole, fraction = max(left[0], right[0]), max(left[1], right[1])
        return f"DECIMAL({whole + fraction},{fraction})" if whole + fraction <= 38 else None
    if pair & FLOAT_TYPES and pair <= FLOAT_TYPES | (_INTEGER_RANGES.keys() - {"BIGINT", "UBIGINT"}):
        return "DOUBLE"
    return "TIMESTAMP" if pair == {"DATE", "TIMESTAMP"} else None


def unite(schemas: Iterable[Columns]) -> Columns:
    """The union by name, in order of first appearance. Like DuckDB, it is blind to the case of names."""
    united: dict[str, Column] = {}
    for schema in dict.fromkeys(schemas):
        for column in schema:
            known = united.setdefault(column.name.lower(), column)
            wider = widen(known.type, column.type)
            if wider is None:
                raise PartitaError(
                    f"column {column.name} is {known.type} on some days and {column.type} on others, and {TYPE_CLASH}",
                    "Cast the column to one type, or rebuild all days together with `partita reprocess`. "
                    "Days that a rollback holds need its `--select TABLE+`.",
                )
            united[column.name.lower()] = known._replace(type=wider)
    return tuple(united.values())
