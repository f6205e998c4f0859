"""Rows as text to hash, written as SQL. `sk`, `nk_hash`, `attr_hash` and timelines all rest on this text.

A value reads the same in every type that it can widen to, and a NULL adds nothing, so neither a wider type nor a new
column changes the hash of an old row.
"""

import re
from collections.abc import Callable, Iterable

from partita.core.schema import FLOAT_TYPES, Column
from partita.core.sql import identifier, literal

_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")
_JSON = re.compile(r"\bJSON(?=[,)\[]|$)")


def row_text(columns: Iterable[Column]) -> str:
    """Blind to the order of the columns."""
    return _joined(_by_name(columns), _text)


def content_text(columns: Iterable[Column]) -> str:
    """`row_text`, but blind also to the order of JSON keys. For comparing rows, and never stored."""
    return _joined(_by_name(columns), _content)


def key_text(columns: Iterable[Column]) -> str:
    """For columns that are never NULL. Blind to their names."""
    return _joined((("", column) for column in columns), _text)


def has_json(columns: Iterable[Column]) -> bool:
    return any(_JSON.search(column.type) for column in columns)


def _by_name(columns: Iterable[Column]) -> list[tuple[str, Column]]:
    return sorted((f"{len(column.name)}:{column.name.lower()}=", column) for column in columns)


def _joined(tagged: Iterable[tuple[str, Column]], text_of: Callable[[Column], str]) -> str:
    # Each value comes after its length, so none can run into the next. concat() leaves out a NULL.
    fields = [f"{literal(tag)} || strlen({(text := text_of(column))}) || ':' || {text}" for tag, column in tagged]
    return f"concat({', '.join(fields) or literal('')})"


def _content(column: Column) -> str:
    if not has_json([column]):
        return _text(column)
    name = identifier(column.name)
    # json_normalize reads a fraction as a double, so numbers with more digits than that are added as written.
    long_numbers = f"list_sort(regexp_extract_all({name}::VARCHAR, '[0-9.]{{17,}}'))::VARCHAR"
    return f"(json_normalize(to_json({name}))::VARCHAR || {long_numbers})"


def _text(column: Column) -> str:
    name = identifier(column.name)
    if (match := _DECIMAL.fullmatch(column.type)) and match[2] != "0":
        # With no digits before the point, DuckDB prints .5 for 0.5.
        padded = rf"regexp_replace({name}::VARCHAR, '\.', '0.')" if match[1] == match[2] else name
        return f"rtrim(rtrim({padded}::VARCHAR, '0'), '.')"
    if column.type in FLOAT_TYPES:
        # Adding zero turns -0.0 into 0.0.
        return rf"regexp_replace(({name}::DOUBLE + 0)::VARCHAR, '\.0$|^-(nan)', '\1')"
    if column.type == "TIMESTAMP":
        return f"replace({name}::VARCHAR, ' 00:00:00', '')"
    if column.type == "TIMESTAMP WITH TIME ZONE":
        return f"coalesce(epoch_us({name})::VARCHAR, {name}::VARCHAR)"
    return f"{name}::VARCHAR"
