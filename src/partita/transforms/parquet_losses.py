"""The values that DuckDB would change, with no error, when it writes them to Parquet."""

from typing import Any

from partita.core.schema import Columns
from partita.core.sql import identifier, literal
from partita.storage.session import DuckDBSession

_LOSSES = {
    "interval": (
        "microsecond({0}) % 1000 != 0",
        "an interval finer than a millisecond; round it, or return it as a number, as epoch_us() does",
    ),
    "time with time zone": (
        "date_part('timezone', {0}) != 0",
        "a time with an offset; return a timestamptz, or a time",
    ),
}
"""By type: when a value is changed, and what to call it."""


def refusing_losses(select: str, columns: Columns, session: DuckDBSession) -> str:
    """The same rows, or an error when one with such a value is read."""
    guards = [
        f"WHEN {test} THEN error({literal(f'column {name} holds what Parquet cannot keep: {what}')})"
        for name, type_ in columns
        for kind, (condition, what) in _LOSSES.items()
        if kind.upper() in type_ and (test := _find(identifier(name), session.db.sqltype(type_), kind, condition))
    ]
    return f"FROM ({select}\n) WHERE CASE {' '.join(guards)} ELSE true END" if guards else select


def _find(value: str, type_: Any, kind: str, condition: str) -> str:
    """SQL that is true if `condition` holds for any value of that kind inside `value`. Empty if there is none."""
    if type_.id == kind:
        return condition.format(value)
    if type_.id in ("list", "array"):
        parts = [(value, type_.children[0][1])]
    elif type_.id == "map":
        parts = [(f"map_{name}s({value})", child) for name, child in type_.children]
    elif type_.id in ("struct", "union"):
        tests = [_find(f"({value}).{identifier(name)}", child, kind, condition) for name, child in type_.children]
        return " OR ".join(filter(None, tests))
    else:
        return ""
    return " OR ".join(
        f"list_bool_or(list_transform({items}, lambda item: {test}))"
        for items, child in parts
        if (test := _find("item", child, kind, condition))
    )
