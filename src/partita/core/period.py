"""The span of time that a partition covers."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.core import limits
from partita.core.errors import UsageError


class Period(NamedTuple):
    """One calendar day of the pipeline's time zone. It prints as its key."""

    first_day: date

    def __str__(self) -> str:
        return self.first_day.isoformat()

    @classmethod
    def parse(cls, key: str) -> "Period":
        return cls(date.fromisoformat(key))

    @property
    def last_day(self) -> date:
        return self.first_day

    def shift(self, count: int) -> "Period":
        return Period(self.first_day + timedelta(count))

    def preceding(self, count: int) -> list["Period"]:
        """The periods just before it, oldest first."""
        last = self.first_day.toordinal()
        return [Period(date.fromordinal(number)) for number in range(max(1, last - count), last)]

    def bounds(self, zone: str) -> tuple[datetime, datetime]:
        """Its first instant and the next period's. A day lasts 23 to 25 hours."""
        return start_of(self.first_day, zone), start_of(self.last_day + timedelta(1), zone)


PartitionKey = Period | None
"""Which partition of a table is meant. An unpartitioned table has one, whose key is None."""


def key_text(key: PartitionKey) -> str | None:
    """As JSON and commands write it."""
    return str(key) if key else None


def parse_key(text: str | None) -> PartitionKey:
    return Period.parse(text) if text else None


def in_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(keys, key=lambda key: key or ())


def start_of(day: date, zone: str) -> datetime:
    return datetime.combine(day, time.min, ZoneInfo(zone))


def day_at(moment: datetime, zone: str) -> date:
    return moment.astimezone(ZoneInfo(zone)).date()


def periods_between(first_day: date, last_day: date) -> list[Period]:
    """Both ends included; empty if the last is before the first."""
    if (last_day - first_day).days >= limits.RANGE_DAYS:
        raise UsageError(
            f"{first_day} to {last_day} is longer than the limit of {limits.RANGE_DAYS:,} days",
            "Check the years, or choose a shorter range.",
        )
    return [Period(date.fromordinal(number)) for number in range(first_day.toordinal(), last_day.toordinal() + 1)]


def describe_range(keys: Sequence[PartitionKey]) -> str:
    """From the first to the last of sorted keys, such as `2025-03-01..03-31`. Empty for an unpartitioned table."""
    first, last = keys[0], keys[-1]
    if first is None or last is None:
        return ""
    if first == last:
        return str(first)
    same_year = first.first_day.year == last.first_day.year
    return f"{first}..{last.first_day:%m-%d}" if same_year else f"{first}..{last}"


def describe_periods(periods: Iterable[Period], most: int = 4) -> str:
    """Sorted periods as a short list of unbroken ranges."""
    ranges: list[list[Period]] = []
    for period in periods:
        if ranges and (period.first_day - ranges[-1][-1].last_day).days == 1:
            ranges[-1].append(period)
        else:
            ranges.append([period])
    text = ", ".join(map(describe_range, ranges[:most]))
    rest = sum(map(len, ranges[most:]))
    return f"{text} and {rest:,} more" if rest else text
