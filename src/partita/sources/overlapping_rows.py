"""Whether two files that share some rows are exports of the same records, or agree by chance as two shops' stock does.

Records are told apart by the column with the most values. Where both files have a record, exports agree on the rest of
it, and other files agree only as often as its values are common.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from partita.core.column_names import EVENT_ID, is_event_id
from partita.sources.shared_rows import LABEL_END, LABEL_START, NEARLY_ALL, TELLING_ROWS, Hashes, hashes_of

_TIME = re.compile(r"\d\d:\d\d:\d\d")
_BEYOND_CHANCE = 5
_LEAST_RUN = 3
_LEAST_RARE = 5


class Fields:
    """A hash of each row of a file, and of each of its values."""

    def __init__(self, db: duckdb.DuckDBPyConnection, batches: Iterable[Any] = ()) -> None:
        self._db = db
        self._batches: list[tuple[Hashes, dict[str, Hashes]]] = []
        self.times = set[str]()
        """The columns that hold a time of day."""
        for texts in filter(len, batches):
            self.add(texts)

    def add(self, texts: Any) -> None:
        """A `labelled` text a row."""
        split, columns = pc.split_pattern(texts, LABEL_START), {}
        is_field = pc.match_substring(split.flatten(), LABEL_END)
        if is_field.true_count:
            fields, rows = split.flatten().filter(is_field), pc.list_parent_indices(split).filter(is_field).to_numpy()
            names = pc.list_element(pc.split_pattern(fields, LABEL_END, max_splits=1), 0).dictionary_encode()
            values, codes = hashes_of(self._db, [fields]), names.indices.to_numpy()
            for code, name in enumerate(names.dictionary.to_pylist()):
                own, columns[name] = np.flatnonzero(codes == code), np.zeros(len(texts), np.uint64)
                columns[name][rows[own]] = values[own]
                if _TIME.search(fields[own[0]].as_py()):
                    self.times.add(name)
        self._batches.append((hashes_of(self._db, [texts]), columns))

    @cached_property
    def rows(self) -> Hashes:
        return np.concatenate([rows for rows, _ in self._batches])

    @cached_property
    def columns(self) -> dict[str, Hashes]:
        """A NULL is 0."""
        names = {name for _, columns in self._batches for name in columns}
        return {
            name: np.concatenate([columns.pop(name, np.zeros_like(rows)) for rows, columns in self._batches])
            for name in names
        }

    def records(self, key: str, names: Iterable[str]) -> tuple[Hashes, Hashes, NDArray[np.intp]]:
        """Each value of `key`, with a hash of those columns in its rows, and the place of its first row."""
        keys, places, owners = np.unique(self.columns[key], return_index=True, return_inverse=True)
        sums = np.zeros(len(keys), np.uint64)
        for name in self.columns.keys() & set(names):
            np.add.at(sums, owners, self.columns[name])
        return keys, sums, places


def closest_pairs(files: Sequence[Hashes]) -> Iterator[tuple[int, int]]:
    """The places of each file and of the one that it shares most rows with, the longer first."""
    distinct = [np.unique(hashes) for hashes in files]
    hashes, owners = np.concatenate(distinct), np.repeat(np.arange(len(files)), list(map(len, distinct)))
    order = hashes.argsort(kind="stable")
    hashes, owners = hashes[order], owners[order]
    shared = np.flatnonzero(hashes[1:] == hashes[:-1])
    pairs, counts = np.unique(owners[shared] * len(files) + owners[shared + 1], return_counts=True)
    paired = set[int]()
    for code, _ in Counter(dict(zip(pairs.tolist(), counts.tolist(), strict=True))).most_common():
        inner, outer = sorted(divmod(code, len(files)), key=lambda place: (len(files[place]), place))
        if not paired >= {inner, outer}:
            paired |= {inner, outer}
            yield outer, inner


def event_columns(schema: Any) -> list[str]:
    """A number such as `order_id` and the times beside it, which a correction of the figures leaves alone."""
    ids = [name for name in schema.names if is_event_id(name)]
    times = [field.name for field in schema if pa.types.is_timestamp(field.type)]
    return [*ids, *times] if ids and times else []


def restated_pairs(files: Sequence[Hashes]) -> Iterator[tuple[int, int]]:
    """As `closest_pairs`, for hashes of the `event_columns`, where each file has nearly all of the other's events."""
    for outer, inner in closest_pairs(files):
        one, other = np.unique(files[outer]), np.unique(files[inner])
        shared = len(np.intersect1d(one, other, assume_unique=True))
        if shared >= max(TELLING_ROWS, NEARLY_ALL * len(one), NEARLY_ALL * len(other)):
            yield outer, inner


