"""How long a table's periods are."""

from datetime import date, timedelta
from enum import StrEnum


class Grain(StrEnum):
    """The values of `every`, finest first."""

    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"

    @property
    def sql_type(self) -> str:
        """Of `_partition`."""
        return "TIMESTAMP WITH TIME ZONE" if self is Grain.HOUR else "DATE"

    def is_finer_than(self, other: "Grain") -> bool:
        return _RANKS[self] < _RANKS[other]

    def nests_with(self, other: "Grain") -> bool:
        """Whether each period of the finer grain lies within one of the coarser."""
        return not (Grain.WEEK in (self, other) and (self in _MONTHS or other in _MONTHS))

    def lies_within(self, other: "Grain") -> bool:
        """Whether none of its periods crosses the end of one of the other's."""
        return self.nests_with(other) and not other.is_finer_than(self)

    def describe(self, number: int) -> str:
        """Such as `3 months`."""
        return f"{number:,} {self}{'s' * (number != 1)}"

    def first_day(self, day: date, periods_on: int = 0) -> date:
        """Of the period that has this day, or of one that many periods later. Not for hours."""
        if months := _MONTHS.get(self):
            year, month = divmod(((day.year * 12 + day.month - 1) // months + periods_on) * months, 12)
            return date(year, month + 1, 1)
        return day + timedelta(7 * periods_on - day.weekday() if self is Grain.WEEK else periods_on)


_RANKS = {grain: rank for rank, grain in enumerate(Grain)}
_MONTHS = {Grain.MONTH: 1, Grain.QUARTER: 3, Grain.YEAR: 12}
