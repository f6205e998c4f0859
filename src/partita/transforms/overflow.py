"""Rules for pandas' integer columns, which wrap around where SQL fails. The same sum in doubles shows it."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from partita.pipeline.python_loader import is_own_frame

_GROWING = frozenset({"add", "radd", "sub", "rsub", "mul", "rmul", "pow", "rpow", "sum", "prod", "cumsum", "cumprod"})
_DIVIDING = frozenset({"floordiv", "rfloordiv", "mod", "rmod", "divmod", "rdivmod"})


def checked_arithmetic(method: Callable[..., Any], array: Any, /, other: Any, op: Any) -> Any:
    if not isinstance(other, int | float) and array.isna().any():
        # pandas also computes with the number that lies under a NULL, which may overflow a duration.
        array = type(array)(array.to_numpy(array.dtype.numpy_dtype, na_value=1), array.isna())
    result = _checked(op.__name__, array, lambda values: method(values, other, op))
    if op.__name__ in _DIVIDING and result is not NotImplemented:
        _null_where_zero(array if op.__name__.startswith("r") else other, result)
    return result


def _null_where_zero(divisor: Any, result: Any) -> None:
    """pandas mostly gives 0 for `// 0` and `% 0`. An error would refuse a model that masks those rows later."""
    for part in result if isinstance(result, tuple) else [result]:
        if isinstance(part, pd.arrays.IntegerArray | pd.arrays.FloatingArray) and divisor is not pd.NA:
            part[np.broadcast_to(_doubles(divisor) == 0, part.shape).copy()] = pd.NA


def checked_reduction(method: Callable[..., Any], array: Any, /, name: str, **options: Any) -> Any:
    return _checked(name, array, lambda values: method(values, name, **options))


def checked_grouping(method: Callable[..., Any], array: Any, /, *, how: str, **options: Any) -> Any:
    return _checked(how, array, lambda values: method(values, how=how, **options))


def checked_numpy_arithmetic(method: Callable[..., Any], left: Any, right: Any, op: Any, **options: Any) -> Any:
    """This and the next three are for columns of numpy's own integers, as `astype(int)` and `size()` make them."""
    return _checked(op.__name__, left, lambda values: method(values, right, op, **options))


def checked_numpy_reduction(method: Callable[..., Any], array: Any, /, **options: Any) -> Any:
    return _checked(method.__name__.removeprefix("nan"), array, lambda values: method(values, **options))


def checked_numpy_accumulation(method: Callable[..., Any], array: Any, function: Any, /, **options: Any) -> Any:
    return _checked(function.__name__, array, lambda values: method(values, function, **options))


def checked_numpy_grouping(
    method: Callable[..., Any], grouper: Any, /, values: Any, how: str, *rest: Any, **options: Any
) -> Any:
    if not isinstance(values, np.ndarray):
        return method(grouper, values, how, *rest, **options)
    return _checked(how, values, lambda each: method(grouper, each, how, *rest, **options))


def checked_square(method: Callable[..., Any], column: Any, /, ufunc: Any, how: str, *rest: Any, **options: Any) -> Any:
    """pandas passes numpy's other arithmetic on to its own operators."""
    if ufunc is np.square and how == "__call__" and not options and column.dtype.kind == "i":
        return column * column
    return method(column, ufunc, how, *rest, **options)


def checked_dot(method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """pandas' `dot` and `@` call it too."""
    if len(arguments) != 2 or options:
        return method(*arguments, **options)
    left, right = arguments
    array = np.asarray(left)
    return _checked("mul", array, lambda values: method(left if values is array else values, right))


def checked_cast(method: Callable[..., Any], array: Any, /, *rest: Any, **options: Any) -> Any:
    """To a narrower integer. Casts to or from an unsigned one are of hashes."""
    result = method(array, *rest, **options)
    is_narrowed = array.dtype.kind == result.dtype.kind == "i" and result.dtype.itemsize < array.dtype.itemsize
    if is_narrowed and (result != array).any():
        raise OverflowError(f"a value does not fit in {result.dtype}. Keep it as {array.dtype}")
    return result


class ScalarOverflows:
    """numpy's log of overflows. It only warns of one in a single number, such as the product of two sums."""

    def write(self, message: str) -> None:
        if "in scalar" in message and is_own_frame(sys._getframe(1)):
            raise OverflowError("the result does not fit in numpy's type. Use `int()` to stay exact")
        warnings.warn(message.removeprefix("Warning: ").strip(), RuntimeWarning, stacklevel=2)


def _checked(name: str, array: Any, compute: Callable[[Any], Any]) -> Any:
    result = compute(array)
    dtype = getattr(result, "dtype", None)
    # numpy's unsigned integers are hashes, which are meant to wrap around.
    kinds, double = ("i", "float64") if isinstance(array, np.ndarray) else ("iu", "Float64")
    if name not in _GROWING or dtype is None or dtype.kind not in kinds or array.dtype.kind not in kinds:
        return result
    with np.errstate(all="ignore"):
        errors = np.abs(_doubles(compute(array.astype(double))) - _doubles(result))
    if (errors > 2.0 ** (8 * dtype.itemsize - 1)).any():
        raise OverflowError(f"the result does not fit in {dtype}. Use `.astype(object)` to stay exact, or a float")
    return result


def _doubles(values: Any) -> Any:
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(values, np.float64)
