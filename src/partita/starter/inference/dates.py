"""The `date_format` that a column of dates or times needs."""

import re
from collections.abc import Collection
from datetime import date

from partita.sources.casting.dates import YEAR_LAST
from partita.sources.casting.numbers import Unfit
from partita.starter.inference.profiles import Profile

_CLOCK = re.compile(
    r"(?:(?P<gap>T|,? )\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d{1,6})?)?(?P<half> ?[AaPp][Mm])?"
    r"(?P<space> ?)(?P<offset>Z|[+-]\d\d:?\d\d)?)?"
)
_NAMES_A_TIME = re.compile(r"(^|_)(date|day|dt|time|timestamp|ts|epoch|datetime)($|_(ms|utc|key|id)$)|_at$")
_EPOCHS = {"epoch": re.compile(r"1\d{9}(\.\d{1,6})?"), "epoch_ms": re.compile(r"1\d{12}")}
_COMPACT_DAY = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")


def epoch_of(name: str, samples: list[str]) -> str | None:
    units = (unit for unit, form in _EPOCHS.items() if all(map(form.fullmatch, samples)))
    return next(units, None) if _NAMES_A_TIME.search(name) else None


def are_compact_days(name: str, samples: list[str]) -> bool:
    return bool(_NAMES_A_TIME.search(name)) and all(map(_COMPACT_DAY.fullmatch, samples))


def year_last_formats(profile: Profile, orders: Collection[tuple[str, bool]], today: date) -> list[str]:
    """`orders` are those of all the source's columns. Raises `Unfit` if they leave a value open."""
    proven = profile.dates.proven if profile.dates else set()
    matches = [match for text in profile.samples if (match := YEAR_LAST.match(text))]
    has_centuries = any(len(match["year"]) == 4 for match in matches)
    may_be_older = any(today.year % 100 < year < 69 for year in profile.short_years)
    formats: dict[str, None] = {}
    for match in matches:
        mark, clock = match["mark"], _CLOCK.fullmatch(match.string, match.end("year"))
        rest = ("%Y" if len(match["year"]) == 4 else "%y") + (_clock_format(clock) if clock else "")
        options = {True: f"%d{mark}%m{mark}{rest}", False: f"%m{mark}%d{mark}{rest}"}
        own = [is_day_first for is_day_first in options if (mark, is_day_first) in proven]
        shown = own or [is_day_first for is_day_first in options if (mark, is_day_first) in orders]
        remedy = " or ".join(f'`date_format: "{options[each]}"`' for each in (shown if len(shown) == 1 else options))
        if len(own) > 1:
            raise Unfit("is among dates of both orders of day and month", "Correct them, or split them in a model")
        if len(shown) != 1:
            raise Unfit("does not show whether day or month comes first", f"Declare a date or timestamp, with {remedy}")
        # Beside 25/06/14 the year may come first, 1.13.20 may be a version, and 6/14/60 may be in 1960.
        if len(match["year"]) == 2 and (((shown[0] or mark == ".") and not has_centuries) or may_be_older):
            raise Unfit("has no century", f"If the year is last, and from 1969 to 2068, declare its type with {remedy}")
        formats[options[shown[0]]] = None
    return list(formats)


def _clock_format(clock: re.Match[str]) -> str:
    if not clock[0]:
        return ""
    seconds = ":%S" * bool(clock["seconds"]) + ".%f" * bool(clock["fraction"])
    half = f"{clock['half'][:-2]}%p" if clock["half"] else ""
    return f"{clock['gap']}%{'I' if half else 'H'}:%M{seconds}{half}{clock['space']}{'%z' * bool(clock['offset'])}"
