"""The refusal of a window function that needs periods that a partitioned model does not see."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.calendar_keys import WORDS, calendar_key, may_tell_day
from partita.pipeline.lengths import LENGTHS, Length, last_start, read_length, whole_number
from partita.pipeline.lookback_limits import check_calendar_keys, check_length, is_cut_to_lookback, later_periods
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_reach import (
    ACCUMULATIONS,
    CALENDAR_UNITS,
    Filter,
    comes_from_read,
    dates_output,
    is_same_time,
    is_time_column,
    is_timed_union,
    keeps_periods_apart,
    may_be_own_day,
    output_time,
    periods_needed,
    seen_whole,
)
from partita.pipeline.sql_scopes import Scope
from partita.pipeline.sql_trees import line_of
from partita.pipeline.sql_values import Value, count_days

_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
_SPREADS = (exp.Median, exp.Quantile, exp.PercentileCont, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance)
_WHOLE_FRAME = (*ACCUMULATIONS, *_SPREADS, exp.CountIf, exp.Min, exp.Max, exp.FirstValue)


class _Window(NamedTuple):
    node: exp.Window
    function: exp.Expr
    partition: list[Value]
    order: list[exp.Ordered]
    frame: exp.WindowSpec | None


def check_windows(scope: Scope, filters: list[Filter]) -> None:
    for window in _windows(scope):
        if isinstance(window.function, _RANKINGS):
            _check_ranking(scope, window)
        elif window.order:
            _check_ordered(scope, window, filters)
            if _needs_whole_group(scope, window):
                _check_ranking(scope, window)
        else:
            _check_unordered(scope, window, filters)


def _check_ordered(scope: Scope, window: _Window, filters: list[Filter]) -> None:
    key, *others = (scope.value(each.this) for each in window.order)
    if in_seconds := _range_in_seconds(window):
        key, window = scope.value(window.order[0].this.this), window._replace(frame=in_seconds)
    if key.bucket and window.frame and window.frame.find(exp.Interval):
        key = key.bucket.time
    lookback = scope.model.model.lookback
    if key.unit is Grain.YEAR and len(others) == 1 and (within := re.match(r"(month|quarter)\(", others[0].name)):
        key, others = replace(key, unit=Grain(within[1])), []
    elif key.formula and not scope.is_daily and (period := calendar_key(scope, key)):
        # Such as `month(day)`, with the year in PARTITION BY.
        is_whole = period.unit and not period.unit.is_finer_than(scope.grain)
        key = period if is_whole and not may_tell_day(period, key) else key
    if any(keeps_periods_apart(scope, key, value) for value in window.partition):
        return
    # With another key, or a time of day, nothing says how long a row is.
    step = None if others else key.step
    before, after = _extent(scope, window, step)
    is_short = all(each is not None and each.size < LENGTHS[scope.grain].size for each in (before, after))
    if is_short and any(
        may_be_own_day(scope, key, value) or (value.is_build_day and not lookback) for value in window.partition
    ):
        return
    if (room := _room(scope, window, key)) is not None:
        if not room:
            return
        before = room if before is None or before.size > room.size else before
    for column, back, node in filters:
        if is_same_time(scope, column, key):
            wants_lookback = before is None and is_time_column(scope, key) and (step or _has_one_read(scope))
            if (before and before.size > back.size) or (wants_lookback and back.size == 0 < lookback):
                raise _hidden_periods(scope, node)
    if not is_time_column(scope, key):
        is_union = is_timed_union(scope, key)
        if (is_union or (lookback and dates_output(scope, key))) and _works_on_periods(scope, window, key):
            # The date is a calendar's, or comes through a UNION, but the values are still cut off by `lookback`.
            check_length(scope, "window", periods_needed(scope, key, before or Length()), window.node)
            if before is None and step and is_union:
                _check_unbounded(scope, window, key)
            if before is None:
                _check_to_date(scope, window, key)
        return
    if step or (key.origin and not key.origin.table and not others):
        _check_sparse_rows(scope, window, key, room)
    restart = f" If it starts again each {scope.grain}, add the {scope.grain} to its PARTITION BY."
    gaps = f" If some {scope.grain}s have no row, as weekends may, add the longest gap to lookback."
    counts_rows = window.frame.text("kind").lower() == "rows" if window.frame else isinstance(window.function, exp.Lag)
    hint = restart * is_short + gaps * counts_rows
    check_length(scope, "window", periods_needed(scope, key, before or Length()), window.node, hint)
    if before is None and step:
        _check_unbounded(scope, window, key)
    if before is None:
        _check_to_date(scope, window, key)
    own_day = output_time(scope)
    # A total of what is still to come, as under `order by day desc`.
    is_rest = after is None and before == Length() and step is scope.grain is seen_whole(scope, key)
    looks_ahead = after or (is_rest and isinstance(window.function, ACCUMULATIONS))
    if looks_ahead and (any(passed.select is scope.select for passed in own_day.scopes) if own_day else not step):
        raise later_periods(scope, "window", window.node)


def _range_in_seconds(window: _Window) -> exp.WindowSpec | None:
    """The frame of a RANGE over `epoch(time)`, as it would be written over the time itself."""
    frame = window.frame
    if not (frame and frame.text("kind").lower() == "range" and isinstance(window.order[0].this, exp.TimeToUnix)):
        return None
    frame = frame.copy()
    for edge in "start", "end":
        if (seconds := whole_number(frame.args.get(edge))) is not None:
            frame.set(edge, exp.Interval(this=exp.Literal.string(seconds), unit=exp.var("SECOND")))
    return frame


def _works_on_periods(scope: Scope, window: _Window, key: Value) -> bool:
    """Whether the window's values may come from a partitioned input, and not just from its date or a lookup."""
    values = [scope.value(column) for column in window.function.find_all(exp.Column)]
    is_whole = [value.is_same_column(key) or (value.table and not value.table.is_partitioned) for value in values]
    return not (values and all(is_whole)) and any(
        table.is_partitioned and table is not scope.model for table in scope.tables_read()
    )


