"""One value's text as a date or a time. The order of day and month is never guessed here."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.sources.casting.date_formats import UTC_NAMES, parse_formatted
from partita.sources.casting.numbers import Unfit

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>[0-5]\d))?))?"
)
_FLAGS = re.IGNORECASE | re.ASCII
_TIME = re.compile(_CLOCK, _FLAGS)
_FORMS = [
    re.compile(rf"{day}(?:(?:t|,? +){_CLOCK})?", _FLAGS)
    for day in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
YEAR_LAST = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)(?!\d)"
    r"(?P<minutes> \d\d?:\d\d)?(?P<seconds>:\d\d)?",
    re.ASCII,
)
_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")
_EPOCH = datetime(1970, 1, 1)


class Moment(NamedTuple):
    value: datetime
    nanoseconds: int = 0
    """Past the microsecond."""
    spelled_zone: str = ""
    """A zone or offset that `date_format` matched as plain text. Only an instant needs it."""


def parse_moment(text: str, date_formats: Sequence[str], zone: str) -> Moment:
    if date_formats and (formatted := parse_formatted(text, date_formats, zone)):
        return Moment(formatted[0], spelled_zone=formatted[1])
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    # Under a format such as %Y-%d-%m, only a typed cell's ISO text may be read as year, month, day.
    if match and not ("T" not in text and any(re.match("%Y.?%d", each) for each in date_formats)):
        month = int(match["month"]) if match["month"].isdigit() else _MONTHS.get(match["month"].lower(), 0)
        try:
            return _at(date(int(match["year"]), month, int(match["day"])), match)
        except ValueError:
            raise Unfit("is not a day or time that exists") from None
    if date_formats:
        remedy = "Correct the value, or `date_format`, which may be a list."
        raise Unfit(f"does not match the date_format {' or '.join(date_formats)}", remedy)
    if match := YEAR_LAST.match(text):
        mark, has_century = match["mark"], len(match["year"]) == 4
        if has_century and int(match["first"]) == int(match["second"]):
            return parse_moment("{year}-{first}-{first}".format_map(match) + text[match.end("year") :], (), zone)
        rest = ("%Y" if has_century else "%y") + " %H:%M" * bool(match["minutes"]) + ":%S" * bool(match["seconds"])
        raise Unfit(
            "does not say whether day or month comes first",
            f'Set `date_format: "%d{mark}%m{mark}{rest}"` or `date_format: "%m{mark}%d{mark}{rest}"` on the source.',
        )
    if _SERIAL.fullmatch(text):
        raise Unfit("may be a spreadsheet's day number", "If it is, set `date_format: excel` on the source.")
    if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
        raise Unfit("may be a time since 1970", "If it is, set `date_format: epoch`, or `epoch_ms` for milliseconds.")
    raise Unfit("is not a date", "Correct the value, set `date_format`, or list it under `nulls` if it is no value.")


def _at(day: date, clock: re.Match[str]) -> Moment:
    hour, fraction = int(clock["hour"] or 0), (clock["fraction"] or "").ljust(9, "0")
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    if fraction[9:].strip("0"):
        raise Unfit("is finer than a nanosecond", "Declare the column as text.")
    offset = timedelta(hours=int(clock["zone_hours"] or 0), minutes=int(clock["zone_minutes"] or 0))
    zone = timezone(-offset if clock["sign"] == "-" else offset) if clock["zone"] else None
    of_day = time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), int(fraction[:6]), zone)
    return Moment(datetime.combine(day, of_day), int(fraction[6:9]))


def _to_microsecond(moment: Moment) -> datetime:
    if moment.nanoseconds:
        raise Unfit("is finer than a microsecond", "Declare the column as timestamp_ns or text.")
    return moment.value


def _without_offset(value: datetime) -> datetime:
    if value.tzinfo:
        raise Unfit("has an offset, which would be lost", "Declare the column as timestamptz.")
    return value


def as_date(moment: Moment, zone: str) -> date:
    value = moment.value
    if value.time() != time.min or moment.nanoseconds:
        kind = "timestamptz" if value.tzinfo else "timestamp"
        raise Unfit("has a time of day, which would be lost", f"Declare the column as {kind}.")
    if value.tzinfo and value.utcoffset() != value.replace(tzinfo=ZoneInfo(zone)).utcoffset():
        raise Unfit(f"is not midnight in {zone}", "Declare the column as timestamptz.")
    return value.date()


def as_timestamp(moment: Moment) -> datetime:
    return _without_offset(_to_microsecond(moment))


def as_utc_timestamp(moment: Moment) -> datetime:
    """dbt makes a seed's `10:00:00Z` a timestamp. Only another offset would be lost."""
    value = _to_microsecond(moment)
    return _without_offset(value) if value.utcoffset() else value.replace(tzinfo=None)


def as_nanoseconds(moment: Moment) -> int:
    count = (_without_offset(moment.value) - _EPOCH) // timedelta(microseconds=1) * 1000 + moment.nanoseconds
    if abs(count) >= 2**63 - 1:
        raise Unfit("is outside the years 1678 to 2261", "Declare the column as timestamp.")
    return count


def as_instant(moment: Moment, zone: str) -> datetime:
    """A time with no offset is one on the pipeline's clock."""
    value = _to_microsecond(moment)
    if value.tzinfo is None and moment.spelled_zone:
        value = _in_spelled_zone(value, moment.spelled_zone, zone)
    elif value.tzinfo is None:
        value = value.replace(tzinfo=ZoneInfo(zone))
        if value.utcoffset() != value.replace(fold=1).utcoffset():
            raise Unfit(
                f"has no offset, and the clocks of {zone} skip or repeat that time",
                "Deliver it with an offset, or declare the column as timestamp.",
            )
    try:
        return value.astimezone(UTC)
    except OverflowError:
        raise Unfit("is outside the years 1 to 9999") from None


def _in_spelled_zone(value: datetime, name: str, zone: str) -> datetime:
    if name in UTC_NAMES:
        return value.replace(tzinfo=UTC)
    if offset := re.fullmatch(r"([+-])([01]?\d):?([0-5]\d)?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return value.replace(tzinfo=timezone(-size if offset[1] == "-" else size))
    for fold in (0, 1):
        if (local := value.replace(tzinfo=ZoneInfo(zone), fold=fold)).tzname() == name:
            return local
    raise Unfit(
        f"is in {name}, which is not what the clocks of {zone} show then",
        "Deliver it with an offset, or declare the column as timestamp.",
    )


def parse_time(text: str) -> time:
    match = _TIME.fullmatch(text)
    if not match or match["zone"]:
        raise Unfit("is not a time of day with no offset")
    try:
        return _to_microsecond(_at(_EPOCH.date(), match)).time()
    except ValueError:
        raise Unfit("is not a time that exists") from None
