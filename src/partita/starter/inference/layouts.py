"""What the readers must be told before they can read a file: its encoding, and where its columns are."""

import codecs
import gzip
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import IO, Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from partita.core import limits
from partita.core.errors import PartitaError
from partita.pipeline.column_types import suits_a_source
from partita.sources.casting.notation import split_amount
from partita.sources.formats import archives
from partita.sources.formats.batches import blamed_on
from partita.sources.formats.continued_sheets import is_header_of_years
from partita.sources.formats.csv import split_title, title_lines
from partita.sources.formats.headers import check_width
from partita.sources.formats.suffixes import format_of
from partita.sources.formats.text import open_text
from partita.starter.inference.drafts import DataFile
from partita.starter.inference.json_layouts import fields_of_records
from partita.starter.inference.profiles import MARKERS

_ROWS_SEEN = 40
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(\b|T\d).*")
_YEAR = re.compile(r"(19|20)\d\d")
_USUAL_NAME = re.compile(
    r"(?i)(.*[ _])?(id|name|code|key|type|title|description|category|status|country|city|region|e-?mail|url|value)"
)
_ADDRESS = re.compile(r"\S+@\S+\.\w+|https?://\S+")
_TYPE_NAMES = {"varchar": "text", "timestamp with time zone": "timestamptz", "timestamp_s": "timestamp"}
_TYPE_NAMES |= {"timestamp_ms": "timestamp", '"null"': ""}


class Field(NamedTuple):
    name: str
    """As delivered, or a dotted path."""
    stated: str = ""
    """Its type, if the format gives one."""
    is_path: bool = False
    has_own_points: bool = False
    has_other_separator: bool = False


class Layout(NamedTuple):
    fields: Sequence[Field]
    settings: dict[str, Any]
    other_lists: Sequence[str] = ()
    """The paths of a JSON document's other lists of records."""
    may_lack_header: bool = False
    """Whether nothing tells its first row from the others."""
    second_header: Sequence[str] = ()
    """The cells of its second row, if that seems to belong to the header."""


def layouts_of(file: DataFile, encoding: str) -> list[Layout]:
    """One for each sheet, and for each file of a zip. None for an empty file."""
    with blamed_on(file.label):
        found = [
            layout
            for label, format_, stream in _streams(file)
            for layout in _layouts(stream, format_, encoding, label)
            if layout.fields
        ]
    for layout in found:
        check_width(len(layout.fields), file.label)
    return found


def _streams(file: DataFile) -> Iterator[tuple[str, str, IO[bytes]]]:
    with file.path.open("rb") as stream:
        if file.format in ("parquet", "xlsx") or not archives.is_zip(stream):
            yield file.label, file.format, stream
        else:
            for name, member, _ in archives.members(stream, file.label):
                yield f"{file.label}/{name}", format_of(name), member


def encoding_of(file: DataFile) -> str:
    """`ascii` if it would be the same in most."""
    found = {"ascii"}
    try:
        for _, format_, stream in _streams(file):
            if format_ not in ("parquet", "xlsx"):
                stream.seek(0)
                is_packed = stream.read(2) == b"\x1f\x8b"
                stream.seek(0)
                found.add(_encoding(gzip.GzipFile(fileobj=stream) if is_packed else stream))
    except (PartitaError, gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error):
        pass  # Reading it will say what is wrong.
    return common_encoding(found)


def common_encoding(encodings: Iterable[str]) -> str:
    """Text in UTF-8 can be read as cp1252 with no error, so one such file decides."""
    return min(encodings, key=("utf-8", "utf-16", "latin-1", "cp1252", "ascii").index)


def _encoding(stream: IO[bytes] | gzip.GzipFile) -> str:
    block = stream.read(2**20)
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    decoder, valid, invalid, is_windows = codecs.getincrementaldecoder("utf-8")("replace"), 0, 0, True
    while block:
        if not block.isascii():
            text = decoder.decode(block)
            invalid += (errors := text.count("\ufffd") - block.count("\ufffd".encode()))
            valid += len(text) - len(text.encode("ascii", "ignore")) - errors
            is_windows &= "\ufffd" not in block.decode("cp1252", "replace")
        block = stream.read(2**20)
    if invalid > valid:
        return "cp1252" if is_windows else "latin-1"
    return "utf-8" if valid else "ascii"


