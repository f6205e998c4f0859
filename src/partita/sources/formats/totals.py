"""Rows of a CSV file or a sheet that could pass for data and are not: totals, units, and the header once more."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Caster, casters_of
from partita.sources.casting.notation import NotationOf, split_amount
from partita.sources.casting.numbers import Unfit, parse_number
from partita.sources.formats.batches import Fault, quoted
from partita.sources.formats.breakdowns import summing_kinds
from partita.sources.formats.grids import Grid
from partita.sources.formats.headers import candidates, loose, missing, spellings
from partita.sources.formats.rollups import Rollups
from partita.sources.formats.stacked_tables import refuse_second_table
from partita.sources.formats.subtotals import is_telling, summing_lines
from partita.sources.formats.summaries import Summaries
from partita.sources.formats.unlabelled_totals import has_lone_gap, has_own_id, summing_ends

_WORD = r"(?:(?:grand|sub)[ -]?)?(?:total[set]?|totaal|sum|summe|summa|somme|suma|gesamt|gesamtsumme)"
_LABEL = rf"(?i)^[\s*]*{_WORD}[\s:*]*$"
_WHOLE = r"all|alle|overall|combined|insgesamt|ensemble|tous|toutes|todos|todas|trailer"
# What spreadsheets in other languages call the totals of their tables and pivots.
_RESULT = (
    r"(?:gesamt|teil)?ergebnis|zwischensumme|eindtotaal|totalsumm[ae]|hovedtotal|razem|toplam|celkem|součet|yhteensä"
    r"|(?:vég)?összeg|összesen|итого?|всего|[合小総总總][計计]|集計|汇总|총?합계"
)
# The sum so far, at the foot of a printed page and again at the top of the next.
_CARRY = r"(?:balance |amount )?(?:(?:carried|brought) (?:forward|over|down)|[bc]/f(?:wd)?)|übertrag|riporto"
_LOOSE_LABEL = rf"(?i)^\W*(?:{_WORD}|{_WHOLE}|{_RESULT}|{_CARRY})(?:[\s:*)]|$)|[\s(](?:{_WORD}|{_RESULT}|overall)\W*$"
# Names that only borrow such a word. Like any other name, they leave the proof to the figures.
_NAME = (
    r"(?i)^\W*(?:all (?:purpose|natural|weather|season|terrain|inclusive|in one|star|access|bran|butter)\b"
    r"|(?:dim|lump) sum$|trailer (?:hitch|hire|rental|park|tyre|tire|part|light|repair))"
)
_SURE_LABEL = re.compile(r"(?i)grand|sub|totals|[:*]")
_MENTION = re.compile(rf"(?i)\b{_WORD}\b")
_ID = re.compile(r"(?i)(^|_)id$")
_RULE = re.compile(r"-{2,}|={2,}")
_DOTTED_DATE = re.compile(r"\d+\.\d\d?\.\d+")
_REMEDY = "Remove it, or let `bad_rows` reject it. If it is data, set `allow_totals: true`."
_HEADER_AGAIN = Fault("the header is repeated here", "Remove the line, or deliver the joined files separately.")

Read = Callable[[], Iterator[Grid]]


def mark_strays(read: Read, source: SourceSettings, location: str, notation: NotationOf) -> Iterator[Grid]:
    """The grids of `read`, with a fault on each such row. A file with a suspect row is read a second time."""
    totals = _Totals(read, source, notation)

    def marked(grid: Grid, is_last: bool) -> Grid:
        faults = _units(grid, source) | _repeated_headers(grid, source, location)
        if not source.allow_totals:
            refuse_second_table(grid, faults, location)
            faults |= totals.find(grid, is_last)
        return replace(grid, faults={**grid.faults, **faults}) if faults else grid

    held: Grid | None = None
    for grid in read():
        if held is not None:
            yield marked(held, is_last=grid.is_footnote)
        held = grid
    if held is not None:
        yield held if held.is_footnote else marked(held, is_last=True)


def _units(grid: Grid, source: SourceSettings) -> dict[int, Fault]:
    """Such a row is unfit anyway, but its first value's remedy, `nulls`, would make a row of data of it."""
    if not grid.lines or grid.lines[0] != grid.header.line + 1 or re.search(r"\d", text := grid.row_text(0)):
        return {}
    row, casters = grid.row(0), casters_of(source, "UTC")
    if len(row) > 1 and all(_RULE.fullmatch(cell) for cell in row) and not set(row) <= set(source.nulls):
        return {0: Fault("this line only underlines the header", "Remove it, or let `bad_rows` reject it.")}
    numbers = {name: row[at] for name, at in grid.header.positions.items() if casters[name].type.is_number}
    unfit = {cell for name, cell in numbers.items() if cell and casters[name].cast(pa.array([cell])).unfit}
    remedy = "Remove it, or let `bad_rows` reject it. If its texts stand for no value, list them under `nulls`."
    return {0: Fault(f"this looks like a row of units: {quoted(text)}", remedy)} if len(unfit) > 1 else {}


