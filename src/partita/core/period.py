"""The span of time that a partition covers."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.core import clock, limits
from partita.core.errors import UsageError
from partita.core.grain import Grain

_KEY = re.compile(r"(\d{4})(?:-W(\d\d)|-Q(\d)|-(\d\d)(?:-(\d\d)(T\d\d(?::\d\d)?(?:Z|[+-][\d:]+))?)?)?", re.ASCII)
_DAY = timedelta(1)


class Period(NamedTuple):
    """An hour, day, week, month, quarter or year of the pipeline's time zone. It prints as its key.

    Periods of one grain sort by time. Only an hour needs the zone to find its neighbours.
    """

    first_day: date
    grain: Grain = Grain.DAY
    instant: int = 0
    """An hour's start, in seconds since 1970."""
    offset: int = 0
    """An hour's offset from UTC, in seconds."""

    def __str__(self) -> str:
        day, grain = self.first_day, self.grain
        if grain is Grain.DAY:
            return day.isoformat()
        if grain is Grain.HOUR:
            return _hour_key(self.instant, self.offset)
        if grain is Grain.WEEK:
            return "{:04}-W{:02}".format(*day.isocalendar())
        return f"{day.year:04}" + {Grain.MONTH: f"-{day:%m}", Grain.QUARTER: f"-Q{(day.month + 2) // 3}"}.get(grain, "")

    @staticmethod
    @lru_cache(maxsize=2**16)
    def parse(key: str) -> "Period":
        """The inverse of `str`. Raises `ValueError` for any other text."""
        if not (match := _KEY.fullmatch(key)):
            raise ValueError(f"{key!r} is not the key of a period")
        year, week, quarter, month, day, hour = match.groups()
        if hour:
            start = datetime.fromisoformat(key)
            offset = start.utcoffset() or timedelta()
            return Period(start.date(), Grain.HOUR, int(start.timestamp()), int(offset.total_seconds()))
        if week:
            return Period(date.fromisocalendar(int(year), int(week), 1), Grain.WEEK)
        grain = Grain.DAY if day else Grain.MONTH if month else Grain.QUARTER if quarter else Grain.YEAR
        return Period(date(int(year), int(quarter) * 3 - 2 if quarter else int(month or 1), int(day or 1)), grain)

    @staticmethod
    def on(day: date, grain: Grain) -> "Period":
        """The period that has this day. Not for hours."""
        return Period(grain.first_day(day), grain)

    @staticmethod
    def at(moment: datetime, grain: Grain, zone: str) -> "Period":
        """The period that has this moment, which must be aware."""
        day = clock.day_at(moment, zone)
        if grain is not Grain.HOUR:
            return Period.on(day, grain)
        instant = moment.timestamp()
        # Where clocks went back across midnight, the next day had begun.
        hours = (*_hours(day, zone), *_hours(day + _DAY, zone))
        return next(hour for hour in reversed(hours) if hour.instant <= instant)

    @property
    def value(self) -> date | datetime:
        """Its `_partition`: the first day, or an hour's first instant."""
        if self.grain is Grain.HOUR:
            return datetime.fromtimestamp(self.instant, timezone(timedelta(seconds=self.offset)))
        return self.first_day

    @property
    def last_day(self) -> date:
        if self.grain is Grain.DAY or self.grain is Grain.HOUR:
            return self.first_day
        return (
            date.max if self.first_day >= _LAST_STARTS[self.grain] else self.grain.first_day(self.first_day, 1) - _DAY
        )

    @property
    def has_several_days(self) -> bool:
        return Grain.DAY.is_finer_than(self.grain)

    @property
    def first_mark(self) -> tuple[date, float]:
        """With `last_mark`, this orders periods of any grains: one is before another if it ends before that starts."""
        return self.first_day, self.instant if self.grain is Grain.HOUR else -math.inf

    @property
    def last_mark(self) -> tuple[date, float]:
        return self.last_day, self.instant if self.grain is Grain.HOUR else math.inf

    def overlaps(self, other: "Period") -> bool:
        return self.first_mark <= other.last_mark and other.first_mark <= self.last_mark

    def has_day_between(self, first_day: date | None, last_day: date | None) -> bool:
        """Both ends are included, and None leaves one open."""
        return self.last_day >= (first_day or date.min) and self.first_day <= (last_day or date.max)

    def overlapping(self, grain: Grain, zone: str) -> list["Period"]:
        """The periods of that grain, oldest first."""
        return [self] if grain is self.grain else periods_between(self.first_day, self.last_day, grain, zone)

    def bounds(self, zone: str) -> tuple[datetime, datetime]:
        """Its first instant and the next period's, in the zone. Python compares two such times by their clocks."""
        if self.grain is not Grain.HOUR:
            return clock.start_of(self.first_day, zone), clock.start_of(self.last_day + _DAY, zone)
        start, end = (datetime.fromtimestamp(each.instant, ZoneInfo(zone)) for each in (self, self.shift(1, zone)))
        return start, end

    def shift(self, count: int, zone: str) -> "Period":
        if self.grain is not Grain.HOUR:
            return Period(self.grain.first_day(self.first_day, count), self.grain)
        day, hours = self.first_day, _hours(self.first_day, zone)
        place = sum(hour.instant < self.instant for hour in hours) + count
        while place < 0:
            place += len(hours := _hours(day := day - _DAY, zone))
        while place >= len(hours):
            place -= len(hours)
            hours = _hours(day := day + _DAY, zone)
        return hours[place]

    def preceding(self, count: int, zone: str) -> list["Period"]:
        """The periods just before it, oldest first."""
        found = [self]
        while len(found) <= count and found[-1].first_day > date.min:
            found.append(found[-1].shift(-1, zone))
        return found[:0:-1]

    def is_of(self, grain: Grain, zone: str) -> bool:
        """Whether a table of that grain, in that zone, can have it."""
        return self.grain is grain and (grain is not Grain.HOUR or self in _hours(self.first_day, zone))


