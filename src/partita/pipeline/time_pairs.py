"""Joins that pair rows within a length of time of each other, however the comparison is arranged."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import permutations
from typing import Literal, NamedTuple

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import LENGTHS, Length, read_interval, read_unit
from partita.pipeline.spec import DataTestKind, Kind
from partita.pipeline.sql_reach import (
    inner_conditions,
    is_time_column,
    keeps_periods_apart,
    may_be_own_day,
    periods_needed,
    seen_whole,
    sides,
)
from partita.pipeline.sql_scopes import Scope
from partita.pipeline.sql_values import Condition, Value

_DAY = 86_400
_TICKS: dict[str, Fraction | int] = {"epoch_ms": 1_000, "epoch_us": 1_000_000, "julian": Fraction(1, _DAY)}


class Pair(NamedTuple):
    """A row of `earlier` is matched with rows of `later` that lie up to that many of the model's periods on."""

    earlier: Value
    later: Value
    periods: int
    node: exp.Expr


class _Sum(NamedTuple):
    """Multiples of time columns, and a constant. Dates, times and intervals count in seconds."""

    times: dict[Value, Fraction]
    constant: Fraction
    type: Literal["number", "date", "time"]

    def scaled(self, factor: Fraction | int) -> "_Sum":
        return _Sum({time: each * factor for time, each in self.times.items()}, self.constant * factor, self.type)

    def plus(self, other: "_Sum") -> "_Sum":
        if {self.type, other.type} == {"date", "number"}:
            day, days = (self, other) if self.type == "date" else (other, self)
            return day.plus(days.scaled(_DAY)._replace(type="time"))._replace(type="date")
        times = {time: self.times.get(time, 0) + other.times.get(time, Fraction()) for time in self.times | other.times}
        total = _Sum(times, self.constant + other.constant, "number" if self.type == other.type == "number" else "time")
        return total.scaled(Fraction(1, _DAY))._replace(type="number") if self.type == other.type == "date" else total


def pairs_of(scope: Scope) -> Iterator[Pair]:
    """Those that may lie in different periods. Of several bounds on two reads, the nearest holds."""
    shared, used = scope.conditions(with_outer_joins=True), list(_shifted_keys(scope))
    aggregates = (node for node in scope.nodes() if isinstance(node, exp.AggFunc))
    for own in ([], *filter(None, (list(inner_conditions(each)) for each in aggregates))):
        conditions, found = [*shared, *own], defaultdict(list)
        for pair in (*used, *(pair for condition in conditions for pair in _bounded(scope, condition))):
            found[pair.earlier.read, pair.later.read].append(pair)
        for pair in (min(each, key=lambda pair: pair.periods) for each in found.values()):
            if pair.periods > 0 and not _is_within_period(scope, pair, own):
                yield pair


def _shifted_keys(scope: Scope) -> Iterator[Pair]:
    """As where one side selects `day + 1 as day` for a USING, or in `b.day in (a.day, a.day - 1)`."""
    for keys in (*scope.using(), *_listed_keys(scope)):
        for earlier, later in permutations((key for key in keys if is_time_column(scope, key)), 2):
            if earlier.offset > later.offset and earlier.read != later.read:
                periods = periods_needed(scope, earlier, Length(days=earlier.offset - later.offset))
                yield Pair(replace(earlier, offset=0), replace(later, offset=0), periods, scope.select)


def _listed_keys(scope: Scope) -> Iterator[list[Value]]:
    """A value with each end of the list that it is in."""
    for node, is_negated in scope.conditions(with_outer_joins=True):
        if isinstance(node, exp.In) and node.expressions and not is_negated:
            listed = sorted(map(scope.value, node.expressions), key=lambda each: each.offset)
            yield from ([scope.value(node.this), end] for end in (listed[0], listed[-1]))


def _is_within_period(scope: Scope, pair: Pair, own: list[Condition]) -> bool:
    def tells_period(keys: list[Value], time: Value) -> bool:
        return any(keeps_periods_apart(scope, time, key) or may_be_own_day(scope, time, key) for key in keys)

    # `b.day = a.day + 1` joins on the day, but on another.
    equal = [keys for keys in equal_keys(scope, own) if len({key.offset for key in keys}) == 1]
    return is_one_row(pair, equal) or any(
        tells_period(keys, pair.earlier) and tells_period(keys, pair.later) for keys in equal
    )


def is_one_row(pair: Pair, equal: list[list[Value]]) -> bool:
    """Whether a table is joined to itself on columns that identify a row in all its partitions."""
    table = pair.earlier.table
    if table is None or table is not pair.later.table:
        return False
    tests = (each for each in table.suite.data_tests if each.kind is DataTestKind.UNIQUE and not each.where)
    keys: list[tuple[str, ...]] = [
        (each.column,) for each in tests if each.severity == "error" and not each.has_thresholds
    ]
    # Nothing checks the `key` of any other table.
    keys += [table.model.key] if table.kind is Kind.SPLIT else []

    def is_equal(name: str) -> bool:
        both = {(name.lower(), pair.earlier.read, Length()), (name.lower(), pair.later.read, Length())}
        return any(both <= {(each.name, each.read, each.added) for each in some if not each.unit} for some in equal)

    return any(all(map(is_equal, key)) for key in keys)


def equal_keys(scope: Scope, own: list[Condition]) -> Iterator[list[Value]]:
    for source in scope.with_sources():
        yield from source.using()
        for node, is_negated in (*source.conditions(with_outer_joins=True), *(own if source is scope else ())):
            if isinstance(node, exp.EQ | exp.NullSafeEQ) and not is_negated:
                yield [source.value(node.this), source.value(node.expression)]


