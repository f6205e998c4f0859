"""Rows whose label could be a name, such as `North Total` or `All regions`, and whose figures add up other rows."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.sources.formats.grids import Grid

_BEYOND_CHANCE = 100
_MOST_GROUPS = 1_000
_MOST_ROUNDED_OFF = 0.005
Numbers = NDArray[np.float64]
Figures = Callable[[Grid], Mapping[str, Any]]


def summing_lines(
    grids: Iterable[Grid], labelled: Callable[[Grid], list[int]], figures_of: Figures, least_odds: int = 0
) -> set[int]:
    """The lines of the `labelled` rows that sum the rest of the file, or the group above or below them.
    With `least_odds` their label says little, so only groups count, and their figures must be that unlikely."""
    lines: list[int] = []
    own, running, running_terms = [], [], []
    # The first column counts rows.
    whole: Any = 0.0
    terms: Any = 0
    for grid in (grid for grid in grids if grid.lines and not grid.is_footnote):
        numbers, indices = numbers_of(grid, figures_of(grid)), labelled(grid)
        lines += [grid.lines[index] for index in indices]
        own.append(numbers[indices])
        numbers[indices] = 0
        running.append(whole + numbers.cumsum(axis=0)[indices])
        running_terms.append(terms + (numbers != 0).cumsum(axis=0)[indices])
        whole, terms = whole + numbers.sum(axis=0), terms + (numbers != 0).sum(axis=0)
    figures = np.concatenate(own)
    edges = np.vstack([np.zeros_like(whole), *running, whole])
    groups, sizes = np.diff(edges, axis=0), np.diff(np.vstack([np.zeros_like(terms), *running_terms, terms]), axis=0)
    rest = whole + figures.sum(axis=0) - figures
    is_grand = _match(figures, whole) & (whole[0] > 1)
    is_total = np.zeros_like(is_grand) if least_odds else is_grand | (_match(figures, rest) & (rest[:, 0] > 1))
    for side, way in ((slice(None, -1), -1), (slice(1, None), 1)):
        sums, matches = groups[side], _match(figures, groups[side])
        # Among many rows of a firm named Total, a few match by chance. So does a row that equals its neighbour.
        if not (matches & (sums[:, 0] > 1)).any() or not _are_telling(figures, sums, sizes[side], least_odds):
            continue
        # A total of subtotals has no rows of its own next to it.
        for at in np.flatnonzero(~matches & (sums[:, 0] == 0)):
            spans = way * (edges[at + 1 :: way][:_MOST_GROUPS] - edges[at + 1])
            matches[at] = _match(figures[at : at + 1], spans).any()
        # A sum that is carried from page to page takes in all the groups above.
        matches |= _match(figures, edges[1:-1]) & (not least_odds)
        if (matches | is_grand).mean() > 0.5:
            is_total |= matches | is_grand
    return {line for line, is_sum in zip(lines, is_total, strict=True) if is_sum}


def _are_telling(figures: Numbers, sums: Numbers, sizes: Any, least_odds: int) -> bool:
    """By the digits of the distinct figures that are exact sums of two or more: 300 has one, and 131.45 five."""
    is_sum = (abs(sums - figures) <= 1e-11 * abs(figures)) & (figures != 0) & (sizes > 1)
    is_sum[:, 0] = False
    distinct = np.unique(abs(figures[is_sum]))[-_MOST_GROUPS:].tolist()
    return math.prod(map(digits_of, distinct)) >= least_odds


def digits_of(figure: float) -> int:
    return int(f"{abs(figure):.4f}".replace(".", "").strip("0") or 1)


def is_telling(figure: float) -> bool:
    """Whether two rows seldom share it by chance, as they do a small quantity."""
    return math.isfinite(figure) and max(abs(figure), digits_of(figure)) >= _BEYOND_CHANCE


def numbers_of(grid: Grid, figures: Mapping[str, Any]) -> Numbers:
    columns = [values.fill_null(0).to_numpy() for values in figures.values()]
    return np.nan_to_num(np.column_stack([np.ones(len(grid.lines)), *columns]), posinf=0, neginf=0)


def _match(figures: Numbers, sums: Numbers) -> NDArray[np.bool_]:
    """All of a row's figures are sums, or a large one is: the others may be averages or shares."""
    figures, rows = figures[:, 1:], sums[..., :1]
    # A sheet sums unrounded values, so its total may be a few cents off, or half its last place for each row.
    cents = np.where((figures % 1 != 0) & (abs(figures) > 1), 0.03, 0)
    fraction = figures % 1
    place = np.select([abs(fraction - fraction.round(places)) < 1e-6 for places in range(3)], [1, 0.1, 0.01])
    rounding = np.minimum(place * (rows + 1) / 2, _MOST_ROUNDED_OFF * abs(figures)) * (rows > 1)
    is_sum = (abs(sums[..., 1:] - figures) <= 1e-11 * abs(figures) + np.maximum(cents, rounding)) & (figures != 0)
    are_all = is_sum.any(axis=1) & (is_sum | (figures == 0)).all(axis=1)
    return np.asarray(are_all | (is_sum & (abs(figures) >= _BEYOND_CHANCE)).any(axis=1))
