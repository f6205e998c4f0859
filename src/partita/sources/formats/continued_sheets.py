"""Whether a sheet's rows look like those of a table on an earlier sheet, where no type can tell."""

import re
from collections.abc import Sequence, Set
from itertools import pairwise
from typing import Any

from partita.sources.formats.grids import Grid, Header
from partita.sources.formats.headers import loose

_ROWS_SEEN = 1_000
_MOST_WORDS = 4
_NUMBERING = re.compile(r"(?i)(?<![a-z])(?:cont(?:inued|inuation|'?d)?|more|page|part)(?![a-z])|[\W\d_]")
_UNIT = re.compile(r"\(.*?\)|\[.*?\]|(?i:[ _](?:in )?(?:usd|eur|gbp|chf|jpy|cad|aud|inr|cny)$)|[$€£¥*:.]")
_RUNS = ((re.compile(r"[^\W\d_]+"), "a"), (re.compile(r"\d+"), "0"))


def is_named_as_sequel(name: str, earlier: str) -> bool:
    """As `Sheet2` is after `Sheet1`, and `Staff (2)` or `Page 2` after `Staff`."""
    stem = _NUMBERING.sub("", name).casefold()
    return stem in (_NUMBERING.sub("", earlier).casefold(), "sheet", "")


def renames(names: Sequence[str], header: Header) -> bool:
    """Whether they are the table's names but for a unit or a mark, as in `amount (GBP)`. Another word is another
    table: targets have the keys of sales."""
    ours, theirs = ({loose(_UNIT.sub("", name)) for name in each if name} for each in (header.names, names))
    return len(ours) > 1 and ours <= theirs


def is_header_of_years(cells: Sequence[str]) -> bool:
    """As `Region, 2024, 2025` is, though it fits a table of a name and two numbers."""
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    steps = {later - earlier for earlier, later in pairwise(years)}
    return steps in ({1}, {-1}) and len(years) == sum(any(map(str.isdigit, cell)) for cell in cells)


def are_like_rows(rows: Sequence[Sequence[str]], grid: Grid, texts: Set[int], is_sequel: bool) -> bool:
    """The first, which would else be a header, and most of the others. Any words look alike, so a sheet with a name of
    its own must also share values or codes with the table's columns of text, whose places `texts` has."""
    columns, names = list(map(_Column, grid.cells)), set(map(loose, filter(None, grid.header.names)))
    for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
        is_header = loose(cells[0]) in names and cells[0] not in column.values
        if is_header or not (any(cells) or "" in column.values):
            return False

    def is_like(row: Sequence[str]) -> bool:
        cells = [cell.strip() for cell in row]
        fits = all(column.fits(cell) for column, cell in zip(columns, cells, strict=True))
        return fits and (is_sequel or any(columns[at].knows(cells[at]) for at in texts))

    alike = [is_like(row) for row in rows]
    return alike[0] and sum(alike) > len(alike) / 2


class _Column:
    def __init__(self, cells: Any) -> None:
        seen = [text or "" for some in (cells[:_ROWS_SEEN], cells[-_ROWS_SEEN:]) for text in some.to_pylist()]
        self.values = set(map(str.strip, seen))
        self._kinds, self._shapes = set(map(_kind, self.values)), set(map(_shape, self.values))

    def fits(self, text: str) -> bool:
        return not text or _kind(text) in self._kinds or self.values == {""}

    def knows(self, text: str) -> bool:
        is_code = "0" in (shape := _shape(text)) or "@" in shape
        return bool(text) and (text in self.values or (is_code and shape in self._shapes))


def _kind(text: str) -> tuple[bool, ...]:
    """Coarse, as a few rows must show every kind of a column."""
    return text[:1].isdigit(), text[:1].islower(), "@" in text, "0" in _shape(text), len(text.split()) > _MOST_WORDS


def _shape(text: str) -> str:
    for run, sign in _RUNS:
        text = run.sub(sign, text)
    return text
