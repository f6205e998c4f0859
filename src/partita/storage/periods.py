"""SQL that finds the period of a date or a time, in the session's time zone."""

from datetime import UTC, date, datetime, timedelta, timezone

from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.sql import literal

INSTANT = Grain.HOUR.sql_type
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def period_start(value: str, grain: Grain) -> str:
    """The `_partition` of the period that has the value."""
    if grain is Grain.DAY:
        return f"{value}::DATE"
    if grain is not Grain.HOUR:
        return f"date_trunc('{grain}', {value}::DATE)::DATE"
    moment = f"{value}::TIMESTAMPTZ"
    struck = f"({moment} - to_microseconds(minute({moment}) * 60000000 + microsecond({moment})))"
    # Where clocks were changed since they would have struck, the hour began with the change.
    since_change = f"lambda _partita_minute: timezone({struck} + to_minutes(_partita_minute)) = timezone({moment})"
    return (
        f"(CASE WHEN timezone({struck}) = timezone({moment}) THEN {struck} "
        f"ELSE {struck} + to_minutes(list_filter(range(60), {since_change})[1]) END)"
    )


def is_in(value: str, period: Period) -> str:
    return f"({period_start(value, period.grain)} IS NOT DISTINCT FROM {literal(period)})"


def is_reached(start: str, type_: str, period: Period) -> str:
    """Whether a day or an hour, given by its start, has begun before the period ends."""
    if type_ == INSTANT and period.grain is Grain.HOUR:
        return f"({start} <= {literal(period)})"
    return f"({start}::DATE <= {literal(period.last_day)})"


def is_repeated(value: str) -> str:
    """Whether clocks show this timestamp twice, as they go back."""
    clock = f"{value}::TIMESTAMP"
    first, second = (f"(({clock} - to_days({days}))::TIMESTAMPTZ + to_hours({24 * days}))" for days in (1, -1))
    return f"({first} < {second} AND {first}::TIMESTAMP = {clock} AND {second}::TIMESTAMP = {clock})"


def fetchable(start: str, grain: Grain) -> str:
    """A `_partition` in the form that `read_period` takes. An infinite one is NULL."""
    return f"epoch_us({start})" if grain is Grain.HOUR else f"CASE WHEN isfinite({start}) THEN {start} END"


def read_period(fetched: date | int, grain: Grain, zone: str) -> Period:
    if isinstance(fetched, date):
        return Period.on(fetched, grain)
    return Period.at(read_instant(fetched), grain, zone)


def read_instant(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def parameter_values(period: Period, zone: str) -> dict[str, date | datetime]:
    """`$date`, `$start` and `$end`."""
    # With a fixed offset, the two times that clocks show alike compare as they should.
    start, end = (bound.replace(tzinfo=timezone(bound.utcoffset() or timedelta())) for bound in period.bounds(zone))
    return {"date": period.first_day, "start": start, "end": end}
