"""Another table under the first, after a blank line. Blank lines also part groups, so its header must show."""

import re
from collections.abc import Container, Iterator
from itertools import pairwise

import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.sources.formats.batches import quoted
from partita.sources.formats.continued_sheets import is_header_of_years
from partita.sources.formats.grids import Grid
from partita.sources.formats.headers import loose
from partita.sources.formats.text import count_lines

_MOST_GAPS = 50
_ROWS_SEEN = 200
_YEAR = r"^20[0-4]\d$"


def refuse_second_table(grid: Grid, known: Container[int], location: str) -> None:
    """Rejecting its header would leave its rows. `known` are the rows that are already explained."""
    for index in _after_gaps(grid):
        if index < len(grid.lines) - 1 and index not in known and _is_header(grid, index):
            raise PartitaError(
                f"another table seems to start here: {quoted(grid.row_text(index))}",
                "Give each table its own file or sheet. If this row is data, set `allow_totals: true`.",
                f"{location}:{grid.lines[index]}",
            )


def _after_gaps(grid: Grid) -> Iterator[int]:
    """The first row after each blank line, and the next if that may be a title."""
    lines = grid.lines
    if len(grid.cells) < 2 or not lines or lines[-1] - lines[0] < len(lines):
        return
    jumps = [index for index, (above, line) in enumerate(pairwise(lines), 1) if line - above > 1]
    for index in jumps if len(jumps) <= _MOST_GAPS else ():
        if lines[index] - lines[index - 1] > 1 + count_lines(grid.row_text(index - 1)):
            yield from range(index, index + 1 + (sum(map(bool, grid.row(index))) < 2))


def _is_header(grid: Grid, index: int) -> bool:
    row, names = grid.row(index), [loose(name) for name in grid.header.names]
    above = grid.slice(max(0, index - _ROWS_SEEN), index)
    new = [at for at, cell in enumerate(row) if cell and not pc.equal(above.cells[at], cell).true_count]
    if not (figures := [at for at, cell in enumerate(row) if re.search(r"\d", cell)]):
        named = [at for at in new if loose(row[at]) in names]
        return sum(map(bool, row)) > 1 and (len(named) > 1 or any(loose(row[at]) == names[at] for at in named))
    if 0 in figures or any(pc.match_substring_regex(above.cells[at], _YEAR).true_count for at in figures):
        return False
    if is_header_of_years(row):
        return True
    # One year may be an amount, unless the labels above, each there once, start again under it.
    labels = above.cells[0].to_pylist()
    start_again = 1 < len(labels) == len(set(labels)) and grid.cells[0][index + 1].as_py() == labels[0]
    return start_again and 0 in new and all(re.match(_YEAR, row[at]) for at in figures)
