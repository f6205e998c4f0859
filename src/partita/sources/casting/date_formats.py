"""`strptime`, heeding what it would match and then ignore."""

import re
from datetime import datetime
from functools import cache

from partita.sources.casting.numbers import Unfit

UTC_NAMES = ("UTC", "GMT", "Z")
_DIRECTIVE = re.compile("%(.)")
_ZONE = re.compile(
    r"(?<=\0)(?:[+]\d\d(?::?\d\d)?|-\d\d:?\d\d)$|(?<=[ CT])[+-]\d\d?(?::?\d\d)?$"
    r"|(?<![A-Za-z])(?:(?i:z|utc|gmt)|[A-Z]{2,4}T)(?![A-Za-z]|[+-]\d)"
)


def parse_formatted(text: str, date_format: str) -> tuple[datetime, str] | None:
    """The time as written, and the zone or offset that the format spells out, if any. None if it does not match."""
    for spelling, directives, zone in _spellings(date_format):
        try:
            value = datetime.strptime(text, spelling)
        except (ValueError, re.error):
            continue
        _check_complete(directives)
        return (_on_12_hour_clock(value, text, spelling) if {"H", "p"} <= directives else value), zone
    return None


@cache
def _spellings(date_format: str) -> list[tuple[str, frozenset[str], str]]:
    """`%Z` would also match the names of this machine's zone, and gives no offset for any."""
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


def _on_12_hour_clock(value: datetime, text: str, spelling: str) -> datetime:
    if 1 <= value.hour <= 12:
        return datetime.strptime(text, spelling.replace("%H", "%I"))
    if value.strftime("%p").lower() not in text.lower():
        raise Unfit("has an hour that its AM or PM contradicts")
    return value
