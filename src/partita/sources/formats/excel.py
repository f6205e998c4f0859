"""A sheet of an xlsx workbook as a grid of text."""

import io
import logging
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from partita.core import limits
from partita.core.delivery import Part
from partita.core.errors import PartitaError, suggest
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.types import DataType, data_type
from partita.sources.formats import grids
from partita.sources.formats.batches import Fault
from partita.sources.formats.continued_sheets import are_like_rows, is_header_of_years, is_named_as_sequel, renames
from partita.sources.formats.excel_archive import Cell, Workbook
from partita.sources.formats.grids import Grid, Header, Row
from partita.sources.formats.padding import padding_of, unpadded
from partita.sources.formats.swapped_dates import swapped_cells

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, ParseError)
_DAY_ZERO, _DAY_ZERO_1904 = datetime(1899, 12, 31), datetime(1904, 1, 1)
_LAST_LINES = (2**16, 2**20)
"""Where a sheet is full, in the old format and the new."""
_MOST_LABELS = 20
_ERROR_TEXTS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!"}

# The engine under fastexcel warns of what does not bear on values, such as a workbook's colours.
logging.getLogger("calamine").setLevel(logging.ERROR)


def read_sheet(stream: IO[bytes], part: Part, source: SourceSettings) -> Grid | None:
    """None for a workbook with nothing in it."""
    with _opened(stream, part.location) as (reader, workbook):
        sheets = [_Sheet(reader, workbook, name, source) for name in _names(workbook, source, part.location)]
        sheet = _choose([sheet for sheet in sheets if sheet.top], part.location)
        if sheet is None:
            return None
        grid = sheet.grid(part.location)
        for other in sheets if source.header else ():
            if other is not sheet and other.top and renames(other.top[-1].cells, grid.header):
                raise PartitaError(
                    f"the sheet {other.name} has the columns of {sheet.name}, but for a unit or mark in their names",
                    f"Put the rows on one sheet, or deliver CSV. If it is another table, set `sheet: {sheet.name}`.",
                    part.location,
                )
        for later in sheets[sheets.index(sheet) + 1 :]:
            if later.continues(sheet, grid):
                raise PartitaError(
                    f"the sheet {later.name} has no header, and seems to continue the table of {sheet.name}",
                    f"Put the rows on one sheet, or deliver CSV. If it is another table, set `sheet: {sheet.name}`.",
                    part.location,
                )
        return grid


def top_rows(stream: IO[bytes], location: str, most: int) -> dict[str, list[Sequence[str]]]:
    """Of each visible sheet."""
    with _opened(stream, location) as (reader, workbook):
        sheets = (_Sheet(reader, workbook, name, SourceSettings(columns={})) for name in workbook.visible)
        return {sheet.name: [row.cells for row in islice(sheet.rows(), most)] for sheet in sheets}


@contextmanager
def _opened(stream: IO[bytes], location: str) -> Iterator[tuple[Any, Workbook]]:
    stream.seek(0)
    content = stream.read()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            workbook = Workbook(archive, location)
            yield fastexcel.read_excel(content), workbook
    except (*_DAMAGE, fastexcel.FastExcelError) as error:
        raise PartitaError(
            f"it cannot be read as an xlsx workbook: {str(error).partition(chr(10))[0]}",
            "Save it as .xlsx with no password, or have it delivered again.",
            location,
        ) from None


def _names(workbook: Workbook, source: SourceSettings, location: str) -> list[str]:
    if source.sheet is None:
        return workbook.visible
    names = [name for name in workbook.members if name.strip().casefold() == source.sheet.strip().casefold()]
    if not names:
        raise PartitaError(f"there is no sheet {source.sheet}", suggest(source.sheet, workbook.members), location)
    return names


def _choose(sheets: list["_Sheet"], location: str) -> "_Sheet | None":
    if len(fitting := [sheet.name for sheet in sheets if sheet.likeness[0]]) > 1:
        raise PartitaError(
            f"the sheets {', '.join(fitting)} all have the declared columns", "Name one with `sheet`.", location
        )
    return max(sheets, key=lambda sheet: sheet.likeness, default=None)


