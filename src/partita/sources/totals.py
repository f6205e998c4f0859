"""Rows of a CSV file or a sheet that could pass for data and are not: totals, and the header once more."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from partita.pipeline.settings import SourceSettings
from partita.sources.batches import Fault, quoted
from partita.sources.casts import Caster
from partita.sources.grids import Grid
from partita.sources.headers import loose
from partita.sources.numbers import Unfit, parse_number

_WORD = r"(?:(?:grand|sub)[ -]?)?(?:total[se]?|totaal|totalt|sum|summe|summa|somme|suma|gesamt|gesamtsumme)"
_LABEL = rf"(?i)^[\s*]*{_WORD}[\s:*]*$"
_MENTION = re.compile(rf"(?i)\b{_WORD}\b")
_REMEDY = "Remove it, or set `bad_rows: 1` to set it aside. If it is data, set `allow_totals: true`."
_HEADER_AGAIN = Fault("the header is repeated here", "Remove the line, or deliver the joined files separately.")

Read = Callable[[], Iterator[Grid]]


def mark_strays(read: Read, source: SourceSettings) -> Iterator[Grid]:
    """The grids of `read`, with a fault on each such row. A suspect last row costs a second reading."""
    casters = {name: Caster(column.type, source, "UTC") for name, column in source.columns.items()}
    held: Grid | None = None
    for grid in read():
        if held is None or grid.lines:
            if held is not None:
                yield held
            held = _with_faults(grid, _repeated_headers(grid))
            if not source.allow_totals:
                held = _with_faults(held, _labelled_totals(held, source, casters))
    if held is not None:
        if held.lines and not source.allow_totals and _ends_in_totals(held, read, source, casters):
            held = _with_faults(held, {len(held.lines) - 1: _totals(held, len(held.lines) - 1)})
        yield held


def _with_faults(grid: Grid, faults: Mapping[int, Fault]) -> Grid:
    return replace(grid, faults={**grid.faults, **faults}) if faults else grid


def _totals(grid: Grid, index: int) -> Fault:
    return Fault(f"this looks like a totals row: {quoted(grid.row_text(index))}", _REMEDY)


def _repeated_headers(grid: Grid) -> dict[int, Fault]:
    names = grid.header.names
    if len(names) < 2:
        return {}
    # Not the first column, which a joined file's byte-order mark would stick to.
    position = max(grid.header.positions.values())
    suspects = pc.indices_nonzero(pc.equal(grid.cells[position], names[position])).to_pylist()
    wanted = list(map(loose, names))
    return {index: _HEADER_AGAIN for index in suspects if list(map(loose, grid.row(index))) == wanted}


def _labelled_totals(grid: Grid, source: SourceSettings, casters: Mapping[str, Caster]) -> dict[int, Fault]:
    """Rows anywhere that start with the label, and lack all that would describe a row of data."""
    describing = [
        position
        for name, position in grid.header.positions.items()
        if position and not casters[name].type.is_number and not source.columns[name].optional
    ]
    if not describing or not all(grid.cells[position].null_count for position in describing):
        return {}
    suspects = pc.indices_nonzero(pc.match_substring_regex(grid.cells[0], _LABEL)).to_pylist()
    return {
        index: _totals(grid, index)
        for index in suspects
        if not any(grid.cells[position][index].is_valid for position in describing)
    }


def _ends_in_totals(grid: Grid, read: Read, source: SourceSettings, casters: Mapping[str, Caster]) -> bool:
    last = len(grid.lines) - 1
    if last in grid.faults:
        return bool(re.match(rf"(?i)\W*{_WORD}\b", grid.row_text(last)))
    row = grid.row(last)
    figures = {position: number for position, text in enumerate(row) if (number := _number(text, source)) is not None}
    words = [text for position, text in enumerate(row) if text and position not in figures]
    needed = [position for name, position in grid.header.positions.items() if not source.columns[name].optional]
    has_gaps = not all(row[position] for position in needed)
    is_labelled = bool(re.match(_LABEL, next(filter(None, row), "")))
    if is_labelled and has_gaps:
        return True
    mentions = bool(words and _MENTION.search(words[0])) and (has_gaps or words[0] == row[0])
    if not figures or not (is_labelled or mentions or (not words and not row[0])):
        return False
    rows, summed = _sums_in_last_row(read, figures, grid, casters)
    if is_labelled:
        return any(summed)
    return rows > 2 and any(summed) and (all(summed) or (mentions and has_gaps))


def _number(text: str, source: SourceSettings) -> Decimal | None:
    try:
        return parse_number(text, source)
    except Unfit:
        return None


def _sums_in_last_row(
    read: Read, figures: Mapping[int, Decimal], last: Grid, casters: Mapping[str, Caster]
) -> tuple[int, Sequence[bool]]:
    """The number of rows, and for each declared number in the last, whether it is the sum of those above."""
    columns = {
        name: position
        for name, position in last.header.positions.items()
        if position in figures and casters[name].type.is_number
    }
    rows, sums = 0, dict.fromkeys(columns, 0.0)
    for grid in read():
        rows += len(grid.lines)
        above = len(grid.lines) - (last.lines[-1] in grid.lines[-1:])
        for name, position in columns.items():
            values = casters[name].cast(grid.cells[position][:above]).values
            sums[name] += pc.sum(values.cast(pa.float64(), safe=False), min_count=0).as_py()
    # A sheet sums unrounded values, so its total may be a few cents off.
    slack = {name: 1e-9 * abs(total) + (0.05 if total % 1 else 0) for name, total in sums.items()}
    return rows, [abs(total - float(figures[columns[name]])) <= slack[name] for name, total in sums.items() if total]
