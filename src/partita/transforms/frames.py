"""Between Arrow and pandas, with no value passing through a float."""

from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.transforms.decimals import QUOTIENT_PLACES, FrameDecimal, decimal_array

_NAN_MARK = 1 << 50
"""pandas takes every NaN for NULL. This spare bit marks a stored NaN, and survives copies, casts and arithmetic."""
_MARKED_NAN = np.uint64(0x7FF8 << 48 | _NAN_MARK).view(np.float64)


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """A frame that shares nothing with any other, so a model may change it."""
    return pd.DataFrame({name: _to_series(rows[name]) for name in rows.column_names}, copy=True)


def _to_series(values: pa.ChunkedArray) -> Any:
    kind, types = values.type, pa.types
    if kind == pa.uint64():
        return values.to_pandas(types_mapper=lambda _: pd.UInt64Dtype())
    # Narrow integers would wrap round in arithmetic. A sum of integers is stored as decimal(38,0).
    if types.is_integer(kind) or kind == pa.decimal128(38, 0):
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64()).to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    if types.is_decimal(kind):
        texts = values.cast(pa.string()).to_pylist()
        return pd.Series([float("nan") if text is None else FrameDecimal(text) for text in texts], dtype=object)
    if types.is_boolean(kind):
        return values.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    if types.is_interval(kind):
        return _to_durations(values)
    if types.is_floating(kind):
        floats = values.to_numpy().copy()
        floats[pc.is_nan(values).fill_null(False).to_numpy()] = _MARKED_NAN
        return pd.Series(floats)
    if types.is_string(kind) or types.is_timestamp(kind) or types.is_null(kind):
        return values.to_pandas()
    return values.to_pandas(types_mapper=pd.ArrowDtype)


def _to_durations(intervals: pa.ChunkedArray) -> Any:
    spans = intervals.to_pylist()
    if any(span and span.months for span in spans):
        return intervals.to_pandas()
    lengths = [span and timedelta(span.days, microseconds=span.nanoseconds // 1000) for span in spans]
    return pa.array(lengths, pa.duration("us")).to_pandas()


def from_frame(frame: object, input_places: int) -> list[tuple[str, pa.Array]]:
    """The named columns of a model's result. `input_places` is the most decimal places that any input has."""
    if not isinstance(frame, pd.DataFrame):
        raise PartitaError(
            f"the model returned {type(frame).__name__}, not a pandas DataFrame",
            "End it with `return frame`; a Series becomes a frame with `.reset_index()`.",
        )
    if frame.columns.nlevels > 1:
        raise PartitaError(
            "the frame's columns have several levels", "Give each one name, as in `.agg(total=('amount', 'sum'))`."
        )
    columns = [*_index_columns(frame), *frame.items()]
    if not columns:
        raise PartitaError("the frame has no columns", "For no rows, return `pd.DataFrame(columns=[...])`.")
    return [(str(name), _to_array(str(name), values, max(QUOTIENT_PLACES, input_places))) for name, values in columns]


def _index_columns(frame: pd.DataFrame) -> list[tuple[Any, Any]]:
    """Named levels, such as a groupby's keys. Unnamed integers are row numbers."""
    columns = []
    for place, name in enumerate(frame.index.names):
        level = pd.Series(frame.index.get_level_values(place))
        if name is not None:
            if name not in frame.columns or not level.equals(frame[name].reset_index(drop=True)):
                columns.append((name, level))
        elif len(level) and not pd.api.types.is_integer_dtype(level):
            raise PartitaError(
                f"the frame's index has no name, but holds values such as {level.iloc[0]}",
                "Keep it with `.rename_axis('name')`, or drop it with `.reset_index(drop=True)`.",
            )
    return columns


def _to_array(name: str, values: Any, most_places: int) -> pa.Array:
    try:
        return _plain(_convert(values, most_places))
    except (pa.ArrowException, PartitaError, OverflowError, TypeError, ValueError) as error:
        raise PartitaError(
            f"column {name} cannot be stored: {error}", "Give its values one type, with `.astype` or `.round`."
        ) from None


def _convert(values: Any, most_places: int) -> pa.Array:
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    kind = values.dtype.categories.dtype if is_categorical else values.dtype
    if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
        # Labels first: beside a NULL, pandas would print (0, 1] as (0.0, 1.0].
        values = values.cat.rename_categories(str) if is_categorical else values
        return pa.array([None if item is None else str(item) for item in _with_none(values)], pa.string())
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "f":
        floats = values.to_numpy()
        is_unmarked = floats.astype(np.float64).view(np.uint64) & _NAN_MARK == 0
        return pa.array(floats, mask=np.isnan(floats) & is_unmarked)
    if not pd.api.types.is_object_dtype(kind):
        return pa.array(values, from_pandas=True)
    items = _with_none(values)
    present = [item for item in items if item is not None]
    if any(map(_needs_decimal, present)) and all(isinstance(item, Decimal | Real) for item in present):
        numbers = [item if item is None or isinstance(item, Decimal) else Decimal(str(item)) for item in items]
        return decimal_array(numbers, most_places)
    if len({getattr(item, "tzinfo", "none at all") is None for item in present}) > 1:
        # Arrow would take the plain times for UTC, or cut times down to dates.
        raise PartitaError("it mixes times with dates, or with times that have a zone")
    return pa.array(items, from_pandas=True)


def _with_none(values: Any) -> list[Any]:
    return [None if absent else item for item, absent in zip(values.tolist(), values.isna().tolist(), strict=True)]


def _needs_decimal(item: object) -> bool:
    return isinstance(item, Decimal) or (isinstance(item, int) and item.bit_length() > 63)


def _plain(values: pa.Array) -> pa.Array:
    """One type for what pandas holds in several ways, so that days agree."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_timestamp(values.type):
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.timestamp("us", values.type.tz))
    return values