def overlap(one: Fields, other: Fields) -> bool:
    if not (names := sorted(one.columns.keys() & other.columns.keys())):
        return False
    key = max(names, key=lambda name: _as_key(name, one, other))
    if _are_same_records(key, names, one, other):
        return True
    every = sorted({*one.columns, *other.columns})
    (keys, sums, places), (other_keys, other_sums, other_places) = one.records(key, every), other.records(key, every)
    _, here, there = np.intersect1d(keys, other_keys, assume_unique=True, return_indices=True)
    is_same = sums[here] == other_sums[there]
    if is_same.sum() <= _BEYOND_CHANCE * _shared_by_chance(one.rows, other.rows):
        return False
    if is_same.all():
        return _are_enough(key, one, _ranks(places)[here], _ranks(other_places)[there], (len(keys), len(other_keys)))
    # Some were corrected, or the files are of different things.
    differing = [
        name for name in every if (one.records(key, [name])[1][here] != other.records(key, [name])[1][there]).any()
    ]
    _, owners, counts = np.unique(one.records(key, differing)[1], return_inverse=True, return_counts=True)
    would_differ = 1 - ((counts / len(keys)) ** 2).sum()
    if is_same.mean() >= NEARLY_ALL and 1 - is_same.mean() <= would_differ / _BEYOND_CHANCE:
        return bool(is_same.sum() >= TELLING_ROWS)
    # A value that no other record has is no chance match.
    rare = is_same[(counts[owners] == 1)[here]]
    least = 2 if EVENT_ID.fullmatch(key) and rare.sum() > len(here) / 2 else _LEAST_RARE
    return bool(rare.sum() >= least and rare.mean() >= 0.5 and len(counts) >= len(keys) / 2)


def are_exports_of_one_table(one: Fields, other: Fields) -> bool:
    """As `overlap`, but only by ten records or more, so that it may be asked of whole files that span many periods."""
    names = sorted(one.columns.keys() & other.columns.keys())
    return bool(names) and _are_same_records(max(names, key=lambda name: _as_key(name, one, other)), names, one, other)


def _are_same_records(key: str, names: Sequence[str], one: Fields, other: Fields) -> bool:
    """Whether they agree in all but what an export adds: an unnamed index, a new column, or to events its own time."""
    event = next(filter(EVENT_ID.fullmatch, names), None)
    if not event and one.columns.keys() == other.columns.keys():
        return False
    key = event or key
    varied = [name for name in names if name not in ("", key)]
    if event:
        varied = [name for name in varied if any(np.ptp(each.columns[name]) for each in (one, other))]
    (keys, sums, _), (other_keys, other_sums, _) = one.records(key, varied), other.records(key, varied)
    _, here, there = np.intersect1d(keys, other_keys, assume_unique=True, return_indices=True)
    is_same = sums[here] == other_sums[there]
    return bool(len(np.unique(sums[here][is_same])) >= TELLING_ROWS and is_same.mean() >= NEARLY_ALL)


def _shared_by_chance(*files: Hashes) -> float:
    """Rows that repeat within a file, as sales with no id or time do, repeat as often between files."""
    repeats = sum(
        int((counts * (counts - 1)).sum()) for _, counts in (np.unique(rows, return_counts=True) for rows in files)
    )
    return repeats / max(1, sum(len(rows) * (len(rows) - 1) for rows in files)) * math.prod(map(len, files))


def _as_key(name: str, one: Fields, other: Fields) -> tuple[int, bool]:
    variety = sum(len(np.unique(each.columns[name])) for each in (one, other))
    return variety, name in one.times or name.endswith("id") or bool(EVENT_ID.fullmatch(name))


def _ranks(places: Any) -> Any:
    return places.argsort().argsort()


def _are_enough(key: str, fields: Fields, here: Any, there: Any, sizes: tuple[int, int]) -> bool:
    """Of the shared records, by their places in each file. A few need more than their number to speak for them."""
    is_run = np.ptp(here) == len(here) - 1 and np.ptp(here - there) == 0
    ways = (here, there, sizes[0]), (there, here, sizes[1])
    is_seam = any(ends.max() == size - 1 and starts.min() == 0 for ends, starts, size in ways)
    if key in fields.times and is_run and is_seam:
        return True
    return len(here) >= (2 if EVENT_ID.fullmatch(key) else _LEAST_RUN if is_run else TELLING_ROWS)
