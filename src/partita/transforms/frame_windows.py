"""The refusal of a pandas window that reaches past `lookback`.

Only a running model shows how long its windows are, and over what. One that is longer than `lookback` may still count
events, or a delivery's own history. So the model is tried once more with one earlier partition, which that window
must not take in.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy
from pandas.tseries.frequencies import to_offset

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.jobs import BuildSpec
from partita.pipeline.lengths import LENGTHS, Length
from partita.pipeline.python_loader import own_line
from partita.pipeline.spec import Table
from partita.storage.relations import PARTITION
from partita.storage.session import DuckDBSession
from partita.transforms.input_dates import dates_its_rows, named_dates
from partita.transforms.matching import sort_of
from partita.transforms.named_counts import ORDERS_BY
from partita.transforms.window_replays import FADED_WEIGHT
from partita.transforms.windows_ahead import WINDOWS_AHEAD


class Window(NamedTuple):
    where: str
    back: int | pd.Timedelta
    """How many rows before its own it reads, or how far."""


@dataclass
class _Rows:
    """What a window ran over, in all its groups and calls."""

    most: int = 0
    """In one group."""
    needed: int | None = 0
    """The `lookback` that covers it. None unless the rows are labelled with dates that it can be measured in."""
    earlier: int = 0
    """A hash of the rows that are labelled before `lookback`."""
    spans: bool = False
    """Whether a group has such rows, and rows of the model's period too."""
    schedules: set[int] = field(default_factory=set)
    """A hash of each group that has rows of later periods, as a loan's instalments do."""


