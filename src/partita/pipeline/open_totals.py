"""The refusal of a total up to a date, whose join or filter says where it ends but not where it starts."""

import re
from collections.abc import Iterator

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import LENGTHS, Length, grain_of, whole_number
from partita.pipeline.lookback_limits import check_length
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_reach import (
    ACCUMULATIONS,
    CALENDAR_UNITS,
    inner_conditions,
    is_anchor,
    is_grouped_by_period,
    is_time_column,
    is_timed_union,
    seen_whole,
    sides,
)
from partita.pipeline.sql_scopes import PARTITION, Scope
from partita.pipeline.sql_trees import line_of
from partita.pipeline.sql_values import Condition, Less, Value

_FIXED_DATE = re.compile(r"(CAST\()?'\d{4}-[^']*'( AS \w+\))?")
_OPENING = re.compile(r"opening|brought_?f")
_BALANCE = re.compile(rf"{_OPENING.pattern}|closing|carried_?f|cumulative|^balance$")


def check_open_totals(scope: Scope) -> None:
    """It is refused as `unbounded preceding` is. A model that reads itself has the earlier periods' total."""
    _check_openings(scope)
    totals: list[exp.Expr] = [
        node for node in scope.nodes() if isinstance(node, ACCUMULATIONS) and not _is_windowed(node)
    ]
    # A search for any earlier row, as for a customer's first order, counts them.
    outer = scope.select.parent
    is_searched = isinstance(outer.parent if isinstance(outer, exp.Subquery) else outer, exp.Exists | exp.In)
    searched = {id(each.this) for each in scope.select.args.get("joins") or () if each.kind in ("ANTI", "SEMI")}
    if is_searched or searched:
        totals.append(scope.select)
    if not totals or scope.model.reads_itself:
        return
    shared = [(each, one) for each in scope.with_sources() for one in each.conditions(with_outer_joins=each is scope)]
    for total in totals:
        own = [(scope, condition) for condition in inner_conditions(total)]
        for source, condition in (*shared, *own):
            for bound in _upper_bounds(source, condition):
                column = bound.low
                if total is scope.select and not is_searched and searched.isdisjoint(column.read):
                    continue
                others = [(each, one.node) for each, one in shared] + [(scope, _with_filter(total))]
                if (
                    _wants_earlier_periods(source, bound, (source, condition) in own, _is_balance(total))
                    and _adds_up(scope, total, column)
                    and not _may_start_somewhere(scope, column, condition.node, others)
                ):
                    raise _refusal(scope, column, condition.node)


def _check_openings(scope: Scope) -> None:
    """An opening rate or level is the latest before the period."""
    for pick in (node for node in scope.nodes() if isinstance(node, exp.ArgMax) and _OPENING.search(_name_of(node))):
        for condition in (*scope.conditions(), *inner_conditions(pick)):
            for column, end, is_strict in _upper_bounds(scope, condition):
                if is_strict and end.is_build_day and (end.added - column.added).size <= 0:
                    check_length(scope, "filter", 1, condition.node)


def _name_of(total: exp.Expr) -> str:
    alias = total.find_ancestor(exp.Alias)
    return alias.alias.lower() if alias else ""


def _is_balance(total: exp.Expr) -> bool:
    """Only its name tells an opening balance from a sum of late rows. One that starts from a balance needs no more."""
    names = (each.name.lower() for each in (total.find_ancestor(exp.Alias) or total).find_all(exp.Column))
    is_of_balances = any("balance" in name or _BALANCE.search(name) for name in names)
    return isinstance(total, exp.Sum) and bool(_BALANCE.search(_name_of(total))) and not is_of_balances


def _with_filter(total: exp.Expr) -> exp.Expr:
    return total.parent if isinstance(total.parent, exp.Filter) else total


def _is_windowed(total: exp.Expr) -> bool:
    return isinstance(_with_filter(total).parent, exp.Window)


def _upper_bounds(scope: Scope, condition: Condition) -> Iterator[Less]:
    join = condition.node.find_ancestor(exp.Join, exp.Select)
    # An ASOF join takes only the nearest row.
    if len(bounds := _moving_bounds(scope, condition)) == 1 and not (
        isinstance(join, exp.Join) and join.method == "ASOF"
    ):
        column, end, _ = bounds[0]
        is_timed = is_time_column(scope, column) or is_timed_union(scope, column)
        if is_timed and seen_whole(scope, column) is scope.grain and is_anchor(scope, end, column):
            yield bounds[0]


