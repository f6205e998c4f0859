"""The time that a request names, and the periods of any grain that overlap it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import Period, periods_between, require_range
from partita.core.period_keys import find_period
from partita.core.request import Command, Request
from partita.planning.calendar import TableCalendar


@dataclass(frozen=True)
class Picked:
    first: Period
    last: Period
    days: frozenset[date] | None = None
    """If set, only these days between the two."""

    def __contains__(self, period: Period) -> bool:
        if period.last_mark < self.first.first_mark or self.last.last_mark < period.first_mark:
            return False
        if self.days is None:
            return True
        first, last = max(period.first_day, self.first.first_day), min(period.last_day, self.last.last_day)
        return not self.days.isdisjoint(map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1)))

    def is_only(self, period: Period) -> bool:
        """Whether it picks nothing outside this period's days."""
        return self.days is None and period.first_day <= self.first.first_day and self.last.last_day <= period.last_day

    def periods(self, grain: Grain, zone: str) -> list[Period]:
        return [each for each in periods_between(self.first.first_day, self.last.last_day, grain, zone) if each in self]

    def named(self, zone: str) -> frozenset[Period]:
        """The periods that a table has for this request though they are not over: those in the last key's grain."""
        return frozenset(self.periods(self.last.grain, zone))


def picked_by(request: Request, days: TableCalendar, queried: Collection[date] | None = None) -> Picked | None:
    """None if it covers all periods. `queried` holds the days that `request.dates_from` gave."""
    if request.day and (request.start or request.end or request.dates_from):
        raise UsageError("--date cannot be combined with another way to pick days", "Give --date alone, or a range.")
    if request.command is Command.BACKFILL and not (request.start and request.end):
        raise UsageError("a backfill needs its first and last day", "Give both --start and --end.")
    found = None if queried is None else frozenset(queried)
    if not (request.day or request.start or request.end):
        return None if found is None else Picked(Period(date.min), Period(date.max), found)
    where = ("--date", "--date") if request.day else ("--start", "--end")
    first = find_period(request.day or request.start or days.start, days.zone, where[0])
    end = request.day or request.end
    last = find_period(end, days.zone, where[1]) if end else Period(min(days.current.first_day, days.end or date.max))
    if last.last_mark < first.first_mark:
        raise UsageError(f"the end, {last}, is before the start, {first}", "Give the earlier day as --start.")
    require_range(first.first_day, last.last_day, Grain.DAY)
    if request.command in (Command.RUN, Command.BACKFILL):
        _require_within(first, last, days)
    return Picked(first, last, found)


def _require_within(first: Period, last: Period, days: TableCalendar) -> None:
    if first.last_day < days.start:
        remedy = "Choose a later day, or move `start` in pipeline.yaml."
        raise UsageError(f"{first} is before the pipeline's start, {days.start}", remedy)
    if days.end and last.first_day > days.end:
        remedy = "Choose an earlier day, or move `end` in pipeline.yaml."
        raise UsageError(f"{last} is after the pipeline's end, {days.end}", remedy)
