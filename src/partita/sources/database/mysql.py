"""MySQL and MariaDB send a TIMESTAMP as a time on the session's clock, with nothing to say which clock that is."""

from collections.abc import Callable
from datetime import datetime

import sqlalchemy as sa

from partita.core.grain import Grain
from partita.core.period import Period
from partita.sources.database.queries import Query, Statement

TIMESTAMP, TIME = 7, 11
"""Type codes of the protocol."""
# UNIX_TIMESTAMP gives a column's stored value, so even the hour that the session's clock repeats is exact.
_INSTANT = (
    "IF(UNIX_TIMESTAMP({0}) > 0, CONCAT(TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({0}) * 1000000, "
    "CAST('1970-01-01' AS DATETIME(6))), '+00'), CAST({0} AS CHAR))"
)


def exact(
    connection: sa.Connection, query: Query, statement: Statement, wants_instant: Callable[[str], bool]
) -> tuple[Statement, dict[str, str]]:
    """The statement with its TIMESTAMP columns in UTC and its TIME columns as text, and the types that this gives."""
    rows = f"FROM ({statement.sql}\n) delivered"
    with connection.execute(sa.text(f"SELECT * {rows} LIMIT 0"), statement.values) as result:
        codes = {column[0]: column[1] for column in result.cursor.description}
    instants = [name for name, code in codes.items() if code == TIMESTAMP and wants_instant(name)]
    # Python would print the driver's -01:00:00 as "-1 day, 23:00:00".
    forms = {name: "CAST({0} AS CHAR)" for name, code in codes.items() if code == TIME}
    forms |= dict.fromkeys(instants, _INSTANT)
    if not forms:
        return statement, {}
    fields = (f"{forms.get(name, '{0}').format(query.column_name(name))} AS {query.alias(name)}" for name in codes)
    return Statement(f"SELECT {', '.join(fields)} {rows}", statement.values), dict.fromkeys(instants, "TIMESTAMPTZ")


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
