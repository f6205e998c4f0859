"""What a file showed of its numbers and dates, or left open, that another file of the source may contradict."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from partita.core.errors import PartitaError

DECIMAL_COMMA = ","
ASSUMED_POINT = "."
"""The column has a value such as `1.250`, and nothing in its file shows what the point is."""
SHOWN_ORDER = {True: "day first", False: "month first"}
ASSUMED_ORDER = {True: "day first?", False: "month first?"}
"""Only the date in the file's name speaks for that order."""
ASSUMED = {ASSUMED_POINT, *ASSUMED_ORDER.values()}
_NO_CURRENCIES = {DECIMAL_COMMA, *SHOWN_ORDER.values(), *ASSUMED}
_OPPOSITE_ORDERS = [{SHOWN_ORDER[first], ASSUMED_ORDER[not first]} for first in SHOWN_ORDER]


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
            if mark.column == other.column and signs in _OPPOSITE_ORDERS:
                cause = f"{mark.column} {_describe_order(mark)}, but in {place} it {_describe_order(other)}"
                return PartitaError(cause, 'Set `date_format` on the source, such as "%d/%m/%Y" or "%m/%d/%Y".', where)
            if mark.column == other.column and len(signs - _NO_CURRENCIES) == 2:
                cause = f"{mark.column} is in {mark.sign}, but in {place} it is in {other.sign}"
                return PartitaError(cause, "Correct it, or declare the column as text and split it in a model.", where)
    return None


def _describe(mark: Mark) -> str:
    return f"{mark.column} has {'decimal commas' if mark.sign == DECIMAL_COMMA else 'a value such as 1.250'}"


def _describe_order(mark: Mark) -> str:
    order = mark.sign.rstrip("?")
    return f"has its file's date only if read {order}" if mark.sign in ASSUMED else f"is written {order}"
