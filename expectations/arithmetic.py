"""pandas' operators and methods, for numbers that neither wrap nor round.

Integers and decimals are Python objects in a Series, with NaN for NULL. A float makes a result a float, as in pandas.
"""

import math
import operator
import statistics
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

Operator = Callable[[Any, Any], Any]
UNROUNDED = Context(prec=5_000)
"""The decimal context that these functions need."""
_LARGEST_POWER = 1_024
_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")}
_ARITHMETIC |= {"subtract": operator.sub, "multiply": operator.mul}
_ARITHMETIC |= dict.fromkeys(("div", "divide"), operator.truediv)
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# Decimals are much quicker than fractions, but cannot divide exactly, and round a quotient towards zero.
_CLOSED = (operator.add, operator.sub, operator.mul)
_MOVING = {"fillna", "where", "mask", "shift", "ffill", "bfill", "duplicated", "isna", "isnull", "notna", "notnull"}


def is_number(value: Any) -> bool:
    if not isinstance(value, pd.Series):
        return isinstance(value, Number)
    if value.dtype != object:
        return value.dtype.kind in "biuf"
    return isinstance(next((item for item in value if item is not None and item == item), 0), Number)


def native(value: Any) -> Any:
    """As pandas would hold it, for what has no exact form."""
    if isinstance(value, list):
        return [native(item) for item in value]
    if isinstance(value, pd.Series) and value.dtype == object and is_number(value):
        if pd.api.types.infer_dtype(value) == "boolean" or (len(value) and value.iloc[0] is None):
            return value
        inferred = value.infer_objects()
        return value.astype(float) if inferred.dtype == object else inferred
    return float(value) if isinstance(value, Decimal | Fraction) else value


def calculate(sign: Operator, left: Any, right: Any) -> Any:
    if is_number(left) and is_number(right) and not _has_floats(left, right) and not _are_flags(left, right):
        return _each(partial(_calculate, sign), left, right)
    return sign(native(left), native(right))


def compare(sign: Operator, left: Any, right: Any) -> Any:
    exact_column = any(isinstance(side, pd.Series) and side.dtype.kind != "f" for side in (left, right))
    if exact_column and is_number(left) and is_number(right):
        return _each(partial(_compare, sign), left, right).astype(bool)
    return sign(native(left), native(right))


def is_in(values: Any, members: Any) -> Any:
    members = members if isinstance(members, list | pd.Series) else [members]
    if not is_number(values) or (_has_floats(values) and isinstance(members, list)):
        return native(values).isin(native(members))
    wanted = {_member(item) for item in members if item is not None}
    return pd.Series([_member(item) in wanted for item in values], index=values.index, dtype=bool)