class _Watch:
    def __init__(self, table: Table, spec: BuildSpec, zone: str) -> None:
        assert spec.period is not None
        self.windows: dict[Window, _Rows] = {}
        self.has_company: dict[Window, bool] = {}
        """For each window over dates, whether any of its groups had two rows."""
        self._is_by_day = table.model.lookback and not _is_ordered_by_time(table, spec)
        self._lookback, self._period, self._zone = table.model.lookback, spec.period, zone
        self.reads_itself = table.reads_itself
        self._seen = max(self._lookback, table.reads_itself)
        """A model that reads itself may take the period before from its own rows."""

    @cached_property
    def _starts(self) -> list[pd.Timestamp]:
        periods = (self._period.shift(-self._lookback, self._zone), self._period, self._period.shift(1, self._zone))
        return [pd.Timestamp(each.bounds(self._zone)[0].replace(tzinfo=None)) for each in periods]

    def note(self, window: Window, over: Any, on: object) -> None:
        if self._lookback and window.back and not self.has_company.get(window):
            values, groups = _values_and_groups(over)
            if self._is_by_day or self._times(over if values is over else over.obj, on) is not None:
                self.has_company[window] = len(np.unique(groups)) < len(groups)
        if isinstance(window.back, int) and window.back <= self._seen:
            return
        rows = self.windows.setdefault(window, _Rows())
        if rows.needed is None and rows.most > self._lookback + 2:
            return
        values, groups = _values_and_groups(over)
        if not len(values):
            return
        rows.most = max(rows.most, int(np.bincount(groups).max()))
        times = self._times(over if values is over else over.obj, on)
        needed = None if times is None or rows.needed is None else self._measure(window.back, times, groups)
        rows.needed = None if needed is None else max(needed, rows.needed or 0)
        if times is not None and needed is not None and (is_earlier := times < self._starts[0]).any():
            rows.earlier += int(pd.util.hash_pandas_object(values[is_earlier].astype(str), index=False).sum()) + 1
            rows.spans |= bool(np.isin(groups[is_earlier], groups[times >= self._starts[1]]).any())
        if times is not None and needed is not None and (is_later := times >= self._starts[2]).any():
            hashes = pd.util.hash_pandas_object(values.astype(str).set_axis(times))
            rows.schedules.update(hashes.groupby(groups).sum().loc[np.unique(groups[is_later])])

    def _times(self, values: Any, on: Any) -> pd.DatetimeIndex | None:
        levels = [on] if hasattr(on, "dtype") else [values[on]] if on in getattr(values, "columns", ()) else []
        levels = levels or [values.index.get_level_values(level) for level in range(values.index.nlevels)]
        dates = [each for each in levels if sort_of(each) in ("dates", "timestamps")]
        if len(dates) != 1:
            return None
        times = pd.DatetimeIndex(pd.to_datetime(dates[0]))
        return times.tz_convert(self._zone).tz_localize(None) if times.tz else times

    def _measure(self, back: int | pd.Timedelta, times: pd.DatetimeIndex, groups: Any) -> int | None:
        grain = self._period.grain
        steps = {Grain.DAY: "D", Grain.HOUR: "h"} if grain is Grain.HOUR else {Grain.DAY: "D"}
        step = next((each for each, unit in steps.items() if (times == times.floor(unit)).all()), None)
        if isinstance(back, int):
            if step is None or pd.MultiIndex.from_arrays([groups, times]).has_duplicates:
                return None
            length = LENGTHS[step] * back
        elif step:
            length = LENGTHS[step] * (back // pd.Timedelta(f"1{steps[step]}"))
        else:
            length = Length(seconds=round(back.total_seconds()))
        return length.periods(grain, self._zone)


def _values_and_groups(over: Any) -> tuple[Any, Any]:
    if isinstance(over, SeriesGroupBy | DataFrameGroupBy):
        return over._selected_obj, over.ngroup().fillna(-1).to_numpy(int) + 1
    return over, np.zeros(len(over), int)


_WATCH: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def note_shift(method: Callable[..., Any], rows: Any, /, periods: Any = 1, *rest: Any, **options: Any) -> Any:
    """Also for `diff` and `pct_change`."""
    result = method(rows, periods, *rest, **options)
    if not rest and options.get("freq") is None and options.get("axis", 0) in (0, "index"):
        _note(rows, None, lambda: int(np.abs(periods).max()))
        _note_ahead(rows, lambda step: np.max(np.multiply(periods, step)) > 0)
    return result


def note_rolling(method: Callable[..., Any], rows: Any, /, *arguments: Any, **options: Any) -> Any:
    result = method(rows, *arguments, **options)
    _note(rows, result.on, partial(_reach_of, result))
    _note_ahead(rows, lambda step: step == (-1 if result.center else 1), result.center)
    return result


def note_weighted(method: Callable[..., Any], rows: Any, /, *arguments: Any, **options: Any) -> Any:
    """An `ewm` has no end, but its weights fade."""
    result = method(rows, *arguments, **options)
    # Without `adjust`, the model's own last result stands for all earlier rows.
    if (watch := _WATCH.get()) and (result.adjust or not watch.reads_itself):
        _note(rows, result.times, partial(_fading_of, result))
    return result


def _fading_of(weighted: Any) -> int | pd.Timedelta:
    """How far back the weight that counts lies."""
    steps = -math.log(FADED_WEIGHT) / math.log1p(1 / weighted._com) if weighted._com else 1
    if weighted.times is None:
        return math.ceil(steps) - 1
    return cast("pd.Timedelta", pd.Timedelta(weighted.halflife) * steps)


def _reach_of(rolling: Any) -> int | pd.Timedelta:
    is_counted = isinstance(rolling.window, int | np.integer)
    size: Any = int(rolling.window) if is_counted else pd.Timedelta(to_offset(rolling.window).nanos)
    if rolling.center:
        size //= 2
    elif rolling.closed not in ("left", "both"):
        size -= 1 if is_counted else pd.Timedelta(microseconds=1)
    return cast("int | pd.Timedelta", size)


def _note(rows: Any, on: object, measure: Callable[[], int | pd.Timedelta]) -> None:
    if (watch := _WATCH.get()) and (where := own_line()):
        # What cannot be measured is not refused. A new context keeps the model's rules away from this.
        with suppress(TypeError, ValueError, AttributeError, KeyError):
            Context().run(watch.note, Window(where, measure()), rows, on)


def _note_ahead(rows: Any, reads: Callable[[int], object], is_centred: bool = False) -> None:
    if (windows := WINDOWS_AHEAD.get()) is not None and reads(windows.step):
        with suppress(TypeError, ValueError):
            Context().run(lambda: windows.note(*_values_and_groups(rows), is_centred))


@contextmanager
def noting_windows(table: Table, spec: BuildSpec, zone: str) -> Iterator[_Watch]:
    watch = _Watch(table, spec, zone)
    token = _WATCH.set(watch)
    try:
        yield watch
    finally:
        _WATCH.reset(token)


def refuse_cut_windows(
    table: Table,
    spec: BuildSpec,
    windows: dict[Window, _Rows],
    attempt: Callable[[BuildSpec], object],
    session: DuckDBSession,
) -> None:
    suspects = {window: rows for window, rows in windows.items() if _may_be_cut(table, spec, window, rows, session)}
    if not suspects:
        return
    with noting_windows(table, spec, session.timezone) as longer:
        attempt(BuildSpec(spec.period, inputs=spec.longer_inputs))
    for window, rows in suspects.items():
        if needed := _find_needed(table, spec, window, rows, longer.windows.get(window, rows)):
            unit, lookback = table.grain, table.model.lookback
            setting = f"lookback: {needed}" + ("" if table.model.date_column else " and a date_column")
            raise PartitaError(
                f"this window reaches {needed} before the {unit}, but the model sees only {lookback} of those {unit}s",
                f"Set {setting} under models.{table.name} in pipeline.yaml, or shorten the window. "
                f"If it is meant for one {unit}, group by the {unit}.",
                window.where,
            )


def _may_be_cut(table: Table, spec: BuildSpec, window: Window, rows: _Rows, session: DuckDBSession) -> bool:
    if not rows.earlier:
        return (rows.needed or 0) > table.model.lookback or _may_count_periods(table, spec, window, rows)
    # Those rows are a calendar's, unless a delivery brings its own history.
    feeds = [seen for seen in spec.longer_inputs if seen not in spec.inputs]
    dates = [(seen, name) for seen in feeds for name, _ in named_dates(table, seen)]
    is_long = (rows.needed or 0) > table.model.lookback
    return is_long and bool(dates) and all(dates_its_rows(seen, name, session) for seen, name in dates)


def _may_count_periods(table: Table, spec: BuildSpec, window: Window, rows: _Rows) -> bool:
    """Whether no group has more rows than the model sees periods."""
    if not (isinstance(window.back, int) and rows.most <= table.model.lookback + 1):
        return False
    # On a quiet day, so it is with a window over that day's events. Such a model does not order them by their day.
    return bool(table.model.lookback) or _is_ordered_by_day(table, spec)


def _is_ordered_by_day(table: Table, spec: BuildSpec) -> bool:
    assert table.python is not None
    dates = [each for seen in spec.inputs if seen.grain for each in named_dates(table, seen)]
    orders = [ORDERS_BY.format(re.escape(name)) for name, _ in (*dates, PARTITION)]
    is_by_day = any(re.search(order, module.text) for order in orders for module in table.python.modules.values())
    return is_by_day and all(type_ == "DATE" for _, type_ in dates)


def _is_ordered_by_time(table: Table, spec: BuildSpec) -> bool:
    """Then its windows may be meant for one day's events."""
    assert table.python is not None
    code = "\n".join(module.text for module in table.python.modules.values())
    dates = (each for seen in spec.inputs if seen.grain for each in named_dates(table, seen))
    return any(re.search(ORDERS_BY.format(re.escape(name)), code) for name, type_ in dates if type_ != "DATE")


def _find_needed(table: Table, spec: BuildSpec, window: Window, rows: _Rows, longer: _Rows) -> int | None:
    lookback = table.model.lookback
    has_one_more = rows.most < longer.most <= lookback + 2
    if has_one_more and isinstance(window.back, int) and _may_count_periods(table, spec, window, rows):
        return window.back
    if rows.schedules and rows.schedules <= longer.schedules:
        # The earlier partition only brought schedules of its own.
        return None
    is_cut = longer.spans and longer.earlier != rows.earlier and (longer.needed or 0) > lookback
    return longer.needed if is_cut else None
