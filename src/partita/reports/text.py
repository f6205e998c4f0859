"""Plain text that several reports need. Nothing here shortens a value."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import TypeVar
from zoneinfo import ZoneInfo

from partita.core.partition import Entry
from partita.core.period import Period, unbroken_ranges

T = TypeVar("T")
K = TypeVar("K")

_LINE_WIDTH = 110
_WIDEST_PADDING = 60
# Controls but for the tab and the line feed, and the marks that reorder text.
_ACTS_ON_A_TERMINAL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _ACTS_ON_A_TERMINAL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", "\\t")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_of(entry: Entry) -> str:
    return f"{entry['table']}/{entry['partition']}" if entry["partition"] else entry["table"]


def arguments_of(entry: Entry) -> str:
    """The partition as commands take it."""
    return f"{entry['table']} {entry['partition'] or ''}".strip()


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def periods_of(entries: Iterable[Entry]) -> list[Period]:
    return [Period.parse(entry["partition"]) for entry in entries if entry["partition"]]


def unit_of(keys: Iterable[str | None]) -> str:
    """What to call these partitions: their grain, if they have just one."""
    grains = {Period.parse(key).grain for key in set(keys) if key}
    return "partition" if len(grains) > 1 else str(next(iter(grains), "day"))


def periods_heading(entries: Iterable[Entry]) -> str:
    """For a column of spans."""
    unit = unit_of(entry["partition"] for entry in entries)
    return "periods" if unit == "partition" else f"{unit}s"


def spans(entries: Iterable[Entry], most: int = 4) -> str:
    """The entries' periods as at most so many unbroken spans. Every key is whole, so that it can be copied."""
    return _spans(frozenset([entry["partition"] for entry in entries]), most)


# Most tables of a pipeline have the same periods.
@lru_cache(maxsize=64)
def _spans(keys: frozenset[str | None], most: int) -> str:
    runs = unbroken_ranges(sorted({Period.parse(key) for key in keys if key}))
    text = ", ".join(f"{run[0]}..{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs[:most])
    rest = sum(map(len, runs[most:]))
    return f"{text} and {rest:,} more, to {runs[-1][-1]}" if rest else text or "whole table"


def extent(entries: Sequence[Entry], most: int = 4) -> str:
    """Spans, after their number of periods where that is not plain."""
    keys = [entry["partition"] for entry in entries if entry["partition"]]
    return f"{count(len(keys), unit_of(keys))}: {spans(entries, most)}" if len(keys) > 2 else spans(entries, most)


def local_time(moment: str, zone: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"


def wrapped(text: str, indent: str = "  ") -> list[str]:
    """Breaks only at spaces. For partita's own words and lists of periods, never for a path."""
    wrapper = textwrap.TextWrapper(_LINE_WIDTH, indent, f"{indent}  ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(text)


def indented(lines: Iterable[str], indent: str = "  ") -> Iterator[str]:
    return (f"{indent}{part}".rstrip() for line in lines for part in line.split("\n"))


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Rows as columns. `right` holds the positions of those with numbers."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = column_widths(cells)
    return [aligned_row(row, widths, right) for row in cells]


def column_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """A very long value pushes only its own row out of line."""
    columns = zip(*rows, strict=True)
    return [max((size for size in map(_width, column) if size <= _WIDEST_PADDING), default=0) for column in columns]


def aligned_row(row: Sequence[str], widths: Sequence[int], right: Collection[int]) -> str:
    cells = []
    for position, (cell, width) in enumerate(zip(row, widths, strict=True)):
        padding = " " * (width - _width(cell))
        cells.append(padding + cell if position in right else cell + padding)
    return "  ".join(cells).rstrip(" ")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
