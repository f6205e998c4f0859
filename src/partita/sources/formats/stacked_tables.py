"""Another table under the first. Blank lines also part groups, so its header must show."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.sources.formats.batches import quoted
from partita.sources.formats.column_words import is_column_word, is_only_column_word
from partita.sources.formats.continued_sheets import is_header_of_years
from partita.sources.formats.grids import Grid
from partita.sources.formats.headers import loose
from partita.sources.formats.text import count_lines

_MOST_GAPS = 50
_ROWS_SEEN = 200
_YEAR = r"^20[0-4]\d$"
_LONGEST_SIZE = 4
"""Short codes and words share a column, as `42` and `XL` do."""
_CODED = re.compile(r"[\d@]")
_WORD_AMONG_OTHERS = re.compile(r"(^|\s)[^\W\d]{3,}\s|\s[^\W\d]{3,}$")
"""A value with one is no code, as `12 High St` and `Cola 330ml` are not."""
_SNAKE_CASE = re.compile(r"[^\W\d_]+(_[^\W\d_]+)+")


def refuse_second_table(grid: Grid, known: Container[int], location: str) -> None:
    """Rejecting its header would leave its rows. `known` are the rows that are already explained."""
    gaps = list(_after_gaps(grid))
    for index in (*gaps, *_with_first_name(grid)):
        if not 0 < index < len(grid.lines) - 1 or index in known:
            continue
        if (index in gaps and _is_header(grid, index)) or _has_new_names(grid, index, gaps):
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


def _with_first_name(grid: Grid) -> list[int]:
    """With no blank line, only rows that start as the header does are looked at."""
    if len(grid.cells) < 2 or not (name := grid.header.names[0]):
        return []
    forms = pa.array([name, name.lower(), name.upper(), name.title(), name.capitalize()])
    indices: list[int] = pc.indices_nonzero(pc.is_in(grid.cells[0], forms))[:_MOST_GAPS].to_pylist()
    return indices


def _has_new_names(grid: Grid, index: int, gaps: Sequence[int]) -> bool:
    """A row of words is a header on two signs that its cells are no values of their columns."""
    row = grid.row(index)
    filled = [loose(cell) for cell in row if cell]
    if len(filled) < 2 or len(set(filled)) < len(filled) or any(map(_CODED.search, row)):
        return False
    end = min([index + _ROWS_SEEN, *(gap for gap in gaps if gap > index + 1)])
    starts_with_name = is_column_word(row[0]) or loose(row[0]) == loose(grid.header.names[0])
    signs, is_name = 0, is_column_word if starts_with_name else is_only_column_word
    for at, (cell, column) in enumerate(zip(row, grid.cells, strict=True)):
        above, below = (
            [(text or "").strip() for text in some.to_pylist()]
            for some in (column[max(0, index - _ROWS_SEEN) : index], column[index + 1 : end])
        )
        if cell and cell in above:
            return False
        # Not the title, which may stand just above.
        signs += _signs_of_a_name(cell, above[: len(above) - (index - 1 in gaps)], below, is_name)
        # Two tables may list the same things first. Other values that go on are a sign of one table.
        signs -= at > 0 and not set(filter(None, above)).isdisjoint(below)
    return signs >= 2


def _signs_of_a_name(cell: str, above: Sequence[str], below: Sequence[str], is_name: Callable[[str], bool]) -> int:
    if not cell:
        return len(above) > 1 and all(above) and not any(below)
    if cell in below:
        return 0
    values = [text for text in above if text]
    signs = sum(
        bool(looks(cell)) and not any(map(looks, values)) and not _are_most(looks, below)
        for looks in (is_name, _SNAKE_CASE.fullmatch)
    )
    if len(values) > 1 and all(_CODED.search(text) and not _WORD_AMONG_OTHERS.search(text) for text in values):
        # A lone `unknown` among codes is a value. Other words under it show that the column has changed.
        words = [text for text in below if text and not _CODED.search(text)]
        has_changed = len(set(words)) > 1 and len(words) == len(below) and min(map(len, values)) > _LONGEST_SIZE
        signs += 2 if has_changed else bool(signs or words)
    return signs


def _are_most(looks: Callable[[str], object], texts: Sequence[str]) -> bool:
    return sum(bool(looks(text)) for text in texts) > len(texts) / 2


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
