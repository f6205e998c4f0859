"""The rules by which pandas counts decimals as numbers, where it would take them for objects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from partita.transforms.decimals import round_as_sql
from partita.transforms.matching import holds_decimals, sort_of

Method = Callable[..., Any]


def quantile_values(method: Method, groups: Any, /, **options: Any) -> Any:
    """Groups find quantiles only of floats, which is also what a column's `quantile` gives."""
    values = method(groups, **options)
    return decimals_as_floats(groups._wrap_agged_manager(values))._mgr if options.get("name") == "quantile" else values


def decimals_as_floats(rows: Any) -> Any:
    if rows.ndim == 1:
        return rows.astype(float) if holds_decimals(rows) else rows
    return rows.astype({name: float for name, column in rows.items() if holds_decimals(column)})


def round_frame(method: Method, frame: Any, /, decimals: Any = 0, *rest: Any, **options: Any) -> Any:
    rounded = method(frame, decimals, *rest, **options)
    for place, (name, column) in enumerate(frame.items()):
        places = decimals.get(name) if isinstance(decimals, Mapping | pd.Series) else decimals
        if places is not None and sort_of(column) == "decimals" and holds_decimals(column):
            rounded.isetitem(place, column.map(partial(round_as_sql, places=int(places)), na_action="ignore"))
    return rounded


def numeric_columns(method: Method, blocks: Any) -> Any:
    """What `numeric_only` keeps, in frames and in groups."""
    columns = [blocks.iget(place) for place in range(len(blocks.items))]
    kept = [place for place, column in enumerate(columns) if holds_decimals(column.array)]
    if not kept:
        return method(blocks)
    kept += [place for place, column in enumerate(columns) if column.blocks[0].is_numeric]
    return blocks.take(np.array(sorted(kept), np.intp), axis=0)


def numeric_column(method: Method, column: Any, /, *rest: Any, numeric_only: bool = False, **options: Any) -> Any:
    is_refused = numeric_only and not holds_decimals(column.obj if isinstance(column, SeriesGroupBy) else column)
    return method(column, *rest, numeric_only=is_refused, **options)


def select_dtypes(method: Method, frame: Any, include: Any = None, exclude: Any = None) -> Any:
    """Decimals count as numbers where the selection speaks of numbers, and else as objects."""
    named = [kind for kinds in (include, exclude) for kind in (kinds if pd.api.types.is_list_like(kinds) else [kinds])]
    if not any(kind is np.number or (isinstance(kind, str) and kind == "number") for kind in named):
        return method(frame, include, exclude)
    stand_in = frame.iloc[:0].set_axis(range(frame.shape[1]), axis=1)
    decimals = {place: float for place, (_, column) in enumerate(frame.items()) if holds_decimals(column)}
    return frame.iloc[:, list(method(stand_in.astype(decimals), include, exclude).columns)]


def accumulate_decimals(method: Method, values: Any, function: Any, /, *, skipna: bool) -> Any:
    """pandas puts a float in place of a NULL, which would make floats of all later decimals."""
    if not (skipna and values.dtype == object and function in (np.cumsum, np.cumprod)):
        return method(values, function, skipna=skipna)
    is_null = pd.isna(values)
    totals = method(np.where(is_null, int(function is np.cumprod), values), function, skipna=False)
    return np.where(is_null, np.nan, totals)
