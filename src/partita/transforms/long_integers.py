"""The refusal of ids that pandas or numpy has passed through a float, as both do unasked beside a NULL."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partita.core.errors import PartitaError

_EXACT = 2**53
"""A double holds every integer up to this."""


def find_long_integers(inputs: Iterable[pa.Table]) -> NDArray[np.int64]:
    found = [_long(column) for rows in inputs for column in rows.columns if column.type == pa.int64()]
    return np.concatenate([np.empty(0, np.int64), *found])


def refuse_rounded(columns: Iterable[tuple[str, pa.Array]], given: NDArray[np.int64]) -> None:
    """A column has been a float if each of its long values is an input's as a double, also if it was cast back."""
    if not len(rounded := given[_is_rounded(given)]):
        return
    for name, column in columns:
        if column.type not in (pa.int64(), pa.float64()):
            continue
        values = _long(column)
        if column.type == pa.int64() and _is_rounded(values).any():
            continue
        # Some ids are round as they come.
        doubles = np.setdiff1d(values.astype(np.float64), given[~_is_rounded(given)].astype(np.float64))
        if len(doubles) and np.isin(doubles, rounded.astype(np.float64)).all():
            lost = rounded[np.isin(rounded.astype(np.float64), doubles)]
            raise PartitaError(
                f"column {name} has {float(lost[0]):.0f} for an input's {lost[0]}, as it has been a float",
                "Beside a NULL, `np.where`, `to_numpy` and `map` give floats: use `Series.where` or `merge`. "
                "If a float is meant, declare the column a double under `columns`.",
            )


def _long(column: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    values = column.drop_null().to_numpy()
    return np.asarray(values[(values > _EXACT) | (values < -_EXACT)])


def _is_rounded(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return np.asarray(values.astype(np.float64).astype(np.int64) != values)
