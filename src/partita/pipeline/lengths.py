"""Lengths of time as SQL writes them, and how many of a model's periods they span."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

from sqlglot import exp

from partita.core.grain import Grain

_MOST_DAYS = (0, 31, 62, 92, 123, 153, 184, 215, 245, 276, 306, 337)
"""In that many months in a row."""
_SAMPLE_START = date(2023, 1, 1)
_SAMPLE_PERIODS = 48
"""Enough months to meet a leap year."""
_FAR_MONTHS, _FAR_DAYS = 6_000, 180_000


@dataclass(frozen=True)
class Length:
    """The three do not convert: a month has 28 to 31 days, and a day 23 to 25 hours."""

    months: int = 0
    days: int = 0
    seconds: int = 0

    def __add__(self, other: "Length") -> "Length":
        return Length(self.months + other.months, self.days + other.days, self.seconds + other.seconds)

    def __sub__(self, other: "Length") -> "Length":
        return self + other * -1

    def __mul__(self, factor: int) -> "Length":
        return Length(self.months * factor, self.days * factor, self.seconds * factor)

    def __bool__(self) -> bool:
        return bool(self.months or self.days or self.seconds)

    @property
    def size(self) -> float:
        """In days, on average."""
        return self.months * 30.4375 + self.days + self.seconds / 86_400

    def periods(self, grain: Grain, zone: str, between_starts: bool = False) -> int:
        """The most periods that it can reach into, back from the start of one.

        With `between_starts`, a period counts only if its own start is reached.
        """
        whole = math.floor if between_starts else math.ceil
        if LENGTHS[grain].months:
            return max(
                self._months_back(grain.first_day(_SAMPLE_START, each), grain, between_starts)
                for each in range(_SAMPLE_PERIODS)
            )
        years, months = divmod(self.months, 12)
        days = years * 366 + _MOST_DAYS[months] + self.days
        if grain is Grain.HOUR:
            return whole(days * 24 + self.seconds / 3600) + (days > 0 and _changes_clocks(zone))
        return whole((days + self.seconds / 86_400) / LENGTHS[grain].days)

    def _months_back(self, start: date, grain: Grain, between_starts: bool) -> int:
        months = max(-_FAR_MONTHS, min(self.months, _FAR_MONTHS))
        days = max(-_FAR_DAYS, min(self.days + math.ceil(self.seconds / 86_400), _FAR_DAYS))
        reached = Grain.MONTH.first_day(start, -months) - timedelta(days)
        first = grain.first_day(reached)
        count = ((start.year - first.year) * 12 + start.month - first.month) // LENGTHS[grain].months
        return count - (between_starts and first != reached)


LENGTHS = {
    Grain.HOUR: Length(seconds=3600),
    Grain.DAY: Length(days=1),
    Grain.WEEK: Length(days=7),
    Grain.MONTH: Length(months=1),
    Grain.QUARTER: Length(months=3),
    Grain.YEAR: Length(months=12),
}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
}
_UNITS = {str(grain): length for grain, length in LENGTHS.items()}
_UNITS |= dict.fromkeys(("second", "sec", "s"), Length(seconds=1))
_UNITS |= dict.fromkeys(("minute", "min", "m"), Length(seconds=60))
_UNITS |= {"hr": _UNITS["hour"], "h": _UNITS["hour"], "d": _UNITS["day"], "w": _UNITS["week"], "mon": _UNITS["month"]}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*", re.IGNORECASE)
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?")


def unit_of(node: exp.Expr) -> str:
    return node.text("unit").lower().removesuffix("s")


def grain_of(node: exp.Expr) -> Grain | None:
    """The unit of a `date_trunc` or a `date_diff`."""
    return next((grain for grain in Grain if grain == unit_of(node)), None)


def read_length(node: object) -> Length | None:
    """A whole number of days, or an interval."""
    return read_interval(node) if (days := whole_number(node)) is None else Length(days=days)


def read_unit(name: str) -> Length | None:
    name = name.lower()
    return _UNITS.get(name.removesuffix("s") if len(name) > 2 else name)


def read_interval(node: object) -> Length | None:
    """Such as `interval '1 hour 30 min'`, `'1.5 hours'::interval`, `to_minutes(90)` or `90 * interval 1 minute`."""
    match node:
        case exp.Paren():
            return read_interval(node.this)
        case exp.Interval() if node.unit and (number := units_in(node)) is not None:
            return _read_text(f"{number} {node.text('unit')}")
        case exp.Interval(this=exp.Literal()):
            return _read_text(f"{node.name} {node.text('unit')}")
        case exp.Cast(this=exp.Literal()) if node.to.is_type("interval"):
            return _read_text(node.name)
        case exp.Literal() if node.is_string:
            return _read_text(node.name)
        case exp.Anonymous(expressions=[count]) if node.name.lower().startswith("to_"):
            return _read_text(f"{whole_number(count)} {node.name[3:]}")
        case exp.Mul():
            for one, other in (node.this, node.expression), (node.expression, node.this):
                if (factor := whole_number(one)) is not None and (length := read_interval(other)):
                    return length * factor
    return None


def _read_text(text: str) -> Length | None:
    text = _CLOCK.sub(lambda clock: f"{clock[1]} h {clock[2]} m {clock[3] or 0} s", text.strip())
    if not text or _PART.sub("", text):
        return None
    total = Length()
    for number, name in _PART.findall(text):
        whole, part = divmod(Fraction(number), 1)
        if not (unit := read_unit(name)) or (part and unit.months):
            return None
        total += unit * whole + Length(seconds=math.ceil(part * (unit.days * 86_400 + unit.seconds)))
    return total


def units_in(interval: exp.Interval) -> int | None:
    number = interval.this and interval.this.unnest()
    return int(number.name) if isinstance(number, exp.Literal) and number.name.isdecimal() else whole_number(number)


def whole_number(node: object) -> int | None:
    """Also one that is worked out, as a template's `({{ var('days') }} - 1)` is."""
    if isinstance(node, exp.Paren):
        return whole_number(node.this)
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        left, right = whole_number(node.this), whole_number(node.expression)
        return None if left is None or right is None else _ARITHMETIC[type(node)](left, right)
    return int(node.name) if isinstance(node, exp.Literal) and node.is_int else None


def coarsest(*grains: Grain | None) -> Grain:
    return next((grain for grain in reversed(Grain) if grain in grains), Grain.HOUR)


def last_start(outer: Grain, inner: Grain) -> Length:
    """How long after the start of an `outer` period an `inner` one can start within it."""
    if not outer.nests_with(inner):
        return Length(days=LENGTHS[outer].periods(Grain.DAY, "UTC") - 1)
    return LENGTHS[outer] - LENGTHS[inner] if inner.is_finer_than(outer) else Length()


def _changes_clocks(zone: str) -> bool:
    return len({datetime(2025, month, 15, tzinfo=ZoneInfo(zone)).utcoffset() for month in range(1, 13)}) > 1
