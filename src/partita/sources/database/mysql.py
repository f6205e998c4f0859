"""MySQL and MariaDB send a TIMESTAMP with nothing to say which clock it is on, and a FLOAT rounded to six digits."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from partita.core.grain import Grain
from partita.core.period import Period
from partita.sources.database.queries import Query, Statement

FLOAT, TIMESTAMP, TIME = 4, 7, 11
"""Type codes of the protocol."""
_NO_FIXED_PLACES = 31
# UNIX_TIMESTAMP gives a column's stored value, so even the hour that the session's clock repeats is exact.
_INSTANT = (
    "IF(UNIX_TIMESTAMP({0}) > 0, CONCAT(TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({0}) * 1000000, "
    "CAST('1970-01-01' AS DATETIME(6))), '+00'), CAST({0} AS CHAR))"
)


class Exact(NamedTuple):
    statement: Statement
    types: dict[str, str]
    singles: Collection[str] = ()
    """The FLOAT columns, which come as doubles."""


def rounded_floats(description: Sequence[Any]) -> list[str]:
    """A FLOAT(M,D) is sent with all its places."""
    floats = (column for column in description if column[1] == FLOAT)
    return [column[0] for column in floats if column[5] is None or column[5] >= _NO_FIXED_PLACES]


def exact(connection: sa.Connection, query: Query, statement: Statement, wants_instant: Callable[[str], bool]) -> Exact:
    """The statement with its TIMESTAMP columns in UTC, its TIME columns as text and its FLOAT columns whole."""
    rows = f"FROM ({statement.sql}\n) delivered"
    with connection.execute(sa.text(f"SELECT * {rows} LIMIT 0"), statement.values) as result:
        codes = {column[0]: column[1] for column in result.cursor.description}
        singles = rounded_floats(result.cursor.description)
    instants = [name for name, code in codes.items() if code == TIMESTAMP and wants_instant(name)]
    # Python would print the driver's -01:00:00 as "-1 day, 23:00:00".
    forms = {name: "CAST({0} AS CHAR)" for name, code in codes.items() if code == TIME}
    forms |= dict.fromkeys(instants, _INSTANT) | dict.fromkeys(singles, "{0} + 0e0")
    if not forms:
        return Exact(statement, {})
    fields = (f"{forms.get(name, '{0}').format(query.column_name(name))} AS {query.alias(name)}" for name in codes)
    statement = Statement(f"SELECT {', '.join(fields)} {rows}", statement.values)
    return Exact(statement, dict.fromkeys(instants, "TIMESTAMPTZ"), singles)


def is_repeated(period: Period, timezone: str) -> bool:
    """Whether an hour has times that the clock shows twice. A bound is sent as such a time, with no offset."""
    start, end = period.bounds(timezone)
    moments = start, datetime.fromtimestamp(end.timestamp() - 1, start.tzinfo)
    return period.grain is Grain.HOUR and any(
        moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset() for moment in moments
    )


class Clock:
    """The session's time zone, in which the server compares `:start` and `:end` with a TIMESTAMP."""

    def __init__(self, connection: sa.Connection, timezone: str) -> None:
        self._connection, self._timezone = connection, timezone
        known = sa.text("SELECT @@session.time_zone, CONVERT_TZ('2025-01-01', '+00:00', :zone) IS NOT NULL")
        self._default, self._knows_zone = connection.execute(known, {"zone": timezone}).one()

    def zones_for(self, start: datetime, end: datetime) -> tuple[str, ...]:
        """One zone that is right for both bounds; failing that, the offset of each."""
        if self._knows_zone:
            return (self._timezone,)
        self.set(self._default)
        read_as = sa.text("SELECT UNIX_TIMESTAMP(:start), UNIX_TIMESTAMP(:end)")
        if tuple(self._connection.execute(read_as, {"start": start, "end": end}).one()) == (
            start.timestamp(),
            end.timestamp(),
        ):
            return (self._default,)
        return tuple(dict.fromkeys(f"{bound:%z}"[:3] + ":" + f"{bound:%z}"[3:5] for bound in (start, end)))

    def set(self, zone: str) -> None:
        self._connection.execute(sa.text("SET time_zone = :zone"), {"zone": zone})
