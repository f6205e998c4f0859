"""Values of two sorts that SQL would match and pandas would not: decimals and floats; dates, timestamps and text."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from partita.transforms.dates import midnight, read_date

Sort = Literal["decimals", "floats", "dates", "timestamps", "text", ""]
_SORTS: dict[Sort, type | tuple[type, ...]] = {
    "decimals": Decimal,
    "floats": (float, np.floating),
    "timestamps": (datetime, np.datetime64),
    "dates": date,
    "text": str,
}
_MISMATCHES = {
    ("decimals", "floats"): "Give both one type, with `.astype(float)` or `Decimal(str(value))`.",
    ("dates", "text"): "Give both one type, with `pd.to_datetime`.",
    ("dates", "timestamps"): "Give both one type, with `pd.to_datetime`.",
}


def sort_of_value(value: object) -> Sort:
    if not pd.api.types.is_scalar(value) or pd.isna(value):
        return ""
    return next((sort for sort, types in _SORTS.items() if isinstance(value, types)), "")


def sort_of(values: Any) -> Sort:
    """Of a column, an index or an array. No sort if it has no values, or numbers that are whole."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return sort_of(values.dtype.categories)
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_date(values.dtype.pyarrow_dtype):
        return "dates"
    if values.dtype.kind in "iub" or values.ndim != 1:
        return ""
    # `fillna(0)` puts integers among decimals.
    present = (value for value in values if not isinstance(value, int) and value is not None)
    return next((sort_of_value(value) for value in present if _is_present(value)), "")


def _is_present(value: Any) -> bool:
    return not pd.api.types.is_scalar(value) or not pd.isna(value)


def holds_decimals(column: Any) -> bool:
    """A column of objects with no values counts, so that an empty day has the columns of the others."""
    return bool(column.dtype == object) and (
        pd.isna(column).all() or (sort_of(column) == "decimals" and all(map(_is_number, column)))
    )


def _is_number(value: object) -> bool:
    return isinstance(value, Decimal | int | float) or not _is_present(value)


def as_sort_of(column: Any, values: Iterable[Any]) -> list[Any]:
    """Each value as the column would hold it. A float is the decimal that was typed: 9.99, not 9.9900000000000002."""
    sort, zone = sort_of(column), getattr(column.dtype, "tz", None)
    if sort == "dates" and not isinstance(column.dtype, pd.ArrowDtype) and any(isinstance(own, str) for own in column):
        # Labels among the dates, such as a pivot table's "All".
        return list(values)
    return [_convert(value, sort, zone) for value in values] if sort else list(values)


def _convert(value: Any, sort: Sort, zone: Any) -> Any:
    match sort_of_value(value), sort:
        case "floats", "decimals":
            return Decimal(str(value))
        case "decimals", "floats":
            return float(value)
        case "text", "dates":
            return read_date(value)
        case "timestamps", "dates" if (moment := pd.Timestamp(value)) == moment.normalize():
            return moment.date()
        case "dates", "timestamps":
            return midnight(value, zone)
        case "text", "timestamps":
            moment = pd.Timestamp(value)
            return moment if moment.tzinfo else moment.tz_localize(zone)
        case "dates", "text":
            return value.isoformat()
    return value


def comparable(column: Any, other: Any) -> tuple[Any, Any]:
    """The two sides of a comparison, as one sort if either has dates."""
    is_column = isinstance(other, pd.Series | pd.Index | np.ndarray | pd.api.extensions.ExtensionArray)
    theirs = sort_of(other) if is_column else sort_of_value(other)
    if theirs not in ("dates", "timestamps", "text"):
        return column, other
    sorts = {sort_of(column), theirs}
    if sorts not in ({"dates", "text"}, {"dates", "timestamps"}):
        return column, other
    if sorts == {"dates", "text"} and not is_column:
        return column, as_sort_of(column, [other])[0]
    zones = [
        getattr(side, "tzinfo", None) or getattr(getattr(side, "dtype", 0), "tz", None) for side in (column, other)
    ]
    left, right = (_as_timestamps(side, zones[0] or zones[1]) for side in (column, other))
    return left, right


def _as_timestamps(side: Any, zone: Any) -> Any:
    if pd.api.types.is_scalar(side):
        return midnight(side, zone) if sort_of_value(side) == "dates" else side
    if sort_of(side) == "timestamps":
        return side
    moments = pd.DatetimeIndex(pd.to_datetime(np.asarray(side, dtype=object), format="ISO8601"))
    moments = moments.tz_localize(zone, ambiguous=np.ones(len(side), bool), nonexistent="shift_forward")
    # Arrow's type, so that a NULL date still compares as NULL.
    is_arrow = isinstance(side.dtype, pd.ArrowDtype)
    values = pd.arrays.ArrowExtensionArray(pa.array(moments)) if is_arrow else moments
    return pd.Series(values, side.index, name=side.name) if isinstance(side, pd.Series) else pd.Index(values)


def refuse_mismatch(left: Any, right: Any) -> None:
    """For the keys of a join."""
    if isinstance(left, pd.MultiIndex) or isinstance(right, pd.MultiIndex):
        for name in set(left.names) & set(right.names) - {None}:
            refuse_mismatch(left.get_level_values(name), right.get_level_values(name))
        return
    sorts = {sort_of(left), sort_of(right)}
    for (one, other), remedy in _MISMATCHES.items():
        if sorts == {one, other} and not any(map(_has_whole_floats, (left, right))):
            raise TypeError(f"{one} never match {other} as keys. {remedy}")


def _has_whole_floats(keys: Any) -> bool:
    """These do match decimals."""
    return sort_of(keys) == "floats" and all(not _is_present(key) or float(key).is_integer() for key in keys)