def _check_sparse_rows(scope: Scope, window: _Window, key: Value, room: Length | None) -> None:
    """A monthly table's dates may be a month apart, whatever their column is called."""
    first = key
    while first.origin and first.origin.table:
        first = first.origin
    grain = first.table.grain if first.table else None
    if key.unit or grain not in CALENDAR_UNITS or not (before := _extent(scope, window, grain)[0]):
        return
    if room is not None and before.size > room.size:
        before = room
    if before == _extent(scope, window, key.step)[0]:
        return
    hint = f" That is for a row a {grain}. If there is a row a day, order the window by date_trunc('day', {key.name})."
    check_length(scope, "window", periods_needed(scope, replace(key, unit=grain), before), window.node, hint)


def _room(scope: Scope, window: _Window, key: Value) -> Length | None:
    """How far before the model's period a window's PARTITION BY lets it reach, if that can be told."""
    if scope.is_daily:
        return None
    seen, rooms = seen_whole(scope, key), []
    for value in window.partition:
        if value.is_build_day and not scope.model.model.lookback:
            rooms.append(Length())
        elif is_same_time(scope, key, value) and value.step:
            rooms.append(last_start(value.step, seen))
        elif (key.step or Grain.HOUR).is_finer_than(seen):
            # Such as month(day), or a column named so.
            words = re.findall(r"[a-z]+|%m", f"{value.name} {value.origin.name if value.origin else ''}")
            if seen in words or (seen is Grain.MONTH and "%m" in words):
                rooms.append(Length())
    return min(rooms, key=lambda room: room.size, default=None)


def _check_unbounded(scope: Scope, window: _Window, key: Value) -> None:
    """A total since the first period would start again at the edge of `lookback`."""
    lookback, unit = scope.model.model.lookback, scope.grain
    # With a `lookback`, a window that names no frame may be meant for just those periods.
    is_unbounded = window.frame.text("start").upper() == "UNBOUNDED" if window.frame else not lookback
    if not (is_unbounded and isinstance(window.function, ACCUMULATIONS)) or window.order[0].args.get("desc"):
        return
    if is_cut_to_lookback(scope, key):
        return
    # A total per week or month may well fit.
    names = " ".join(f"{value.name} {value.origin.name if value.origin else ''}" for value in window.partition)
    if lookback and any(word in names for word in (*CALENDAR_UNITS, "period", key.name)):
        return
    restart = f" To start again each {unit}, add $start to its PARTITION BY." if key.step is not unit else ""
    raise SqlError(
        f"this window reaches back to the first {unit}, "
        f"but the model sees only {lookback} of the {unit}s before its own",
        "For a running total, let the model read itself, or make it of kind full. Otherwise give the window a frame "
        f"that `lookback` covers, such as `range interval 6 {unit}s preceding`.{restart * (not lookback)}",
        line_of(window.node),
    )


