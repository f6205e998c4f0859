"""The refusal of a partitioned model's SQL that is certain to need days that it does not see."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_scopes import PARTITION, Scope, Value, count_days, line_of

_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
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
    if scope.model.model.lookback:
        is_aggregate = not windows and any(isinstance(node, exp.AggFunc) for node in scope.nodes())
        own = list(_filters(scope))
        for column, days_back, node in own:
            is_nearest = days_back == min(other.days_back for other in own if other.column.is_same_column(column))
            if is_nearest and _is_day(scope, column) and (is_aggregate or isinstance(node, exp.EQ)):
                _check_length(scope, "filter", days_back, node)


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
    own_day = _output_day(scope)
    if after and own_day and any(passed.select is scope.select for passed in own_day.scopes):
        raise SqlError(
            "this window reads later days, which a partitioned model never sees",
            "Look back from the later day instead, or make it a model of kind full.",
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
