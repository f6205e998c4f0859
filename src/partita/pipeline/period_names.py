"""Whether the dates in a `path` or `url` fit the source's periods, found by trying them on telling periods."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from partita.core.clock import start_of
from partita.core.grain import Grain
from partita.core.period import Period, periods_between
from partita.pipeline.date_fields import DateField, fields_of
from partita.pipeline.settings import SourceSettings

_DAYS = (*(date(2025, 3, day) for day in (11, 12, 31)), date(2025, 4, 1), date(2025, 4, 11), date(2026, 3, 11))
# 2024 has two Mondays in a week 1, and 2027 starts in a week of 2026.
_YEARS = date(2024, 1, 1), date(2027, 12, 31)
_WEEKS_AHEAD = 40 * 52
_UTC_MARK = r"(?:(?<!%)Z|(?:\+|%2[Bb])00(?::|%3[Aa])?00)"
_LOCAL_TIME_AS_UTC = re.compile(
    r"\{(?:next_|first_)?date(?::[^{}]*(?:%[HT]|T\d\d)[^{}]*|(?::[^{}]*)?\}(?:[T +]|%20)\d\d)"
    rf"\}}?(?:[\d:.]|%3[Aa])*{_UTC_MARK}\b"
)
_EXAMPLES = {
    Grain.HOUR: "{date:%Y-%m-%dT%H%z} or {utc:%Y-%m-%dT%H}",
    Grain.DAY: "{date:%Y-%m-%d}",
    Grain.WEEK: "{date:%G-W%V}",
    Grain.MONTH: "{date:%Y-%m}",
    Grain.QUARTER: "{date:%Y-Q%q}",
    Grain.YEAR: "{date:%Y}",
}


class Misfit(NamedTuple):
    cause: str
    remedy: str


def find_misfit(source: SourceSettings, zone: str, start: date) -> Misfit | None:
    """A monthly file taken as each day's delivery would count its rows thirty times, and a daily reply taken as a
    month's would lose thirty days."""
    return _find_misfit(source.path, source.request, source.every, bool(source.date_column), zone, start)


# A command reads its settings several times, and `serve` for every command.
@lru_cache(maxsize=1024)
def _find_misfit(
    path: str | None, url: str | None, grain: Grain, has_date_column: bool, zone: str, start: date
) -> Misfit | None:
    if not (fields := fields_of(path or url)):
        return None
    key = "path" if path else "url"
    probes = _probes(grain, zone, start)
    split = "write * in place of the date and name a `date_column`"
    if url and _LOCAL_TIME_AS_UTC.search(url) and any(start_of(day, zone).utcoffset() for day in _DAYS):
        cause = f"the url writes a time of {zone} and marks it as UTC, so it asks for other hours than the {grain}'s"
        if grain is Grain.HOUR:
            return Misfit(cause, "Write {utc} and {next_utc}.")
        if not (has_date_column or any(field.name == "first_date" for field in fields)):
            return Misfit(
                cause,
                "Write {utc} and {next_utc}. If UTC's days are meant, or the API heeds only the date, "
                "write {first_date} in place of {date}.",
            )
    if twins := _find_twins(fields, probes, zone):
        if url and has_date_column and _names_whole_periods(fields, probes, zone):
            return None
        cause = f"the {key} is the same on several {grain}s, such as {twins[0]} and {twins[1]}"
        if path:
            other = f"For files that hold several {grain}s, {split}."
        else:
            other = f"A url may also name a longer period that holds whole {grain}s, if the source has a `date_column`."
        if grain is Grain.HOUR and str(twins[0])[:13] == str(twins[1])[:13]:
            cause += f", as the clocks of {zone} go back"
        return Misfit(cause, f"Name each {grain} in full, as in {_EXAMPLES[grain]}. {other}")
    if straddled := _find_straddled(fields, probes, zone):
        example = "{utc:%Y-%m-%dT%H%M}" if any(field.is_utc for field in fields) else _EXAMPLES[grain]
        return Misfit(
            f"the dates in the {key} do not change when {straddled} starts in {zone}, so they name other spans",
            f"Name the start of each {grain}, as in {example}, or change `timezone`."
            + (f" For files that are cut otherwise, {split}." if path else ""),
        )
    is_range = any(field.is_next for field in fields) and not all(field.is_next for field in fields)
    if url and Grain.DAY.is_finer_than(grain) and not is_range and names_less_than(fields, grain, zone):
        return Misfit(
            f"the url names only the start of each {grain}, so the rest might never be asked for",
            f"Ask up to {{next_date}}, or name the {grain} as {_EXAMPLES[grain]}. If the API knows a {grain} by its "
            "first day, write {first_date}. If it answers for one day, write every: day.",
        )
    return None