def _repeated_headers(grid: Grid, source: SourceSettings, location: str) -> dict[int, Fault]:
    names, positions = grid.header.names, grid.header.positions
    if len(names) < 2:
        return {}
    known = {*names, *(each for name, column in source.columns.items() for each in spellings(name, column))}
    # A joined file's byte-order mark sticks to its first name.
    forms = pa.array(
        [form for name in known for form in (name, name.lower(), name.upper(), name.title(), f"\ufeff{name}")]
    )
    # Two columns are searched, as the other file may have an undeclared one in the place of either.
    named = [pc.is_in(grid.cells[position], forms) for position in sorted(positions.values())[-2:]]
    faults = {}
    for index in pc.indices_nonzero(pc.or_(named[0], named[-1])).to_pylist():
        row = grid.row(index)
        if list(map(loose, row)) == list(map(loose, names)):
            faults[index] = _HEADER_AGAIN
        elif len(found := candidates(row, source.columns)) > 1 and not missing(found, source.columns):
            if found != {name: [position] for name, position in positions.items()}:
                # Rejecting this row would leave all those below it in the wrong columns.
                cause = "a second header starts here, with its columns in other places"
                raise PartitaError(cause, "Deliver the joined files separately.", f"{location}:{grid.lines[index]}")
            faults[index] = _HEADER_AGAIN
    return faults


def _are_labels(texts: Any) -> Any:
    return pc.and_not(pc.match_substring_regex(texts, _LOOSE_LABEL), pc.match_substring_regex(texts, _NAME))


