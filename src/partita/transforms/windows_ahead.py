"""What a trial's windows ran over, which shows where a later period's rows join them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from partita.transforms.matching import sort_of

_Pairs = list[NDArray[np.uint64]]
_LABELLED = (False, True)


class WindowsAhead:
    def __init__(self, step: int) -> None:
        self.step = step
        """Which windows it is for: -1 for those that read the rows below, 1 for those that read the rows above."""
        self._groups: set[int] = set()
        self._rows = 0
        self._is_sorted_by_value = True
        self._read: dict[bool, _Pairs] = {each: [] for each in _LABELLED}
        """A hash of each row with that of a neighbour that it reads, by whether their labels count."""
        self._unread: dict[bool, _Pairs] = {each: [] for each in _LABELLED}

    def note(self, values: Any, groups: Any, is_centred: bool) -> None:
        self._rows += len(values)
        self._is_sorted_by_value &= not is_centred and _is_ranked(values, groups)
        texts = values.astype(str)
        for is_labelled in _LABELLED:
            hashes = pd.util.hash_pandas_object(texts, index=is_labelled)
            grouped = hashes.groupby(groups)
            if not is_labelled:
                self._groups.update(grouped.sum())
            for step, pairs in (self.step, self._read), (-self.step, self._read if is_centred else self._unread):
                neighbours = grouped.shift(step, fill_value=0).to_numpy(np.uint64)
                pairs[is_labelled].append(np.bitwise_xor(hashes.to_numpy(np.uint64), pd.util.hash_array(neighbours)))

    def are_clear_of(self, longer: "WindowsAhead") -> bool:
        """Whether the rows that `longer` adds form groups of their own, or lie on the side that is not read.

        Equal values look alike in either order, and their labels may tell them apart.
        """
        return bool(self._groups and self._groups <= longer._groups) or any(
            _is_within(self._read[each], longer._read[each])
            and not _is_within(self._unread[each], longer._unread[each])
            for each in _LABELLED
        )

    def read_rows_of(self, longer: "WindowsAhead") -> bool | None:
        """Whether the rows that `longer` adds become the neighbours that are read. None if the values do not show."""
        if not _is_within(self._read[False], longer._read[False]):
            return self._rows < longer._rows
        return None if _is_within(self._unread[False], longer._unread[False]) else False

    def are_ranking_like(self, longer: "WindowsAhead") -> bool:
        """Whether they run down totals, which later rows change without becoming any row's next."""
        return 0 < self._rows == longer._rows and self._is_sorted_by_value and longer._is_sorted_by_value


def _is_within(pairs: _Pairs, others: _Pairs) -> bool:
    counts, most = (
        pd.Series(np.concatenate([np.zeros(0, np.uint64), *each])).value_counts() for each in (pairs, others)
    )
    return bool((counts <= most.reindex(counts.index, fill_value=0)).all())


def _is_ranked(values: Any, groups: Any) -> bool:
    """A running total over a calendar is in order too."""
    levels = map(values.index.get_level_values, range(values.index.nlevels))
    is_dated = any(sort_of(each) in ("dates", "timestamps") for each in levels)
    with suppress(TypeError, ValueError):
        if isinstance(values, pd.Series) and not is_dated and values.notna().all():
            steps = pd.Series(values.to_numpy(np.float64)).groupby(groups).diff()
            return not ((steps > 0).any() and (steps < 0).any())
    return False


WINDOWS_AHEAD: ContextVar[WindowsAhead | None] = ContextVar("windows_ahead", default=None)


@contextmanager
def noting_windows_ahead(step: int) -> Iterator[WindowsAhead]:
    windows = WindowsAhead(step)
    token = WINDOWS_AHEAD.set(windows)
    try:
        yield windows
    finally:
        WINDOWS_AHEAD.reset(token)
