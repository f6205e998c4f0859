"""The periods that users name: a day, or the key of any grain."""

import re
from datetime import date, datetime

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import Period

Key = str | date
"""A date, or a period's key as text."""
_LOCAL_HOUR = re.compile(r"\d{4}-\d\d-\d\dT\d\d(:00)?", re.ASCII)
_WEEK = re.compile(r"([1-9]\d{3})-W\d\d", re.ASCII)
_FORMS = (
    "Write a day as YYYY-MM-DD, such as 2026-01-10, or another period as 2026-01-10T14+01:00, 2026-W02, 2026-01, "
    "2026-Q1 or 2026."
)


def check_key(key: object, where: str = "") -> Key:
    """What can be told without the zone. A day comes back as a date, and any other period as its text."""
    # A datetime is refused, as it could stand for its day or its hour.
    if isinstance(key, date) and not isinstance(key, datetime):
        return key
    if not isinstance(key, str):
        raise UsageError(f"{key!r} is not a day", _FORMS, where)
    try:
        period = Period.parse(key + "Z" if _LOCAL_HOUR.fullmatch(key) else key)
    except ValueError:
        if week := _WEEK.fullmatch(key):
            last = Period.on(date(int(week[1]), 12, 28), Grain.WEEK)
            raise UsageError(f"there is no week {key}", f"That year has {week[1]}-W01 to {last}.", where) from None
        raise UsageError(f"{key!r} is not a day or another period", _FORMS, where) from None
    return period.first_day if period.grain is Grain.DAY else key


def find_period(key: Key, zone: str, where: str = "") -> Period:
    """An hour may be written with any offset, or with none if the zone has it only once."""
    key = check_key(key, where)
    if isinstance(key, date):
        return Period(key)
    if _LOCAL_HOUR.fullmatch(key):
        return _find_local_hour(key, zone, where)
    period = Period.parse(key)
    if period.grain is not Grain.HOUR:
        return period
    _require_ordinary_year(period, key, where)
    assert isinstance(period.value, datetime)
    found = Period.at(period.value, Grain.HOUR, zone)
    if found.instant != period.instant:
        raise UsageError(f"no hour of {zone} starts at {key}", f"That moment is in {found}.", where)
    return found


def _find_local_hour(key: str, zone: str, where: str) -> Period:
    day = Period.parse(key[:10])
    _require_ordinary_year(day, key, where)
    hours = [hour for hour in day.overlapping(Grain.HOUR, zone) if str(hour).startswith(key[:13])]
    if not hours:
        raise UsageError(f"{zone} has no hour {key}, as its clocks went forward", "Name the next hour.", where)
    if len(hours) > 1:
        raise UsageError(f"{zone} has the hour {key} twice", f"Write {hours[0]} or {hours[1]}.", where)
    return hours[0]


def _require_ordinary_year(period: Period, key: str, where: str) -> None:
    if not date.min.year < period.first_day.year < date.max.year:
        raise UsageError(f"{key} is out of range", "Correct the year.", where)
