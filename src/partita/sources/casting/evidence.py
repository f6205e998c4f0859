"""What the values of one whole file show of its notation. Nothing outside the file and its name counts."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.marks import ASSUMED_ORDER, ASSUMED_POINT, DECIMAL_COMMA, SHOWN_ORDER
from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.dates import YEAR_LAST
from partita.sources.casting.notation import Notation, split_amount
from partita.sources.casting.numbers import EITHER_MARK, GROUPED

_OTHER = {".": ",", ",": "."}
_FRACTION = re.compile(r"(?P<whole>.*)(?P<mark>[.,])[0-9]+")
_COMMA_AMOUNT = r"^[\pZ\p{Sc}-]*(\d{1,3}(\.\d{3})+|\d+)(,\d\d)?[\pZ\p{Sc}]*$"
_EXPONENT = re.compile(r"(?<=[0-9])[eE][+-]?[0-9]+$")
_DIGITS = bytes.maketrans(b"12345678", b"99999999")
_WORDS = re.compile(r"[^\W\d_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_OTHER_DATE_WORD = re.compile(
    r"(?:due|expir|expect|deadline|matur|renew|birth|born|next|prev|prior|original|planned|schedul|promis|estimat|"
    r"requir|valid|until|target|f(?:ä|ae)llig|geburt|[eé]ch[eé]ance|venc|scaden).*|(?:exp|dob|eta|etd|end|by|to)(?:date)?"
)
_MOST_DAYS_BEFORE, _MOST_DAYS_AFTER = 14, 1
"""How far late rows and other time zones put a date from its file's. In the wrong order, a day is a month."""


def names_own_date(column: str) -> bool:
    """Whether it may be named for when its row arose, as `signup_date` is and `due_date` is not."""
    return not any(map(_OTHER_DATE_WORD.fullmatch, _WORDS.findall(_CAMEL.sub("_", column).lower())))


def _counted(texts: Any) -> Iterator[tuple[str, int]]:
    counts = pc.value_counts(texts.drop_null())
    return zip(map(str.strip, counts.field("values").to_pylist()), counts.field("counts").to_pylist(), strict=True)


def shapes_of(texts: Any, table: bytes) -> Any:
    """With ASCII characters translated, so that few distinct texts are left."""
    valid, offsets, characters = texts.buffers()
    if characters is None:
        return texts
    shapes = pa.py_buffer(characters.to_pybytes().translate(table))
    return pa.Array.from_buffers(pa.string(), len(texts), [valid, offsets, shapes], offset=texts.offset)


def shows_commas(texts: Any) -> bool:
    """Whether a column of unknown type holds only amounts, some written as `19,99` or `1.250.000`."""
    if pc.match_substring_regex(texts[:64], _COMMA_AMOUNT).false_count:
        return False
    is_shown = pc.match_substring_regex(texts, r",|\..*\.").true_count
    return bool(is_shown and not pc.match_substring_regex(texts, _COMMA_AMOUNT).false_count)


class NumberEvidence:
    def __init__(self, places: int | None) -> None:
        self._is_whole = places == 0
        self._expects_three_places = places is not None and places > 2
        self._expects_cents = places in (1, 2)
        self.decimals = Counter[str]()
        """By mark, the values that show it to be the decimal mark."""
        self.groupings = set[str]()
        """The marks that some value shows to mark thousands."""
        self._either = Counter[str]()
        self._currencies = set[str]()
        self._has_brackets = self._has_bare = self._has_padded = self._has_sign_last = False

    def add(self, texts: Any, has_own_points: bool = False) -> None:
        self.add_counted(_counted(shapes_of(texts, _DIGITS)), has_own_points)

    def add_counted(self, counted: Iterable[tuple[str, int]], has_own_points: bool) -> None:
        self.decimals.update("." * has_own_points)
        for text, count in counted:
            if amount := split_amount(_EXPONENT.sub("", text)):
                self._currencies |= {amount.currency} - {""}
                self._has_sign_last |= bool(amount.currency) and text.rstrip(")").endswith(amount.currency)
                self._has_brackets |= amount.in_brackets and not amount.may_be_footnote
                self._add_digits(amount.digits, count)

    def _add_digits(self, digits: str, count: int) -> None:
        if digits.isdigit():
            self._has_bare |= len(digits) <= 3 and digits[0] != "0"
        elif either := EITHER_MARK.fullmatch(digits):
            self._either[either["mark"]] += count
            self._has_padded |= either["mark"] == "." and digits.endswith("0")
        elif grouped := GROUPED.fullmatch(digits):
            self.groupings.add(grouped["mark"])
            if grouped["mark"] in _OTHER:
                self.decimals[_OTHER[grouped["mark"]]] += count
        elif fraction := _FRACTION.fullmatch(digits):
            grouped = GROUPED.fullmatch(fraction["whole"])
            if not fraction["whole"].strip("0123456789") or (grouped and grouped["mark"] != fraction["mark"]):
                self.decimals[fraction["mark"]] += count
                self.groupings |= {grouped["mark"]} if grouped else set()

    def settle(self, source: SourceSettings, in_file: Collection[str], is_point_suspect: bool = False) -> Notation:
        """`in_file` has the decimal marks of all the file's declared columns."""
        # A whole number has no decimal mark of its own to show.
        shown = set(self.decimals or (in_file if self._is_whole else ()))
        is_given = source.decimal != "." or source.thousands is not None
        decimal = source.decimal if is_given else "," if shown == {","} else "."
        other = _OTHER[decimal]

        def is_settled(mark: str) -> bool:
            """One mistyped `1,5` must not make thousands of a column of `1.759`."""
            is_common = self.decimals[decimal] >= self._either[mark] or (self._is_whole and mark == other)
            return shown == {decimal} and (bool(self.groupings) or is_common)

        spaces = sorted(self.groupings - _OTHER.keys())
        thousands = source.thousands or (spaces[0] if spaces else other if is_settled(other) else None)
        if is_given:
            is_doubtful = False
        elif decimal == ",":
            is_doubtful = not is_settled(",")
        else:
            # Numbers that all have three places are padded. Beside a bare 250, they are not.
            is_odd = self._has_padded and (self._is_whole or (self._has_bare and not self._expects_three_places))
            # Money is not padded beyond its cents, and where its sign comes last, a point mostly marks thousands.
            is_odd |= bool(self._currencies) and self._has_padded and self._expects_cents
            is_odd |= self._has_sign_last and not self._expects_three_places
            is_doubtful = "." not in self.decimals and (is_odd or is_point_suspect or "," in in_file)
        has_brackets = self._has_brackets or source.negatives == "brackets"
        signs = [*self._currencies] if len(self._currencies) == 1 else []
        if not is_given and decimal == ",":
            signs.append(DECIMAL_COMMA)
        elif not (is_given or is_doubtful or "." in self.decimals) and self._either["."]:
            signs.append(ASSUMED_POINT)
        currencies = frozenset(self._currencies)
        return Notation(decimal, thousands, decimal * is_doubtful, currencies, has_brackets, signs=tuple(signs))