class _Totals:
    """Total is also the name of a company, so the word alone is not enough."""

    def __init__(self, read: Read, source: SourceSettings, notation: NotationOf) -> None:
        self._read, self._source, self._notation = read, source, notation
        self._casters = casters_of(source, "UTC")
        self._has_seen_rows = False
        self._rollups = Rollups(read, self._figures)
        self._summaries = Summaries(self._words, self._row_figures, lambda: self._whole_file)

    def find(self, grid: Grid, is_last: bool) -> dict[int, Fault]:
        # In a column of numbers or dates, a label is refused as it is.
        is_text = all(self._casters[name].type.is_text for name, at in grid.header.positions.items() if at == 0)
        suspects = pc.indices_nonzero(pc.match_substring_regex(grid.cells[0], _LABEL)).to_pylist() if is_text else []
        last = [len(grid.lines) - 1] if is_last and grid.lines else []
        found = {index for index in {*suspects, *last} if self._is_totals(grid, index, index in last)}
        labelled = self._labelled(grid)
        found |= {index for index in labelled if grid.lines[index] in self._summing_lines}
        if is_last or not self._has_seen_rows:
            found |= set(summing_kinds(self._read, grid, labelled, self._figures))
        found |= set(self._summing_ends(grid, is_last))
        found |= set(self._summaries.find(grid) if is_last else ())
        if numbers := {at for name, at in grid.header.positions.items() if self._casters[name].type.is_number}:
            found |= set(self._rollups.find(grid, [at for at in range(len(grid.cells)) if at not in numbers]))
        return {
            index: Fault(f"this looks like a totals row: {quoted(grid.row_text(index))}", _REMEDY) for index in found
        }

    def _summing_ends(self, grid: Grid, is_last: bool) -> Iterator[int]:
        """The file's first and last row, if their figures alone show them to be totals."""
        is_first, self._has_seen_rows = not self._has_seen_rows, self._has_seen_rows or bool(grid.lines)
        if grid.lines and any(caster.type.is_number for caster in self._casters.values()):
            yield from summing_ends(grid, is_first, is_last, self._figures, lambda: self._whole_file[1])

    def _labelled(self, grid: Grid) -> list[int]:
        """The rows with what may be a total's label, in the first column or the first declared one of text."""
        is_text = {at: self._casters[name].type.is_text for name, at in grid.header.positions.items()}
        places = {min((at for at in is_text if is_text[at]), default=0), 0}
        columns = [grid.cells[at] for at in places if is_text.get(at, True)]
        # Most such columns have few distinct texts, and the pattern is slow.
        masks = [_are_labels(each) for each in columns if _are_labels(pc.unique(each)).true_count]
        return sorted({index for mask in masks for index in pc.indices_nonzero(mask).to_pylist()})

    @cached_property
    def _summing_lines(self) -> set[int]:
        return summing_lines(self._read(), self._labelled, self._figures)

    def _is_totals(self, grid: Grid, index: int, is_last: bool) -> bool:
        if index in grid.faults:
            return bool(re.match(rf"(?i)\W*{_WORD}\b", grid.row_text(index)))
        row, positions = grid.row(index), grid.header.positions
        needed = {name: row[at] for name, at in positions.items() if at and not self._source.columns[name].optional}
        describing = [text for name, text in needed.items() if not self._casters[name].type.is_number]
        words = self._words(row)
        has_gaps = not all((row[0], *needed.values()))
        if words and re.match(_LABEL, words[0]) and words[0] == next(filter(None, row)):
            is_bare = bool(describing) and not set(describing) - {"", words[0]} and has_gaps
            is_set_apart = is_last and len(words) == 1 and has_lone_gap(grid, index, self._texts(grid))
            return bool(_SURE_LABEL.search(words[0])) or is_bare or is_set_apart or any(self._are_sums(grid, index))
        if not is_last or (words and re.match(_NAME, words[0])):
            return False
        mentions = bool(words and _MENTION.search(words[0])) and (has_gaps or words[0] == row[0])
        is_unnamed = not (words or row[0])
        if index == 1 and (is_unnamed or index in self._labelled(grid)) and self._repeats_only_row(grid, index):
            return True
        if not (mentions or is_unnamed):
            return False
        # With less of a label, the figures must say more: any two rows alike are each the sum of the other.
        sums = self._are_sums(grid, index)
        return any(sums) and self._whole_file[0] > 2 and (all(sums) or (mentions and has_gaps))

    def _repeats_only_row(self, grid: Grid, index: int) -> bool:
        """As the total of a day with one sale does."""
        if not grid.row(0)[0] or has_own_id(grid, index):
            return False
        figures = self._row_figures(grid, index).values()
        return any(map(is_telling, figures)) and self._whole_file[0] == 2 and all(self._are_sums(grid, index))

    def _texts(self, grid: Grid) -> list[int]:
        """The places of the columns that have a word in the first row."""
        return [at for at, text in enumerate(grid.row(0)) if self._words([text])]

    def _words(self, row: list[str]) -> list[str]:
        return [text for text in row if text and not self._is_figure(text)]

    def _is_figure(self, text: str) -> bool:
        try:
            parse_number(text, self._source)
        except Unfit:
            return (amount := split_amount(text)) is not None and not _DOTTED_DATE.fullmatch(amount.digits)
        return True

    def _floats(self, name: str, texts: Any) -> Any:
        return self._casters[name].cast(texts, lambda: self._notation(name)).values.cast(pa.float64(), safe=False)

    def _figures(self, grid: Grid) -> dict[str, Any]:
        return {name: self._floats(name, grid.cells[at]) for name, at in self._numbers(grid)}

    def _numbers(self, grid: Grid) -> list[tuple[str, int]]:
        """Its declared columns of numbers, but for a leading id: 3 is the sum of 1 and 2."""
        numbers = ((name, at) for name, at in grid.header.positions.items() if self._casters[name].type.is_number)
        return [(name, at) for name, at in numbers if at or not _ID.search(name)]

    def _figure(self, name: str, text: str) -> float | None:
        """A total need not fit its column's type."""
        cast = Caster("DOUBLE", self._source, "UTC").cast(pa.array([text]), lambda: self._notation(name))
        figure: float | None = cast.values[0].as_py()
        return figure

    def _row_figures(self, grid: Grid, index: int) -> dict[str, float]:
        """Its declared numbers, but for zeros."""
        row = grid.row(index)
        return {name: figure for name, at in self._numbers(grid) if (figure := self._figure(name, row[at]))}

    def _are_sums(self, grid: Grid, index: int) -> list[bool]:
        """For each declared number in the row, whether it is the sum of the rest of its column."""
        # A sheet sums unrounded values, so its total may be a few cents off.
        return [
            abs(self._whole_file[1][name] - 2 * figure) <= 1e-11 * abs(figure) + (0.03 if figure % 1 else 0)
            for name, figure in self._row_figures(grid, index).items()
        ]

    @cached_property
    def _whole_file(self) -> tuple[int, dict[str, float]]:
        """The number of rows, and the sum of each column of numbers."""
        rows, sums = 0, dict.fromkeys(self._casters, 0.0)
        for grid in (grid for grid in self._read() if not grid.is_footnote):
            rows += len(grid.lines)
            for name, values in self._figures(grid).items():
                sums[name] += pc.sum(values, min_count=0).as_py()
        return rows, sums
