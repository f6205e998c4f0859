"""Validates what a caller passes. Errors name the command's option, which has the argument's name."""

from collections.abc import Sequence
from typing import Any

from partita.core import limits
from partita.core.errors import UsageError, suggest
from partita.core.period_keys import Key, check_key
from partita.core.request import Command, Request, parse_select

Names = str | Sequence[str]
"""One name, several with commas between them, or a list."""


def optional_key(key: Key | None, where: str) -> Key | None:
    return None if key is None else check_key(key, where)


def parse_partition(table: str, key: Key | None) -> tuple[str, Key | None]:
    """Also takes TABLE/DATE, which is how messages name a partition."""
    if key is None and "/" in table:
        table, _, key = table.partition("/")
    return table, optional_key(key, "DATE")


def parse_rows(rows: int) -> int:
    if not 0 <= rows <= limits.SAMPLE_ROWS:
        remedy = f"Give 0 to {limits.SAMPLE_ROWS:,}. `partita query --as-of RUN_ID` reads any number of rows."
        raise UsageError(f"a diff cannot show {rows:,} rows of a table", remedy, "--rows")
    return rows


def parse_states(states: Names | None) -> set[str]:
    from partita.planning.status import PartitionState

    texts = [states] if isinstance(states, str) and states else states or ()
    names = {name.strip().lower() for text in texts for name in text.split(",")}
    if unknown := names - set(PartitionState):
        raise UsageError(f"{min(unknown)!r} is not a state", suggest(min(unknown), PartitionState), "--fail-on")
    return names


def make_request(
    command: Command, day: Key | None, start: Key | None, end: Key | None, select: Names | None, **more: Any
) -> Request:
    keys = optional_key(day, "--date"), optional_key(start, "--start"), optional_key(end, "--end")
    return Request(command, day=keys[0], start=keys[1], end=keys[2], select=parse_select(select), **more)
