"""`date_format`: a count of units since a day, or `strptime`, heeding what it would match and then ignore."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import product
from zoneinfo import ZoneInfo

from partita.sources.casting.numbers import Unfit

UTC_NAMES = ("UTC", "GMT", "Z")
COUNTS = ("epoch", "epoch_ms", "excel")
_COUNT = re.compile(r"-?[0-9]{1,15}([.,][0-9]{1,20})?")
_COMPACT_DAY = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_DAY_MS = 86_400_000
_DIRECTIVE = re.compile("%(.)")
_RUN_TOGETHER = re.compile("(?:%[YymdjHIMS]){2,}")
_DIGITS = re.compile("[0-9]+")
_MOST_LOST_ZEROS = 3
_YEAR_FROM = re.compile("%([12][0-9]{3})y")
_DOUBTFUL_YEARS = range(2040, 2069)
"""What `strptime` makes of 40 to 68, which may be a birth or a maturity. No clock moves it, so runs agree."""
_DOUBTFUL_PAST_YEARS = range(2027, 2040)
_DISTANT_PAST = re.compile(
    r"(?i)birth|geburt|geboorte|naissance|nacimiento|nascita|nascimento|founded|founding|established|incorporat"
    r"|construct|(?<![^\W_])(?:d\W?o\W?b|born|built|bday)(?-i:(?![a-z]))"
)
_MAY_LIE_AHEAD = re.compile(
    r"(?i)(?<![^\W_])(?:next(?![\W_]?of)|due|expect|planned|start(?![\W_]?up)|ends?(?![a-z])|until|expir|renew"
    r"|complet|deadline)"
)
_ZONE = re.compile(
    r"(?<=\0)(?:[+]\d\d(?::?\d\d)?|-\d\d:?\d\d)$|(?<=[ CT])[+-]\d\d?(?::?\d\d)?$"
    r"|(?<![A-Za-z])(?:(?i:z|utc|gmt)|[A-Z]{2,4}T)(?![A-Za-z]|[+-]\d)"
)


def parse_formatted(text: str, date_formats: Sequence[str], zone: str) -> tuple[datetime, str] | None:
    """The time as written, and the zone or offset that the format spells out, if any. None if no format matches."""
    tried = {each: _counted(text, each, zone) if each in COUNTS else _spelled(text, each) for each in date_formats}
    readings = {reading: date_format for date_format, reading in tried.items() if reading}
    if len(readings) > 1:
        cause = f"is one time under {' and another under '.join(readings.values())}"
        raise Unfit(cause, "Keep one of them in `date_format`.")
    return next(iter(readings), None)


def _counted(text: str, unit: str, zone: str) -> tuple[datetime, str] | None:
    """A count that is far likelier to be in another unit, or a day such as 20250501, does not match."""
    if not _COUNT.fullmatch(text) or _COMPACT_DAY.fullmatch(text):
        return None
    count = Decimal(text.replace(",", "."))
    if unit == "excel":
        # Before day 61, spreadsheets disagree. A day's fraction cannot hold a time exactly.
        is_day = 61 <= count < 2_958_465
        return (datetime(1899, 12, 30) + timedelta(milliseconds=round(count * _DAY_MS)), "") if is_day else None
    seconds = count if unit == "epoch" else count / 1000
    if not -(6 * 10**10) < seconds < 10**11 or (unit == "epoch_ms" and 10**9 <= count < 10**10 and count % _DAY_MS):
        return None
    if (microseconds := seconds * 10**6) % 1:
        raise Unfit("is finer than a microsecond", "Declare the column as a decimal, and convert it in a model.")
    instant = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))
    # In UTC there is no offset to lose, so a plain timestamp can hold it.
    return instant.replace(tzinfo=None) if zone == "UTC" else instant.astimezone(ZoneInfo(zone)), ""


def _spelled(text: str, date_format: str) -> tuple[datetime, str] | None:
    for spelling, directives, zone in _spellings(date_format):
        try:
            value = datetime.strptime(text, spelling)
        except (ValueError, re.error):
            continue
        _check_complete(directives)
        _check_padding(value, text, spelling)
        value = _on_12_hour_clock(value, text, spelling) if {"H", "p"} <= directives else value
        return (value if directives.isdisjoint("yx") else _in_its_century(value, date_format)), zone
    return None


def _in_its_century(value: datetime, date_format: str) -> datetime:
    if first := _YEAR_FROM.search(date_format):
        try:
            return value.replace(year=int(first[1]) + (value.year - int(first[1])) % 100)
        except ValueError:
            raise Unfit("is not a day or time that exists") from None
    if value.year in _DOUBTFUL_YEARS:
        raise _in_either_century(value.year)
    return value


def names_distant_past(column: str) -> bool:
    """Whether it is named for a birth or the like, where 35 is no more likely to be 2035 than 1935."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", column)
    return bool(_DISTANT_PAST.search(words)) and not _MAY_LIE_AHEAD.search(words)


