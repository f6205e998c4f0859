"""Validates what a caller passes. Errors name the command's option, which has the argument's name."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from partita.core import limits
from partita.core.errors import UsageError, suggest
from partita.core.partition import Partition
from partita.core.period import Period
from partita.core.request import Command, Request

Day = str | datetime.date
"""A date, or its text as YYYY-MM-DD."""
Names = str | Sequence[str]
"""One name, several with commas between them, or a list."""


def parse_day(day: Day | None, where: str) -> datetime.date | None:
    return None if day is None else require_day(day, where)


def require_day(day: Day, where: str) -> datetime.date:
    # A datetime is refused, as its day depends on a time zone.
    if isinstance(day, datetime.date) and not isinstance(day, datetime.datetime):
        return day
    # Python would also take 2026-W02, for its Monday.
    if isinstance(day, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", day):
        with suppress(ValueError):
            return datetime.date.fromisoformat(day)
    raise UsageError(f"{day!r} is not a day", "Write it as YYYY-MM-DD, such as 2026-01-10.", where)


def parse_partition(table: str, day: Day | None) -> Partition:
    """Also takes TABLE/DATE, which is how messages name a partition."""
    if day is None and "/" in table:
        table, _, day = table.partition("/")
    parsed = parse_day(day, "DATE")
    return Partition(table, Period(parsed) if parsed else None)


def parse_select(select: Names | None) -> tuple[str, ...]:
    """An unset shell variable or an empty list must not widen a command to every table."""
    if select is None:
        return ()
    selectors = _as_tuple(select)
    if not selectors or not all(selector.replace(",", " ").strip() for selector in selectors):
        raise UsageError("it names no table", "Name one, or leave the option out.", "--select")
    return selectors


def parse_rows(rows: int) -> int:
    if not 0 <= rows <= limits.SAMPLE_ROWS:
        remedy = f"Give 0 to {limits.SAMPLE_ROWS:,}. `partita query --as-of RUN_ID` reads any number of rows."
        raise UsageError(f"a diff cannot show {rows:,} rows of a table", remedy, "--rows")
    return rows


def parse_states(states: Names | None) -> set[str]:
    from partita.planning.status import PartitionState

    names = {name.strip().lower() for text in _as_tuple(states or ()) for name in text.split(",")}
    if unknown := names - set(PartitionState):
        raise UsageError(f"{min(unknown)!r} is not a state", suggest(min(unknown), PartitionState), "--fail-on")
    return names


def make_request(
    command: Command, day: Day | None, start: Day | None, end: Day | None, select: Names | None, **more: Any
) -> Request:
    days = parse_day(day, "--date"), parse_day(start, "--start"), parse_day(end, "--end")
    return Request(command, day=days[0], start=days[1], end=days[2], select=parse_select(select), **more)


def _as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
