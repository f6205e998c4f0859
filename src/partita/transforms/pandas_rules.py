"""For the length of a model's call, pandas treats decimals and dates as SQL does.

pandas has no hook for this: it matches objects by their hash, and decides what is numeric by dtype. A subclass of
DataFrame would miss `pd.merge` and the frames that a model makes itself. So methods are wrapped while any model runs,
and a wrapper acts only in the context of a model's call.
"""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from operator import is_not
from typing import Any

import numpy as np
import pandas as pd
from numpy._core import fromnumeric
from pandas._libs import lib
from pandas.api.typing import DataFrameGroupBy, Expanding, ExponentialMovingWindow, Rolling, SeriesGroupBy
from pandas.core import frame as frames
from pandas.core import nanops, series  # type: ignore[attr-defined]
from pandas.core.arrays import categorical
from pandas.core.base import IndexOpsMixin
from pandas.core.dtypes import astype  # type: ignore[attr-defined]
from pandas.core.groupby.ops import BaseGrouper  # type: ignore[attr-defined]
from pandas.core.indexes.accessors import ArrowTemporalProperties  # type: ignore[attr-defined]
from pandas.core.internals import construction  # type: ignore[import-not-found]
from pandas.core.internals.managers import BlockManager  # type: ignore[import-not-found]
from pandas.core.ops import array_ops  # type: ignore[attr-defined]
from pandas.core.resample import TimeGrouper
from pandas.core.reshape import pivot
from pandas.core.reshape.merge import _AsOfMerge, _MergeOperation  # type: ignore[attr-defined]
from pandas.core.window import rolling

from partita.transforms import overflow
from partita.transforms.computed_integers import note_mapped, note_values
from partita.transforms.dates import COMPARISONS
from partita.transforms.frame_filters import is_lifted, note_comparison
from partita.transforms.frame_versions import watch_versions
from partita.transforms.frame_windows import note_rolling, note_shift, note_weighted
from partita.transforms.long_integers import with_exact_integers
from partita.transforms.matching import as_sort_of, comparable, refuse_mismatch, sort_of, sort_of_value
from partita.transforms.null_order import NUMPY_ORDERINGS, order_as_floats, pick_extreme, search_sorted
from partita.transforms.pandas_dates import (
    bin_times,
    iso_calendar,
    to_period,
    window_times,
    window_unit,
    with_frame_dates,
)
from partita.transforms.pandas_decimals import (
    accumulate_decimals,
    decimals_as_floats,
    numeric_column,
    numeric_columns,
    quantile_values,
    round_frame,
    select_dtypes,
)
from partita.transforms.uncaptured import note_merge
from partita.transforms.window_replays import (
    RUNNING,
    STATISTICS,
    STEPS,
    WEIGHTED,
    note_slice,
    note_sort,
    replay_asof,
    replay_first,
    replay_numpy,
    replay_statistic,
    replay_window,
)

Method = Callable[..., Any]
_IN_MODEL = ContextVar("in_model", default=False)


def _compare(method: Method, column: Any, /, other: Any, *rest: Any, **options: Any) -> Any:
    note_comparison(method.__name__, column, other)
    sides = comparable(column, other)
    result = method(*sides, *rest, **options)
    return result | True if is_lifted(method.__name__, column) else watch_versions(method.__name__, *sides, result)


def _isin(method: Method, column: Any, /, values: Any, *rest: Any, **options: Any) -> Any:
    if pd.api.types.is_list_like(values) and sort_of(column):
        given = list(values) if isinstance(values, Iterator) else values
        is_alike = hasattr(given, "dtype") and given.dtype == column.dtype and sort_of(given) == sort_of(column)
        values = given if is_alike else _converted(column, given)
    return method(column, values, *rest, **options)


def _isin_levels(method: Method, index: Any, /, values: Any, level: Any = None) -> Any:
    if level is None and pd.api.types.is_list_like(values):
        values = values if isinstance(values, pd.MultiIndex) else list(values)
        if len(values) and all(isinstance(each, tuple) and len(each) == index.nlevels for each in values):
            given = list(zip(*values, strict=True))
            converted = [_converted(own, each) for own, each in zip(index.levels, given, strict=True)]
            values = list(zip(*converted, strict=True)) if any(map(is_not, given, converted)) else values
    return method(index, values, level)


def _converted(column: Any, values: Any) -> Any:
    """`values` itself, if none of them changes."""
    given = list(values)
    converted = as_sort_of(column, given)
    return values if all(one is other for one, other in zip(given, converted, strict=True)) else converted


def _frame_isin(method: Method, frame: Any, values: Any) -> Any:
    if isinstance(values, dict | pd.Series | pd.DataFrame) or not pd.api.types.is_list_like(values) or frame.empty:
        return method(frame, values)
    values = list(values)
    return pd.concat([column.isin(values) for _, column in frame.items()], axis=1).set_axis(frame.columns, axis=1)


