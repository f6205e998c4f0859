"""MySQL and MariaDB send a TIMESTAMP with nothing to say which clock it is on, and a FLOAT rounded to six digits."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.sources.database.queries import Query, Statement

FLOAT, TIMESTAMP, TIME = 4, 7, 11
"""Type codes of the protocol."""
_NO_FIXED_PLACES = 31
_UNKNOWN_ZONE = 1298
# UNIX_TIMESTAMP gives a column's stored value, so even the hour that the session's clock repeats is exact.
_IN_UTC = "TIMESTAMPADD(MICROSECOND, UNIX_TIMESTAMP({0}) * 1000000, CAST('1970-01-01' AS DATETIME(6)))"
_INSTANT = f"IF(UNIX_TIMESTAMP({{0}}) > 0, CONCAT({_IN_UTC}, '+00'), CAST({{0}} AS CHAR))"
_SHOWN = f"IF(UNIX_TIMESTAMP({{0}}) > 0, CONVERT_TZ({_IN_UTC}, '+00\\:00', :shown_in), {{0}})"


class Exact(NamedTuple):
    statement: Statement
    types: dict[str, str]
    singles: Collection[str] = ()
    """The FLOAT columns, which come as doubles."""


def rounded_floats(description: Sequence[Any]) -> list[str]:
    """A FLOAT(M,D) is sent with all its places."""
    floats = (column for column in description if column[1] == FLOAT)
    return [column[0] for column in floats if column[5] is None or column[5] >= _NO_FIXED_PLACES]


def exact(
    connection: sa.Connection,
    query: Query,
    statement: Statement,
    wants_instant: Callable[[str], bool],
    shown_in: str | None,
) -> Exact:
    """The statement with its TIMESTAMP columns in UTC, its TIME columns as text and its FLOAT columns whole.

    `shown_in` is the zone of a TIMESTAMP that is not wanted as an instant, if that is not the session's."""
    rows = f"FROM ({statement.sql}\n) delivered"
    with connection.execute(sa.text(f"SELECT * {rows} LIMIT 0"), statement.values) as result:
        codes = {column[0]: column[1] for column in result.cursor.description}
        singles = rounded_floats(result.cursor.description)
    instants = [name for name, code in codes.items() if code == TIMESTAMP and wants_instant(name)]
    # Python would print the driver's -01:00:00 as "-1 day, 23:00:00".
    forms = {name: "CAST({0} AS CHAR)" for name, code in codes.items() if code == TIME}
    forms |= {name: _SHOWN for name, code in codes.items() if code == TIMESTAMP and shown_in}
    forms |= dict.fromkeys(instants, _INSTANT) | dict.fromkeys(singles, "{0} + 0e0")
    if not forms:
        return Exact(statement, {})
    fields = (f"{forms.get(name, '{0}').format(query.column_name(name))} AS {query.alias(name)}" for name in codes)
    statement = Statement(f"SELECT {', '.join(fields)} {rows}", statement.values | {"shown_in": shown_in})
    return Exact(statement, dict.fromkeys(instants, "TIMESTAMPTZ"), singles)


def is_repeated(period: Period, timezone: str) -> bool:
    """Whether an hour has times that the clock shows twice. A bound is sent as such a time, with no offset."""
    start, end = period.bounds(timezone)
    moments = start, datetime.fromtimestamp(end.timestamp() - 1, start.tzinfo)
    return period.grain is Grain.HOUR and any(
        moment.replace(fold=0).utcoffset() != moment.replace(fold=1).utcoffset() for moment in moments
    )


class Clock:
    """The session's time zone, in which the server compares a TIMESTAMP with `:start` or takes its day."""

    def __init__(self, connection: sa.Connection, timezone: str) -> None:
        self._connection, self._timezone = connection, timezone
        known = sa.text("SELECT @@session.time_zone, CONVERT_TZ('2025-01-01', '+00:00', :zone) IS NOT NULL")
        self.default, self._knows_zone = connection.execute(known, {"zone": timezone}).one()

    def zones_for(self, start: datetime, end: datetime) -> tuple[str, ...]:
        """One zone that is right for both bounds; failing that, the offset of each."""
        if self._knows_zone:
            return (self._timezone,)
        self.set(self.default)
        read_as = sa.text("SELECT UNIX_TIMESTAMP(:start), UNIX_TIMESTAMP(:end)")
        if tuple(self._connection.execute(read_as, {"start": start, "end": end}).one()) == (
            start.timestamp(),
            end.timestamp(),
        ):
            return (self.default,)
        return tuple(dict.fromkeys(f"{bound:%z}"[:3] + ":" + f"{bound:%z}"[3:5] for bound in (start, end)))

    def zones_for_any_time(self) -> tuple[str, ...]:
        """As `zones_for`, for winter and summer. Today's offset is the first."""
        now = datetime.now(ZoneInfo(self._timezone)).replace(microsecond=0, fold=0)
        seasons = (now - timedelta(days) for days in range(30, 365, 30))
        return self.zones_for(
            now, next((each for each in seasons if each.utcoffset() != now.utcoffset()), now - timedelta(180))
        )

    def trials(self, zones: Sequence[str]) -> Generator[None, None, None]:
        """Sets the first offset, and then the second twice: with `now()` the same instant, and the same on the clock.
        A TIMESTAMP is compared with the one and a DATETIME with the other."""
        self.set(zones[0])
        now, shown = self._connection.execute(sa.text("SELECT UNIX_TIMESTAMP(), CAST(NOW() AS CHAR)")).one()
        try:
            self._freeze(now)
            yield
            self.set(zones[1])
            yield
            self._freeze(self._connection.execute(sa.text("SELECT UNIX_TIMESTAMP(:at)"), {"at": shown}).scalar_one())
            yield
        finally:
            self._freeze(0)

    def _freeze(self, instant: int) -> None:
        # A server may forbid it.
        with suppress(sa.exc.SQLAlchemyError):
            self._connection.execute(sa.text("SET timestamp = :instant"), {"instant": int(instant)})

    def set(self, zone: str) -> None:
        try:
            self._connection.execute(sa.text("SET time_zone = :zone"), {"zone": zone})
        except sa.exc.DBAPIError as error:
            if _UNKNOWN_ZONE not in getattr(error.orig, "args", ()):
                raise
            cause = f"the server does not know {self._timezone}, and does not take its offset {zone}"
            raise PartitaError(cause, "Load the server's time zone tables, or read a plain `table`.") from None
