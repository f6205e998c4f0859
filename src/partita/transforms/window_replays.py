"""What pandas windows give in a trial with other periods' rows, put in their place in a trial without those rows.

Only the windows then see those periods, whatever else the model adds up. A group's own rows are known by their values,
as the last or the first of that group in the longer run. Rows in another order than time's do not lie so.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.typing import DataFrameGroupBy, ExponentialMovingWindow, Rolling, SeriesGroupBy

from partita.transforms.matching import sort_of
from partita.transforms.stored_times import is_named_like_id, is_named_like_time

RUNNING = ("cumsum", "cumprod", "cummin", "cummax")
STEPS = ("shift", "diff", "pct_change")
STATISTICS = ("sum", "count", "mean", "median", "min", "max", "std", "var", "quantile", "rank", "apply")
WEIGHTED = ("mean", "sum", "std", "var")
FADED_WEIGHT = 1e-6
"""The share of an `ewm`'s weight that may lie in rows which it does not see."""
_UFUNCS: dict[object, str] = {
    np.add: "cumsum",
    np.multiply: "cumprod",
    np.minimum: "cummin",
    np.fmin: "cummin",
    np.maximum: "cummax",
    np.fmax: "cummax",
}
_ORDER = "_partita_order"
"""In `attrs`, which pandas passes on: 1 for oldest first, -1 for newest first, and 0 for any other order."""
_BEFORE_TIME = "_partita_before_time"
"""In `attrs`: the keys that came before the time in the last sort."""
_MATCHED_PER_MISS = 4
"""Late rows put a few groups out of order. In a ranking, as many groups are out of it as are in it by chance."""
_Hashes = NDArray[np.uint64]


class _Rows(NamedTuple):
    """Group by group, each with the model's own rows last."""

    places: NDArray[np.intp]
    """In the window's result."""
    marks: _Hashes
    """A hash of each row, the rest of its group, and the group's key."""
    is_first: NDArray[np.bool_]


