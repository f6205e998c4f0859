"""The refusal of a partitioned model's SQL that is certain to need periods that it does not see."""

from collections.abc import Iterator
from itertools import chain, permutations

from sqlglot import exp

from partita.pipeline.calendar_keys import calendar_key
from partita.pipeline.lookback_limits import check_calendar_keys, check_length, later_periods
from partita.pipeline.lookback_windows import check_windows
from partita.pipeline.open_totals import check_open_totals
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_reach import (
    Filter,
    comes_from_read,
    filters_of,
    inner_conditions,
    is_grouped_by_period,
    is_same_time,
    is_time_column,
    output_time,
    periods_needed,
    reaches_of,
    seen_whole,
)
from partita.pipeline.sql_scopes import PARTITION, Scope
from partita.pipeline.sql_trees import line_of
from partita.pipeline.sql_values import Value
from partita.pipeline.time_pairs import Pair, equal_keys, is_one_row, pairs_of


def check_lookback(scope: Scope) -> None:
    filters = [found for source in scope.with_sources() for found in filters_of(source)]
    check_windows(scope, filters)
    pairs = list(_pairs_across_periods(scope, filters))
    _check_filters(scope)
    check_open_totals(scope)
    _check_pairs(scope, pairs)
    _check_calendar_joins(scope)
    _check_own_past(scope)


def _pairs_across_periods(scope: Scope, filters: list[Filter]) -> Iterator[Pair]:
    """The model's rows belong to one side of a pair. If that is the earlier, no `lookback` shows the other."""
    own_day = output_time(scope)
    kept = {column.read for column, back, _ in filters if not back and is_time_column(scope, column)}
    for condition in scope.conditions(with_outer_joins=True):
        for own, other, is_strict in scope.bounds(condition):
            is_dated = own.step is other.step is scope.grain and is_time_column(scope, other)
            # `b.day > a.day` has no end, so it makes no pair.
            is_later = own.added == other.added and seen_whole(scope, other) is scope.grain
            is_paired = is_dated and is_later and own.read != other.read and _dates_rows(scope, own_day, own)
            if is_paired and (is_strict or not _may_end(scope, other, condition.node)):
                raise later_periods(scope, "join", condition.node)
    for pair in pairs_of(scope):
        earlier, later, _, node = pair
        is_own, is_own_later = (_dates_rows(scope, own_day, each) for each in (earlier, later))
        if (earlier.read in kept or is_own) and (later.read in kept or is_own_later):
            continue
        if is_own or earlier.read in kept:
            raise later_periods(scope, "join", node)
        yield pair


def _check_pairs(scope: Scope, pairs: list[Pair]) -> None:
    for earlier, later, periods, node in pairs:
        unit = scope.grain
        hint = f" If both rows must be of one {unit}, join on the {unit} too."
        if earlier.table is later.table:
            hint += " If the join is on an id that only one row has, give that column a `unique` test."
        check_length(scope, "filter", periods, node, hint)


def _may_end(scope: Scope, time: Value, start: exp.Expr) -> bool:
    """Whether anything else speaks of that time, and not just of its weekday."""
    if not isinstance(start, exp.GTE | exp.LTE):
        return True
    others = (
        source.value(column)
        for source in scope.with_sources()
        for node, _ in source.conditions(with_outer_joins=True)
        if node is not start
        for column in node.find_all(exp.Column)
        if not isinstance(column.parent, exp.DayOfWeek | exp.DayOfWeekIso)
    )
    return any(is_same_time(scope, time, each) for each in chain(others, *scope.using()))


def _check_calendar_joins(scope: Scope) -> None:
    """Rows that are matched on their month need the month, as a window over it does."""
    own_day, equal = output_time(scope), list(equal_keys(scope, []))
    for keys in equal:
        for own, other in permutations(filter(None, (calendar_key(scope, key) for key in keys)), 2):
            is_paired = own.unit is other.unit and own.read != other.read and _dates_rows(scope, own_day, own)
            if is_paired and not is_one_row(Pair(other, own, 0, scope.select), equal):
                check_calendar_keys(scope, "join", other, list(chain(*equal)), scope.select)


def _dates_rows(scope: Scope, own_day: Value | None, time: Value) -> bool:
    return own_day is not None and is_time_column(scope, own_day) and comes_from_read(own_day, time)


def _check_own_past(scope: Scope) -> None:
    """`lookback` shows no more of the model itself than its last partition."""
    names = (PARTITION, (scope.model.model.date_column or "").lower())
    for condition in scope.conditions(with_outer_joins=True) if scope.is_daily else ():
        for own, day, _ in scope.bounds(condition):
            is_own_date = own.table is scope.model and own.name in names
            is_anchor = day.is_build_day or is_time_column(scope, day)
            if is_own_date and is_anchor and isinstance(condition.node, exp.EQ) and own.offset - day.offset > 1:
                raise SqlError(
                    f"this filter wants the model's own rows of {own.offset - day.offset} days before, "
                    "but a model sees only its last partition, whatever its `lookback`",
                    "Compare the days in a second model that has a `lookback`, or carry the value forward in a column.",
                    line_of(condition.node),
                )


def _check_filters(scope: Scope) -> None:
    """A wide filter is harmless unless the rows of several periods are added up, or an earlier one is picked."""
    sources = list(scope.with_sources())
    has_windows = any(isinstance(node, exp.Window) for source in sources for node in source.nodes())
    aggregates = [] if has_windows else [node for node in scope.nodes() if isinstance(node, exp.AggFunc)]
    conditions = [(scope, condition) for condition in scope.conditions(with_outer_joins=True)]
    if aggregates:
        conditions += [(source, condition) for source in sources[1:] for condition in source.conditions()]
    shared = [found for source, condition in conditions for found in reaches_of(source, condition)]
    own = [
        found for each in aggregates for condition in inner_conditions(each) for found in reaches_of(scope, condition)
    ]
    for found in (*shared, *own):
        column, back, node = found
        is_nearest = all(back.size <= other.back.size for other in shared if other.column.is_same_column(column))
        is_added_up = bool(aggregates) and not is_grouped_by_period(scope, column)
        if is_nearest and is_time_column(scope, column) and (is_added_up or isinstance(node, exp.EQ)):
            check_length(scope, "filter", periods_needed(scope, column, back), node)