def _bounded(scope: Scope, condition: Condition) -> Iterator[Pair]:
    for low_side, high_node, is_strict in () if condition.is_negated else sides(condition.node):
        source, low_node = _spelt_out(scope, low_side)
        is_absolute = isinstance(low_node, exp.Abs)
        low, high = _read(source, low_node.this if is_absolute else low_node), _read(scope, high_node)
        if not (low and high):
            continue
        for sign in (1, -1) if is_absolute else (1,):
            excess = low.scaled(sign).plus(high.scaled(-1))
            if len(excess.times) != 2 or sum(excess.times.values()) != 0:
                continue
            earlier, later = sorted(excess.times, key=excess.times.__getitem__)
            if not (factor := excess.times[later]) or earlier.read == later.read:
                continue
            if _may_name_period(scope, earlier, later) or _may_name_period(scope, later, earlier):
                continue
            back = _reach(earlier, math.ceil(-excess.constant / factor), is_strict)
            yield Pair(earlier, later, periods_needed(scope, earlier, back), condition.node)


def _may_name_period(scope: Scope, time: Value, other: Value) -> bool:
    """A coarser table's date may stand for its whole period, as in `day between month and month + 30`."""
    seen = seen_whole(scope, time)
    if seen is scope.grain or time.step is None:
        return False
    return seen is not seen_whole(scope, other) or not time.step.is_finer_than(seen)


def _reach(earlier: Value, seconds: int, is_strict: bool) -> Length:
    """From a rounded time, only whole steps can lead into another period."""
    steps = [min(LENGTHS[earlier.step].size, 1) * _DAY] if earlier.step else []
    step = round(max([*steps, earlier.bucket.seconds if earlier.bucket else 0]))
    if not step:
        return Length(seconds=seconds)
    count = (seconds - is_strict) // step
    return Length(days=count) if step == _DAY else Length(seconds=count * step)


def _spelt_out(scope: Scope, node: exp.Expr) -> tuple[Scope, exp.Expr]:
    """What an alias stands for."""
    value = scope.value(node) if isinstance(node, exp.Column) else None
    return value.formula if value and value.formula and not (value.added or value.unit) else (scope, node)


def _read(scope: Scope, node: exp.Expr) -> _Sum | None:
    scope, node = _spelt_out(scope, node)
    if (length := read_interval(node)) is not None:
        return None if length.months else _Sum({}, Fraction(length.days * _DAY + length.seconds), "time")
    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    match node:
        case exp.Paren():
            return _read(scope, node.this)
        case exp.Literal() if node.is_number:
            return _Sum({}, Fraction(str(node.to_py())), "number")
        case exp.Neg():
            return (inner := _read(scope, node.this)) and inner.scaled(-1)
        case exp.Add() | exp.DateAdd() | exp.Sub():
            left, right = _read(scope, node.this), _read(scope, node.expression)
            return left and right and left.plus(right.scaled(-1 if isinstance(node, exp.Sub) else 1))
        case exp.Mul() | exp.Div():
            return _product(_read(scope, node.this), _read(scope, node.expression), isinstance(node, exp.Div))
        case exp.TimeToUnix():
            return _in_units(_read(scope, node.this), 1)
        case exp.Extract() if node.name.lower() == "epoch":
            return _in_units(_read(scope, node.expression), 1)
        case exp.UnixToTime() if node.args.get("scale") == exp.UnixToTime.MILLIS:
            return _in_units(_read(scope, node.this), _TICKS["epoch_ms"])
        case exp.Anonymous(expressions=[time]) if name in _TICKS:
            return _in_units(_read(scope, time), _TICKS[name])
        case exp.Anonymous(expressions=[end, start]) if name == "age":
            return _between(scope, start, end)
        case exp.Anonymous(expressions=[unit, start, end]) if name in ("date_sub", "datesub"):
            return _count(scope, unit.name, start, end, counts_starts=False)
        case exp.DateDiff():
            return _count(scope, node.text("unit"), node.expression, node.this, counts_starts=True)
    value = scope.value(node)
    if bucket := value.bucket:
        added, unit = value.added + bucket.time.added, value.unit or bucket.time.unit
        value = replace(bucket.time, offset=0, shift=added, unit=unit, type=value.type, bucket=bucket)
    if value.added.months or not is_time_column(scope, value):
        return None
    seconds = Fraction(value.added.days * _DAY + value.added.seconds)
    time = replace(value, offset=0, shift=Length())
    return _Sum({time: Fraction(1)}, seconds, "date" if value.type == "date" else "time")


def _product(left: _Sum | None, right: _Sum | None, divides: bool) -> _Sum | None:
    if left and right and not divides and left.type == "number" and not left.times:
        left, right = right, left
    if not (left and right and right.type == "number" and right.constant and not right.times):
        return None
    return left.scaled(1 / right.constant if divides else right.constant)


def _in_units(time: _Sum | None, per_second: Fraction | int) -> _Sum | None:
    return time and time.scaled(per_second)._replace(type="number")


def _between(scope: Scope, start: exp.Expr, end: exp.Expr) -> _Sum | None:
    first, last = _read(scope, start), _read(scope, end)
    return first and last and last._replace(type="time").plus(first._replace(type="time").scaled(-1))


def _count(scope: Scope, unit: str, start: exp.Expr, end: exp.Expr, counts_starts: bool) -> _Sum | None:
    length, span = read_unit(unit), _between(scope, start, end)
    if not (length and span) or length.months or length.days > 1:
        return None
    if counts_starts and (step := Grain.DAY if length.days else Grain.HOUR if length.seconds == 3600 else None):
        span = span._replace(times={replace(time, unit=time.step or step): each for time, each in span.times.items()})
    return _in_units(span, Fraction(1, length.days * _DAY + length.seconds))
