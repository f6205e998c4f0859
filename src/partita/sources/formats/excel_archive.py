"""What an xlsx file says that its reader passes over: how large it unpacks, which cells only look empty, and
which show leading zeros."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree

from partita.core import limits
from partita.core.errors import PartitaError
from partita.sources.formats import headers

_TAG = re.compile(
    rb"""<(?:[\w.-]+:)?(c|row)(?: r="([A-Z]*)(\d{1,10})")?((?:\s(?:[^>"'/]++|"[^"]*+"|'[^']*+')*+)?)(/?)>"""
)
_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,10})""")
_STYLE = re.compile(rb"""\ss\s*=\s*["'](\d+)""")
_HOLDS_TEXT = re.compile(rb"""\st\s*=\s*["']str["']""")
_FORMULA = rb"\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v>%s</(?:\w+:)?v>)?\s*</"
_UNCALCULATED, _UNCALCULATED_OR_ZERO = re.compile(_FORMULA % b""), re.compile(_FORMULA % b"0?")
_CODE_FORMAT = re.compile(r"00[0 -]*0|00")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]{1,3})(\d{1,10}):([A-Z]{1,3})(\d{1,10})"')


class Cell(NamedTuple):
    line: int
    column: int
    """From 0."""


class SheetFacts(NamedTuple):
    uncalculated: list[Cell]
    merged: list[tuple[Cell, Cell]]
    codes: dict[Cell, str]
    """The formats, such as 00000, that give cells leading zeros."""


class Workbook:
    def __init__(self, archive: zipfile.ZipFile, location: str) -> None:
        self._archive, self._location = archive, location
        if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_UNPACKED_BYTES:
            raise self._too_large(f"unpacks to more than the limit of {limits.WORKBOOK_UNPACKED_BYTES // 2**20:,} MiB")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"])[1:] for link in links}
        self.members: dict[str, str] = {}
        """By sheet name."""
        self.visible: list[str] = []
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        self.counts_from_1904 = any(each.get("date1904") in ("1", "true") for each in book.iterfind("{*}workbookPr"))
        self._code_formats = _code_formats(archive)
        # A program that cannot calculate saves 0 for each result, and asks whoever opens the file to do it.
        is_unworked = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        self._uncalculated = _UNCALCULATED_OR_ZERO if is_unworked else _UNCALCULATED
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            [member] = [targets[value] for key, value in sheet.attrib.items() if key.endswith("}id")]
            if "chartsheets/" not in member:
                self.members[sheet.attrib["name"]] = member
                self.visible += [sheet.attrib["name"]] if sheet.get("state", "visible") == "visible" else []

    def inspect(self, sheet: str) -> SheetFacts:
        """Call before reading a sheet: the reader makes room for every cell of the rectangle that is in use."""
        xml = self._archive.read(self.members[sheet])
        has_formulas = re.search(rb"[<:]f[ >]", xml)
        merged = [(_cell(*found[:2]), _cell(*found[2:])) for found in _MERGED.findall(xml)]
        facts, width, height = SheetFacts([], merged, {}), 0, 0
        for line, column, tag in _filled_cells(xml):
            width, height = max(width, column + 1), max(height, line)
            if has_formulas and self._uncalculated.match(xml, tag.end()) and not _HOLDS_TEXT.search(tag[4]):
                facts.uncalculated.append(Cell(line, column))
            if self._code_formats and (style := _STYLE.search(tag[4])) and int(style[1]) in self._code_formats:
                facts.codes[Cell(line, column)] = self._code_formats[int(style[1])]
        headers.check_width(width, self._location)
        if width * height > limits.SHEET_CELLS:
            raise self._too_large(
                f"has a sheet, {sheet}, that spans more than the limit of {limits.SHEET_CELLS:,} cells"
            )
        return facts

    def _too_large(self, how: str) -> PartitaError:
        return PartitaError(f"the workbook {how}", "Clear stray cells, or deliver it as CSV.", self._location)


def _filled_cells(xml: bytes) -> Iterator[tuple[int, int, re.Match[bytes]]]:
    """Each one's line, column and opening tag. A row or a cell with no address follows the one before it."""
    line, column = 0, -1
    for tag in _TAG.finditer(xml):
        name, letters, number, attributes, closed = tag.groups()
        if not number and (address := _ADDRESS.search(attributes)):
            letters, number = address[1].upper(), address[2]
        if name == b"row":
            line, column = int(number) if number else line + 1, -1
            continue
        column = _column(letters) if letters else column + 1
        if not closed and not xml.startswith(b"</", tag.end()):
            yield int(number) if number else line, column, tag


def _code_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    """By the number of a cell's style."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = (re.sub(r'["\\]', "", formats.get(each.get("numFmtId"), "")) for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {style: format_ for style, format_ in enumerate(used) if _CODE_FORMAT.fullmatch(format_)}


@lru_cache(limits.COLUMNS)
def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _cell(letters: bytes, line: bytes) -> Cell:
    return Cell(int(line), _column(letters))