class Replay:
    def __init__(
        self, step: int, has_lookback: bool, other_times: frozenset[str], is_in_order: bool, exempt: Collection[str]
    ) -> None:
        """`step` is the side of the other periods. `is_in_order` says if rows that were not sorted follow time.

        `exempt` names the methods that are meant to see only the model's own rows.
        """
        self.step, self.has_lookback, self.other_times, self.is_in_order = step, has_lookback, other_times, is_in_order
        self.exempt, self.mode = exempt, ""
        self.groups: set[frozenset[str]] = set()
        """The names of each window's keys."""
        self._noted: defaultdict[object, list[tuple[_Rows, pd.Series[Any]]]] = defaultdict(list)
        self._matches: defaultdict[object, list[pd.DataFrame]] = defaultdict(list)
        self._known: dict[object, tuple[pd.Series[Any], pd.Series[Any], NDArray[np.bool_]]] = {}

    @contextmanager
    def running(self, mode: str) -> Iterator[None]:
        """To "look" for windows, to "note" their results, or to "replay" those."""
        self.mode, token = mode, _REPLAY.set(self)
        try:
            yield
        finally:
            _REPLAY.reset(token)

    def window(self, name: object, result: Any, values: Any, keys: _Hashes, order: int) -> Any:
        """`values` and `keys` have a row for each of the result's."""
        if self.mode == "look":
            return result
        if isinstance(result, pd.DataFrame):
            result = result.copy()
            for at, column in enumerate(result.columns):
                result.isetitem(at, self.window(name, result.iloc[:, at], values[column], keys, order))
            return result
        name, rows = (name, result.name), _in_groups(values, keys, -self.step * order)
        if self.mode == "note":
            self._noted[name].append((rows, result.iloc[rows.places]))
            return result
        return self._replayed(name, rows, result) if name in self._noted else result

    def keys(self, over: Any, count: int) -> _Hashes:
        """A hash of each row's group."""
        keys, groupings = np.zeros(count, np.uint64), getattr(getattr(over, "_grouper", None), "groupings", ())
        self.note_keys(each.name for each in groupings)
        for grouping in groupings:
            hashes = np.append(pd.util.hash_pandas_object(pd.Index(grouping.uniques)).to_numpy(), np.uint64(0))
            keys = pd.util.hash_array(keys) + hashes[grouping.codes]
        return keys

    def note_keys(self, names: Iterable[object]) -> None:
        self.groups.add(frozenset(str(each).lower() for each in names))

    def firsts(self, name: object, result: pd.DataFrame, keys: _Hashes) -> pd.DataFrame:
        """Each group's row gives way to an earlier one that the longer run kept. A count of groups stays the same."""
        noted = self._matches[name, tuple(result.columns)]
        if self.mode == "note":
            noted.append(result.set_axis(keys))
        if not (self.mode == "replay" and len(noted) == 1):
            return result
        places, times = noted[0].index.get_indexer(pd.Index(keys)), _times_of(result).columns
        is_other = _hash(noted[0][times])[places] != _hash(result[times])
        picks = np.where((places >= 0) & is_other, len(result) + places, np.arange(len(result)))
        return pd.concat([result, noted[0]]).iloc[picks].set_axis(result.index) if is_other.any() else result

    def lookup(self, result: pd.DataFrame, width: int, keys: _Hashes) -> pd.DataFrame:
        """Rows that found nothing get what the longer run found. The first `width` columns are their own."""
        found, noted = result.iloc[:, width:].set_axis(keys), self._matches[tuple(result.columns[width:])]
        if self.mode == "note":
            noted.append(found)
        if not (self.mode == "replay" and noted):
            return result
        if len(noted) > 1 or not noted[0].index.is_unique:
            # Of rows that cannot be told apart, one that found nothing stands for all.
            every = pd.concat(noted)
            every = every.iloc[np.argsort(every.notna().any(axis=1).to_numpy(), kind="stable")]
            noted[:] = [every[~every.index.duplicated()]]
        places = noted[0].index.get_indexer(found.index)
        is_taken = found.isna().all(axis=1).to_numpy() & (places >= 0)
        if not noted[0].iloc[places[is_taken]].notna().any(axis=None):
            # The longer run's columns may have other types.
            return result
        picks = np.where(is_taken, len(found) + places, np.arange(len(found)))
        found = pd.concat([found, noted[0]]).iloc[picks].set_axis(result.index)
        return pd.concat([result.iloc[:, :width], found], axis=1)

    def _replayed(self, name: object, rows: _Rows, result: "pd.Series[Any]") -> Any:
        places, results, is_whole = self._lookup(name)
        [firsts] = np.nonzero(rows.is_first)
        found = places.reindex(rows.marks[firsts], fill_value=-1).to_numpy()
        is_longer = (found >= 0) & ~is_whole[found]
        if is_longer.sum() <= _MATCHED_PER_MISS * (found < 0).sum():
            return result
        groups = np.cumsum(rows.is_first) - 1
        taken = (found[groups] + np.arange(len(groups)) - firsts[groups])[is_longer[groups]]
        picks = np.arange(len(result))
        picks[rows.places[is_longer[groups]]] = len(result) + np.arange(len(taken))
        return pd.concat([result, results.iloc[taken]], ignore_index=True).iloc[picks].set_axis(result.index)

    def _lookup(self, name: object) -> tuple["pd.Series[Any]", "pd.Series[Any]", NDArray[np.bool_]]:
        """The place of each mark among the results. A whole group comes before the end of a longer one."""
        if name not in self._known:
            rows, results = zip(*self._noted[name], strict=True)
            is_whole = np.concatenate([each.is_first for each in rows])
            order = np.argsort(~is_whole, kind="stable")
            places = pd.Series(order, np.concatenate([each.marks for each in rows])[order])
            self._known[name] = places[~places.index.duplicated()], pd.concat(results, ignore_index=True), is_whole
        return self._known[name]


_REPLAY: ContextVar[Replay | None] = ContextVar("replay", default=None)


def needed_rows(frame: object) -> object:
    """Of a model's result. The run with other periods' rows is for its windows, and storing them would cost most."""
    replay = _REPLAY.get()
    return frame.iloc[:0] if replay and replay.mode == "note" and isinstance(frame, pd.DataFrame) else frame


def _in_groups(values: Any, keys: _Hashes, direction: int) -> _Rows:
    places = np.arange(len(values))[::direction]
    places = places[np.argsort(keys[places], kind="stable")]
    has_labels = any(each is not None for each in values.index.names)
    hashes, keys = pd.util.hash_pandas_object(values, index=has_labels).to_numpy()[places], keys[places]
    is_first = np.append(True, keys[1:] != keys[:-1])
    ends = np.append(np.nonzero(is_first)[0][1:], len(keys))[np.cumsum(is_first) - 1]
    terms = pd.util.hash_array(hashes + (ends - np.arange(len(keys))).astype(np.uint64))
    rests = np.append(np.cumsum(terms[::-1])[::-1], np.uint64(0))
    return _Rows(places, (rests[:-1] - rests[ends]) ^ keys, is_first)


def _hash(rows: Any) -> _Hashes:
    return pd.util.hash_pandas_object(rows, index=False).to_numpy().astype(np.uint64)


