"""The rules by which pandas does for a column of dates what it does for timestamps."""

from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from partita.transforms.dates import FrameDate

Method = Callable[..., Any]


def with_frame_dates(method: Method, array: Any, /, *rest: Any, **options: Any) -> Any:
    """For the ways in which single dates leave a column."""
    result = method(array, *rest, **options)
    if not _is_date(array.dtype):
        return result
    if isinstance(result, np.ndarray) and result.dtype == object:
        return np.frompyfunc(_as_frame_date, 1, 1)(result)
    return map(_as_frame_date, result) if isinstance(result, Iterator) else _as_frame_date(result)


def _is_date(dtype: object) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_date(dtype.pyarrow_dtype)


def window_times(method: Method, window: Any) -> Any:
    """`rolling` takes dates for timestamps, and then cannot count them or find their unit."""
    if not _is_date(window._on.dtype):
        return method(window)
    return pa.array(window._on.array).cast(pa.timestamp("s")).to_numpy(zero_copy_only=False).view(np.int64)


def window_unit(method: Method, dtype: object) -> Any:
    return "s" if _is_date(dtype) else method(dtype)


def iso_calendar(method: Method, dates: Any) -> Any:
    """pandas gives a NULL date the year, week and day 0."""
    return method(dates).mask(dates._parent.isna().to_numpy()[:, None].repeat(3, axis=1))


def bin_times(method: Method, grouper: Any, /, *rest: Any, **options: Any) -> Any:
    """`resample` and a `Grouper` put only timestamps into bins."""
    rows, times, order = method(grouper, *rest, **options)
    return rows, pd.DatetimeIndex(times) if _is_date(times.dtype) else times, order


def to_period(_: Method, dates: Any, /, *rest: Any, **options: Any) -> Any:
    """Arrow's dates lack it."""
    return dates._parent.astype("datetime64[s]").dt.to_period(*rest, **options)


def _as_frame_date(value: object) -> object:
    return FrameDate.of(value) if type(value) is date else value
