"""Notes under the table of a CSV file or a sheet. Sure ones are not rows, and doubtful ones are bad rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Fault, quoted
from partita.sources.formats.grids import Grid
from partita.sources.formats.text import count_lines

_MOST_LINES = 50
_LABEL = (
    r"(?:(?:data )?sources?|(?:foot)?notes?(?: \d+)?|n\.?b\.?|disclaimer|quelle|hinweis|fuente|nota|bron"
    r"|(?:report )?(?:generated|exported|printed|created|(?:last )?updated)(?: on| by| at)?) ?:"
)
_SIGN = r"(?:[*†‡]+ ?\pL+ |[*†‡#©¹²³]+ |©|[(\[](?:\d\d?|[a-z])[)\]] |\d\d?\) )"
_PHRASE = (
    r"(?:(?:report )?(?:generated|exported|printed) (?:on|by|at|from|\d)|copyright |[-* ]*end of (?:report|file|data)"
    r"|page \d+ of \d+$|\(?\d+ (?:rows?|records?)\b"
    r"|(?:(?:total|number of) (?:rows|records)|(?:row|record) count) ?[:=] ?\d+$)"
)
_ROW_COUNT = re.compile(r"\(\d+ rows?(?: affected)?\)")
_END = r"[-*#<\[ ]*eof[-*#>\] ]*$"
_MARK = rf"(?i)^\s*(?:{_LABEL}|{_SIGN}|{_PHRASE}|{_END})"
_COUNT = re.compile(
    r"(?i)\(?(?P<found>\d{1,18}) (?:row|record)(?:s|\(s\))"
    r"(?: affected| selected| exported| returned| in set \([\w. ]+)?\)?\.?"
    r"|(?:(?:total|number of) (?:rows|records)|(?:row|record) count) ?[:=] ?(?P<total>\d{1,18})"
)
_TRUNCATED = re.compile(
    r"(?i)(?:\b(?P<part>\w+) (?:in|of) (?:this|the) )?\b(?:export|report|results?|output|file) "
    r"(?:(?P<always>is|are) |(?:was|were|has been|have been) )?truncated"
    r"(?P<condition> (?:if|when|whenever|unless)\b)?(?: (?:to|at|after) (?P<limit>\d[\d,]{0,17}) (?:rows|records)\b)?"
)
_VALUES = re.compile(
    r"(?i)(?:name|description|comment|text|title|label|value|amount|figure|price|number|field|cell|time(?:stamp)?)s?"
)
_NO_LOSS = re.compile(
    r"(?i) to (?![\d,]+ (?:rows|records|results)|the first|fit\b)| rather|,? not rounded| ?[:=] ?(?:no|false)\W*$"
    r"| (?:at|after) (?:the )?[\w,]+ (?:decimal|place|digit|char)"
)
_OVER_LIMIT = re.compile(
    r"(?i)\bexceed(?:s|ed) the (?:allowed volume|(?:maximum |export )?(?:number of rows|row limit))"
    r"|\b(?:only|showing|limited to) the first (?P<limit>\d[\d,]{0,17}) "
    r"(?:of (?P<of>[\d,]+) )?(?:rows|records|results)\b"
)
_CONDITION = re.compile(r"(?i)\b(?:if|when|whenever|unless)\b[^.,;]*$")
_REMEDY = "Remove it, or let `bad_rows` reject it. If it is data, set `allow_totals: true`."


def split_footnotes(grids: Iterator[Grid], source: SourceSettings, location: str) -> Iterator[Grid]:
    """The same rows, with any footnotes in a last grid of their own."""
    held = next(grids, None)
    if held is None:
        return
    for grid in grids:
        if not held.lines:
            held = grid
        elif min(len(held.lines), len(grid.lines)) > _MOST_LINES:
            yield held
            held = grid
        elif grid.lines:
            held = held.followed_by(grid)
            if len(held.lines) > 4 * _MOST_LINES:
                yield held.slice(0, len(held.lines) - 2 * _MOST_LINES)
                held = held.slice(len(held.lines) - 2 * _MOST_LINES, len(held.lines))
    end, rows = _End(held), len(held.lines)
    start = next((index for index in end.candidates if end.starts_notes(index)), rows)
    doubtful = [index for index in end.candidates if index < start and end.may_be_note(index)]
    if doubtful and not source.allow_totals:
        faults = {at: Fault(f"this may be a footnote: {quoted(held.row_text(at))}", _REMEDY) for at in doubtful}
        held = replace(held, unfit={**held.unfit, **faults})
    if start == rows:
        yield held
        return
    notes = replace(held.slice(start, rows), is_footnote=True)
    # A reply's note may be about its other pages.
    if source.path:
        _refuse_missing_rows(notes, location)
    yield held.slice(0, start)
    yield notes


def _refuse_missing_rows(notes: Grid, location: str) -> None:
    for index, line in enumerate(notes.lines):
        text = notes.row_text(index).strip('",;|\t ')
        if _says_rows_are_missing(text.lstrip("#*- "), notes):
            raise PartitaError(
                f"this note says that the file lacks some of its rows: {quoted(text)}",
                "Export it again in full, or in several files. If it is whole, remove the note.",
                f"{location}:{line}",
            )


def _says_rows_are_missing(text: str, notes: Grid) -> bool:
    """Lines stand in for rows, since a count takes in the blank rows that are skipped."""
    rows = notes.lines[0] - notes.header.line - 1
    if count := _COUNT.fullmatch(text):
        # A total may count every line of the file.
        return int(count["found"]) > rows if count["found"] else int(count["total"]) > notes.lines[-1]
    if any(_is_fact(cut) and _truncates_rows(cut, notes) for cut in _TRUNCATED.finditer(text)):
        return True
    cut = _OVER_LIMIT.search(text)
    if not (cut and _is_fact(cut)):
        return False
    return cut["of"] != cut["limit"] if cut["of"] else _reaches(cut["limit"], notes)


def _is_fact(cut: re.Match[str]) -> bool:
    return not _CONDITION.search(cut.string[: cut.start()])


def _truncates_rows(cut: re.Match[str], notes: Grid) -> bool:
    """Values are truncated too, and the present tense may only state a rule."""
    if _VALUES.fullmatch(cut["part"] or "") or (not cut["limit"] and _NO_LOSS.match(cut.string, cut.end())):
        return False
    return not cut["always"] or (not cut["condition"] and _reaches(cut["limit"], notes))


def _reaches(limit: str | None, notes: Grid) -> bool:
    """A limit that the file does not reach is printed under every export."""
    return not limit or int(limit.replace(",", "")) <= notes.lines[-1]


class _End:
    """The last rows that hold one text or a labelled one, seen against the table above them."""

    def __init__(self, grid: Grid) -> None:
        self._grid, rows = grid, len(grid.lines)
        first = rows
        while first > max(0, rows - _MOST_LINES) and self._has_a_notes_shape(first - 1):
            first -= 1
        self.candidates = range(first, rows)

    def _texts(self, index: int) -> list[tuple[int, str]]:
        filled = [(position, text) for position, text in enumerate(self._grid.row(index)) if text]
        # A line with too few or too many fields has no cells.
        return filled or list(enumerate(re.split(r"[,;\t|]+(?=[^ ,;\t|])", self._grid.row_text(index).strip('" '))))

    def _has_a_notes_shape(self, index: int) -> bool:
        (_, text), *others = self._texts(index)
        if others:
            return bool(re.match(_LABEL, text, re.IGNORECASE))
        is_words = len(self._grid.cells) == 1 or re.search(r"[^\W\d]{2}", text)
        return bool(is_words) and (len(self._grid.cells) > 1 or _is_marked(text))

    def starts_notes(self, index: int) -> bool:
        (position, text), *others = self._texts(index)
        # As psql ends its output. In a table of one column, nothing else sets it apart.
        if index == len(self._grid.lines) - 1 and not others and _ROW_COUNT.fullmatch(text):
            return True
        is_marked = _is_marked(text) and not pc.match_substring_regex(self._above(position), _MARK).true_count
        if self._follows_gap(index):
            is_prose = index not in self._grid.faults or not re.search(r"[,;\t|] *\d", text)
            is_heading = text.casefold() in ("note", "notes", "footnotes", "source", "sources")
            return is_marked or is_heading or (is_prose and not others and self._is_wordy(index, 3, 1))
        stands_out = bool(re.match(_END, text, re.IGNORECASE)) or not self._table_is_sparse(position)
        return is_marked and not others and len(self._grid.cells) > 1 and stands_out

    def may_be_note(self, index: int) -> bool:
        (position, text), *others = self._texts(index)
        if index in self._grid.faults or self._table_is_sparse(position):
            return False
        if others:
            return not pc.match_substring_regex(self._above(position), _MARK).true_count and self.candidates.start > 0
        stands_apart = self._follows_gap(index) and (len(self._grid.cells) > 2 or self._is_wordy(index, 2, 1))
        return stands_apart or self._is_wordy(index, 3 if text.endswith(".") else 4, 2)

    def _above(self, position: int) -> Any:
        return self._grid.cells[position].slice(0, self.candidates.start)

    def _is_wordy(self, index: int, least: int, margin: int) -> bool:
        """Whether it has so many words, and `margin` more than any value above it."""
        [(position, text), *_] = self._texts(index)
        most = pc.max(pc.count_substring_regex(self._above(position), r"\S+")).as_py()
        return bool(self.candidates.start and len(text.split()) >= max(least, (most or 0) + margin))

    def _table_is_sparse(self, position: int) -> bool:
        """Whether some row above has nothing outside this column either."""
        others = [self._above(at).is_valid().to_numpy(False) for at in range(len(self._grid.cells)) if at != position]
        return not others or not sum(others).all()  # type: ignore[union-attr]

    def _follows_gap(self, index: int) -> bool:
        """In a file with a blank line after every row, one says nothing."""
        last_row = self.candidates.start - 1
        return self._blank_lines_before(index) > (min(self._blank_lines_before(last_row), 1) if last_row >= 0 else 0)

    def _blank_lines_before(self, index: int) -> int:
        grid = self._grid
        end = grid.lines[index - 1] + count_lines(grid.row_text(index - 1)) if index else grid.header.line
        return max(0, grid.lines[index] - end - 1)


def _is_marked(text: str) -> bool:
    return bool(pc.match_substring_regex(text, _MARK).as_py())
