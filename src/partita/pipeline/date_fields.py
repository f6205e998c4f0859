"""`{date}` and its kin, by which a source's `path` or `url` names a period."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.core.clock import start_of
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.core.redaction import VARIABLE

FIELD = re.compile(r"\{(?P<field>(?:next_|first_)?date|(?:next_)?utc)(?::(?P<format>[^{}]+))?\}")
DAY_LOOKALIKE = re.compile(
    r"\{+ *(?:\w*date\w*|\w*utc|day|ds\w*|dt|today|hour|week|month|quarter|year|start|end|y{4}[\w-]*)\b[^{}]*\}+",
    re.IGNORECASE,
)
DATE_FORMS = "Write {date}, {next_date}, {utc} or {next_utc}, perhaps with a format: {date:%Y%m%d}."
UTC_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
"""Of a bare `{utc}`."""
_VARIABLE_OR_FIELD = re.compile(f"{VARIABLE.pattern}|{FIELD.pattern}")
_DIRECTIVE = re.compile(r"%[-_0^#:]?(.)")
_OWN_DIRECTIVE = re.compile(r"%(?:q|s|:z|%)")
_ZONE_DIRECTIVES = frozenset("szZ")
_TIME_DIRECTIVES = frozenset("HIklpPMSTRXcrs")


class DateField(NamedTuple):
    name: str
    format: str = ""

    @property
    def is_next(self) -> bool:
        return self.name.startswith("next_")

    @property
    def is_utc(self) -> bool:
        return self.name.endswith("utc")

    @property
    def has_time(self) -> bool:
        if not self.format:
            return self.is_utc
        return not _TIME_DIRECTIVES.isdisjoint(_DIRECTIVE.findall(self.format))

    def render(self, periods: Iterable[PartitionKey], zone: str) -> list[str]:
        """For periods of one grain. The local start of a day, or of anything longer, is a date, unless
        the format asks for its instant or zone."""
        meant = [period.shift(1, zone) if self.is_next else period for period in periods if period]
        write, clock = self._writer(), UTC if self.is_utc else ZoneInfo(zone)
        if meant and meant[0].grain is Grain.HOUR:
            if not (self.format or self.is_utc):
                return list(map(str, meant))
            return [write(datetime.fromtimestamp(hour.instant, clock)) for hour in meant]
        if self.is_utc:
            return [write(start_of(period.first_day, zone).astimezone(UTC)) for period in meant]
        if not _ZONE_DIRECTIVES.isdisjoint(_DIRECTIVE.findall(self.format)):
            return [write(start_of(period.first_day, zone).astimezone(clock)) for period in meant]
        return [write(period.first_day) for period in meant]

    def render_range(self, first: Period, last: Period, zone: str) -> str:
        return self.render([last if self.is_next else first], zone)[0]

    def text_at(self, instant: float, grain: Grain, zone: str) -> str:
        """What its format makes of any moment, in seconds since 1970."""
        moment = datetime.fromtimestamp(instant, UTC if self.is_utc else ZoneInfo(zone))
        if self.format or self.is_utc:
            return self._writer()(moment)
        return str(Period.at(moment, Grain.HOUR, zone) if grain is Grain.HOUR else moment.date())

    def _writer(self) -> Callable[[date], str]:
        format_ = self.format or (UTC_FORMAT if self.is_utc else "")
        if not format_:
            return date.isoformat
        if not _OWN_DIRECTIVE.search(format_):
            return lambda moment: moment.strftime(format_)
        return lambda moment: moment.strftime(_OWN_DIRECTIVE.sub(lambda each: _spell(each[0], moment), format_))


def _spell(directive: str, moment: date) -> str:
    """`strftime` has no quarter, has `%:z` only from Python 3.12, and counts `%s` on this machine's clock."""
    if directive == "%q":
        return str((moment.month + 2) // 3)
    if directive == "%%" or not isinstance(moment, datetime):
        return directive
    offset = f"{moment:%z}"
    return str(int(moment.timestamp())) if directive == "%s" else f"{offset[:3]}:{offset[3:5]}"


def fields_of(template: str | None) -> list[DateField]:
    matches = _VARIABLE_OR_FIELD.finditer(template or "")
    return [DateField(match["field"], match["format"] or "") for match in matches if match["field"]]


def names_its_period(template: str | None) -> bool:
    return bool(fields_of(template))


def replace_fields(template: str, replace: Callable[[DateField], str]) -> str:
    return _VARIABLE_OR_FIELD.sub(
        lambda match: replace(DateField(match["field"], match["format"] or "")) if match["field"] else match[0],
        template,
    )