def check_past_century(text: str, date_formats: Sequence[str]) -> None:
    for each in date_formats:
        is_assumed = not {"y", "x"}.isdisjoint(_DIRECTIVE.findall(each))
        if is_assumed and (reading := _spelled(text, each)) and reading[0].year in _DOUBTFUL_PAST_YEARS:
            raise _in_either_century(reading[0].year)


def _in_either_century(year: int) -> Unfit:
    return Unfit(
        f"may be in {year - 100} or in {year}",
        "In `date_format`, say where the years start: %1930y reads 1930 to 2029, and %2000y reads 2000 to 2099.",
    )


@cache
def _spellings(date_format: str) -> list[tuple[str, frozenset[str], str]]:
    """`%Z` would also match the names of this machine's zone, and gives no offset for any."""
    date_format = _YEAR_FROM.sub("%y", date_format)
    directives = frozenset(_DIRECTIVE.findall(date_format))
    spellings = [date_format.replace("%Z", name) for name in UTC_NAMES] if "Z" in directives else [date_format]
    if {"Z", "z"} <= directives:
        spellings.append(date_format)
    zones = [_ZONE.search(_DIRECTIVE.sub("\0", spelling)) for spelling in spellings]
    return [(each, directives, zone[0].upper() if zone else "") for each, zone in zip(spellings, zones, strict=True)]


def _check_complete(directives: frozenset[str]) -> None:
    if "I" in directives and "p" not in directives:
        raise Unfit("is read by %I, with no AM or PM", "In `date_format`, write %H for a 24-hour clock, or add %p.")
    if directives.isdisjoint("YyGcx"):
        raise Unfit("is read with no year", "Add %Y to `date_format`, or declare the column as text.")
    if "d" in directives and directives.isdisjoint("mbB"):
        raise Unfit("is read with no month", "In `date_format`, the month is %m, and %M is the minute.")
    if "M" in directives and directives.isdisjoint("HI"):
        raise Unfit("is read with a minute but no hour", "In `date_format`, the month is %m, and %M is the minute.")
    if not directives.isdisjoint("UW") and directives.isdisjoint("aAwudj"):
        raise Unfit(
            "is read with a week but no day of the week", "Declare the column as text, and convert it in a model."
        )


def _check_padding(value: datetime, text: str, spelling: str) -> None:
    """Kept as a number, 01052025 becomes 1052025, whose day `strptime` takes to be 10."""
    if all(value.strftime(run) in text for run in _RUN_TOGETHER.findall(spelling)):
        return
    for digits, zeros in product(_DIGITS.finditer(text), range(1, _MOST_LOST_ZEROS + 1)):
        padded = text[: digits.start()] + "0" * zeros + text[digits.start() :]
        with suppress(ValueError):
            if datetime.strptime(padded, spelling).replace(microsecond=value.microsecond) != value:
                raise Unfit(
                    f"may have lost a leading zero, and {padded} is another time",
                    "Deliver it as text with all its digits. Or declare it as text, and pad it in a model.",
                )


def _on_12_hour_clock(value: datetime, text: str, spelling: str) -> datetime:
    if 1 <= value.hour <= 12:
        return datetime.strptime(text, spelling.replace("%H", "%I"))
    if value.strftime("%p").lower() not in text.lower():
        raise Unfit("has an hour that its AM or PM contradicts")
    return value
