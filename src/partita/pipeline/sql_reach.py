"""Which columns of a model's SQL tell a row's period, and how far back its conditions let them go."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import LENGTHS, Length, coarsest, grain_of, last_start, read_length
from partita.pipeline.sql_scopes import PARTITION, Scope
from partita.pipeline.sql_values import Condition, Less, Value, count_days, split_conditions

ACCUMULATIONS = (exp.Sum, exp.Count, exp.Avg)
CALENDAR_UNITS = (Grain.WEEK, Grain.MONTH, Grain.QUARTER, Grain.YEAR)


class Filter(NamedTuple):
    """Keeps only the rows whose `column` is at most `back` before the model's period."""

    column: Value
    back: Length
    node: exp.Expr


def reaches_of(scope: Scope, condition: Condition) -> Iterator[Filter]:
    """How far a condition lets a column go back from a parameter, or from the time of another read."""
    node = condition.node
    for low, high, is_strict in scope.bounds(condition):
        if is_anchor(scope, low, high) and not high.is_build_day:
            yield Filter(high, _reach(scope, low, high, is_strict), node)
    if condition.is_negated:
        return
    for low_side, high_side, is_strict in sides(node):
        low_node, high_node = _bare(low_side), _bare(high_side)
        if (age := _age(scope, low_node)) and (most := count_days(high_node)) is not None:
            end, start, unit = age
            yield Filter(start, _reach(scope, end, start, False) + LENGTHS[unit] * (most - is_strict), node)
        elif scope.is_daily and (cut := _truncation(low_node)):
            day = scope.value(low_node.this)
            column = scope.value(high_node.this if _truncation(high_node) == cut else high_node)
            if is_anchor(scope, day, column):
                days = last_start(cut, Grain.DAY).periods(Grain.DAY, scope.model.timezone) - day.offset
                yield Filter(column, Length(days=days), node)
        elif scope.is_daily and (hours := _hours_taken(low_node)):
            # Hours between two time columns make a pair, which `time_pairs` judges.
            anchor, column = scope.value(low_node.this), scope.value(high_node)
            if is_anchor(scope, anchor, column) and not (column.is_build_day or is_time_column(scope, anchor)):
                yield Filter(column, _reach(scope, anchor, column, False) + hours, node)


def _hours_taken(node: exp.Expr) -> Length | None:
    """What is subtracted, if it is no whole number of days. A daily model's values follow only those."""
    length = read_length(node.expression) if isinstance(node, exp.Sub) else None
    return length if length and length.seconds and count_days(node.expression) is None else None


def is_anchor(scope: Scope, value: Value, column: Value) -> bool:
    """Whether the value stands for the model's period, so that `column` reaches back from it."""
    if value.is_build_day:
        return True
    return value.read != column.read and any(
        is_it(scope, value) for is_it in (is_time_column, is_timed_union, dates_output)
    )


def dates_output(scope: Scope, value: Value) -> bool:
    """Whether it becomes the model's `date_column`, as a calendar's day does."""
    own = output_time(scope)
    return own is not None and own.name == value.name and comes_from_read(own, value)


def comes_from_read(output: Value, value: Value) -> bool:
    """Whether the output is a column of the same rows as the value, with nothing added."""
    # A CTE is checked by itself, so only the end of the path to it is known.
    return bool(value.read) and not output.added and output.read[-len(value.read) :] == value.read


def _reach(scope: Scope, low: Value, high: Value, is_strict: bool) -> Length:
    back = high.added - low.added + _since_start(scope, low, high)
    if is_strict and (step := high.step):
        # Of the model's own periods only those count whose start is reached, so a day less leaves one out.
        back -= LENGTHS[Grain.DAY if step is scope.grain and step in CALENDAR_UNITS else step]
    return back


def _since_start(scope: Scope, parameter: Value, column: Value) -> Length:
    """How far a parameter can lie before the rows that the model sees, as an hour's `$date` does."""
    return (
        last_start(parameter.unit, seen_whole(scope, column)) if parameter.is_build_day and parameter.unit else Length()
    )


def seen_whole(scope: Scope, column: Value) -> Grain:
    """The longest period of which the model sees all the column's rows without `lookback`."""
    return coarsest(scope.grain, *(each.table.grain for each in (column, *column.branches) if each.table))


def keeps_periods_apart(scope: Scope, column: Value, key: Value) -> bool:
    """Whether the rows that share this key lie in one period."""
    if key.bucket:
        key = replace(period := key.bucket.period, unit=coarsest(period.unit, key.unit))
    return is_same_time(scope, column, key) and not last_start(key.step or Grain.HOUR, seen_whole(scope, column))


def may_be_own_day(scope: Scope, time: Value, key: Value) -> bool:
    """Whether the key is a date beside a time of day, as a `day` column is. Only the rows tell if it is that day."""
    if not (key.table and key.read == time.read and key.type == "date" and time.type != "date"):
        return False
    return seen_whole(scope, time) is not Grain.HOUR and (key.table.name, key.name) not in scope.models.other_dates


