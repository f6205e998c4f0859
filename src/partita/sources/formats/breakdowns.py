"""Totals by kind, such as `Total debits` or `Total EUR`. Each adds up rows that lie all over the table."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import pyarrow.compute as pc

from partita.sources.formats.grids import Grid
from partita.sources.formats.subtotals import Figures, Numbers, digits_of, is_telling, numbers_of
from partita.sources.formats.unlabelled_totals import has_own_id

_MOST_TOTALS = 50
_MOST_LINES_BETWEEN = 2
_MOST_COLUMNS = 12
_MOST_KINDS = 200
_TELLING_ODDS = 100

Sums = dict[Any, Numbers]
"""For each kind, its number of rows and the sum of each column."""


def summing_kinds(
    read: Callable[[], Iterable[Grid]], grid: Grid, suspects: Sequence[int], figures_of: Figures
) -> Iterator[int]:
    """Those of the `suspects` at either end of `grid` that sum the rows of one sign, or with one value in a column."""
    size = len(grid.lines)
    # Among totals there may be other lines, such as a count or a net figure. They are no part of the table either.
    head = _run_from(-1, suspects, 1)
    foot = _run_from(size, suspects[::-1], _MOST_LINES_BETWEEN + 1)
    for block, aside in ((head, range(len(head))), (foot, range(min(foot, default=size), size))):
        if not 0 < len(block) <= _MOST_TOTALS or (size > 1 and any(has_own_id(grid, at) for at in block)):
            continue
        numbers = numbers_of(grid, figures_of(grid))
        own = {index: numbers[index, 1:] for index in block}
        # Prices recur, and so do their multiples.
        usual = set(np.delete(numbers[:, 1:], aside, axis=0).ravel().tolist())
        by_sign: dict[int, Sums] = defaultdict(dict)
        by_value: dict[int, Sums] = defaultdict(dict)
        for each in (each for each in read() if each.lines and not each.is_footnote):
            terms = numbers_of(each, figures_of(each))
            terms[np.isin(each.lines, [grid.lines[index] for index in aside])] = 0
            _add_signs(by_sign, terms)
            _add_values(by_value, each, terms)
        for way in (by_sign, by_value):
            for sums in way.values():
                yield from _found(own, sums, usual, is_unsigned=way is by_sign)


def _run_from(edge: int, indices: Sequence[int], step: int) -> list[int]:
    pairs = takewhile(lambda pair: abs(pair[1] - pair[0]) <= step, pairwise([edge, *indices]))
    return [index for _, index in pairs]


def _add_signs(sums: dict[int, Sums], numbers: Numbers) -> None:
    for column in range(1, numbers.shape[1]):
        for sign in (-1, 1):
            sums[column][sign] = sums[column].get(sign, 0) + numbers[np.sign(numbers[:, column]) == sign].sum(axis=0)


def _add_values(sums: dict[int, Sums], grid: Grid, numbers: Numbers) -> None:
    for place, cells in enumerate(grid.cells[:_MOST_COLUMNS]):
        if len(kinds := sums[place]) <= _MOST_KINDS:
            encoded = pc.dictionary_encode(cells.fill_null(""))
            totals = np.column_stack([np.bincount(encoded.indices.to_numpy(), column) for column in numbers.T])
            for kind, total in zip(encoded.dictionary[: _MOST_KINDS + 1].to_pylist(), totals, strict=False):
                kinds[kind] = kinds.get(kind, 0) + total


def _found(own: dict[int, Numbers], sums: Sums, usual: set[float], is_unsigned: bool) -> Iterator[int]:
    """Debits are often totalled without their sign. A total of the only kind is judged elsewhere."""
    kinds = np.array([each for each in sums.values() if each[0]])
    if len(kinds) < 2 or len(sums) > _MOST_KINDS:
        return
    found, totalled, proofs = [], set[int](), set[float]()
    for index, figures in own.items():
        miss = abs(kinds[:, 1:]) - abs(figures) if is_unsigned else kinds[:, 1:] - figures
        is_sum = (abs(miss) <= 1e-11 * abs(figures)) & (figures != 0)
        found += [index] * bool(is_sum.any())
        totalled.update(np.flatnonzero(is_sum.any(axis=1)).tolist())
        # A row that equals one other row proves nothing.
        proofs |= set(figures[is_sum[kinds[:, 0] > 1].any(axis=0)].tolist()) - usual
    odds = math.prod(max(1, digits_of(figure) / (len(kinds) * len(own))) for figure in proofs)
    # Round figures tell too, if each kind has its total.
    is_complete = len(found) == len(totalled) == len(kinds) and sum(map(is_telling, proofs)) > 1
    if odds >= _TELLING_ODDS or is_complete:
        yield from found