def _times_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Other columns may hold what the model has computed from all its rows."""
    return rows[[column for column, values in rows.items() if _is_time(values)] or rows.columns]


def _is_time(values: Any) -> bool:
    is_stored = isinstance(values.name, str) and is_named_like_time(values.name)
    return is_stored or sort_of(values) in ("dates", "timestamps")


def _order_of(replay: Replay, rows: Any) -> int:
    levels = [rows.index.get_level_values(at) for at in range(rows.index.nlevels)]
    times = [each for each in levels if _is_time(each)]
    if any(str(each.name).lower() in replay.other_times for each in times):
        return 0
    if times and len(rows) > 1 and (rows.index.is_monotonic_increasing or rows.index.is_monotonic_decreasing):
        return 1 if rows.index.is_monotonic_increasing else -1
    # Totals by another key keep the `attrs` of their rows.
    if not times and levels[0].name is not None and rows.index.is_monotonic_increasing:
        return 0
    return int(rows.attrs.get(_ORDER, bool(times) or replay.is_in_order))


def _guarded(work: Callable[[Replay], Any], result: Any) -> Any:
    # What cannot be matched is not refused. A new context keeps the model's rules away from this.
    if (replay := _REPLAY.get()) and isinstance(result, pd.Series | pd.DataFrame) and len(result):
        with suppress(TypeError, ValueError, AttributeError, LookupError, NotImplementedError):
            return Context().run(work, replay)
    return result


def _name(method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> str:
    return repr((method.__name__, [each for each in (*arguments, *options.values()) if pd.api.types.is_scalar(each)]))


def replay_window(method: Callable[..., Any], over: Any, /, *arguments: Any, **options: Any) -> Any:
    """For the methods that give a row for each row."""
    result, name = method(over, *arguments, **options), method.__name__
    given = arguments[0] if arguments else options.get("periods", options.get("func", 1))

    def work(replay: Replay) -> Any:
        rows = over._selected_obj if isinstance(over, SeriesGroupBy | DataFrameGroupBy) else over
        if (given if name == "transform" else name) in replay.exempt:
            return result
        is_least = name == "transform" and given == "min"
        if name == "rank" or is_least:
            is_early = _is_time(rows) and str(rows.name).lower() not in replay.other_times
            if not (is_early and options.get("ascending", True) and replay.step < 0):
                return result
            at = np.argsort(rows.rank(method="first").to_numpy(float), kind="stable")
            found = replay.window(name, result.iloc[at], rows.iloc[at], replay.keys(over, len(rows))[at], 1)
            return found.iloc[np.argsort(at)]
        if (name == "transform" and given != "first") or options.get("freq") or options.get("axis") in (1, "columns"):
            return result
        if replay.mode == "look" and name in (*RUNNING, *STEPS) and getattr(over, "ngroups", 0) == len(rows) > 1:
            # Over groups of one row it does nothing, so it is meant to run from one delivery to the next.
            replay.is_in_order = True
        order, is_step = _order_of(replay, rows), name in (*STEPS, "ffill")
        reads = order if (name in STEPS and given < 0) or options.get("ascending") is False else -order
        if reads != replay.step or (replay.has_lookback if is_step else replay.step > 0):
            return result
        if name == "cumcount" and isinstance(rows, pd.DataFrame):
            rows = _times_of(rows)
        return replay.window(_name(method, arguments, options), result, rows, replay.keys(over, len(rows)), order)

    return _guarded(work, result)


def replay_numpy(method: Callable[..., Any], rows: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
    """For a ufunc's `accumulate`, and for `np.cumsum` and `np.cumprod` where they fall back on a bare array."""
    result = method(rows, function, *arguments, **options)
    name = _UFUNCS.get(function) if isinstance(function, np.ufunc) and arguments[0] == "accumulate" else function
    if not (_REPLAY.get() and isinstance(rows, pd.Series) and name in RUNNING):
        return result

    def as_method(_: object) -> Any:
        return pd.Series(result, rows.index, name=rows.name)

    as_method.__name__ = name
    replayed = replay_window(as_method, rows)
    return replayed if isinstance(result, pd.Series) else replayed.to_numpy(copy=True)


def replay_statistic(method: Callable[..., Any], window: Any, /, *arguments: Any, **options: Any) -> Any:
    """For those of `expanding`, `ewm` and `rolling`, whose result has one group after another."""
    result = method(window, *arguments, **options)

    def work(replay: Replay) -> Any:
        rows, is_counted = window._selected_obj, isinstance(window, Rolling)
        if not (replay.step < 0 < _order_of(replay, rows)) or window.center or (is_counted and replay.has_lookback):
            return result
        keys = replay.keys(window, len(rows))
        if hasattr(window, "_grouper"):
            at = np.concatenate(list(window._grouper.indices.values()))
            rows, keys = rows.iloc[at], keys[at]
        name = _name(method, (window.window, getattr(window, "_com", None), *arguments), options)
        replayed = replay.window(name, result, rows, keys, 1)
        if isinstance(window, ExponentialMovingWindow):
            near = 10 * FADED_WEIGHT * np.abs(np.nan_to_num(result)).max(axis=0)
            # Row by row, as the first ones that the model sees always differ.
            return replayed.mask(np.isclose(replayed, result, rtol=0, atol=near, equal_nan=True), result)
        return replayed

    return _guarded(work, result)