def _layouts(stream: IO[bytes], format_: str, encoding: str, label: str) -> list[Layout]:
    if format_ == "parquet":
        return [Layout([Field(each.name, type_name(each.type)) for each in pq.ParquetFile(stream).schema_arrow], {})]
    if format_ == "xlsx":
        from partita.sources.formats.excel import top_rows

        sheets = {name: _of_rows(rows) for name, rows in top_rows(stream, label, _ROWS_SEEN).items()}
        return [each._replace(settings=each.settings | {"sheet": name}) for name, each in sheets.items()]
    if format_ in ("json", "jsonl"):
        records, paths = fields_of_records(stream, format_, encoding, label)
        fields = [
            Field(".".join(path), "json" * node.is_nested, len(path) > 1, node.has_points)
            for path, node in paths.items()
        ]
        return [Layout(fields, {"records": records[0]} if records else {}, records[1:])]
    with open_text(stream, encoding, label) as text:
        lines = [line for _, line in islice(title_lines(text), _ROWS_SEEN)]
    if any("\0" in line for line in lines):
        raise PartitaError("it is not text, or is in an encoding that has no mark", where=label)
    marks = [mark for mark in ("\t;|," if format_ == "csv" else "\t") if any(mark in line for line in lines)]
    if not lines:
        return []
    readings = {mark: [split_title(line, mark) for line in lines] for mark in marks or ","}
    separator = max(readings, key=lambda mark: _regularity(readings[mark]))
    layout = _of_rows(readings[separator])
    return [layout._replace(fields=[each._replace(has_other_separator=separator != ",") for each in layout.fields])]


def type_name(arrow: Any) -> str:
    """The type to declare for a Parquet column. Empty if it has no values."""
    if pa.types.is_null(arrow):
        return ""
    with duckdb.connect() as db:
        found = str(db.from_arrow(pa.table({"x": pa.nulls(0, arrow)})).types[0])
    if "(" in found.replace("DECIMAL(", "") or not suits_a_source(found):
        return "json" if pa.types.is_nested(arrow) else _TYPE_NAMES.get(found.lower(), "text")
    return _TYPE_NAMES.get(found.lower(), found.lower())


def _regularity(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many rows a separator splits alike. If it splits the first, the header, rows may be ragged."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    usual = max(widths.values(), default=0)
    return usual + len(rows) * (len(rows[0]) > 1 and widths[len(rows[0])] == usual), widths.total()


def _of_rows(rows: Sequence[Sequence[str]]) -> Layout:
    """A title fills fewer cells than the header below it."""
    rows = [[cell.strip() for cell in row[: limits.COLUMNS + 1]] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        return Layout([], {})
    usual = sorted(filled)[len(filled) // 2]
    at = next(at for at, count in enumerate(filled) if count > usual / 2 and len(rows[at]) >= usual)
    first, below = rows[at], rows[at + 1 :]
    is_open = _is_all_text(rows[at:]) and not any(map(_USUAL_NAME.fullmatch, first))
    if _is_data(first, below) or (is_open and _has_a_value(first, below)):
        return Layout([Field(f"column_{number + 1}") for number in range(len(rows[at]))], {"header": False})
    return Layout([Field(name) for name in first], {}, may_lack_header=is_open, second_header=_second_header(below))


def _second_header(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first row's cells, if it has only words or a run of years above the columns of figures."""
    heads = []
    for head, *cells in zip_longest(*rows, fillvalue=""):
        kinds = {_kind(cell) for cell in cells if cell and cell not in MARKERS}
        if kinds and "text" not in kinds and head and head not in MARKERS:
            heads.append(head)
    is_header = heads and (all(_kind(head) == "text" for head in heads) or is_header_of_years(heads))
    return list(filter(None, rows[0])) if is_header else []


def _is_all_text(rows: Sequence[Sequence[str]]) -> bool:
    """Whether no column is mostly figures, above which a word would show a header."""
    columns = ([cell for cell in column if cell and cell not in MARKERS] for column in zip_longest(*rows))
    return all(2 * sum(_kind(cell) != "text" for cell in cells) < max(len(cells) - 1, 1) for cells in columns)


def _has_a_value(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a cell is an address, or comes again in its column. The whole row again is a repeated header."""
    again = (one and one == other for row in below if row != first for one, other in zip(first, row, strict=False))
    return any(again) or any(map(_ADDRESS.fullmatch, first))


def _kind(cell: str) -> str:
    if _YEAR.fullmatch(cell):
        return "year"
    return "date" if _DATE.fullmatch(cell) else "number" if split_amount(cell) else "text"


def is_value(name: str) -> bool:
    return _kind(name) in ("date", "number")


def _is_data(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether it has figures, and no word above a column of them. Years and counts from 0 or 1 may head columns."""
    kinds = {at: _kind(cell) for at, cell in enumerate(first) if cell and cell not in MARKERS}
    figures = [first[at] for at, kind in kinds.items() if kind != "text"]
    counts = [list(map(str, range(start, start + len(figures)))) for start in (0, 1)]
    if not figures or (len(figures) > 1 and figures in counts):
        return False
    only_years = all(map(_YEAR.fullmatch, figures))
    for at, kind in kinds.items():
        others = Counter(_kind(row[at]) for row in below if at < len(row) and row[at] and row[at] not in MARKERS)
        usual = others.most_common(1)[0][0] if others else kind
        # A lone 2021 heads a column of amounts, but may be one of them beside other figures.
        if usual != kind and (only_years or {usual, kind} != {"year", "number"}):
            return False
    return True
