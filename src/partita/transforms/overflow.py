"""Rules for pandas' integer columns, which wrap around where SQL fails. The same sum in doubles shows it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_GROWING = frozenset({"add", "radd", "sub", "rsub", "mul", "rmul", "pow", "rpow", "sum", "prod", "cumsum", "cumprod"})


def checked_arithmetic(method: Callable[..., Any], array: Any, /, other: Any, op: Any) -> Any:
    return _checked(op.__name__, array, lambda values: method(values, other, op))


def checked_reduction(method: Callable[..., Any], array: Any, /, name: str, **options: Any) -> Any:
    return _checked(name, array, lambda values: method(values, name, **options))


def checked_grouping(method: Callable[..., Any], array: Any, /, *, how: str, **options: Any) -> Any:
    return _checked(how, array, lambda values: method(values, how=how, **options))


def _checked(name: str, array: Any, compute: Callable[[Any], Any]) -> Any:
    result = compute(array)
    dtype = getattr(result, "dtype", None)
    if name not in _GROWING or array.dtype.kind not in "iu" or dtype is None or dtype.kind not in "iu":
        return result
    with np.errstate(all="ignore"):
        errors = np.abs(_doubles(compute(array.astype("Float64"))) - _doubles(result))
    if (errors > 2.0 ** (8 * dtype.itemsize - 1)).any():
        raise OverflowError(f"the result does not fit in {dtype}. Use `.astype(object)` to stay exact, or a float")
    return result


def _doubles(values: Any) -> Any:
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(values, np.float64)
