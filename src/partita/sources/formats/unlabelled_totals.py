"""A first or last row whose label could be any name, and whose figures add up the others beyond chance."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from partita.sources.formats.grids import Grid
from partita.sources.formats.headers import loose
from partita.sources.formats.journals import is_posting
from partita.sources.formats.subtotals import Figures, Numbers

_NEIGHBOURS = 200
_TELLING_ODDS = 500
_ODDS_OF_A_GAP = 100
_ODDS_OF_NO_SUM = 1 / 20
"""A total may hold a mean or a share, but a row of data is likelier to."""
_MOST_TERMS = 4
_CENTS_OFF = 0.03
"""A sheet sums unrounded values."""
_DIGITS = re.compile(r"\d+")
_REFERENCE = re.compile(
    r"(doc|document|transaction|payment)?(ref|reference)(no|number)?|(doc|document|transaction)(id|no|number)"
)
_CODE = re.compile(r"[A-Za-z]+[-/]?\d{3,}")

Sums = Callable[[], Mapping[str, float]]


def summing_ends(grid: Grid, is_first: bool, is_last: bool, figures_of: Figures, sums: Sums) -> Iterator[int]:
    """Which of the file's first and last row are totals, if this grid has them. `sums` reads the file again, for the
    sum of each column."""
    size = len(grid.lines)
    if is_first and is_last and size <= _NEIGHBOURS:
        figures = cache(lambda: figures_of(grid))
        yield from (index for index in (0, size - 1) if _sums_the_rest(grid, index, figures, None))
        return
    for index in [0] * is_first + [size - 1] * is_last:
        start = max(0, index - _NEIGHBOURS)
        near = grid.slice(start, min(size, index + _NEIGHBOURS))
        if _sums_the_rest(near, index - start, partial(figures_of, near), sums):
            yield index


def _sums_the_rest(near: Grid, own: int, figures_of: Callable[[], Mapping[str, Any]], sums: Sums | None) -> bool:
    """`sums` is None if `near` is the whole file."""
    if len(near.lines) < 3 or own in near.faults or has_own_id(near, own):
        return False
    has_gap = has_lone_gap(near, own, range(len(near.cells)))
    if not (has_gap or _has_own_label(near, own)):
        return False
    columns = {name: _numbers(values) for name, values in figures_of().items()}
    figures = {name: (float(each[own]), np.delete(each, own)) for name, each in columns.items() if each[own]}
    if sums and not any(_stands_out(*each) for each in figures.values()):
        return False
    whole = sums() if sums else {name: each.sum() for name, each in columns.items()}
    odds = [_odds(figure, others, whole[name] - figure) for name, (figure, others) in figures.items()]
    # Columns in proportion, as units and their cost are, have the same odds and count once.
    proof = math.prod({each for each in odds if each > 1})
    weights = _ODDS_OF_A_GAP**has_gap * _ODDS_OF_NO_SUM ** odds.count(0)
    return proof > 1 and proof * weights >= _TELLING_ODDS and not is_posting(near, own)


def _numbers(values: Any) -> Numbers:
    numbers = values.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, 0)


def _is_alone(column: Any, own: int) -> bool:
    return bool(column[own].is_valid and pc.equal(column, column[own]).true_count == 1)


def has_lone_gap(grid: Grid, own: int, places: Iterable[int]) -> bool:
    """Whether it alone leaves one of these columns empty."""
    return any(grid.cells[at].null_count == 1 and not grid.cells[at][own].is_valid for at in places)


def has_own_id(grid: Grid, own: int) -> bool:
    """Whether it starts with a number, code or date of its own, as a payment that settles the charges above does.
    A reference such as RC-771 may be in any column that is named for one."""
    for name, column in zip(grid.header.names, grid.cells, strict=False):
        is_named = _REFERENCE.fullmatch(loose(name))
        if is_named and _is_alone(column, own) and _CODE.fullmatch(column[own].as_py()):
            return True
    first = grid.cells[0]
    if not (_is_alone(first, own) and _DIGITS.search(text := first[own].as_py())):
        return False
    return _DIGITS.sub("0", text) == _DIGITS.sub("0", first[own - 1 if own else 1].as_py() or "")


def _has_own_label(grid: Grid, own: int) -> bool:
    texts = (column for column in grid.cells if any(map(str.isalpha, column[own].as_py() or "")))
    return any(_is_alone(column, own) for column in texts)


def _stands_out(figure: float, others: Numbers) -> bool:
    """Only such a figure is worth a second pass over a long file."""
    return bool(abs(figure) > abs(others).max() and abs(figure) >= abs(others.sum()) * 0.5)


def _odds(figure: float, others: Numbers, rest: float) -> int:
    """Roughly, against its being the sum by chance: 600 after 100, 200 and 300 is one of a few round figures, and
    123.45 one of thousands. 0 if it is no sum, and 1 if it says nothing."""
    terms, miss = others[others != 0], abs(rest - figure)
    is_exact = miss <= 1e-11 * abs(figure)
    if not (is_exact or (miss <= _CENTS_OFF + 1e-9 and abs(figure) > 1 and (terms % 1).any())):
        return int((others == figure).all())
    if len(terms) < 2:
        return 1
    step = math.gcd(*(round(min(abs(term), 1e15) * 10_000) for term in terms.tolist())) / 10_000
    steps = min(abs(figure), 1e15) / max(step, 1e-4 if is_exact else 2 * _CENTS_OFF)
    # The more terms, the rarer is a value as large as their sum, unless they cancel out.
    is_one_way = (terms > 0).all() or (terms < 0).all()
    rarity = math.factorial(min(len(set(terms.tolist())), _MOST_TERMS)) * (len(terms) - 1) if is_one_way else 1
    return max(1, round(steps * rarity))
