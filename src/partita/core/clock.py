"""Where a time zone's days and hours begin."""

from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

HOUR = 3600
_DAY = 24 * HOUR


def start_of(day: date, zone: str) -> datetime:
    return datetime.combine(day, time.min, ZoneInfo(zone))


def day_at(moment: datetime, zone: str) -> date:
    return moment.astimezone(ZoneInfo(zone)).date()


@lru_cache(maxsize=2**16)
def has_day(day: date, zone: str) -> bool:
    """Samoa went from 29 to 31 December 2011."""
    return not date.min < day < date.max or bool(_span_of(day, zone))


def _span_of(day: date, zone: str) -> range:
    """In seconds since 1970."""
    return range(int(start_of(day, zone).timestamp()), int(start_of(day + timedelta(1), zone).timestamp()))


@lru_cache(maxsize=4096)
def hours_of(day: date, zone: str) -> tuple[tuple[int, int], ...]:
    """The start of each hour in seconds since 1970, and its offset from UTC.

    An hour ends when the clock strikes or is changed. So where clocks move by 30 minutes, one hour is that short.
    """
    span = _span_of(day, zone)
    if len(span) == _DAY and (offset := _offset(span.start, zone)) == _offset(span.stop - 1, zone):
        return tuple((start, offset) for start in span[::HOUR])
    hours, start = [], span.start
    while start < span.stop:
        hours.append((start, offset := _offset(start, zone)))
        rest = range(start, min(span.stop, start + HOUR - (start + offset) % HOUR))
        start += bisect_left(rest, True, key=lambda instant: _offset(instant, zone) != offset)
    return tuple(hours)


def _offset(instant: int, zone: str) -> int:
    return int((datetime.fromtimestamp(instant, ZoneInfo(zone)).utcoffset() or timedelta()).total_seconds())
