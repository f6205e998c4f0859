"""How one file writes a column, where the source's settings leave that open."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from partita.sources.casting.dates import YEAR_LAST
from partita.sources.casting.numbers import EITHER_MARK, LOOKALIKES, Unfit

_SIGN = r"(?:[A-Z]{0,2}\$|[£¤¥֏؋৳฿៛\u20a0-\u20c0])"
_AMOUNT = re.compile(
    rf"(?P<before>{_SIGN})? ?(?P<open>\()?(?P<minus>[+-])?(?P<inside>{_SIGN})? ?(?P<late_minus>-)?"
    rf"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9])?)(?P<last_minus>-)? ?(?P<after>{_SIGN})?(?(open)\))"
)


class Amount(NamedTuple):
    """A number as accounts write it, taken apart."""

    digits: str
    """With its marks, and no sign."""
    is_negative: bool
    currency: str
    in_brackets: bool

    @property
    def may_be_footnote(self) -> bool:
        """Statistical tables put `(1)` in the place of a value that a note explains."""
        return self.in_brackets and not self.currency and self.digits.isdigit() and len(self.digits) <= 2


def split_amount(text: str) -> Amount | None:
    if not (match := _AMOUNT.fullmatch(text.translate(LOOKALIKES))):
        return None
    signs = [match[name] for name in ("open", "minus", "late_minus", "last_minus") if match[name]]
    currencies = [match[name] for name in ("before", "inside", "after") if match[name]]
    if len(signs) > 1 or len(currencies) > 1:
        return None
    return Amount(match["digits"], signs not in ([], ["+"]), "".join(currencies), signs == ["("])


@dataclass(frozen=True)
class Notation:
    """The default settles nothing."""

    decimal: str | None = None
    thousands: str | None = None
    doubtful_mark: str = ""
    """The decimal mark, if it may also mark thousands where three digits follow it."""
    currencies: frozenset[str] = frozenset()
    has_brackets: bool = False
    """Whether brackets are known to mark negative numbers."""
    is_day_first: Mapping[str, bool] = field(default_factory=dict)
    """By the mark between day and month."""
    signs: tuple[str, ...] = ()
    """Those of its `Mark`s, which the source's other files must not contradict."""

    def plain_number(self, text: str) -> str:
        """With no currency sign, and any minus in front."""
        if not (amount := split_amount(text)):
            return text
        if amount.currency and self.currencies != {amount.currency}:
            others = " and ".join(sorted(self.currencies - {amount.currency}))
            cause = f"is in another currency than the column's {others}" if others else "has a currency sign"
            raise Unfit(cause, "Declare the column as text, and split it in a model.")
        if amount.may_be_footnote and not self.has_brackets:
            remedy = "Set `negatives: brackets` on the source if it is negative, or list it under `nulls`."
            raise Unfit("may be a negative number or a footnote's mark", remedy)
        if (either := EITHER_MARK.fullmatch(amount.digits)) and either["mark"] == self.doubtful_mark:
            if self.doubtful_mark == ",":
                remedy = 'Set `thousands: ","` on the source if so, or `decimal: ","` if it is a decimal comma.'
            else:
                remedy = 'Set `thousands: "."` and `decimal: ","` on the source if so, or `thousands: ","` if it is a '
                remedy += "decimal point."
            raise Unfit("may have a thousands mark", remedy)
        return "-" * amount.is_negative + amount.digits

    def plain_date(self, text: str) -> str:
        """With the year first, if the order of day and month is known."""
        match = YEAR_LAST.match(text)
        if not match or len(match["year"]) < 4 or match["mark"] not in self.is_day_first:
            return text
        day, month = match.group("first", "second")[:: 1 if self.is_day_first[match["mark"]] else -1]
        return f"{match['year']}-{month}-{day}{text[match.end('year') :]}"


NotationOf = Callable[[str], Notation]
"""By declared column. The first call may read the whole file."""


def nothing_settled(name: str = "") -> Notation:
    return Notation()
