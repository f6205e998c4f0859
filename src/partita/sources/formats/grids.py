"""What CSV files and sheets share: a header among title rows, and rows of text cells under it."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from partita.core import limits
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Caster
from partita.sources.casting.notation import NotationOf, nothing_settled
from partita.sources.casting.numbers import Unfit
from partita.sources.formats import headers
from partita.sources.formats.batches import Batch, Fault, labelled


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Header(NamedTuple):
    line: int
    names: Sequence[str]
    positions: Mapping[str, int]
    separator: str = ""


@dataclass(frozen=True)
class Grid:
    header: Header
    lines: Sequence[int]
    cells: Sequence[Any]
    """An Arrow text array for each name of the header. An empty cell is NULL."""
    row_text: Callable[[int], str]
    faults: Mapping[int, Fault] = field(default_factory=dict)
    unfit: Mapping[int, Fault] = field(default_factory=dict)
    verbatim: Sequence[Any] = ()
    """The cells before padding or a sheet's formats were heeded, where those change any. Digests are of these."""
    is_footnote: bool = False
    own_points: Set[str] = frozenset()

    def row(self, index: int) -> list[str]:
        return [(column[index].as_py() or "").strip() for column in self.cells]

    def batch(self, notation: NotationOf = nothing_settled) -> Batch:
        values = {name: self.cells[position] for name, position in self.header.positions.items()}
        names = [name for name in self.header.names if name]
        facts = self.row_text, self._contents, self._undeclared, self.faults, self.unfit
        return Batch(
            self.lines,
            values,
            names,
            *facts,
            is_footnote=self.is_footnote,
            own_points=self.own_points,
            other_cells=[column for at, column in enumerate(self.cells) if at not in self.header.positions.values()],
            has_semicolons=self.header.separator == ";",
            notation=notation,
        )

    def _contents(self) -> Any:
        columns, declared = self.verbatim or self.cells, self.header.positions.values()
        return contents_of([(name, columns[at]) for at, name in enumerate(self.header.names) if name or at in declared])

    def _undeclared(self) -> Any:
        others = set(range(len(self.cells))) - set(self.header.positions.values())
        return labelled([(self.header.names[at], self.cells[at]) for at in sorted(others)], len(self.lines))

    def slice(self, start: int, end: int) -> "Grid":
        def within(faults: Mapping[int, Fault]) -> dict[int, Fault]:
            return {index - start: fault for index, fault in faults.items() if start <= index < end}

        return replace(
            self,
            lines=self.lines[start:end],
            cells=[column[start:end] for column in self.cells],
            row_text=lambda index: self.row_text(start + index),
            faults=within(self.faults),
            unfit=within(self.unfit),
            verbatim=[column[start:end] for column in self.verbatim],
        )

    def followed_by(self, other: "Grid") -> "Grid":
        size = len(self.lines)

        def joined(upper: Sequence[Any], lower: Sequence[Any]) -> list[Any]:
            return [pa.concat_arrays(pair) for pair in zip(upper, lower, strict=True)]

        return Grid(
            self.header,
            [*self.lines, *other.lines],
            joined(self.cells, other.cells),
            lambda index: self.row_text(index) if index < size else other.row_text(index - size),
            {**self.faults, **{size + index: fault for index, fault in other.faults.items()}},
            {**self.unfit, **{size + index: fault for index, fault in other.unfit.items()}},
            joined(self.verbatim or self.cells, other.verbatim or other.cells),
        )


def contents_of(columns: Sequence[tuple[str, Any]]) -> Any:
    """One text a row from named text columns, blind to their order."""
    ordered = sorted(columns, key=lambda column: headers.loose(column[0]))
    names = digest_of(headers.loose(name) for name, _ in ordered)[:8]
    # Each value follows its length, so no two different rows join to the same text.
    pieces = [piece for _, texts in ordered for piece in (pc.binary_length(texts).cast(pa.string()), texts)]
    return pc.binary_join_element_wise(names, *pieces, ",", null_handling="replace")


def is_blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def filled_rows(cells: Sequence[Any]) -> Sequence[int]:
    """The indices of the rows that have something in some cell."""
    masks = []
    for column in cells:
        masks.append(pc.fill_null(pc.utf8_is_space(column), True))
        if not masks[-1].true_count:
            return range(len(column))
    indices: list[int] = pc.indices_nonzero(pc.invert(reduce(pc.and_, masks))).to_pylist()
    return indices


def likeness(row: Row, source: SourceSettings) -> tuple[bool, int]:
    """Whether a row could be the header, and how many declared columns it names."""
    found = headers.candidates([cell.strip() for cell in row.cells[: limits.COLUMNS]], source.columns)
    return bool(found) and not headers.missing(found, source.columns), len(found)


def header_by_position(source: SourceSettings) -> Header:
    """For a file that has none. The names go into digests, so they are not the declared ones."""
    positions = {name: position for position, name in enumerate(source.columns)}
    return Header(0, [f"column {position + 1}" for position in positions.values()], positions)


def read_header(row: Row, above: Iterable[Row], source: SourceSettings, location: str) -> Header:
    names = [cell.strip() for cell in row.cells]
    for position, path in headers.blocked_paths(names, source.columns).items():
        raise headers.explain_blocked(names[position], path, f"{location}:{row.line}")
    hint = "" if likeness(row, source)[1] else " If the file has no header, set `header: false`."
    header = Header(row.line, names, headers.bind(names, source.columns, f"{location}:{row.line}", hint))
    for title in above:
        if is_data(title, header, source):
            raise PartitaError(
                f"this looks like a row of data, but the header is below it, on line {row.line}",
                "Put the header first. Sorting or joining files can move it.",
                f"{location}:{title.line}",
            )
    return header


def is_data(row: Row, header: Header, source: SourceSettings) -> bool:
    """Every declared column is filled and fits, and that says something, as one is not text."""
    if len(row.cells) != len(header.names):
        return False
    typed = 0
    for name, position in header.positions.items():
        caster, text = Caster(source.columns[name].type, source, "UTC"), row.cells[position].strip()
        if text and not caster.type.is_text:
            typed += 1
            try:
                caster.type.parse(text)
            except Unfit:
                if not caster.is_unsettled(text):
                    return False
    # A label with one value, such as `Rows:,250`, is a title.
    is_label = row.cells[0].rstrip().endswith(":")
    return typed > 0 and not is_label and sum(not is_blank([cell]) for cell in row.cells) > len(row.cells) / 2
