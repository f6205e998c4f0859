"""The arithmetic of a diff, in decimals, so that totals are exact."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from partita.core.diff import EXACT, DiffEntry, exact_total

_MOST_PADDED_PLACES = 6
_IDENTIFIER = re.compile(r"(^|_)(id|key|sk|code)$", re.IGNORECASE)


class Pair(NamedTuple):
    """None where there is no partition, no such column, or no value in it."""

    before: Decimal | None
    after: Decimal | None

    @property
    def change(self) -> Decimal:
        return EXACT.subtract(self.after or Decimal(0), self.before or Decimal(0))

    @property
    def differs(self) -> bool:
        return self.before != self.after and not all(each and each.is_nan() for each in self)


class Measure(NamedTuple):
    """The row count, or the sum of one column."""

    column: str | None
    places: int = 0

    @property
    def title(self) -> str:
        return "rows" if self.column is None else f"sum({self.column})"

    @property
    def is_identifier(self) -> bool:
        """Then its sum says little."""
        return bool(_IDENTIFIER.search(self.column or ""))

    def of(self, entries: Iterable[DiffEntry]) -> Pair:
        if self.column is None:
            pairs = [[entry["rows_before"], entry["rows_after"]] for entry in entries]
        else:
            pairs = [entry["sums"].get(self.column, [None, None]) for entry in entries]
        return Pair(exact_total(pair[0] for pair in pairs), exact_total(pair[1] for pair in pairs))

    def show(self, value: Decimal | None, sign: str = "") -> str:
        """Pads with zeros, and never rounds."""
        return "-" if value is None else f"{value:{sign}.{max(self.places, _places(value))}f}"

    def show_pair(self, pair: Pair) -> str:
        return f"{self.show(pair.before)} -> {self.show(pair.after)}" if pair.differs else self.show(pair.after)

    def show_change(self, pair: Pair) -> tuple[str, str]:
        """In its own unit, and as a share of what it was."""
        if not pair.differs or None in pair:
            return "", ""
        known = pair.before and pair.before.is_finite() and pair.change.is_finite()
        share = f"{pair.change / abs(pair.before):+.2%}" if known and pair.before else ""
        return self.show(pair.change, "+"), share


def measures_of(entries: Sequence[DiffEntry]) -> list[Measure]:
    """Rows first, and identifiers last."""
    places: dict[str, int] = {}
    for entry in entries:
        for column, pair in entry["sums"].items():
            places[column] = max(places.get(column, 0), *(_places(exact_total([value])) for value in pair))
    columns = sorted(places, key=lambda column: Measure(column).is_identifier)
    return [Measure(None), *(Measure(name, places[name] * (places[name] <= _MOST_PADDED_PLACES)) for name in columns)]


def _places(value: Decimal | None) -> int:
    exponent = value.normalize(EXACT).as_tuple().exponent if value else 0
    return max(0, -exponent) if isinstance(exponent, int) else 0
