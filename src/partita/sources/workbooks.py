"""What an xlsx file says that its reader passes over: how large it unpacks, and which cells only look empty."""

import posixpath
import re
import zipfile
from typing import NamedTuple
from xml.etree import ElementTree

from partita import limits
from partita.errors import PartitaError
from partita.sources import headers

_FILLED = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,10})"[^>]*(?<!/)>(?!</)')
_FORMULA = (
    rb'<(?:\w+:)?c\s(?![^>]*\bt="str")[^>]*?\br="([A-Z]{1,3})(\d{1,10})"[^>]*(?<!/)>\s*'
    rb"<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v>%s</(?:\w+:)?v>)?\s*</"
)
_UNCALCULATED, _UNCALCULATED_OR_ZERO = re.compile(_FORMULA % b""), re.compile(_FORMULA % b"0?")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]{1,3})(\d{1,10}):([A-Z]{1,3})(\d{1,10})"')


class Cell(NamedTuple):
    line: int
    column: int
    """From 0."""


class SheetFacts(NamedTuple):
    uncalculated: list[Cell]
    merged: list[tuple[Cell, Cell]]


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
        letters, height = set[bytes](), 0
        for match in _FILLED.finditer(xml):
            letters.add(match[1])
            height = max(height, int(match[2]))
        width = max(map(_column, letters), default=0) + 1
        headers.check_width(width, self._location)
        if width * height > limits.SHEET_CELLS:
            raise self._too_large(
                f"has a sheet, {sheet}, that spans more than the limit of {limits.SHEET_CELLS:,} cells"
            )
        has_formulas = re.search(rb"[<:]f[ >]", xml)
        return SheetFacts(
            [_cell(*found) for found in self._uncalculated.findall(xml)] if has_formulas else [],
            [(_cell(*found[:2]), _cell(*found[2:])) for found in _MERGED.findall(xml)],
        )

    def _too_large(self, how: str) -> PartitaError:
        return PartitaError(f"the workbook {how}", "Clear stray cells, or deliver it as CSV.", self._location)


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _cell(letters: bytes, line: bytes) -> Cell:
    return Cell(int(line), _column(letters))