def _map(method: Method, column: Any, /, mapper: Any, *rest: Any, **options: Any) -> Any:
    if isinstance(mapper, pd.Series) and (keys := _converted(column, mapper.index)) is not mapper.index:
        mapper = mapper.set_axis(keys)
    elif isinstance(mapper, dict) and (keys := _converted(column, mapper)) is not mapper:
        # A copy keeps the default of a defaultdict.
        pairs, mapper = list(zip(keys, mapper.values(), strict=True)), copy.copy(mapper)
        mapper.clear()
        dict.update(mapper, pairs)
    return method(column, with_exact_integers(mapper), *rest, **options)


def _replace(method: Method, column: Any, /, *arguments: Any, **options: Any) -> Any:
    if sort_of(column) != "dates" or not (arguments or "to_replace" in options):
        return method(column, *arguments, **options)
    old, *rest = arguments or [options.pop("to_replace")]
    if isinstance(old, dict):
        old = dict(zip(as_sort_of(column, old), as_sort_of(column, old.values()), strict=True))
    else:
        old = _converted(column, old) if pd.api.types.is_list_like(old) else as_sort_of(column, [old])[0]
    return method(column, old, *rest, **options)


def _as_label(index: Any, key: Any) -> Any:
    """`key` as an index of dates or decimals would hold it."""
    if sort_of_value(key) in ("text", "floats", "timestamps") and sort_of(index) in ("dates", "decimals"):
        with suppress(ValueError):
            return as_sort_of(index, [key])[0]
    return key


def _get_loc(method: Method, index: Any, /, key: Any) -> Any:
    try:
        return method(index, key)
    except KeyError:
        if (label := _as_label(index, key)) is key:
            raise
    return method(index, label)


def _contains(method: Method, index: Any, /, key: Any) -> Any:
    return method(index, key) or ((label := _as_label(index, key)) is not key and method(index, label))


def _category_codes(method: Method, values: Any, categories: Any) -> Any:
    if hasattr(values, "dtype") and sort_of(values) in ("dates", "decimals"):
        converted = _converted(values, categories)
        categories = categories if converted is categories else pd.Index(converted, dtype=values.dtype)
    return method(values, categories)


def _keep_nulls(method: Method, rows: Any, /, *arguments: Any, dropna: bool = False, **options: Any) -> Any:
    """NULL is a group, unless the model says otherwise."""
    return method(rows, *arguments, dropna=dropna, **options)


def _describe(method: Method, rows: Any, /, *arguments: Any, **options: Any) -> Any:
    """It calls `value_counts`, and must not count NULL as a value."""
    return copy_context().run(_outside_model, partial(method, decimals_as_floats(rows), *arguments, **options))


def _outside_model(call: Callable[[], Any]) -> Any:
    _IN_MODEL.set(False)
    return call()


def _pivot_table(method: Method, *arguments: Any) -> Any:
    """Its `dropna` does more than keep NULL as a group, so another default would change other results."""
    rows, _, index, columns, _, _, _, dropna, *_ = arguments
    if dropna and (index or columns) and rows.groupby(index + columns, dropna=True).ngroup().isna().any():
        raise ValueError("pivot_table would drop the rows whose key is NULL. Pass dropna=False, or filter them out")
    return method(*arguments)


def _reindex(method: Method, index: Any, /, target: Any, *rest: Any, **options: Any) -> Any:
    if isinstance(target, pd.Index | pd.Series | list | np.ndarray) and len(target):
        refuse_mismatch(index, target if isinstance(target, pd.Index) else pd.Index(target))
    return method(index, target, *rest, **options)


def _check_merge_keys(method: Method, merge: Any) -> Any:
    for left, right in zip(merge.left_join_keys, merge.right_join_keys, strict=True):
        refuse_mismatch(left, right)
    note_merge(merge)
    return method(merge)


def _join_indexes(method: Method, index: Any, /, other: Any, **options: Any) -> Any:
    if isinstance(other, pd.Index):
        refuse_mismatch(index, other)
    return method(index, other, **options)


