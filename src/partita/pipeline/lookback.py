"""The refusal of a partitioned model's SQL that is certain to need days that it does not see."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_scopes import PARTITION, Condition, Scope, Value, count_days, line_of, split_conditions

_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
_ACCUMULATIONS = (exp.Sum, exp.Count, exp.Avg)
_DAYS_BACK_IN = {"WEEK": 6, "MONTH": 30, "QUARTER": 91, "YEAR": 365}
"""How far the last day of each unit can be from its first."""
_FILTER_LATER = (
    "Remove the filter, as date_column keeps the day's rows after the window has run, or move it to QUALIFY. "
    "If the window is meant for one day, add the day to its PARTITION BY."
)


class _Filter(NamedTuple):
    """Keeps only the rows whose `column` is at most `days_back` before `$date`."""

    column: Value
    days_back: int
    node: exp.Expr


class _Window(NamedTuple):
    node: exp.Window
    function: exp.Expr
    partition: list[Value]
    order: list[exp.Ordered]
    frame: exp.WindowSpec | None


def check_lookback(scope: Scope) -> None:
    filters = [found for source in scope.with_sources() for found in _filters(source)]
    windows = list(_windows(scope))
    for window in windows:
        if isinstance(window.function, _RANKINGS):
            continue
        if window.order:
            _check_ordered(scope, window, filters)
        else:
            _check_unordered(scope, window, filters)
    _check_filters(scope)


def _check_filters(scope: Scope) -> None:
    """A wide filter is harmless unless the rows of several days are added up, or one earlier day is picked."""
    sources = list(scope.with_sources())
    has_windows = any(isinstance(node, exp.Window) for source in sources for node in source.nodes())
    aggregates = [] if has_windows else [node for node in scope.nodes() if isinstance(node, exp.AggFunc)]
    conditions = [(scope, condition) for condition in scope.conditions(with_outer_joins=True)]
    if aggregates:
        conditions += [(source, condition) for source in sources[1:] for condition in source.conditions()]
    shared = [found for source, condition in conditions for found in _reaches(source, condition)]
    own = [
        found for each in aggregates for condition in _inner_conditions(each) for found in _reaches(scope, condition)
    ]
    for found in (*shared, *own):
        column, days_back, node = found
        is_nearest = all(days_back <= other.days_back for other in shared if other.column.is_same_column(column))
        is_added_up = bool(aggregates) and not _is_grouped_by_day(scope, column)
        if is_nearest and _is_day(scope, column) and (is_added_up or isinstance(node, exp.EQ)):
            _check_length(scope, "filter", days_back, node)


def _inner_conditions(aggregate: exp.Expr) -> Iterator[Condition]:
    """Those of its FILTER, and of a CASE in its arguments."""
    if isinstance(aggregate.parent, exp.Filter):
        yield from split_conditions(aggregate.parent.expression.this)
    if isinstance(aggregate, exp.CountIf):
        yield from split_conditions(aggregate.this)
    for node in aggregate.walk(prune=lambda node: isinstance(node, exp.Query)):
        if isinstance(node, exp.If):
            yield from split_conditions(node.this)


def _is_grouped_by_day(scope: Scope, day: Value) -> bool:
    group = scope.select.args.get("group")
    keys = [*group.expressions, *scope.select.expressions] if group else []
    return any(_is_same_day(scope, day, scope.value(key)) for key in keys)


def _reaches(scope: Scope, condition: Condition) -> Iterator[_Filter]:
    """How far a condition lets a column go back from `$date`, or from the day of another read."""
    node = condition.node
    for low, high, is_strict in scope.bounds(condition):
        is_other_read = low.read != high.read and _is_day(scope, low)
        if (low.is_build_day or is_other_read) and not high.is_build_day:
            yield _Filter(high, high.offset - low.offset - (is_strict and high.type == "date"), node)
    if condition.is_negated:
        return
    for low_node, high_node, is_strict in _sides(node):
        if (day := _day_of_age(scope, low_node)) and (days := count_days(high_node)) is not None:
            yield _Filter(day, days - is_strict, node)
        elif (unit := _truncation(low_node)) and scope.value(low_node.this).is_build_day:
            column = high_node.this if _truncation(high_node) == unit else high_node
            yield _Filter(scope.value(column), _DAYS_BACK_IN[unit] - scope.value(low_node.this).offset, node)


def _sides(node: exp.Expr) -> list[tuple[exp.Expr, exp.Expr, bool]]:
    """A comparison as its lesser side, its greater side, and whether it is strict."""
    if isinstance(node, exp.Between):
        pairs = [(node.args["low"], node.this), (node.this, node.args["high"])]
    elif isinstance(node, exp.LT | exp.LTE):
        pairs = [(node.this, node.expression)]
    elif isinstance(node, exp.GT | exp.GTE):
        pairs = [(node.expression, node.this)]
    else:
        pairs = [(node.this, node.expression), (node.expression, node.this)] if isinstance(node, exp.EQ) else []
    return [(_bare(low), _bare(high), isinstance(node, exp.LT | exp.GT)) for low, high in pairs]


def _bare(node: exp.Expr) -> exp.Expr:
    return _bare(node.this) if isinstance(node, exp.Paren | exp.Cast) else node


def _day_of_age(scope: Scope, node: exp.Expr) -> Value | None:
    """The column in `$date - column` or `date_diff('day', column, $date)`."""
    is_in_days = isinstance(node, exp.DateDiff) and node.text("unit").upper() in ("DAY", "DAYS")
    if not (is_in_days or isinstance(node, exp.Sub)):
        return None
    end, start = scope.value(node.this), scope.value(node.expression)
    return start if end.is_build_day and end.offset == start.offset == 0 else None


def _truncation(node: exp.Expr) -> str:
    unit = node.text("unit").upper() if isinstance(node, exp.TimestampTrunc | exp.DateTrunc) else ""
    return unit if unit in _DAYS_BACK_IN else ""


def _check_ordered(scope: Scope, window: _Window, filters: list[_Filter]) -> None:
    key = scope.value(window.order[0].this)
    if any(_is_same_day(scope, key, value) for value in window.partition):
        return
    # With another key, or a time of day, a row is not a day.
    rows_are_days = len(window.order) == 1 and key.type == "date"
    before, after = _extent(window, rows_are_days)
    for column, days_back, node in filters:
        if _is_same_day(scope, column, key):
            wants_lookback = before is None and _is_day(scope, key) and (rows_are_days or _has_one_read(scope))
            if (before or 0) > days_back or (wants_lookback and days_back == 0 < scope.model.model.lookback):
                raise _hidden_days(node)
    if not _is_day(scope, key):
        return
    _check_length(scope, "window", before or 0, window.node)
    if before is None and rows_are_days:
        _check_unbounded(scope, window, key)
    own_day = _output_day(scope)
    if after and own_day and any(passed.select is scope.select for passed in own_day.scopes):
        raise SqlError(
            "this window reads later days, which a partitioned model never sees",
            "Look back from the later day instead, or make it a model of kind full.",
            line_of(window.node),
        )


def _check_unbounded(scope: Scope, window: _Window, key: Value) -> None:
    """A total since the first day would start again at the edge of `lookback`."""
    lookback = scope.model.model.lookback
    # With a `lookback`, a window that names no frame may be meant for just those days.
    is_unbounded = window.frame.text("start").upper() == "UNBOUNDED" if window.frame else not lookback
    if not (is_unbounded and isinstance(window.function, _ACCUMULATIONS)) or window.order[0].args.get("desc"):
        return
    reaches = (found for each in scope.with_sources() for one in each.conditions() for found in _reaches(each, one))
    if any(_is_same_day(scope, column, key) and days_back <= lookback for column, days_back, _ in reaches):
        return
    # A total per week or month may well fit.
    names = " ".join(f"{value.name} {value.origin.name if value.origin else ''}" for value in window.partition)
    if lookback and any(word in names for word in ("week", "month", "quarter", "year", "period", key.name)):
        return
    raise SqlError(
        f"this window reaches back to the first day, but the model sees only {lookback} of the days before its own",
        "For a running total, let the model read itself, or make it of kind full. "
        "Otherwise give the window a frame that `lookback` covers, such as `range interval 6 days preceding`.",
        line_of(window.node),
    )


def _check_unordered(scope: Scope, window: _Window, filters: list[_Filter]) -> None:
    """A filter that leaves `lookback` without any effect contradicts it."""
    if any(_is_day(scope, value) or value.is_build_day for value in window.partition):
        return
    for column, days_back, node in filters:
        if days_back == 0 < scope.model.model.lookback and _is_day(scope, column) and _has_one_read(scope):
            raise _hidden_days(node)


def _hidden_days(node: exp.Expr) -> SqlError:
    cause = "this filter on $date runs before the window does, and hides the earlier days that the window needs"
    return SqlError(cause, _FILTER_LATER, line_of(node))


def _check_length(scope: Scope, what: str, days_back: int, node: exp.Expr) -> None:
    if days_back > (lookback := scope.model.model.lookback):
        setting = f"lookback: {days_back}" + ("" if scope.model.model.date_column else " and a date_column")
        raise SqlError(
            f"this {what} reaches {days_back} before the day, but the model sees only {lookback} of those days",
            f"Set {setting} under models.{scope.model.name} in pipeline.yaml, or shorten the {what}.",
            line_of(node),
        )


def _extent(window: _Window, rows_are_days: bool) -> tuple[int | None, int | None]:
    """How many days before and after its row a window reaches. None is some, but not a known number."""
    extent: tuple[int | None, int | None]
    if isinstance(window.function, exp.Lag | exp.Lead):
        steps = count_days(window.function.args.get("offset") or exp.Literal.number(1)) if rows_are_days else None
        extent = (steps, 0) if isinstance(window.function, exp.Lag) else (0, steps)
    elif window.frame:
        extent = (
            _frame_side(window.frame, "preceding", rows_are_days),
            _frame_side(window.frame, "following", rows_are_days),
        )
    else:
        extent = None, 0
    return (extent[1], extent[0]) if window.order[0].args.get("desc") else extent


def _frame_side(frame: exp.WindowSpec, side: str, rows_are_days: bool) -> int | None:
    edge = "start" if side == "preceding" else "end"
    if frame.text(f"{edge}_side").lower() != side:
        return 0
    is_in_days = rows_are_days or frame.text("kind").lower() == "range"
    return count_days(frame.args[edge], at_least=True) if is_in_days else None


def _windows(scope: Scope) -> Iterator[_Window]:
    named = {window.name.lower(): window for window in scope.select.args.get("windows") or ()}
    for node in scope.nodes():
        if not isinstance(node, exp.Window) or node.arg_key == "windows":
            continue
        parts, unused = [node], dict(named)
        while base := unused.pop(parts[-1].alias.lower(), None):
            parts.append(base)
        args = {name: value for part in reversed(parts) for name, value in part.args.items() if value}
        function = node.this
        while isinstance(function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
            function = function.this
        partition = [scope.value(value) for value in args.get("partition_by", ())]
        yield _Window(node, function, partition, args["order"].expressions if "order" in args else [], args.get("spec"))


def _filters(scope: Scope) -> Iterator[_Filter]:
    for condition in scope.conditions():
        for low, high, is_strict in scope.bounds(condition):
            if low.is_build_day and not high.is_build_day:
                days_back = high.offset - low.offset - (is_strict and high.type == "date")
                yield _Filter(high, days_back, condition.node)


def _is_day(scope: Scope, value: Value) -> bool:
    """Whether the value is the day of a partitioned input's rows."""
    table, settings = value.table, scope.model.model
    if table is None or not table.is_partitioned or table is scope.model:
        return False
    if value.name in (PARTITION, ((table.source or table.model).date_column or "").lower()):
        return True
    if value.origin and value.origin.is_build_day:
        return True
    # Without lookback, each of the input's days may bring its own history.
    own_day = _output_day(scope)
    is_own_day = own_day is not None and own_day.table is table and own_day.name == value.name
    return bool(settings.lookback) and (is_own_day or value.name == (settings.date_column or "").lower())


def _is_same_day(scope: Scope, one: Value, other: Value) -> bool:
    return one.is_same_column(other) or (one.read == other.read and _is_day(scope, one) and _is_day(scope, other))


def _output_day(scope: Scope) -> Value | None:
    name = scope.model.model.date_column
    return scope.models.output(scope.model, name.lower()) if name else None


def _has_one_read(scope: Scope) -> bool:
    """Whether the model reads partitioned rows in one place, so that no other part of it can use `lookback`."""
    reads = Counter(node.name.lower() for node in scope.select.root().find_all(exp.Table) if node.name)
    tables = scope.models.tables
    partitioned = [
        name for name in reads if name in tables and tables[name].is_partitioned and tables[name] is not scope.model
    ]
    return len(partitioned) == 1 and all(
        count == 1 for name, count in reads.items() if name in partitioned or name not in tables
    )