_LAST_STARTS = {grain: grain.first_day(date.max) for grain in Grain}

PartitionKey = Period | None
"""Which partition of a table is meant. An unpartitioned table has one, whose key is None."""


@lru_cache(maxsize=4096)
def _hours(day: date, zone: str) -> tuple[Period, ...]:
    return tuple(Period(day, Grain.HOUR, *hour) for hour in clock.hours_of(day, zone))


@lru_cache(maxsize=2**16)
def _hour_key(instant: int, offset: int) -> str:
    start = datetime.fromtimestamp(instant, timezone(timedelta(seconds=offset)))
    return start.isoformat(timespec="minutes" if start.minute else "hours")


def key_text(key: PartitionKey) -> str | None:
    """As JSON and commands write it."""
    return str(key) if key else None


def parse_key(text: str | None) -> PartitionKey:
    return Period.parse(text) if text else None


def in_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(keys, key=lambda key: key or ())


def require_range(first_day: date, last_day: date, grain: Grain) -> None:
    limit, unit = (limits.RANGE_DAYS_OF_HOURS, "days of hours") if grain is Grain.HOUR else (limits.RANGE_DAYS, "days")
    if (last_day - first_day).days >= limit:
        raise UsageError(
            f"{first_day} to {last_day} is longer than the limit of {limit:,} {unit}",
            "Check the years, or choose a shorter range.",
        )


def periods_between(first_day: date, last_day: date, grain: Grain, zone: str) -> list[Period]:
    """Those that have any of these days, both ends included."""
    require_range(first_day, last_day, grain)
    days = map(date.fromordinal, range(first_day.toordinal(), last_day.toordinal() + 1))
    if grain is Grain.HOUR:
        return [hour for day in days for hour in _hours(day, zone)]
    if grain is Grain.DAY:
        return [Period(day) for day in days if clock.has_day(day, zone)]
    return [Period(first, grain) for first in dict.fromkeys(map(grain.first_day, days))]


def describe_range(keys: Sequence[PartitionKey]) -> str:
    """From the first to the last of sorted keys, such as `2025-03-01..03-31`. Empty for an unpartitioned table."""
    first, last = keys[0], keys[-1]
    if first is None or last is None:
        return ""
    if first == last:
        return str(first)
    is_short = first.grain is last.grain is Grain.DAY and first.first_day.year == last.first_day.year
    return f"{first}..{last.first_day:%m-%d}" if is_short else f"{first}..{last}"


def describe_periods(periods: Iterable[Period], most: int = 4) -> str:
    """Sorted periods as a short list of unbroken ranges."""
    ranges = unbroken_ranges(periods)
    text = ", ".join(map(describe_range, ranges[:most]))
    rest = sum(map(len, ranges[most:]))
    return f"{text} and {rest:,} more" if rest else text


def unbroken_ranges(periods: Iterable[Period]) -> list[list[Period]]:
    """Of sorted periods, grain by grain."""
    ranges: list[list[Period]] = []
    for period in sorted(periods, key=lambda each: each.grain):
        if ranges and _follows(period, ranges[-1][-1]):
            ranges[-1].append(period)
        else:
            ranges.append([period])
    return ranges


def _follows(period: Period, before: Period) -> bool:
    if period.grain is not before.grain:
        return False
    if period.grain is Grain.HOUR:
        return period.instant - before.instant <= clock.HOUR
    return (period.first_day - before.last_day).days == 1
