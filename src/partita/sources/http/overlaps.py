"""Telling pages that overlap from records that merely are equal."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.core.errors import PartitaError
from partita.sources.http.pages import Page

_ID_KEYS = frozenset({"id", "_id", "uuid", "guid", "sid", "gid"})
_NAMED_ID = re.compile(r"(?i:[_ -](?:id|uuid|guid|number|no))$|[a-z](?:Id|ID|Uuid|Guid|Number|No)$")
"""Such as `order_id`, which may be the record's own or that of something it refers to."""
_ID_SCOPES = frozenset({"type", "kind", "version", "revision"})

Hashes = NDArray[np.uint64]


class Overlaps:
    """Keeps sixteen bytes a record."""

    def __init__(self) -> None:
        self._pages: list[Hashes] = []
        self._overlapping = 0
        self._has_ids = True
        self._has_equal_records = False
        """Within one page, where paging cannot be the cause."""
        self._keys: list[Hashes] = []
        self._has_keys = True
        """Whether the fields named like ids tell apart the records of each page."""
        self._has_shifted_keys = False
        self._key_names: list[str] = []

    def add(self, page: Page) -> None:
        if not page.records:
            return
        hashes = shortened(page.hashes)
        records = list(map(_unwrapped, page.records))
        first = records[0]
        self._has_ids &= isinstance(first, dict) and any(
            key.lower() in _ID_KEYS and first[key] is not None for key in first
        )
        self._has_equal_records |= _has_repeats(hashes)
        if self._pages and _starts_with_end_of(hashes, self._pages[-1]):
            self._overlapping += 1
        self._pages.append(hashes)
        if self._has_keys:
            self._add_keys(records)

    def _add_keys(self, records: list[Any]) -> None:
        fields = sorted(records[0]) if all(isinstance(record, dict) for record in records) else []
        ids = [name for name in fields if name.lower() in _ID_KEYS or _NAMED_ID.search(name)]
        names = ids + [name for name in fields if name.lower() in _ID_SCOPES]
        self._key_names = names
        keys = self._keys_of(records)
        self._has_keys = any(records[0][name] is not None for name in ids) and not _has_repeats(keys)
        # A page with the very same keys may be another day's readings of the same things.
        if self._keys and not np.array_equal(keys[: len(self._keys[-1])], self._keys[-1]):
            self._has_shifted_keys |= _starts_with_end_of(keys, self._keys[-1])
        self._keys.append(keys)

    def _keys_of(self, records: list[Any]) -> Hashes:
        return shortened([hash(repr([record.get(name) for name in self._key_names])) for record in records])

    def has_all_of(self, page: Page) -> bool:
        return bool(np.isin(shortened(page.hashes), self._all()).all()) or self._has_ids_of(page)

    def starts_as_first(self, page: Page) -> bool:
        if not (page.records and self._pages):
            return False
        record = _unwrapped(page.records[0])
        has_key = self._has_keys and isinstance(record, dict) and self._keys_of([record])[0] == self._keys[0][0]
        return bool(has_key or shortened(page.hashes[:1])[0] == self._pages[0][0])

    def _has_ids_of(self, page: Page) -> bool:
        """A record may differ each time that it is served, as by a signed link."""
        records = list(map(_unwrapped, page.records))
        if not (self._keys and self._has_ids and self._has_keys and all(isinstance(each, dict) for each in records)):
            return False
        read, keys = np.concatenate(self._keys), self._keys_of(records)
        # Pages that all have the same ids may be other readings of the same things.
        return not _has_repeats(read) and len(keys) < len(read) and bool(np.isin(keys, read).all())

    def check(self, is_count_confirmed: bool) -> None:
        """A count proves nothing of records with ids: under an unstable order, each repeat stands in for a lost one."""
        if self._has_ids and self._has_keys:
            overlap = _has_repeats(np.concatenate([shortened([]), *self._keys]))
        elif self._has_keys or (self._has_ids and not self._has_equal_records):
            overlap = _has_repeats(self._all()) or (self._has_keys and self._has_shifted_keys)
        else:
            may_be_chance = self._has_equal_records and self._overlapping < len(self._pages) - 1
            overlap = self._overlapping > 0 and not (is_count_confirmed or may_be_chance)
        if overlap:
            raise PartitaError(
                "the pages overlap: a record of one page is on another too",
                "Check whether the parameter in `paging` is a `page` number or an `offset`, "
                "and ask for a stable order. If the API does repeat records or ids, set `allow_duplicates: true`.",
            )

    def _all(self) -> Hashes:
        return np.concatenate([shortened([]), *self._pages])


def trial_steps(page_size: int) -> tuple[int, int]:
    """How far past the first offset to ask, to see that it counts records and not pages.

    An API that counts pages from 1 may take 0 for 1. The second step is for that, and falls on no page that was read.
    """
    return 1, 3 if page_size == 2 else 2


def _unwrapped(record: Any) -> Any:
    """The fields of `{"order": {...}}`, or of a GraphQL edge's node."""
    if not isinstance(record, dict) or len(record) > 2:
        return record
    inner = [value for key, value in record.items() if key != "cursor"]
    return inner[0] if len(inner) == 1 and isinstance(inner[0], dict) else record


def _has_repeats(hashes: Hashes) -> bool:
    return len(np.unique(hashes)) < len(hashes)


def shortened(hashes: Sequence[int]) -> Hashes:
    return np.array([each % 2**64 for each in hashes], np.uint64)


def _starts_with_end_of(page: Hashes, before: Hashes) -> bool:
    starts = np.flatnonzero(before == page[0])
    return any(np.array_equal(before[start:][: len(page)], page[: len(before) - start]) for start in starts)