def names_less_than(fields: Sequence[DateField], grain: Grain, zone: str) -> bool:
    """Whether they could name other moments within a period, and do not say that only its start is meant."""
    if any(field.name == "first_date" for field in fields):
        return False
    return any(_changes_within(fields, period, zone) for period in _probes(grain, zone, None))


def _probes(grain: Grain, zone: str, start: date | None) -> list[Period]:
    if Grain.DAY.is_finer_than(grain):
        return periods_between(*_YEARS, grain, zone)
    changes = _days_of_clock_changes(zone, start) if start and grain is Grain.HOUR else ()
    return [period for day in sorted({*_DAYS, *changes}) for period in periods_between(day, day, grain, zone)]


def _days_of_clock_changes(zone: str, start: date) -> Iterator[date]:
    """The days around the first change, from `start` on, between each two offsets."""
    first = max(start, date(2, 1, 1))
    weeks = [first + timedelta(weeks=week) for week in range(min(_WEEKS_AHEAD, (date.max - first).days // 7 - 1))]
    offsets = pairwise(start_of(day, zone).utcoffset() for day in weeks)
    seen = set()
    for before, change in zip(weeks, offsets, strict=False):
        if change[0] != change[1] and change not in seen:
            seen.add(change)
            for day, following in pairwise(before + timedelta(step) for step in range(8)):
                if start_of(day, zone).utcoffset() != start_of(following, zone).utcoffset():
                    yield from (day, following)


def _find_twins(fields: Sequence[DateField], probes: Sequence[Period], zone: str) -> tuple[Period, Period] | None:
    named: dict[tuple[str, ...], Period] = {}
    for period, *texts in zip(probes, *(field.render(probes, zone) for field in fields), strict=True):
        if (first := named.setdefault(tuple(texts), period)) != period:
            return first, period
    return None


def _find_straddled(fields: Sequence[DateField], probes: Sequence[Period], zone: str) -> Period | None:
    if not (Grain.DAY.is_finer_than(probes[0].grain) or any(field.is_utc for field in fields)):
        return None
    starts = ((period, period.bounds(zone)[0].timestamp()) for period in probes)
    return next((period for period, at in starts if not _differ(fields, at - 1, at, period.grain, zone)), None)


def _names_whole_periods(fields: Sequence[DateField], probes: Sequence[Period], zone: str) -> bool:
    """Whether the one reply that is asked for a period has all its rows."""
    grain = probes[0].grain
    if grain is Grain.DAY and not any(field.is_utc for field in fields):
        return True
    if any(field.is_next or field.has_time for field in fields):
        return False
    return not any(_changes_within(fields, period, zone) for period in probes)


def _changes_within(fields: Sequence[DateField], period: Period, zone: str) -> bool:
    start, end = period.bounds(zone)
    return _differ(fields, start.timestamp(), end.timestamp() - 1, period.grain, zone)


def _differ(fields: Sequence[DateField], one: float, other: float, grain: Grain, zone: str) -> bool:
    return any(field.text_at(one, grain, zone) != field.text_at(other, grain, zone) for field in fields)
