"""The refusal of ids that pandas or numpy has passed through a float, as both do unasked beside a NULL."""

from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partita.core.errors import PartitaError

EXACT_INTEGERS = 2**53
"""A double holds every integer up to this."""
_LONG_DIGITS = r"^-?(\d{16,18}|[1-8]\d{18}|9[01]\d{17})$"
"""All of these fit in 64 bits."""


def find_long_integers(inputs: Iterable[pa.Table], constants: Iterable[object]) -> NDArray[np.int64]:
    """Those that a model is given: in its inputs, also as text, and in its code."""
    columns = [column for rows in inputs for column in rows.columns]
    columns += [_spelt_integers(column) for column in columns if pa.types.is_string(column.type)]
    written = np.array([sign * each for each in constants if _is_long(each) for sign in (1, -1)], np.int64)
    return np.concatenate([written, *(long_values(column) for column in columns if column.type == pa.int64())])


def _spelt_integers(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return texts.filter(pc.match_substring_regex(texts, _LONG_DIGITS)).cast(pa.int64())


def _is_long(value: object) -> TypeGuard[int]:
    return isinstance(value, int | np.int64) and EXACT_INTEGERS < abs(int(value)) < 2**63


def with_exact_integers(mapper: Any) -> Any:
    """For `map`, which gives floats if a key is absent, unless the values can hold a NULL."""
    if isinstance(mapper, pd.Series):
        return mapper.astype("Int64") if mapper.dtype == np.int64 and len(long_values(pa.array(mapper))) else mapper
    if not isinstance(mapper, dict) or hasattr(mapper, "__missing__") or not any(map(_is_long, mapper.values())):
        return mapper
    if not all(each is None or (pd.api.types.is_integer(each) and abs(int(each)) < 2**63) for each in mapper.values()):
        return mapper
    return pd.Series(pd.array(list(mapper.values()), "Int64"), pd.Index(list(mapper), tupleize_cols=False))


def refuse_rounded(columns: Iterable[tuple[str, pa.Array]], given: NDArray[np.int64]) -> None:
    """A column has been a float if each of its long values is a given one as a double, also if it was cast back."""
    if not len(rounded := given[is_rounded(given)]):
        return
    for name, column in columns:
        if column.type not in (pa.int64(), pa.float64()):
            continue
        values = long_values(column)
        if column.type == pa.int64() and is_rounded(values).any():
            continue
        # Some ids are round as they come.
        doubles = np.setdiff1d(values.astype(np.float64), given[~is_rounded(given)].astype(np.float64))
        if len(doubles) and np.isin(doubles, rounded.astype(np.float64)).all():
            raise rounding_error(name, rounded[np.isin(rounded.astype(np.float64), doubles)][0])


def rounding_error(column: str, lost: int) -> PartitaError:
    return PartitaError(
        f"column {column} has {float(lost):.0f} for {lost}, as it has been a float",
        "Beside a NULL, `np.where`, `to_numpy`, `apply` and plain integers give floats: keep the ids `Int64`, "
        "with `.astype('Int64')`, `Series.where` or `merge`. "
        "If a float is meant, declare the column a double under `columns`.",
    )


def long_values(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    values = column.drop_null().to_numpy()
    return np.asarray(values[(values > EXACT_INTEGERS) | (values < -EXACT_INTEGERS)])


def is_rounded(values: NDArray[Any]) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return np.asarray(values.astype(np.float64).astype(values.dtype) != values)
