"""Rows as text to hash, written as SQL. `sk`, `nk_hash`, `attr_hash` and timelines all rest on this text.

A value reads the same in every type that it can widen to, and a NULL adds nothing, so neither a wider type nor a new
column changes the hash of an old row.
"""

import re
from collections.abc import Iterable

from partita.schema import FLOAT_TYPES, Column
from partita.sqltext import identifier, literal

_DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)")


def row_text(columns: Iterable[Column]) -> str:
    """Blind to the order of the columns."""
    return _joined(sorted((f"{len(column.name)}:{column.name.lower()}=", column) for column in columns))


def key_text(columns: Iterable[Column]) -> str:
    """For columns that are never NULL. Blind to their names."""
    return _joined(("", column) for column in columns)


def _joined(tagged: Iterable[tuple[str, Column]]) -> str:
    # Each value comes after its length, so none can run into the next. concat() leaves out a NULL.
    fields = [f"{literal(tag)} || strlen({(text := _text(column))}) || ':' || {text}" for tag, column in tagged]
    return f"concat({', '.join(fields) or literal('')})"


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
