"""A spreadsheet converts what it can of dates in the other order, swapped, and leaves the rest as text."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from partita.sources.casting.dates import YEAR_LAST

_MONTHS = 12


def swapped_cells(cells: Mapping[int, datetime], texts: Iterable[str | None]) -> list[int]:
    """Those of a column's date cells that this has changed. `texts` are the column's other cells."""
    if not cells or any(moment.day > _MONTHS for moment in cells.values()):
        return []
    left = []
    for match in filter(None, (YEAR_LAST.match(text.strip()) for text in set(texts) if text)):
        month, day = sorted(map(int, match.group("first", "second")))
        if not 1 <= month <= _MONTHS < day:
            return []  # It would have been converted too.
        left.append(_place(int(match["year"]), month, day))
    if not left:
        return []
    first, last = min(left), max(left)

    def distance(place: int) -> int:
        return max(first - place, place - last, 0)

    days = [moment.date() for moment in cells.values()]
    as_stored = sum(distance(_place(day.year, day.month, day.day)) for day in days)
    as_swapped = sum(distance(_place(day.year, day.day, day.month)) for day in days)
    return [] if as_stored < as_swapped else [index for index, each in cells.items() if each.day != each.month]


def _place(year: int, month: int, day: int) -> int:
    """Roughly in days. A year may be written without its century."""
    return (year % 100 * _MONTHS + month) * 31 + day