class DateEvidence:
    def __init__(self, is_own_date: bool, is_date_column: bool = False) -> None:
        """An own date should lie in the period of its file's name. The `date_column` must, or its row is rejected."""
        self._is_own_date = is_own_date or is_date_column
        self._is_date_column = is_date_column
        self._only = set[tuple[str, bool]]()
        """Each mark, with whether the day comes first, for the values that exist in one order only."""
        self._in_period = Counter[tuple[str, bool]]()
        self._values = Counter[str]()
        self._far = set[tuple[str, bool]]()
        """The orders that put some value far from the period."""

    def add(self, texts: Any, named: Period | None) -> None:
        """`named` is the period in the file's name."""
        if not pc.match_substring_regex(texts, r"^\s*\d\d?[-/.]").true_count:
            return
        for text, count in _counted(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(texts), 0, 10)):
            if (match := YEAR_LAST.match(text)) and len(match["year"]) == 4:
                self._add_date(
                    match["mark"], *map(int, match.group("first", "second", "year")), count=count, named=named
                )

    def _add_date(self, mark: str, first: int, second: int, year: int, *, count: int, named: Period | None) -> None:
        readings = {}
        for is_day_first, (day, month) in ((True, (first, second)), (False, (second, first))):
            with suppress(ValueError):
                readings[mark, is_day_first] = date(year, month, day)
        if len(readings) == 1:
            self._only |= readings.keys()
        if named and (first != second or not self._is_date_column):
            self._values[mark] += count
            for order, reading in readings.items():
                before, after = (named.first_day - reading).days, (reading - named.last_day).days
                self._in_period[order] += count * (before <= 0 and after <= 0)
                if (before > _MOST_DAYS_BEFORE or after > _MOST_DAYS_AFTER) and not self._is_date_column:
                    self._far.add(order)

    @property
    def _fitting(self) -> set[tuple[str, bool]]:
        """The order that alone puts most values in the period of the file's name, and the rest near it."""
        fitting = {order for order, count in self._in_period.items() if count > self._values[order[0]] / 2} - self._far
        return {(mark, first) for mark, first in fitting if (mark, not first) not in fitting}

    @property
    def proven(self) -> set[tuple[str, bool]]:
        """The orders that its values show with no help from a file's name."""
        return self._only

    @property
    def orders(self) -> set[tuple[str, bool]]:
        """Those that it shows. Thirty days after 2 January is 1 February, so a due date shows none by fitting."""
        return self._only | (self._fitting if self._is_own_date else set())

    def settle(self, in_file: Collection[tuple[str, bool]]) -> Notation:
        """The file's name settles nothing that another column denies."""
        own = self._only | self._fitting.intersection(in_file)
        settled = {
            mark: first
            for mark, first in own
            if (mark, not first) not in (own if (mark, first) in self._only else in_file)
        }
        signs = {(SHOWN_ORDER if order in self._only else ASSUMED_ORDER)[order[1]] for order in settled.items()}
        return Notation(is_day_first=settled, signs=tuple(signs) if len(signs) == 1 else ())


def settle(
    evidence: Mapping[str, NumberEvidence | DateEvidence], source: SourceSettings, is_point_suspect: bool
) -> dict[str, Notation]:
    marks = {mark for each in evidence.values() if isinstance(each, NumberEvidence) for mark in each.decimals}
    orders = {order for each in evidence.values() if isinstance(each, DateEvidence) for order in each.orders}
    return {
        name: each.settle(source, marks, is_point_suspect) if isinstance(each, NumberEvidence) else each.settle(orders)
        for name, each in evidence.items()
    }
