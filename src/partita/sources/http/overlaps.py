"""Telling pages that overlap from records that merely are equal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from partita.core.errors import PartitaError
from partita.sources.http.pages import Page

_ID_KEYS = frozenset({"id", "_id", "uuid", "guid", "sid", "gid"})


class Overlaps:
    """Keeps eight bytes a record."""

    def __init__(self) -> None:
        self._pages: list[NDArray[np.uint64]] = []
        self._overlapping = 0
        self._has_ids = True
        self._has_equal_records = False
        """Within one page, where paging cannot be the cause."""

    def add(self, page: Page) -> None:
        if not page.records:
            return
        hashes = _shortened(page.hashes)
        first = page.records[0]
        self._has_ids &= isinstance(first, dict) and any(
            key.lower() in _ID_KEYS and first[key] is not None for key in first
        )
        self._has_equal_records |= len(np.unique(hashes)) < len(hashes)
        if self._pages and _starts_with_end_of(hashes, self._pages[-1]):
            self._overlapping += 1
        self._pages.append(hashes)

    def has_all_of(self, page: Page) -> bool:
        return bool(np.isin(_shortened(page.hashes), self._all()).all())

    def check(self, is_count_confirmed: bool) -> None:
        """A count proves nothing of records with ids: under an unstable order, each repeat stands in for a lost one."""
        if self._has_ids and not self._has_equal_records:
            hashes = self._all()
            overlap = len(np.unique(hashes)) < len(hashes)
        else:
            may_be_chance = self._has_equal_records and self._overlapping < len(self._pages) - 1
            overlap = self._overlapping > 0 and not (is_count_confirmed or may_be_chance)
        if overlap:
            raise PartitaError(
                "the pages overlap: a record of one page is on another too",
                "Check that `paging` names a page number or a cursor, and not an offset, and ask for a stable order. "
                "If the API does hold equal records, set `allow_duplicates: true`.",
            )

    def _all(self) -> NDArray[np.uint64]:
        return np.concatenate([_shortened([]), *self._pages])


def _shortened(hashes: Sequence[int]) -> NDArray[np.uint64]:
    return np.array([each % 2**64 for each in hashes], np.uint64)


def _starts_with_end_of(page: NDArray[np.uint64], before: NDArray[np.uint64]) -> bool:
    starts = np.flatnonzero(before == page[0])
    return any(np.array_equal(before[start:][: len(page)], page[: len(before) - start]) for start in starts)