def _moving_bounds(scope: Scope, condition: Condition) -> list[Less]:
    """Those of `a - b >= 0` are those of `a >= b`. A fixed date is no start, as the periods move away from it."""
    node, is_negated = condition
    pairs = [] if is_negated else sides(node)
    if len(pairs) == 1:
        [(low, high, is_strict)] = pairs
        if whole_number(low) == 0 and isinstance(high, exp.Sub | exp.DateDiff):
            earlier, later = scope.value(high.expression), scope.value(high.this)
            if earlier.type == later.type == "date" and (grain_of(high) or Grain.DAY) is Grain.DAY:
                return [Less(earlier, later, is_strict)]
    return scope.bounds(condition)[1:] if pairs and _has_fixed_start(node) else scope.bounds(condition)


def _has_fixed_start(node: exp.Expr) -> bool:
    return not isinstance(node, exp.EQ) and any(_FIXED_DATE.fullmatch(low.sql()) for low, _, _ in sides(node)[:1])


def _wants_earlier_periods(scope: Scope, bound: Less, is_inner: bool, is_balance: bool) -> bool:
    """`day < $date` has a use within `lookback`: it leaves out the model's own period. `day <= $date` has none."""
    column, end, is_strict = bound
    lookback, step = scope.model.model.lookback, column.step
    if not end.is_build_day and (step is None or step.is_finer_than(scope.grain)):
        return False
    is_doubtful = bool(scope.models.assumed_times) and not is_balance
    if end.is_build_day and is_doubtful and not lookback and (is_inner or _has_other_date(column)):
        # Such as the orders that are shipped already, on days when all are.
        return False
    past_start = end.added - column.added + (LENGTHS[step] if step and not is_strict else Length())
    # Such as the morning's rows, or the late ones of a table that may have some.
    may_be_own = end.is_build_day and (past_start.size > 0 or is_doubtful)
    return past_start.size >= LENGTHS[scope.grain].size or not (lookback or may_be_own)


def _has_other_date(column: Value) -> bool:
    declared = (column.table.source or column.table.model).columns if column.table else {}
    return sum(each.type.startswith(("DATE", "TIMESTAMP")) for each in declared.values()) > 1


def _is_beside(scope: Scope, value: Value, column: Value) -> bool:
    """Whether both come from one item of the scope's FROM."""
    depth = len(scope.read) + 1
    return len(column.read) >= depth and value.read[:depth] == column.read[:depth]


def _adds_up(scope: Scope, total: exp.Expr, column: Value) -> bool:
    values = [scope.value(each) for each in total.find_all(exp.Column)]
    is_of_rows = any(_is_beside(scope, value, column) for value in values or [column])
    return is_of_rows and not is_grouped_by_period(scope, column)


def _may_start_somewhere(scope: Scope, column: Value, bound: exp.Expr, others: list[tuple[Scope, exp.Expr]]) -> bool:
    """Whether anything else speaks of those rows' time, as `month(b.day) = month(a.day)` or `USING (week)` does."""
    group, joins = scope.select.args.get("group"), scope.select.find_all(exp.Join)
    keys = [each for each in scope.select.expressions if not each.find(exp.AggFunc)] + [group] if group else []
    using = [scope.value(exp.column(name.name)) for join in joins for name in join.args.get("using") or ()]
    names = [each.name for value in using for each in (value, value.origin) if each]
    for source, node in (*others, *((scope, key) for key in keys)):
        for each in node.walk(
            prune=lambda inner: inner is bound or (len(sides(inner)) == 1 and _has_fixed_start(inner))
        ):
            if isinstance(each, exp.Column) and _may_be_beside(scope, value := source.value(each), column):
                names += [each.name.lower(), value.name, value.origin.name if value.origin else ""]
    # The conditions of a UNION's branches are not among the others.
    conditions = (one for branch in column.branches for each in branch.scopes for one in each.conditions())
    words = (*CALENDAR_UNITS, "period", PARTITION, column.name)
    return any(conditions) or any(word in name for word in words for name in names)


def _may_be_beside(scope: Scope, value: Value, column: Value) -> bool:
    return _is_beside(scope, value, column) or (value.is_guess and value.read == scope.read)


def _refusal(scope: Scope, column: Value, node: exp.Expr) -> SqlError:
    lookback, unit = scope.model.model.lookback, scope.grain
    start = f"$start - interval {lookback} {unit}s" if lookback else "$start"
    if scope.is_daily:
        start = f"$date - {lookback}" if lookback else "$date"
    return SqlError(
        f"this total reaches back to the first {unit}, "
        f"but the model sees only {lookback} of the {unit}s before its own",
        "For a running total, let the model read itself, or make it of kind full. Otherwise give it a start that "
        f"`lookback` covers, such as `{column.name} >= {start}`.",
        line_of(node),
    )