def replay_asof(method: Callable[..., Any], merge: Any, /, *arguments: Any, **options: Any) -> Any:
    """With a `lookback`, a `merge_asof` is tried as a lookup of the latest row."""
    result = method(merge, *arguments, **options)

    def work(replay: Replay) -> Any:
        left = merge.left
        time = left.index if merge.left_index else pd.Series(merge.left_join_keys[-1], name=merge.left_on[-1])
        is_in_order = _is_time(time) or is_named_like_id(str(time.name))
        if replay.has_lookback or replay.step > 0 or merge.direction != "backward" or not is_in_order:
            return result
        replay.note_keys(merge.left_by or ())
        keys = pd.DataFrame(dict(enumerate((*merge.left_join_keys, time.array))))
        return replay.lookup(result, left.shape[1], _hash(keys))

    return _guarded(work, result)


def replay_first(method: Callable[..., Any], over: Any, /, *arguments: Any, **options: Any) -> Any:
    """For `duplicated`, `drop_duplicates` and a group's `head(1)`, of rows that the model has sorted by time."""
    # One of them calls another.
    token = _REPLAY.set(None)
    try:
        result = method(over, *arguments, **options)
    finally:
        _REPLAY.reset(token)

    def work(replay: Replay) -> Any:
        is_grouped, name = isinstance(over, DataFrameGroupBy), repr((method.__name__, arguments, options))
        rows, given = (
            over._selected_obj if is_grouped else over,
            (*arguments, options.get("subset", options.get("n")))[0],
        )
        takes_first = given == 1 if is_grouped else given is not None and options.get("keep", "first") == "first"
        if not (takes_first and replay.has_lookback and replay.step < 0 < rows.attrs.get(_ORDER, 0)):
            return result
        names = over._grouper.names if is_grouped else [given] if isinstance(given, str) else list(given or ())
        if not set(rows.attrs.get(_BEFORE_TIME, ())) <= set(names):
            # It takes the least of another key, and time only breaks ties.
            return result
        replay.note_keys(names)
        keys = replay.keys(over, len(rows)) if is_grouped else _hash(rows[names])
        if isinstance(result, pd.Series):
            return replay.window(name, result, _times_of(rows), keys, 1)
        return replay.firsts(name, result, pd.unique(keys))

    return _guarded(work, result)


def note_sort(method: Callable[..., Any], rows: Any, /, *arguments: Any, **options: Any) -> Any:
    # Among more rows, those that tie would come in another order.
    result = method(rows, *arguments, **(options | {"kind": "stable"} if _REPLAY.get() else options))

    def work(replay: Replay) -> None:
        by = arguments[0] if arguments else options.get("by")
        names = by if isinstance(by, list) else [by]
        keys = [rows] if rows.ndim == 1 else [rows[n] if n in rows else rows.index.get_level_values(n) for n in names]
        ascending = np.broadcast_to(options.get("ascending", True), len(keys))
        order = _order_after_sort(replay, list(zip(keys, ascending, strict=True)))
        if order is not None:
            before = tuple(each.name for each in takewhile(lambda each: not _is_time(each), keys))
            (rows if result is None else result).attrs.update({_ORDER: order, _BEFORE_TIME: before})

    _guarded(work, rows)
    return result


def _order_after_sort(replay: Replay, keys: list[tuple[Any, bool]]) -> int | None:
    """None where it only brings groups together. A number that rises before a time is such a group's key."""
    has_time = any(_is_time(values) for values, _ in keys)
    for values, is_ascending in keys:
        if _is_time(values):
            return 0 if str(values.name).lower() in replay.other_times else 1 if is_ascending else -1
        is_number = values.dtype.kind in "iufm" or sort_of(values) == "decimals"
        if not is_ascending or (is_number and not has_time and not is_named_like_id(str(values.name))):
            return 0
    return None


def note_slice(
    method: Callable[..., Any], rows: Any, /, slobj: slice, axis: int = 0, *rest: Any, **options: Any
) -> Any:
    result = method(rows, slobj, axis, *rest, **options)

    def work(replay: Replay) -> None:
        result.attrs[_ORDER] = -_order_of(replay, rows)

    if slobj.step == -1 and not axis:
        _guarded(work, result)
    return result
