"""The refusal of long ids that a model has computed and then passed through a float.

The result cannot tell them from numbers that are meant as floats. So a model whose result may hold such ids runs once
more, to show whether those values were integers on the way.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from partita.transforms.long_integers import EXACT_INTEGERS, is_rounded, long_values, rounding_error


class _Origins:
    """What each of some doubles has been."""

    def __init__(self, doubles: NDArray[np.float64]) -> None:
        self.doubles = np.unique(doubles)
        self.was_integer, self.was_float = np.zeros((2, len(self.doubles)), bool)
        self.lost = np.zeros(len(self.doubles), object)
        """An integer that is rounded to it, or 0."""

    def note(self, values: object) -> None:
        if isinstance(values, pd.Series):
            values = values.array
        if isinstance(values, pd.api.extensions.ExtensionArray):
            values = values.dropna().to_numpy()
        if not isinstance(values, np.ndarray):
            return
        if values.dtype == object:
            values = np.array([each for each in map(_as_integer, values.flat) if each.bit_length() < 1024], object)
        elif values.dtype.kind not in "iuf" or values.dtype.itemsize < 8:
            return
        values = values[np.abs(values.astype(np.float64)) >= EXACT_INTEGERS]
        values = values[np.isin(values.astype(np.float64), self.doubles)]
        if values.dtype.kind == "f":
            self.was_float[self.places(values)] = True
        else:
            self.was_integer[self.places(values)] = True
            rounded = values[is_rounded(values)]
            self.lost[self.places(rounded)] = rounded

    def places(self, values: NDArray[Any]) -> NDArray[np.intp]:
        return np.searchsorted(self.doubles, values.astype(np.float64))


_ORIGINS: ContextVar[_Origins | None] = ContextVar("origins", default=None)


def _as_integer(value: object) -> int:
    with suppress(ValueError):
        return int(value) if isinstance(value, int | np.integer | str) else 0
    return 0


def note_values(method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """For the functions through which pandas makes or converts a column."""
    result = method(*arguments, **options)
    if origins := _ORIGINS.get():
        for values in (*arguments, result):
            # A new context keeps the model's rules away from this.
            Context().run(origins.note, values)
    return result


def note_mapped(method: Callable[..., Any], values: Any, /, function: Any, *rest: Any, **options: Any) -> Any:
    """`map` and `apply` convert their function's results where no wrapper sees them."""
    if not (origins := _ORIGINS.get()):
        return method(values, function, *rest, **options)
    results = []

    def noting(value: object) -> object:
        results.append(function(value))
        return results[-1]

    mapped = method(values, noting, *rest, **options)
    origins.note(np.fromiter(results, object))
    return mapped


def refuse_computed(
    columns: Iterable[tuple[str, pa.Array]], given: NDArray[np.int64], run_again: Callable[[], object]
) -> None:
    numbers = (
        (name, long_values(each)) for name, each in columns if each.type in (pa.int64(), pa.uint64(), pa.float64())
    )
    suspects = {name: values for name, values in numbers if _may_be_rounded(values, given)}
    if not suspects:
        return
    origins = _Origins(np.concatenate([values.astype(np.float64) for values in suspects.values()]))
    origins.note(given)
    token = _ORIGINS.set(origins)
    try:
        run_again()
    finally:
        _ORIGINS.reset(token)
    for name, values in suspects.items():
        places = origins.places(values)
        was_float = values.dtype.kind == "f" or origins.was_float[places].all()
        if was_float and origins.was_integer[places].all() and (lost := next(filter(None, origins.lost[places]), 0)):
            raise rounding_error(name, lost)


def _may_be_rounded(values: NDArray[Any], given: NDArray[np.int64]) -> bool:
    if values.dtype.kind == "f":
        return bool(len(values) and np.isfinite(values).all())
    return not (is_rounded(values).any() or np.isin(values, given).all())
