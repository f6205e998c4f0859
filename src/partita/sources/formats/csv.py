"""CSV and TSV. Tidy stretches go through Arrow; the rest, and every message, through the `csv` module."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate, chain, islice
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partita.core import limits
from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.formats import batches, grids
from partita.sources.formats.batches import Fault
from partita.sources.formats.grids import Grid, Row
from partita.sources.formats.padding import Padding, fields_of, padding_of, unpadded, unpadded_record
from partita.sources.formats.text import Text, count_lines, not_in_encoding, open_text

_ROWS_TO_LEARN_WIDTH = 30
_LONGEST_HEADER = 2**18
_LINE = re.compile(r"[^\r\n]+[\r\n]?")
_OPEN_QUOTE = re.compile(r'(?:(?:"(?:[^"]|"")*+"|(?!")[^,;\t|]*+)[,;\t|])*+"(?:[^"]|"")*+')
_QUOTE_REMEDY = 'Put quotes around the whole field, and double any quote inside it: "5"" nail".'

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class Record(NamedTuple):
    line: int
    cells: Sequence[str] | None
    """None if its quotes are wrong."""
    text: str


def read_delimited(stream: IO[bytes], part: Part, source: SourceSettings) -> Iterator[Grid]:
    with open_text(stream, source.encoding, part.location) as text:
        found = (_find_header if source.header else _without_header)(text, source, _separators(source, part.format))
        if found is None:
            return
        reader = _Reader(text, *found, source)
        yield reader.carefully("")  # The header alone, in case no row follows.
        while lines := reader.next_lines():
            yield reader.quickly(lines) or reader.carefully(lines)


def _separators(source: SourceSettings, format_: str) -> str:
    """The likeliest first."""
    return "\t,;|" if format_ == "tsv" else ";\t|," if source.decimal == "," else ",;\t|"


def _without_header(text: Text, source: SourceSettings, separators: str) -> tuple[grids.Header, str, Padding] | None:
    """The separator is the one that gives most rows a field for each declared column."""
    start = text.peek(_LONGEST_HEADER)
    if "\0" in start:
        raise not_in_encoding(source.encoding, f"{text.location}:1")
    if not (lines := [line[0] for line in islice(_LINE.finditer(start), _ROWS_TO_LEARN_WIDTH)]):
        return None

    def fit(separator: str) -> tuple[int, int]:
        widths = [len(split_title(line, separator)) for line in lines]
        return widths.count(len(source.columns)), sum(width > 1 for width in widths)

    # Where both fit, as in `1;19,99`, the comma is the likelier to be part of a value.
    separator = max(sorted(separators, key=",".__eq__), key=fit)
    return grids.header_by_position(source), separator if len(source.columns) > 1 else separators[0], {}


def _find_header(text: Text, source: SourceSettings, separators: str) -> tuple[grids.Header, str, Padding] | None:
    """The first line, and the separator, that give every declared column. None for a file with no text."""
    above: list[dict[str, Row]] = []
    best: tuple[tuple[bool, int], Row, str, str] | None = None
    for start, line in islice(title_lines(text), limits.HEADER_ROWS):
        if "\0" in line:
            raise not_in_encoding(source.encoding, f"{text.location}:{start}")
        readings = {separator: Row(start, split_title(line, separator)) for separator in separators}
        for separator in sorted(separators, key=line.count, reverse=True):
            row = readings[separator]
            likeness = grids.likeness(row, source)
            if best is None or likeness > best[0]:
                best = likeness, row, separator, line
            if separator not in line:
                break  # The rest would read the line as this one did.
        if best and best[0][0]:
            break
        above.append(readings)
    if best is None:
        return None
    _, row, separator, line = best
    header = grids.read_header(row, [each[separator] for each in above], source, text.location)
    return header, separator, padding_of(fields_of(line[:_LONGEST_HEADER], separator)[: len(header.names)])


def split_title(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True))


def title_lines(text: Text) -> Iterator[tuple[int, str]]:
    """Lines with something on them. A name wrapped inside its quotes, as spreadsheets save it, stays one line."""
    while (start := text.line) and (line := text.read_line()):
        for _ in range(limits.HEADER_ROWS):
            if len(line) > _LONGEST_HEADER or not _OPEN_QUOTE.fullmatch(line) or not (more := text.read_line()):
                break
            line = f"{line.rstrip()} {more}"
        if line.strip(",;| \t\r\n"):
            yield start, line


def _starts(cells: Sequence[Any], first_line: int) -> Sequence[int]:
    """The line that each row starts on, and the line after the last, where fields hold line breaks."""
    breaks: Any = sum(pc.count_substring_regex(column, r"\r\n|\r|\n").fill_null(0).to_numpy() for column in cells)
    return list(accumulate((breaks + 1).tolist(), initial=first_line))


class _Reader:
    def __init__(
        self, text: Text, header: grids.Header, separator: str, padding: Padding, source: SourceSettings
    ) -> None:
        self._text, self._separator = text, separator
        self._header = header._replace(separator=separator) if len(header.names) > 1 else header
        self._padding = {} if source.verbatim else padding
        self._first_line = text.line
        self._width = 0
        self._short_rows = source.short_rows
        self._keeps_blank_rows = source.verbatim
        # Databases and scripts may write with no quoting, so a quote may be an inch or a ditto mark.
        self._may_be_unquoted = len(header.names) > 1 and not source.verbatim
        self._source = source

    def next_lines(self) -> str:
        self._first_line = self._text.line
        lines = self._text.read_lines(batches.BATCH_CHARACTERS)
        if not self._width:
            self._width = self._usual_width(lines)
        return lines

    def _usual_width(self, lines: str) -> int:
        """Rows may have more or fewer trailing separators than the header, but only all alike: in one row alone,
        a surplus empty field is the mark of a stray separator that has shifted its values."""
        names = self._header.names
        named = max(at for at, name in enumerate(names) if name or at in self._header.positions.values()) + 1
        rows = csv.reader((line[0] for line in _LINE.finditer(lines)), delimiter=self._separator)
        widths = Counter({len(names): 0})
        with suppress(csv.Error):  # Reading the rows will meet it again, and say where.
            for cells in islice((cells for cells in rows if not grids.is_blank(cells)), _ROWS_TO_LEARN_WIDTH):
                if named <= len(cells) <= limits.COLUMNS and grids.is_blank(cells[len(names) :]):
                    widths[len(cells)] += 1
        [(width, count)] = widths.most_common(1)
        return width if count > 1 else min(width, len(names))

    def quickly(self, lines: str) -> Grid | None:
        """None unless every row is whole and well-formed."""
        data = lines.rstrip("\r\n").encode() + b"\n"
        is_quoted = b'"' in data
        # Arrow would drop a byte-order mark, and let an unclosed quote swallow the rest.
        if lines.startswith("\ufeff") or (is_quoted and (self._padding or not self._is_well_quoted(data))):
            return None
        if self._keeps_blank_rows and self._width == 1 and len(lines) > len(lines.rstrip("\r\n")) + 1:
            return None
        cells, wanted = self._parse(data, is_quoted), len(self._header.names)
        if not cells or any(column.null_count < len(column) for column in cells[wanted:]):
            return None
        count, first = len(cells[0]), self._first_line
        is_wrapped = is_quoted and count != count_lines(lines.rstrip("\r\n")) + 1
        if is_wrapped and self._may_be_unquoted and any(map(self._may_hold_rows, cells)):
            return None
        starts = _starts(cells, first) if is_wrapped else range(first, first + count + 1)
        cells, numbers = cells[:wanted] + [pa.nulls(count, pa.string())] * (wanted - self._width), starts[:-1]
        if len(kept := grids.filled_rows(cells)) < count:
            if self._keeps_blank_rows:
                return None
            indices = pa.array(kept, pa.int64())
            cells, numbers = [column.take(indices) for column in cells], [starts[index] for index in kept]
        split = cache(lambda: data.splitlines(keepends=True))

        def row_text(row: int) -> str:
            return b"".join(split()[starts[kept[row]] - first : starts[kept[row] + 1] - first]).decode().rstrip("\r\n")

        return Grid(self._header, numbers, unpadded(cells, self._padding), row_text, verbatim=cells)

    def _may_hold_rows(self, column: Any) -> bool:
        least = 1 if self._separator in "\t|" else self._width - 1
        wrapped = column.filter(pc.match_substring_regex(column, r"[\r\n]"))
        return bool(pc.greater_equal(pc.count_substring(wrapped, self._separator), least).true_count)

    def _is_well_quoted(self, data: bytes) -> bool:
        field = rf'(?:"(?:[^"]|"")*"|[^"{self._separator}\r\n][^{self._separator}\r\n]*|)'
        pattern = rf"\A(?:{field}[{self._separator}\r\n])*\z"
        return bool(pc.match_substring_regex(pa.array([data], pa.binary()), pattern)[0].as_py())

    def _parse(self, data: bytes, is_quoted: bool) -> list[Any]:
        """A text array for each field, or none if some row has more or fewer."""
        names = [str(position) for position in range(self._width)]
        as_text = dict.fromkeys(names, pa.string())
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=is_quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=as_text, null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return []
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def carefully(self, lines: str) -> Grid:
        records = list(self._records(lines))
        if not self._keeps_blank_rows:
            records = [record for record in records if not record.cells or not grids.is_blank(record.cells)]
        read = [self._unpadded(record) for record in records] if self._padding else records
        faults = {index: fault for index, record in enumerate(read) if (fault := self._fault(record))}
        cells = verbatim = self._columns(read, faults)
        if self._padding:
            pairs = zip(records, read, strict=True)
            verbatim = self._columns([new if self._fault(old) else old for old, new in pairs], faults)
        numbers = [record.line for record in records]
        return Grid(self._header, numbers, cells, lambda at: records[at].text.rstrip("\r\n"), faults, verbatim=verbatim)

    def _unpadded(self, record: Record) -> Record:
        return record._replace(cells=unpadded_record(record.text, self._separator, self._padding))

    def _columns(self, records: Sequence[Record], faulty: Container[int]) -> list[Any]:
        rows = [() if index in faulty else record.cells or () for index, record in enumerate(records)]
        return [
            pa.array([row[position] or None if position < len(row) else None for row in rows], pa.string())
            for position in range(len(self._header.names))
        ]

    def _records(self, lines: str) -> Iterator[Record]:
        """Those that start in these lines. The last may run on past them."""
        own, taken = list(io.StringIO(lines, newline="")), list[str]()
        reader = csv.reader(self._noting(own, taken), delimiter=self._separator, strict=True)
        while reader.line_num < len(own):
            line = self._first_line + reader.line_num
            taken.clear()
            try:
                cells: Sequence[str] | None = next(reader)
            except csv.Error as error:
                if len(taken) > 1 or "expected after" not in str(error):
                    raise self._unclosed(line) from None
                cells = None
            # How many rows such a record has swallowed is unknown, so it cannot be rejected as one.
            if len(taken) > 1 and cells and not self._has_width(cells):
                cause = f"a quoted field runs on to line {line + len(taken) - 1}, and {self._miscount(cells)}"
                raise PartitaError(cause, _QUOTE_REMEDY, f"{self._text.location}:{line}")
            if len(taken) > 1 and self._may_be_unquoted and self._are_rows(taken):
                cause = f"a quoted field runs on to line {line + len(taken) - 1}, yet each of its lines is a whole row"
                remedy = f"{_QUOTE_REMEDY} If these lines are one row, set `verbatim: true`."
                raise PartitaError(cause, remedy, f"{self._text.location}:{line}")
            if cells != []:
                yield Record(line, cells, "".join(taken))
            elif self._keeps_blank_rows and self._width == 1:
                yield Record(line, [""], "")

    def _are_rows(self, lines: Sequence[str]) -> bool:
        if any(line.count(self._separator) != self._width - 1 for line in lines):
            return False
        # Prose has commas and semicolons of its own, so there each line must fit the columns' types too.
        rows = (Row(0, line.split(self._separator)[: len(self._header.names)]) for line in lines)
        return self._separator in "\t|" or all(grids.is_data(row, self._header, self._source) for row in rows)

    def _noting(self, own: Iterable[str], taken: list[str]) -> Iterator[str]:
        for line in chain(own, iter(self._text.read_line, "")):
            taken.append(line)
            yield line

    def _unclosed(self, line: int) -> PartitaError:
        return PartitaError("a quote opens here and is not closed", _QUOTE_REMEDY, f"{self._text.location}:{line}")

    def _has_width(self, cells: Sequence[str]) -> bool:
        return len(cells) == self._width or (self._short_rows and len(cells) < self._width)

    def _miscount(self, cells: Sequence[str]) -> str:
        wanted = self._width if len(cells) != self._width else len(self._header.names)
        return f"the row has {len(cells)} field{'s' * (len(cells) != 1)} where {wanted} are expected"

    def _fault(self, record: Record) -> Fault | None:
        if record.cells is None:
            return Fault("a quoted field has text after its closing quote", _QUOTE_REMEDY)
        if self._has_width(record.cells) and grids.is_blank(record.cells[len(self._header.names) :]):
            return None
        remedy = "Complete the row, or remove it if it is a note or a total."
        remedy += " If rows leave out their empty last fields, set `short_rows: true`."
        if len(record.cells) >= self._width:
            remedy = "Put quotes around a field that holds the separator, such as a name or a decimal comma."
        return Fault(f"{self._miscount(record.cells)}: {batches.quoted(record.text.rstrip())}", remedy)