def call(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A method of a Series, or of anything else."""
    if isinstance(owner, pd.Series) and is_number(owner):
        if name in _ARITHMETIC:
            return _with_fill(partial(calculate, _ARITHMETIC[name]), owner, *args, **kwargs)
        if name.startswith("r") and name[1:] in _ARITHMETIC:
            return _with_fill(lambda a, b: calculate(_ARITHMETIC[name[1:]], b, a), owner, *args, **kwargs)
        if name in _COMPARISONS:
            return _with_fill(partial(compare, _COMPARISONS[name]), owner, *args, **kwargs)
        if not _has_floats(owner) and not _are_flags(owner):
            if name in _MOVING:
                return getattr(owner.astype(object), name)(*args, **kwargs)
            if name in _METHODS:
                return _METHODS[name](owner.astype(object), *args, **kwargs)
    return getattr(native(owner), name)(*map(native, args), **{key: native(item) for key, item in kwargs.items()})


def _has_floats(*values: Any) -> bool:
    return any(isinstance(value, pd.Series) and value.dtype.kind == "f" for value in values)


def _are_flags(*values: Any) -> bool:
    return all(isinstance(value, pd.Series) and value.dtype.kind == "b" for value in values)


def _each(function: Operator, *sides: Any) -> Any:
    arrays = (side.astype(object) if isinstance(side, pd.Series) else _python(side) for side in sides)
    return np.frompyfunc(function, 2, 1)(*(np.array(a, dtype=object) if np.isscalar(a) else a for a in arrays))


def _python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _calculate(sign: Operator, a: Any, b: Any) -> Any:
    if a is None or b is None:
        return math.nan
    if not isinstance(a, float) and not isinstance(b, float):
        if sign in _CLOSED and type(a) is not Fraction and type(b) is not Fraction:
            return sign(a, b)
        if sign is not operator.pow or (abs(b) <= _LARGEST_POWER and b == int(b)):
            try:
                result = sign(Fraction(a), Fraction(b))
            except ZeroDivisionError:
                pass
            else:
                return int(result) if result.denominator == 1 else result
    return float(sign(np.float64(a), np.float64(b)))


def _compare(sign: Operator, a: Any, b: Any) -> Any:
    if a is None or b is None or a != a or b != b:
        return sign is operator.ne
    return sign(_member(a), _member(b)) if isinstance(a, float) or isinstance(b, float) else sign(a, b)


def _member(value: Any) -> Any:
    """A float as the number that it stands for, as in `comparing.comparable`: 0.1 is a tenth."""
    value = _python(value)
    if isinstance(value, Fraction) and pow(10, value.denominator.bit_length(), value.denominator):
        # No float or decimal is a third, so the nearest float stands for it.
        value = float(value)
    if not isinstance(value, float):
        return value
    if value != value:
        return None
    return Decimal(value) if value.is_integer() else Decimal(repr(value))


def _with_fill(function: Operator, values: Any, other: Any, fill_value: Any = None) -> Any:
    if fill_value is not None:
        other = other if isinstance(other, pd.Series) else pd.Series(other, index=values.index, dtype=object)
        both = values.isna() & other.isna()
        values, other = (call(side, "mask", side.isna() & ~both, fill_value) for side in (values, other))
    return function(values, other)


def _between(values: Any, left: Any, right: Any, inclusive: str = "both") -> Any:
    if inclusive not in ("both", "left", "right", "neither"):
        raise ValueError("inclusive is one of both, left, right and neither")
    above = compare(operator.ge if inclusive in ("both", "left") else operator.gt, values, left)
    return above & compare(operator.le if inclusive in ("both", "right") else operator.lt, values, right)


def _clip(values: Any, lower: Any = None, upper: Any = None) -> Any:
    for sign, bound in ((operator.lt, lower), (operator.gt, upper)):
        if bound is not None:
            values = values.mask(compare(sign, values, bound), bound)
    return values


def _mapped(function: Callable[[Any], Any], values: Any) -> Any:
    present = values.dropna()
    return pd.Series(list(function(present)), index=present.index, dtype=object).reindex(values.index)


def _figure(function: Callable[[list[Any]], Any], values: Any, skipna: bool = True, empty: float = math.nan) -> Any:
    if not skipna and values.hasnans:
        return math.nan
    return function(present) if (present := values.dropna().tolist()) else empty


def _mean(items: list[Any]) -> Any:
    return _calculate(operator.truediv, reduce(_add, items), len(items))


_add, _multiply = partial(_calculate, operator.add), partial(_calculate, operator.mul)
_METHODS: dict[str, Callable[..., Any]] = {
    "abs": partial(_mapped, partial(map, abs)),
    "between": _between,
    "clip": _clip,
    "cummax": partial(_mapped, lambda items: accumulate(items, max)),
    "cummin": partial(_mapped, lambda items: accumulate(items, min)),
    "cumprod": partial(_mapped, lambda items: accumulate(items, _multiply)),
    "cumsum": partial(_mapped, lambda items: accumulate(items, _add)),
    "diff": lambda values, periods=1: calculate(operator.sub, values, values.shift(periods)),
    "max": partial(_figure, max),
    "mean": partial(_figure, _mean),
    "median": partial(_figure, lambda items: _mean([statistics.median_low(items), statistics.median_high(items)])),
    "min": partial(_figure, min),
    "prod": partial(_figure, partial(reduce, _multiply), empty=1),
    "round": lambda values, decimals=0: _mapped(lambda items: (round(item, decimals) for item in items), values),
    "sum": partial(_figure, partial(reduce, _add), empty=0),
}
