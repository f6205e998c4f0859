"""Subtotals that leave a column empty or fill it with `NULL` or `All`, as ROLLUP, pivots and hand-made sheets do.

Such gaps are common in data, so the rows that have one must add up their groups beyond chance."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.sources.formats.breakdowns import summing_kinds
from partita.sources.formats.grids import Grid
from partita.sources.formats.subtotals import Figures, Numbers, numbers_of, summing_lines
from partita.sources.formats.unlabelled_totals import has_own_id

_WORDS = ("null", "\\N", "all", "(all)", "total", "totals", "total:", "subtotal", "sum", "net", "summe", "gesamt")
_GAPS = pa.array([None, *{form for word in _WORDS for form in (word, word.upper(), word.title())}], pa.string())
_MOST_COLUMNS = 8
_NEIGHBOURS = 200
_TELLING_ODDS = 1_000


class Rollups:
    def __init__(self, read: Callable[[], Iterable[Grid]], figures_of: Figures) -> None:
        self._read, self._figures_of = read, figures_of
        self._judged, self._lines = set[int](), set[int]()

    def find(self, grid: Grid, labels: Sequence[int]) -> Iterator[int]:
        """`labels` are the places of the columns that are not declared as numbers. Each is judged at its first gap."""

        @cache
        def numbers_from(start: int) -> Numbers:
            near = grid.slice(start, min(len(grid.lines), start + 3 * _NEIGHBOURS))
            return numbers_of(near, self._figures_of(near))[:, 1:]

        for place in (place for place in labels[:_MOST_COLUMNS] if place not in self._judged):
            if not len(gaps := _gaps(place, grid)):
                continue
            self._judged.add(place)
            start = max(0, gaps[0] // _NEIGHBOURS - 1) * _NEIGHBOURS
            near = [gap - start for gap in gaps[: 3 * _NEIGHBOURS] if gap - start < 3 * _NEIGHBOURS]
            may_sum = len(gaps) < len(grid.lines) - 1 and not _is_a_record(grid, gaps, labels)
            if may_sum and _stand_out(numbers_from(start), near):
                self._lines |= summing_lines(self._read(), partial(_gaps, place), self._figures_of, _TELLING_ODDS)
            # GROUPING SETS may put them all below the table.
            if may_sum and len(gaps) > 1 and gaps[0] == len(grid.lines) - len(gaps):
                self._lines |= {grid.lines[at] for at in summing_kinds(self._read, grid, gaps, self._figures_of)}
        return (index for index, line in enumerate(grid.lines if self._lines else ()) if line in self._lines)


def _gaps(place: int, grid: Grid) -> list[int]:
    indices: list[int] = pc.indices_nonzero(pc.is_in(grid.cells[place], _GAPS)).to_pylist()
    return indices


def _is_a_record(grid: Grid, gaps: Sequence[int], labels: Sequence[int]) -> bool:
    """Whether the first has an id of its own, or a word that no full row has, as a payment under its charges does."""
    row = grid.row(gaps[0])
    words = (at for at in labels if any(map(str.isalpha, row[at])) and row[at].lower() not in map(str.lower, _WORDS))
    alike = (pc.equal(grid.cells[at], grid.cells[at][gaps[0]]) for at in words)
    return has_own_id(grid, gaps[0]) or any(each.true_count == each.take(gaps).true_count for each in alike)


def _stand_out(numbers: Numbers, gaps: Sequence[int]) -> bool:
    """Whether most are as large as the rows above or below them together. Only that is worth a second pass."""
    edges = [-1, *gaps, len(numbers)]
    groups = [numbers[edges[at] + 1 : edges[at + 1]] for at in range(len(edges) - 1)]
    sums, is_filled = abs(np.array([group.sum(axis=0) for group in groups])), np.array(list(map(len, groups))) > 0
    figures = abs(numbers[list(gaps)])
    for side in (slice(None, -1), slice(1, None)):
        is_large = ((figures >= 0.99 * sums[side]) & (figures > 0))[is_filled[side]]
        if len(is_large) and (is_large.mean(axis=0) > 0.7).any():
            return True
    return False