def _check_to_date(scope: Scope, window: _Window, key: Value) -> None:
    """A window that starts again each week, month, quarter or year reaches back to the start of that."""
    is_unbounded = not window.frame or window.frame.text("start").upper() == "UNBOUNDED"
    if not (is_unbounded and isinstance(window.function, _WHOLE_FRAME)) or window.order[0].args.get("desc"):
        return
    units = {unit for value in window.partition for unit in _units_of(value, key)}
    if (unit := next((each for each in CALENDAR_UNITS if each in units), None)) and not is_cut_to_lookback(scope, key):
        back = last_start(unit, seen_whole(scope, key))
        check_length(scope, "window", periods_needed(scope, key, back), window.node)


def _units_of(value: Value, key: Value) -> Iterator[Grain]:
    """The periods that a PARTITION BY term makes of the window's date, as `month(day)` or a column `month` does."""
    for each, date in ((value, key), (value.origin, key.origin or key)):
        words = re.findall(r"%?\w+", each.name) if each else []
        if len(words) == 1 or date.name in words:
            yield from (unit for unit in CALENDAR_UNITS if WORDS[unit].intersection(words))


def _check_unordered(scope: Scope, window: _Window, filters: list[Filter]) -> None:
    """A filter that leaves `lookback` without any effect contradicts it, and a month's total needs the month."""
    if isinstance(window.function, _WHOLE_FRAME):
        _check_calendar_window(scope, window)
    if any(is_time_column(scope, value) or value.is_build_day for value in window.partition):
        return
    for column, back, node in filters:
        if back.size == 0 < scope.model.model.lookback and is_time_column(scope, column) and _has_one_read(scope):
            raise _hidden_periods(scope, node)


def _needs_whole_group(scope: Scope, window: _Window) -> bool:
    """Whatever it is ordered by. A model that reads itself may bring the earlier periods' part along."""
    is_first_lag = isinstance(window.function, exp.Lag) and not scope.model.model.lookback
    return (is_first_lag or isinstance(window.function, _WHOLE_FRAME)) and not scope.model.reads_itself


def _check_ranking(scope: Scope, window: _Window) -> None:
    """A month's first or best row needs the month. Its latest so far is the model's own."""
    if window.order:
        first, key = window.order[0], scope.value(window.order[0].this)
        if not (first.args.get("desc") and (key.type or is_time_column(scope, key))):
            _check_calendar_window(scope, window)


def _check_calendar_window(scope: Scope, window: _Window) -> None:
    day = output_time(scope)
    is_whole = not window.frame or window.frame.text("start").upper() == "UNBOUNDED"
    if day and is_whole and is_time_column(scope, day) and _works_on_periods(scope, window, day):
        for key in filter(None, (calendar_key(scope, each) for each in window.partition)):
            if comes_from_read(day, key):
                check_calendar_keys(scope, "window", key, window.partition, window.node)


def _hidden_periods(scope: Scope, node: exp.Expr) -> SqlError:
    unit, parameter = scope.grain, node.find(exp.Placeholder)
    return SqlError(
        f"this filter on ${parameter.name if parameter else 'date'} runs before the window does, "
        f"and hides the earlier {unit}s that the window needs",
        f"Remove the filter, as date_column keeps the {unit}'s rows after the window has run, or move it to QUALIFY. "
        f"If the window is meant for one {unit}, add the {unit} to its PARTITION BY.",
        line_of(node),
    )


def _extent(scope: Scope, window: _Window, step: Grain | None) -> tuple[Length | None, Length | None]:
    """How far before and after its row a window reaches. None is some way, but not a known one."""
    extent: tuple[Length | None, Length | None]
    if isinstance(window.function, exp.Lag | exp.Lead):
        offset = window.function.args.get("offset") or exp.Literal.number(1)
        is_negative = isinstance(offset, exp.Neg)
        length = _rows(offset.this if is_negative else offset, step)
        extent = (length, Length()) if isinstance(window.function, exp.Lag) != is_negative else (Length(), length)
    elif frame := window.frame:
        extent = _frame_side(scope, frame, "preceding", step), _frame_side(scope, frame, "following", step)
    else:
        extent = None, Length()
    return (extent[1], extent[0]) if window.order[0].args.get("desc") else extent


def _rows(count: object, step: Grain | None) -> Length | None:
    return LENGTHS[step] * rows if step and (rows := whole_number(count)) is not None else None


def _frame_side(scope: Scope, frame: exp.WindowSpec, side: str, step: Grain | None) -> Length | None:
    edge = "start" if side == "preceding" else "end"
    if frame.text(f"{edge}_side").lower() != side:
        return Length()
    if frame.text("kind").lower() != "range":
        return _rows(frame.args[edge], step)
    days = count_days(frame.args[edge], at_least=True) if scope.is_daily else None
    return read_length(frame.args[edge]) if days is None else Length(days=days)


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
