"""Times that are stored as ISO text, as an epoch or as a key such as 20250501, which trials move like any other."""

import re

from partita.core.column_names import ID
from partita.core.schema import Column
from partita.core.sql import identifier

_NAME = re.compile(r"(?i)(^|_)(date|day|time|timestamp|datetime|ts|epoch|at|on)(_(key|id|s|ms|us|millis|micros))?$")


def may_store_times(column: Column) -> bool:
    return column.type in ("VARCHAR", "INTEGER", "BIGINT") and is_named_like_time(column.name)


def is_named_like_time(name: str) -> bool:
    return bool(_NAME.search(name))


def is_named_like_id(name: str) -> bool:
    return bool(ID.search(name))


def may_be_serial(column: Column) -> bool:
    return column.type in ("INTEGER", "BIGINT") and is_named_like_id(column.name) and not may_store_times(column)


def as_time(column: Column, qualified: str = "") -> str:
    """NULL where text or a number is no time."""
    name = qualified or identifier(column.name)
    if not may_store_times(column):
        return name
    if column.type == "VARCHAR":
        return f"TRY_CAST(left({name}, 19) AS TIMESTAMP)"
    return (
        f"(CASE WHEN {name} BETWEEN 1e7 AND 1e8 THEN try_strptime({name}::VARCHAR, '%Y%m%d')::TIMESTAMPTZ "
        f"WHEN {name} > 1e8 THEN to_timestamp({name} // {_ticks(name)}) END)"
    )


def stored_as(column: Column, time: str) -> str:
    """A term for `Input.replaced` that stores the time in the column's own form."""
    name = identifier(column.name)
    if not may_store_times(column):
        return f"({time})::{column.type} AS {name}"
    if column.type == "VARCHAR":
        clock = f"if(length({name}) < 16, '', {name}[11] || strftime({time}, '%H:%M') || {name}[17:])"
        value = f"strftime({time}, '%Y-%m-%d') || {clock}"
    else:
        epoch = f"epoch({time})::BIGINT * {_ticks(name)} + {name} % {_ticks(name)}"
        value = f"if({name} <= 1e8, strftime({time}, '%Y%m%d')::BIGINT, {epoch})"
    return f"coalesce(TRY_CAST({value} AS {column.type}), {name}) AS {name}"


def _ticks(name: str) -> str:
    """A second's, going by the size of the epoch."""
    return f"(1000 ** floor((log10(greatest({name}, 1e8)) - 8) / 3))::BIGINT"
