"""What a file showed of its numbers, or left open, that another file of the source may contradict."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from partita.core.errors import PartitaError

DECIMAL_COMMA = ","
ASSUMED_POINT = "."
"""The column has a value such as `1.250`, and nothing in its file shows what the point is."""


class Mark(NamedTuple):
    column: str
    sign: str
    """One of the above, or the currency sign that was dropped."""


def find_clash(marks: Iterable[Mark], known: Mapping[Mark, str], where: str = "") -> PartitaError | None:
    """`known` says where each other mark was found."""
    for mark in marks:
        for other, place in known.items():
            signs = {mark.sign, other.sign}
            if signs == {DECIMAL_COMMA, ASSUMED_POINT}:
                cause = f"{_describe(mark)}, but in {place} {_describe(other)}, so the point may mark thousands"
                return PartitaError(cause, 'If it does, set `decimal: ","` and `thousands: "."` on the source.', where)
            if mark.column == other.column and len(signs - {DECIMAL_COMMA, ASSUMED_POINT}) == 2:
                cause = f"{mark.column} is in {mark.sign}, but in {place} it is in {other.sign}"
                return PartitaError(cause, "Correct it, or declare the column as text and split it in a model.", where)
    return None


def _describe(mark: Mark) -> str:
    return f"{mark.column} has {'decimal commas' if mark.sign == DECIMAL_COMMA else 'a value such as 1.250'}"
