"""Ordering decimals that have NULLs among them.

Among objects numpy gives NaN no place. Every comparison with it is false, which also misplaces the values beside it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from partita.transforms.matching import sort_of

Method = Callable[..., Any]
NUMPY_ORDERINGS = ("digitize", "median", "percentile", "quantile", "searchsorted", "sort")


def _has_decimals(values: object) -> bool:
    is_column = isinstance(values, pd.Series | pd.Index | np.ndarray)
    return is_column and getattr(values, "dtype", None) == np.dtype(object) and sort_of(values) == "decimals"


def _has_null_decimals(values: Any) -> bool:
    return _has_decimals(values) and bool(pd.isna(values).any())


def search_sorted(method: Method, edges: Any, /, value: Any, *rest: Any, **options: Any) -> Any:
    """NULL comes last. `pd.cut` and `pd.qcut` find their bins with this."""
    if not _has_null_decimals(value):
        return method(edges, value, *rest, **options)
    places, is_present = np.full(len(value), len(edges), np.intp), np.asarray(pd.notna(value))
    places[is_present] = method(edges, value[is_present], *rest, **options)
    return places


def order_as_floats(function: Method, /, *arguments: Any, **options: Any) -> Any:
    if not any(map(_has_null_decimals, (*arguments, *options.values()))):
        return function(*arguments, **options)
    return function(*map(_as_floats, arguments), **{name: _as_floats(each) for name, each in options.items()})


def _as_floats(values: Any) -> Any:
    column = np.array(values) if isinstance(values, list | tuple) else values
    return column.astype(float) if _has_decimals(column) else values


def pick_extreme(method: Method, column: Any, /, ufunc: Any, how: str, *inputs: Any, **options: Any) -> Any:
    """As with floats, `maximum` and `minimum` give NULL if either side is, and `fmax` and `fmin` the other side."""
    result = method(column, ufunc, how, *inputs, **options)
    if (
        how != "__call__"
        or ufunc not in (np.maximum, np.minimum, np.fmax, np.fmin)
        or not isinstance(result, pd.Series)
    ):
        return result
    if result.dtype != object or not any(map(_has_decimals, inputs)):
        return result
    one, other = (pd.Series(each, index=result.index, dtype=object) for each in inputs)
    if ufunc in (np.fmax, np.fmin):
        return result.mask(one.isna(), other).mask(other.isna(), one)
    return result.mask(one.isna() | other.isna())