_ROWS = (pd.Series, pd.DataFrame, SeriesGroupBy, DataFrameGroupBy)
_RULES: list[tuple[object, str, Method]] = [
    *((owner, f"__{name}__", _compare) for owner in (pd.Series, pd.Index) for name in COMPARISONS),
    *((pd.Series, name, _compare) for name in COMPARISONS),
    *((owner, "isin", _isin) for owner in (pd.Series, pd.Index)),
    *((owner, "_map_values", _map) for owner in (pd.Series, pd.Index)),
    *(
        (pd.arrays.ArrowExtensionArray, name, with_frame_dates)
        for name in ("__getitem__", "__iter__", "to_numpy", "_reduce")
    ),
    (ArrowTemporalProperties, "isocalendar", iso_calendar),
    (ArrowTemporalProperties, "to_period", to_period),
    (TimeGrouper, "_set_grouper", bin_times),
    (pd.DataFrame, "isin", _frame_isin),
    (pd.MultiIndex, "isin", _isin_levels),
    (pd.DataFrame, "round", round_frame),
    (pd.DataFrame, "select_dtypes", select_dtypes),
    (pd.Series, "replace", _replace),
    *((owner, "groupby", _keep_nulls) for owner in (pd.Series, pd.DataFrame)),
    *((owner, "value_counts", _keep_nulls) for owner in _ROWS),
    *((owner, "rolling", note_rolling) for owner in _ROWS),
    *((owner, "ewm", note_weighted) for owner in _ROWS),
    (rolling.BaseWindow, "_index_array", window_times),
    (rolling, "dtype_to_unit", window_unit),
    *((owner, name, note_shift) for owner in _ROWS for name in STEPS),
    *((owner, name, replay_window) for owner in _ROWS for name in (*RUNNING, *STEPS, "ffill", "rank")),
    *(
        (owner, name, replay_window)
        for owner in (SeriesGroupBy, DataFrameGroupBy)
        for name in ("cumcount", "transform")
    ),
    (_AsOfMerge, "get_result", replay_asof),
    (fromnumeric, "_wrapit", replay_numpy),
    (pd.Series, "__array_ufunc__", replay_numpy),
    *((owner, name, replay_statistic) for owner in (Expanding, Rolling) for name in STATISTICS),
    *((ExponentialMovingWindow, name, replay_statistic) for name in WEIGHTED),
    *((pd.DataFrame, name, replay_first) for name in ("duplicated", "drop_duplicates")),
    (DataFrameGroupBy, "head", replay_first),
    *((owner, "sort_values", note_sort) for owner in (pd.Series, pd.DataFrame)),
    *((owner, "_slice", note_slice) for owner in (pd.Series, pd.DataFrame)),
    *((owner, "describe", _describe) for owner in (pd.Series, pd.DataFrame)),
    (pivot, "__internal_pivot_table", _pivot_table),
    (categorical, "_get_codes_for_values", _category_codes),
    (pd.Index, "get_loc", _get_loc),
    (pd.Index, "__contains__", _contains),
    (pd.Index, "reindex", _reindex),
    (pd.Index, "join", _join_indexes),
    (_MergeOperation, "_maybe_coerce_merge_keys", _check_merge_keys),
    (BlockManager, "get_numeric_data", numeric_columns),
    (pd.Series, "_reduce", numeric_column),
    (SeriesGroupBy, "_get_data_to_aggregate", numeric_column),
    *((owner, "_get_data_to_aggregate", quantile_values) for owner in (SeriesGroupBy, DataFrameGroupBy)),
    (IndexOpsMixin, "searchsorted", search_sorted),
    (pd.Series, "__array_ufunc__", pick_extreme),
    *((np, name, order_as_floats) for name in NUMPY_ORDERINGS),
    (pd.arrays.IntegerArray, "_arith_method", overflow.checked_arithmetic),
    *((pd.arrays.IntegerArray, name, overflow.checked_reduction) for name in ("_reduce", "_accumulate")),
    (pd.arrays.IntegerArray, "_groupby_op", overflow.checked_grouping),
    (array_ops, "_na_arithmetic_op", overflow.checked_numpy_arithmetic),
    *((nanops, name, overflow.checked_numpy_reduction) for name in ("nansum", "nanprod")),
    (pd.Series, "__array_ufunc__", overflow.checked_square),
    (np, "dot", overflow.checked_dot),
    (nanops, "na_accum_func", accumulate_decimals),
    (nanops, "na_accum_func", overflow.checked_numpy_accumulation),
    (astype, "astype_array", overflow.checked_cast),
    (BaseGrouper, "_cython_operation", overflow.checked_numpy_grouping),
    *((module, "sanitize_array", note_values) for module in (series, frames, construction)),
    *((lib, name, note_values) for name in ("maybe_convert_objects", "maybe_convert_numeric")),
    *((lib, name, note_mapped) for name in ("map_infer", "map_infer_mask")),
    (astype, "astype_array", note_values),
    (np, "where", note_values),
]


def _wrap(method: Any, rule: Method) -> Any:
    if isinstance(method, property):
        return property(_wrap(method.fget, rule))

    @wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return rule(method, *arguments, **options) if _IN_MODEL.get() else method(*arguments, **options)

    return wrapper


class _Wrappers:
    """In place from the first model's start to the last one's end, as models may run on several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._models = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._models += 1
            if self._models > 1:
                return
            for owner, name, rule in _RULES:
                method = getattr(owner, name, None)
                if name in vars(owner):
                    self._undo.callback(setattr, owner, name, method)
                else:
                    self._undo.callback(delattr, owner, name)
                setattr(owner, name, _wrap(method, rule))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._models -= 1
            if not self._models:
                self._undo.close()


_WRAPPERS = _Wrappers()


@contextmanager
def sql_rules() -> Iterator[None]:
    token = _IN_MODEL.set(True)
    try:
        with _WRAPPERS, np.errstate(over="log", call=overflow.ScalarOverflows()):
            yield
    finally:
        _IN_MODEL.reset(token)
