"""The unit of work, and all arithmetic on days."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.core import limits
from partita.core.errors import UsageError

Day = date | None
"""A calendar day of the pipeline's time zone, or None for a whole table."""


class Partition(NamedTuple):
    """One table on one day, or a whole table."""

    table: str
    day: Day

    def __str__(self) -> str:
        return f"{self.table}/{self.day}" if self.day else self.table

    def to_json(self) -> dict[str, str | None]:
        return {"table": self.table, "partition": self.day.isoformat() if self.day else None}

    @staticmethod
    def shift(day: date, days: int) -> date:
        return day + timedelta(days)

    @staticmethod
    def distance(first_day: date, last_day: date) -> int:
        return (last_day - first_day).days

    @staticmethod
    def days(first_day: date, last_day: date) -> list[date]:
        """Both ends included; empty if the last is before the first."""
        if (last_day - first_day).days >= limits.RANGE_DAYS:
            raise UsageError(
                f"{first_day} to {last_day} is longer than the limit of {limits.RANGE_DAYS:,} days",
                "Check the years, or choose a shorter range.",
            )
        return [date.fromordinal(n) for n in range(first_day.toordinal(), last_day.toordinal() + 1)]

    @staticmethod
    def days_before(day: date, count: int) -> list[date]:
        return [date.fromordinal(n) for n in range(max(1, day.toordinal() - count), day.toordinal())]

    @staticmethod
    def last_complete_day(moment: datetime, zone: str) -> date:
        return moment.astimezone(ZoneInfo(zone)).date() - timedelta(1)

    @staticmethod
    def bounds(day: date, zone: str) -> tuple[datetime, datetime]:
        """The day's first instant and the next day's, which are 23 to 25 hours apart."""
        info = ZoneInfo(zone)
        return datetime.combine(day, time.min, info), datetime.combine(day + timedelta(1), time.min, info)

    @staticmethod
    def span(days: Sequence[Day]) -> str:
        """From the first to the last of sorted days, such as `2025-03-01..03-31`; empty for a whole table."""
        first, last = days[0], days[-1]
        if first is None or last is None:
            return ""
        if first == last:
            return str(first)
        return f"{first}..{last:%m-%d}" if first.year == last.year else f"{first}..{last}"

    @staticmethod
    def describe(days: Sequence[date], most: int = 4) -> str:
        """Sorted days as a short list of unbroken spans."""
        spans: list[list[date]] = []
        for day in days:
            if spans and (day - spans[-1][-1]).days == 1:
                spans[-1].append(day)
            else:
                spans.append([day])
        text = ", ".join(Partition.span(span) for span in spans[:most])
        rest = sum(len(span) for span in spans[most:])
        return f"{text} and {rest:,} more" if rest else text
