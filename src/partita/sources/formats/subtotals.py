"""Rows whose label could be a name, such as `North Total` or `All regions`, and whose figures add up other rows."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partita.sources.formats.grids import Grid

_BEYOND_CHANCE = 100
Numbers = NDArray[np.float64]


def summing_lines(
    grids: Iterable[Grid], labelled: Callable[[Grid], list[int]], figures_of: Callable[[Grid], Mapping[str, Any]]
) -> set[int]:
    """The lines of the `labelled` rows that sum the rest of the file, or the group above or below them."""
    lines: list[int] = []
    own, running = [], []
    # The first column counts rows.
    whole: Any = 0.0
    for grid in (grid for grid in grids if grid.lines and not grid.is_footnote):
        numbers, indices = _numbers(grid, figures_of(grid)), labelled(grid)
        lines += [grid.lines[index] for index in indices]
        own.append(numbers[indices])
        numbers[indices] = 0
        running.append(whole + numbers.cumsum(axis=0)[indices])
        whole = whole + numbers.sum(axis=0)
    figures = np.concatenate(own)
    groups = np.diff(np.vstack([np.zeros_like(whole), *running, whole]), axis=0)
    rest = whole + figures.sum(axis=0) - figures
    is_total = _match(figures, rest) & (rest[:, 0] > 1)
    is_grand = _match(figures, whole) & (whole[0] > 1)
    for sums in (groups[:-1], groups[1:]):
        matches = _match(figures, sums)
        # Among many rows of a firm named Total, a few match by chance. So does a row that equals its neighbour.
        if (matches & (sums[:, 0] > 1)).any() and (matches | is_grand).mean() > 0.5:
            is_total |= matches
    return {line for line, is_sum in zip(lines, is_total | is_grand, strict=True) if is_sum}


def _numbers(grid: Grid, figures: Mapping[str, Any]) -> Numbers:
    columns = [values.fill_null(0).to_numpy() for values in figures.values()]
    return np.nan_to_num(np.column_stack([np.ones(len(grid.lines)), *columns]), posinf=0, neginf=0)


def _match(figures: Numbers, sums: Numbers) -> NDArray[np.bool_]:
    """All of a row's figures are sums, or a large one is: the others may be averages or shares."""
    figures = figures[:, 1:]
    # A sheet sums unrounded values, so its total may be a few cents off.
    slack = 1e-11 * abs(figures) + np.where((figures % 1 != 0) & (abs(figures) > 1), 0.03, 0)
    is_sum = (abs(sums[..., 1:] - figures) <= slack) & (figures != 0)
    are_all = is_sum.any(axis=1) & (is_sum | (figures == 0)).all(axis=1)
    return np.asarray(are_all | (is_sum & (abs(figures) >= _BEYOND_CHANCE)).any(axis=1))
