"""Whether one file holds another's rows, told from a hash of each row."""

from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

LABEL_START, LABEL_END = "\x1e", "\x1f"
"""Around each column's name in the text that a row is compared by."""
_PROBES = 16
NEARLY_ALL = 0.9
TELLING_ROWS = 10


def hashes_of(db: duckdb.DuckDBPyConnection, columns: Sequence[Any]) -> Hashes:
    """In the rows' order."""
    named = {f"c{number}": column for number, column in enumerate(columns)}
    rows = db.from_arrow(pa.table(named | {"place": np.arange(len(columns[0]))}))
    found = rows.select(f"place, hash({', '.join(named)}) AS hash").fetchnumpy()
    hashes = np.empty(len(columns[0]), np.uint64)
    hashes[np.asarray(found["place"])] = found["hash"]
    return hashes


def likely_pairs(files: Sequence[Hashes]) -> Iterator[tuple[int, int]]:
    """The places of a file and of one no longer, much of whose sample is in it."""
    distinct = [np.unique(hashes) for hashes in files]
    probes = np.stack([np.resize(hashes[:_PROBES], _PROBES) for hashes in distinct])
    for outer, hashes in enumerate(distinct):
        is_found = hashes.take(hashes.searchsorted(probes), mode="clip") == probes
        for inner in np.flatnonzero(is_found.mean(axis=1) >= 0.5).tolist():
            if (len(files[inner]), inner) < (len(files[outer]), outer):
                yield outer, inner


def share_held(outer: Hashes, inner: Hashes) -> float:
    """How much of `inner` is in `outer`; 0 unless that is nearly all of it, and more than chance would give."""
    values, counts = np.unique(outer, return_counts=True)
    wanted, wanted_counts = np.unique(inner, return_counts=True)
    if len(wanted) >= TELLING_ROWS and any(
        np.array_equal(end, inner) for end in (outer[: len(inner)], outer[-len(inner) :])
    ):
        return 1
    # Rows that often repeat within a file, as sales with no id or time do, repeat between files too.
    if len(values) < NEARLY_ALL * len(outer):
        return 0
    _, here, there = np.intersect1d(values, wanted, assume_unique=True, return_indices=True)
    share = int(np.minimum(counts[here], wanted_counts[there]).sum()) / len(inner)
    return share if share >= NEARLY_ALL else 0
