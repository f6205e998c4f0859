"""Checks of single settings. Each returns the value as partita uses it, or raises a `Refusal`."""

import re
import unicodedata
from datetime import date, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from partita.core.errors import suggest

_YEARS = range(1000, 9000)
_DURATION = re.compile(r"(\d{1,4}) *(minute|hour|day|week)s?", re.ASCII)
_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


class Refusal(ValueError):
    """pydantic adds the setting's place. `key` leads on from there to the line at fault."""

    def __init__(self, cause: str, remedy: str, key: str = "") -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.key = cause, remedy, key


class UnknownKey(NamedTuple):
    """Takes the place of the key's value, so that pydantic reports it beside the mapping's other errors."""

    known: list[str]


def day(value: object) -> date:
    # pydantic alone would take a number for seconds since 1970.
    try:
        parsed = date.fromisoformat(str(value))
    except ValueError:
        raise Refusal(f"{value} is not a day", "Write it as YYYY-MM-DD, such as 2026-01-10.") from None
    if parsed.year not in _YEARS:
        raise Refusal(f"{value} is not between the years {_YEARS.start} and {_YEARS.stop}", "Correct the year.")
    return parsed


def delay(value: object) -> str:
    duration(str(value))
    return str(value)


def duration(text: str) -> timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise Refusal(f"{text!r} is not a length of time", "Write one such as 2 days, 3 hours or 45 minutes.")
    return timedelta(**{f"{match[2]}s": int(match[1])})


def pipeline_name(name: str) -> str:
    # The name finds the pipeline's history, so an editor's way of saving accents must not change it.
    name = unicodedata.normalize("NFC", name).strip()
    if not (re.match(r"\w", name) and len(name) <= 100 and re.sub("[ .-]", "_", f"_{name}").isidentifier()):
        remedy = "Start with a letter or digit, and use up to 100 letters, digits, spaces and . _ -"
        raise Refusal(f"{name!r} cannot be the name of a pipeline", remedy)
    return name


def timezone(name: str) -> str:
    try:
        # `localtime` is a zone file on many systems, and means something else on each.
        if name not in ("localtime", "posixrules", "Factory") and not name.startswith(("posix/", "right/")):
            return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    zones = available_timezones() - {"localtime"}
    alike = sorted(zone for zone in zones if name.lower() in (zone.lower(), zone.lower().rpartition("/")[2]))
    nearest = suggest(alike[0] if alike else name, zones)
    remedy = nearest if nearest.endswith("?") else "Write a name such as Europe/Rome, America/New_York or UTC."
    raise Refusal(f"there is no time zone named {name}", remedy)


def cron(line: str) -> str:
    """Only the form. Prefect reads the fields when the schedule is deployed, and is too slow to import here."""
    fields = _CRON_NICKNAMES.get(line, line).split()
    remedy = 'Write minute, hour, day, month and weekday, in quotes: "30 6 * * *".'
    if len(fields) != 5:
        raise Refusal(f"{line!r} is not a cron line of five fields", remedy)
    return " ".join(fields)


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise Refusal(f"there is no encoding named {name}", "Write one such as utf-8, cp1252 or utf-16.") from None
    return name


def date_formats(value: object) -> object:
    """A list of one is its entry, so that both give one version."""
    formats = list(value) if isinstance(value, list | tuple) else [value]
    if not formats or not all(isinstance(each, str) for each in formats):
        raise Refusal(f"{value} is not a format or a list of them", 'Write one such as "%d/%m/%Y", or epoch.')
    return formats[0] if len(formats) == 1 else tuple(formats)


def catalog_property(value: object) -> object:
    if isinstance(value, list):
        raise Refusal("a catalog's property cannot be a list", "Write it as one piece of text.")
    return value


def function(target: str) -> str:
    module, _, name = target.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), name)):
        raise Refusal(f"{target!r} names no function", "Write module:function, such as vendors.sftp:fetch.")
    return target
