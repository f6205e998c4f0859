"""The refusal of SQL that looks up an scd2 version with a comparison that is a day off for the table's `valid_to`."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.spec import Kind, Table
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_scopes import Scope
from partita.pipeline.sql_trees import line_of
from partita.pipeline.sql_values import Condition, Less, Value, split_conditions

_PICKS_ONE_ROW = (exp.Qualify, exp.Limit, exp.RowNumber, exp.Rank, exp.ArgMax, exp.First, exp.Last)


def check_validity(scope: Scope) -> None:
    filters = scope.conditions(with_outer_joins=True)
    for group in [filters, *([*split_conditions(node), *filters] for node in _other_conditions(scope))]:
        conditions = [_without_open_case(condition) for condition in group]
        bounds = [(condition, bound) for condition in conditions for bound in scope.bounds(condition)]
        for condition, upper in bounds:
            end = _history_column(upper.high)
            if end is None or end.name != "valid_to" or _history_column(upper.low):
                continue
            others = [other for other in conditions if other is not condition]
            if not _is_narrowed(scope, others, end):
                _check_bounds(scope, upper, [bound for _, bound in bounds], end, condition.node)


def _check_bounds(scope: Scope, upper: Less, bounds: list[Less], end: Value, node: exp.Expr) -> None:
    assert end.table
    day, is_inclusive = upper.low, end.table.model.valid_to == "inclusive"
    if day.is_build_day and day.shift:
        # `$end` lies just after the period, so the comparisons that find its version are the other way round.
        return
    is_time = day.type == "timestamp"
    # The table as it stood on the day has no later version, and the day's own is open.
    is_as_of = day.is_build_day and day.offset == 0 and upper.high.table is end.table
    starts = [
        (start.offset + (bound.is_strict and not is_time), bound.high)
        for bound in bounds
        if (start := _history_column(bound.low)) and (start.name, start.read) == ("valid_from", end.read)
    ] or ([(0, day)] if is_as_of else [])
    if len(starts) != 1 or starts[0][1] != day:
        return
    # By how many days the comparison moves a version's first day, and its last.
    first = starts[0][0]
    last = end.offset - is_inclusive + (not upper.is_strict and not is_time)
    if abs(first) > 1 or abs(end.offset) > 1:
        return
    if last > first or (last == first and is_time and not upper.is_strict):
        if not _picks_one_row(scope):
            raise _refusal(scope, end.table, "finds two versions on the day of a change", node)
    elif last < first and not (is_as_of and first == 0):
        raise _refusal(scope, end.table, "finds no version for a day beside each change", node)


def _refusal(scope: Scope, history: Table, effect: str, node: exp.Expr) -> SqlError:
    if history.model.valid_to == "inclusive":
        meaning = "a version's last day"
        remedy = "With valid_to: inclusive, write DAY::date between valid_from and valid_to."
    elif scope.models.tables[history.inputs[0].lower()].grain is Grain.HOUR:
        meaning = "the start of the next version"
        remedy = "Write valid_from <= TIME and TIME < valid_to."
    else:
        meaning = "the first day of the next version"
        remedy = (
            "Write valid_from <= DAY and DAY < valid_to, "
            f"or set valid_to: inclusive under models.{history.name} and use BETWEEN."
        )
    return SqlError(
        f"this comparison {effect}, as {history.name}.valid_to is {meaning}",
        f"{remedy} In a partitioned model, is_current finds the version of $date.",
        line_of(node),
    )


def _history_column(value: Value) -> Value | None:
    """The value as a column that scd2 adds, also if it came through other models."""
    while value.origin and not _is_moved(value):
        origin = value.origin
        value = replace(origin, offset=value.offset + origin.offset, scopes=(*value.scopes, *origin.scopes))
    is_added = value.name in ("valid_from", "valid_to", "is_current")
    return value if is_added and not _is_moved(value) and value.table and value.table.kind is Kind.SCD2 else None


def _is_moved(value: Value) -> bool:
    """By something other than whole days."""
    return bool(value.shift) or Grain.DAY.is_finer_than(value.unit or Grain.DAY)


def _is_narrowed(scope: Scope, others: list[Condition], end: Value) -> bool:
    """Whether another condition on the version's end, here or on the way here, may set the comparison right."""
    places = [(scope, others)]
    places += [(inner, inner.conditions(True)) for inner in end.scopes if inner.select is not scope.select]
    return any(
        found.read == end.read and found.name != "valid_from"
        for place, conditions in places
        for condition in conditions
        for column in condition.node.find_all(exp.Column)
        if (found := _history_column(place.value(column)))
    )


def _picks_one_row(scope: Scope) -> bool:
    return any(
        isinstance(node, _PICKS_ONE_ROW) or (isinstance(node, exp.Distinct) and node.args.get("on"))
        for node in scope.nodes()
    )


def _other_conditions(scope: Scope) -> Iterator[exp.Expr]:
    """Those in CASE, IF and FILTER, and columns, which may be conditions too."""
    yield from (column.unalias() for column in scope.select.expressions)
    for node in scope.nodes():
        if isinstance(node, exp.If | exp.CountIf | exp.Qualify):
            yield node.this
        elif isinstance(node, exp.Filter):
            yield node.expression.this


def _without_open_case(condition: Condition) -> Condition:
    """`valid_to is null or ...` and `is_current or ...` only spell out the open version."""
    if isinstance(condition.node, exp.Or) and not condition.is_negated:
        operands = [operand.unnest() for operand in condition.node.flatten()]
        rest = [
            operand
            for operand in operands
            if (operand.this if isinstance(operand, exp.Is) else operand).name.lower() not in ("valid_to", "is_current")
        ]
        if len(rest) == 1:
            return Condition(rest[0])
    return condition