class _Sheet:
    def __init__(self, reader: Any, workbook: Workbook, name: str, source: SourceSettings) -> None:
        self.name, self._reader, self._source = name, reader, source
        self._facts = workbook.inspect(name)
        self._day_zero = _DAY_ZERO_1904 if workbook.counts_from_1904 else _DAY_ZERO
        self._unfit: dict[int, Fault] = {}
        self._own_points = set[str]()
        self._shown: dict[int, dict[int, str]] = defaultdict(dict)
        """By position and index, the texts of cells that a format or the workbook's calendar changes."""
        loaded = self._load("string")
        self._texts, errors = loaded.to_arrow_with_errors()
        self._errors = errors.errors if errors else []
        self._first_column = loaded.selected_columns[0].absolute_index if loaded.width else 0
        self.top: list[Row] = []
        """The rows down to the likeliest header."""
        self.likeness = False, -1
        rows = list(islice(self.rows(), limits.HEADER_ROWS))
        if not source.header:
            self.top, self.likeness = rows[:1], (self._texts.num_columns == len(source.columns), 0)
        for count, row in enumerate(rows if source.header else (), 1):
            if not self.likeness[0] and (likeness := grids.likeness(row, source)) > self.likeness:
                self.top, self.likeness = rows[:count], likeness

    def _load(self, dtype: str) -> Any:
        return self._reader.load_sheet(self.name, header_row=None, skip_rows=0, dtypes=dtype)

    def rows(self) -> Iterator[Row]:
        for index in grids.filled_rows(self._texts.columns) if self._texts.num_columns else ():
            yield Row(index + 1, [" ".join((column[index].as_py() or "").splitlines()) for column in self._texts])

    def continues(self, other: "_Sheet", grid: Grid) -> bool:
        """Whether it starts, below any titles, with what could be a row of the other sheet's table."""
        header, indent = grid.header, self._first_column - other._first_column
        spare = len(header.names) - indent - self._texts.num_columns
        if not self.top or min(indent, spare) < 0:
            return False
        if other._texts.num_rows in _LAST_LINES and not (indent or spare or self.likeness[1] > 0):
            return True
        rows = list(islice(self.rows(), _MOST_LABELS))
        first = next((row for row in rows if sum(map(bool, row.cells)) >= min(2, len(header.names))), None)
        # Further down, a column's name is only a value.
        if first is None or (self.likeness[1] > 0 and self.top[-1].line < first.line):
            return False
        is_sequel = is_named_as_sequel(self.name, other.name)
        if is_header_of_years(first.cells) and not (is_sequel or is_header_of_years(grid.row(0) if grid.lines else ())):
            return False
        below = [[*[""] * indent, *row.cells, *[""] * spare] for row in rows if row.line >= first.line]
        declared = {at: self._source.columns[name].type for name, at in header.positions.items()}
        texts = {at for at, type_ in declared.items() if data_type(type_, self._source, "UTC").is_text}
        # A few labels with a value each are a summary or settings, whatever types they happen to fit.
        may_be_summary = len(header.names) == 2 and len(rows) < _MOST_LABELS and first.cells[0][:1].isalpha()
        if len(texts) == len(declared) or (may_be_summary and is_sequel):
            return are_like_rows(below, grid, texts, is_sequel)
        if may_be_summary:
            return False
        own = header._replace(positions={name: at - indent for name, at in header.positions.items()})
        cells = [column[first.line - 1] or "" for column in self._columns(own, {})]
        return grids.is_data(Row(first.line, [*[""] * indent, *cells, *[""] * spare]), header, self._source)

    def _header(self, location: str) -> Header:
        if self._source.header:
            return grids.read_header(self.top[-1], self.top[:-1], self._source, location)
        if not self.likeness[0]:
            cause = f"the sheet has {self._texts.num_columns} columns where {len(self._source.columns)} are declared"
            raise PartitaError(cause, "With `header: false`, declare every column, in the sheet's order.", location)
        return grids.header_by_position(self._source)

    def grid(self, location: str) -> Grid:
        header = self._header(location)
        faults: dict[int, Fault] = {}
        columns = self._columns(header, faults)
        self._mark_false_blanks(header, columns, faults)
        cells = [pa.array([text or None for text in column], pa.string()) for column in columns]
        kept = [index for index in grids.filled_rows(cells) if index >= header.line]
        indices = pa.array(kept, pa.int64())
        verbatim = [column.take(indices) for column in cells]
        cells = list(verbatim)
        for position, shown in self._shown.items():
            cells[position] = pa.array([shown.get(at) or columns[position][at] or None for at in kept], pa.string())

        def row_text(row: int) -> str:
            return ",".join(column[kept[row]] or "" for column in columns)

        return Grid(
            header,
            [index + 1 for index in kept],
            unpadded(cells, padding_of(self.top[-1].cells if header.line else ())),
            row_text,
            {row: faults[index] for row, index in enumerate(kept) if index in faults},
            {row: self._unfit[index] for row, index in enumerate(kept) if index in self._unfit},
            verbatim,
            own_points=self._own_points,
        )

    def _columns(self, header: Header, faults: dict[int, Fault]) -> list[list[str | None]]:
        """The reader gives a column one type, and as text it rounds numbers to nine places. So the sheet is read as
        several types: only a number is both a float and a truth value, and only a date is a time but no float."""
        floats, truths, times = (self._load(dtype).to_arrow() for dtype in ("float", "boolean", "datetime"))
        names = {position: name for name, position in header.positions.items()}
        columns = [column.to_pylist() for column in self._texts.columns]
        for position, texts in enumerate(columns):
            name = names.get(position)
            type_ = data_type(self._source.columns[name].type if name else "VARCHAR", self._source, "UTC")
            for index, number in _where(floats[position], truths[position].is_valid()):
                if texts[index] not in ("true", "false"):
                    texts[index] = self._number_text(number, type_)
                    if name and not number.is_integer():
                        self._own_points.add(name)
                    format_ = self._facts.codes.get(Cell(index + 1, position + self._first_column))
                    if format_ and type_.is_text and number >= 0 and number.is_integer():
                        self._shown[position][index] = _code_text(int(number), format_)
                if name and abs(number) >= 10**15 and not pa.types.is_floating(type_.arrow):
                    cause = f"{name} is {number:.0f}, which has more digits than a sheet keeps"
                    found = faults if abs(number) >= 2**53 else self._unfit
                    found[index] = Fault(cause, "Have the column delivered as text cells.")
            moments = dict(_where(times[position], floats[position].is_null()))
            for index, moment in moments.items():
                texts[index] = _moment_text(moment, type_)
                # The reader gives a time or a duration as the moment that long after day zero.
                days = (moment - self._day_zero).days
                if days == 0:
                    self._shown[position][index] = moment.time().isoformat()
                elif name and (days < 0 or (type_.is_text and days <= 365)):
                    year = (self._day_zero + timedelta(days=1)).year
                    cause = f"{name} is a negative duration, one of a day or more, or a date in {year}"
                    found = faults if self._day_zero == _DAY_ZERO else self._unfit
                    found[index] = Fault(cause, "Have the column delivered as numbers or as text cells.")
            for index in swapped_cells(moments, texts) if type_.is_moment else ():
                cause = f"{name} may have its day and month swapped: the column's days past the 12th are all text"
                self._unfit[index] = Fault(cause, "Read the file that the sheet was made from, or correct the column.")
        return columns

    def _number_text(self, number: float, type_: DataType) -> str:
        # Past 15 digits, which is all that a sheet shows, a formula's result is noise: 0.1 + 0.2 is 0.3 there.
        text = f"{number:.0f}" if number.is_integer() and abs(number) < 2**53 else f"{number:.15g}"
        text = repr(number) if pa.types.is_float64(type_.arrow) else text
        return text.replace(".", self._source.decimal) if type_.is_number else text

    def _mark_false_blanks(self, header: Header, columns: list[list[str | None]], faults: dict[int, Fault]) -> None:
        """Errors, formulas with no saved result and merged cells, all of which the reader gives as empty."""
        names = {position: name for name, position in header.positions.items()}
        for error in self._errors:
            index, position = error.offset_position
            kind = re.search(r"Error\((\w+)\)", error.detail)
            text = columns[position][index] = _ERROR_TEXTS.get(kind[1] if kind else "", "#VALUE!")
            if position in names and text not in self._source.for_column(names[position]).nulls:
                remedy = "Correct the formula. If it stands for no value, list it under `nulls`."
                faults[index] = Fault(f"{names[position]} is the error {text}", remedy)
        for cell in self._facts.uncalculated:
            if name := names.get(cell.column - self._first_column):
                remedy = "Open the workbook in a spreadsheet program and save it, or deliver values."
                # Filled, or a row of nothing but such cells would be passed over as blank.
                for column in columns:
                    column += [None] * (cell.line - len(column))
                columns[cell.column - self._first_column][cell.line - 1] = "="
                faults[cell.line - 1] = Fault(f"{name} is a formula with no saved result", remedy)
        for first, last in self._facts.merged:
            covered = [name for at, name in names.items() if first.column <= at + self._first_column <= last.column]
            for index in range(first.line, min(last.line, self._texts.num_rows)) if covered else ():
                faults[index] = Fault(f"{covered[0]} is merged with the cell above", "Unmerge and fill the cells.")


def _where(values: Any, mask: Any) -> Iterator[tuple[int, Any]]:
    indices = pc.indices_nonzero(pc.and_(mask, values.is_valid()))
    return zip(indices.to_pylist(), values.take(indices).to_pylist(), strict=True)


def _code_text(number: int, format_: str) -> str:
    """Each 0 of the format takes a digit, and the first takes any more that there are."""
    places = format_.count("0")
    digits = f"{number:0{places}}"
    first = len(digits) - places + 1
    return format_.replace("0", "{}").format(digits[:first], *digits[first:])


def _moment_text(moment: datetime, type_: DataType) -> str:
    if moment.year < 1900:
        return moment.time().isoformat()
    if not type_.is_text:
        return moment.isoformat()
    return moment.date().isoformat() if moment.time() == time.min else moment.isoformat(" ")
