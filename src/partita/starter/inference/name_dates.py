"""The date in a file's path, as a pattern for `path`."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from partita.core.grain import Grain
from partita.core.period import Period

_YEAR, _MONTH, _DAY = r"(?P<Y>(?:19[7-9]|20\d)\d)", r"(?P<m>0[1-9]|1[0-2])", r"(?P<d>0[1-9]|[12]\d|3[01])"
_HOUR = r"(?P<H>[01]\d|2[0-3])(?:[-:]?00){0,2}"
_GAP = r"(?:[-_./ ]?|/[a-z]+=)"
_FORMS = [
    (grain, re.compile(rf"(?<!\d){pattern}(?!\d)"))
    for grain, pattern in (
        (Grain.HOUR, rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}(?:T|{_GAP}){_HOUR}"),
        (Grain.DAY, rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}(?P<time>\d{{4}}|\d{{6}})?"),
        (Grain.DAY, rf"{_DAY}[-_.]?{_MONTH}[-_.]?{_YEAR}"),
        (Grain.DAY, rf"{_MONTH}[-_.]?{_DAY}[-_.]?{_YEAR}"),
        (Grain.WEEK, rf"{_YEAR.replace('Y', 'G')}[-_]?[Ww](?P<V>[0-5]\d)"),
        (Grain.QUARTER, rf"{_YEAR}[-_ ]?[Qq](?P<q>[1-4])"),
        (Grain.MONTH, rf"{_YEAR}{_GAP}{_MONTH}"),
        (Grain.MONTH, rf"{_MONTH}[-_.]{_YEAR}"),
        (Grain.YEAR, _YEAR),
    )
]
# Spark and Hive write numbers without zeros: year=2025/month=6/day=1.
_LEVELS = (
    r"/m(?:onth)?=(?P<m>1[0-2]|[1-9])",
    r"/d(?:ay)?=(?P<d>[12]\d|3[01]|[1-9])",
    r"/h(?:our)?=(?P<H>1\d|2[0-3]|\d)",
)
_UNPADDED = [
    (grain, re.compile(f"(?<==){_YEAR}{''.join(_LEVELS[:depth])}{end}"))
    for grain, depth, end in ((Grain.HOUR, 3, "(?=/)"), (Grain.DAY, 2, "(?=/)"), (Grain.MONTH, 1, r"(?=/[^/]*$)"))
]
_FOLDERS = ("%Y", "%m", "%d", "%Y-%m", "%Y%m", "%Y_%m", "%Y-%m-%d", "%Y%m%d")
_FEWEST_TO_TELL = 3


class Dated(NamedTuple):
    template: str
    period: Period


def readings(path: str) -> list[Dated]:
    """Each way to take the path for a period's: as an hour's, as a day's in either order, or else as a longer one's."""
    found: list[Dated] = []
    for grain, form in _FORMS:
        if found and grain not in (Grain.HOUR, Grain.DAY):
            break
        matches = list(form.finditer(path))
        # Two dates in one name are a range.
        if matches and len({match[0] for match in matches if match.start() > path.rfind("/")}) < 2:
            found += _reading(path, matches[-1], grain)
        elif matches:
            break
    for grain, form in _UNPADDED:
        # A month's folder may hold files that are named for days.
        is_too_coarse = grain is Grain.MONTH and any(each.period.grain.is_finer_than(grain) for each in found)
        if not is_too_coarse and (match := form.search(path)):
            found = [each for each in found if not grain.is_finer_than(each.period.grain) or grain is Grain.HOUR]
            found += _reading(path, match, grain, "-")
    return found


def _reading(path: str, match: re.Match[str], grain: Grain, flag: str = "") -> Iterator[Dated]:
    fields = {name: int(text) for name, text in match.groupdict().items() if text}
    try:
        if grain is Grain.WEEK:
            day = date.fromisocalendar(fields["G"], fields["V"], 1)
        else:
            day = date(fields["Y"], fields.get("m", fields.get("q", 1) * 3 - 2), fields.get("d", 1))
    except ValueError:
        return
    period = Period.at(datetime(day.year, day.month, day.day, fields.get("H", 0), tzinfo=UTC), grain, "UTC")
    names = sorted(fields.keys() - {"time"}, key=match.start, reverse=True)
    start, end = match.start(), match.end(names[0])
    format_ = path[start:end]
    for name in names:
        code = name if name == "Y" else flag + name
        format_ = f"{format_[: match.start(name) - start]}%{code}{format_[match.end(name) - start :]}"
    yield Dated(_with_dated_folders(path[:start], day, grain) + _field(format_) + path[end:], period)


def _field(format_: str) -> str:
    return "{date}" if format_ == "%Y-%m-%d" else f"{{date:{format_}}}"


def _with_dated_folders(start: str, day: date, grain: Grain) -> str:
    """The `2025/06/` of `2025/06/orders_2025-06-14.csv`."""
    *folders, rest = start.split("/")
    unused = list(_FOLDERS if grain in (Grain.HOUR, Grain.DAY, Grain.MONTH) else _FOLDERS[:1])
    for position, folder in enumerate(folders):
        key, equals, value = folder.rpartition("=")
        if format_ := next((each for each in unused if f"{day:{each}}" == value), None):
            unused.remove(format_)
            folders[position] = key + equals + _field(format_)
    return "/".join([*folders, rest])


def coarsest_grain(periods: Sequence[Period]) -> Grain:
    """Files that are named for days may each stand for the week, month, quarter or year that the day starts."""
    days = {period.first_day for period in periods}
    if periods[0].grain is Grain.DAY and len(days) >= _FEWEST_TO_TELL:
        for grain in (Grain.YEAR, Grain.QUARTER, Grain.MONTH, Grain.WEEK):
            if all(grain.first_day(day) == day for day in days):
                return grain
    return periods[0].grain