def periods_needed(scope: Scope, column: Value, back: Length) -> int:
    """The `lookback` that shows the column's rows that far back."""
    return back.periods(scope.grain, scope.model.timezone, between_starts=column.step is scope.grain)


def sides(node: exp.Expr) -> list[tuple[exp.Expr, exp.Expr, bool]]:
    """A comparison as its lesser side, its greater side, and whether it is strict."""
    if isinstance(node, exp.Between):
        pairs = [(node.args["low"], node.this), (node.this, node.args["high"])]
    elif isinstance(node, exp.LT | exp.LTE):
        pairs = [(node.this, node.expression)]
    elif isinstance(node, exp.GT | exp.GTE):
        pairs = [(node.expression, node.this)]
    else:
        pairs = [(node.this, node.expression), (node.expression, node.this)] if isinstance(node, exp.EQ) else []
    return [(low.unnest(), high.unnest(), isinstance(node, exp.LT | exp.GT)) for low, high in pairs]


def _bare(node: exp.Expr) -> exp.Expr:
    return _bare(node.this) if isinstance(node, exp.Paren | exp.Cast) else node


def _age(scope: Scope, node: exp.Expr) -> tuple[Value, Value, Grain] | None:
    """The parameter, the column and the unit in `$date - column` or `date_diff('day', column, $date)`."""
    unit = grain_of(node) if isinstance(node, exp.DateDiff) else Grain.DAY if isinstance(node, exp.Sub) else None
    if unit is None or (scope.is_daily and unit is not Grain.DAY):
        return None
    end, start = scope.value(node.this), scope.value(node.expression)
    if not (end.is_build_day and end.offset == start.offset == 0):
        return None
    return replace(end, unit=coarsest(end.unit, unit)), start, unit


def _truncation(node: exp.Expr) -> Grain | None:
    unit = grain_of(node) if isinstance(node, exp.TimestampTrunc | exp.DateTrunc) else None
    return unit if unit in CALENDAR_UNITS else None


def filters_of(scope: Scope) -> Iterator[Filter]:
    for (low, high, is_strict), node in _bounds_on_rows(scope):
        if low.is_build_day and not high.is_build_day and not _since_start(scope, low, high):
            yield Filter(high, _reach(scope, low, high, is_strict), node)


def _bounds_on_rows(scope: Scope) -> Iterator[tuple[Less, exp.Expr]]:
    for condition in scope.conditions():
        for low, high, is_strict in scope.bounds(condition):
            # Dates that are written alike are equal, though their texts may not sort as they do.
            if isinstance(condition.node, exp.EQ) and low.bucket and high.bucket:
                low, high = low.bucket.period, high.bucket.period
            yield Less(low, high, is_strict), condition.node
    for keys in scope.using(only_inner=True):
        yield from ((Less(low, high, False), scope.select) for low, high in permutations(keys, 2))


def is_time_column(scope: Scope, value: Value) -> bool:
    """Whether the value tells the period of a partitioned input's rows."""
    table, settings = value.table, scope.model.model
    if table is None or not table.is_partitioned or table is scope.model:
        return False
    if value.name in (PARTITION, ((table.source or table.model).date_column or "").lower()):
        return True
    if (value.origin and value.origin.is_build_day) or (table.name, value.name) in scope.models.assumed_times:
        return True
    # Without lookback, each of the input's days may bring its own history.
    own_day = output_time(scope)
    is_own_day = own_day is not None and own_day.table is table and own_day.name == value.name
    return bool(settings.lookback) and (is_own_day or value.name == (settings.date_column or "").lower())


def is_timed_union(scope: Scope, value: Value) -> bool:
    """Whether the value tells the period of a UNION's rows, all of which come from partitioned inputs."""
    is_fed = all(each.table and each.table.grain and each.table is not scope.model for each in value.branches)
    return is_fed and any(is_time_column(scope, each) for each in value.branches)


def is_same_time(scope: Scope, one: Value, other: Value) -> bool:
    return one.is_same_column(other) or (
        one.read == other.read and is_time_column(scope, one) and is_time_column(scope, other)
    )


def output_time(scope: Scope) -> Value | None:
    name = scope.model.model.date_column
    return scope.models.output(scope.model, name.lower()) if name else None


def inner_conditions(aggregate: exp.Expr) -> Iterator[Condition]:
    """Those of its FILTER, and of a CASE in its arguments."""
    if isinstance(aggregate.parent, exp.Filter):
        yield from split_conditions(aggregate.parent.expression.this)
    if isinstance(aggregate, exp.CountIf):
        yield from split_conditions(aggregate.this)
    for node in aggregate.walk(prune=lambda node: isinstance(node, exp.Query)):
        if isinstance(node, exp.If):
            yield from split_conditions(node.this)


def is_grouped_by_period(scope: Scope, day: Value) -> bool:
    group = scope.select.args.get("group")
    keys = [*group.expressions, *scope.select.expressions] if group else []
    return any(keeps_periods_apart(scope, day, scope.value(key)) for key in keys)
