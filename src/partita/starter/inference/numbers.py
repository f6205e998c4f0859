"""How a source writes its numbers, and the type for a column of them."""

import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from partita.pipeline.settings import SourceSettings
from partita.sources.casting.evidence import NumberEvidence
from partita.sources.casting.notation import Notation, split_amount
from partita.sources.casting.numbers import EITHER_MARK, GROUPED, parse_number
from partita.starter.inference.drafts import DraftColumn
from partita.starter.inference.profiles import Profile

_SCIENTIFIC = re.compile(r"[+-]?([0-9]*[.,]?[0-9]+[eE][+-]?[0-9]{1,3}|inf|infinity)", re.IGNORECASE)
_LEADING_ZERO = re.compile(r"0[0-9]|\+[0-9]{7}")
_CODE = re.compile(
    r"(^|_)(zip|zipcode|postcode|postal_code|phone|telephone|mobile_number|ean|upc|isbn|gtin|ip|ip_address)$"
)
_DOTTED_CODE = re.compile(r"(^|_)(version|section|icd_?\d*)$")
"""1.10 is not 1.1 there."""
_MONEY = re.compile(r"(^|_)(price|amount|cost|revenue|fee|tax|salary|balance)$")
_LIST = re.compile(r"(0|[1-9][0-9]*)(,(0|[1-9][0-9]*))?")
_SPACED_FRACTION = re.compile(r"[1-9][0-9]{0,2}( [0-9]{3})+[.,][0-9]+")
_MOST_PLACES, _BIGINT_DIGITS, _DOUBLE_DIGITS, _DECIMAL_DIGITS = 4, 18, 17, 38
_NO_SETTINGS = SourceSettings(columns={})


def is_figure(text: str) -> bool:
    if amount := split_amount(text):
        return not re.fullmatch(r"\d+([.,])\d\d?\1.*", amount.digits)  # Such as a date or an address.
    return _SCIENTIFIC.fullmatch(text) is not None


def is_code(name: str, samples: list[str]) -> bool:
    """Figures that would lose something as numbers, or such as `12E3`."""
    is_lettered = all(map(str.isalnum, samples)) and any("E" in text for text in samples)
    is_long = any(text.isdigit() and len(text) > _BIGINT_DIGITS for text in samples)
    is_dotted = _DOTTED_CODE.search(name) and any("." in text for text in samples)
    return bool(_CODE.search(name) or is_dotted) or is_lettered or is_long or any(map(_is_padded, samples))


def _is_padded(text: str) -> bool:
    """A sign does not make a number of `007`, but a currency does."""
    amount = split_amount(text)
    return bool(_LEADING_ZERO.match(text) or (amount and not amount.currency and _LEADING_ZERO.match(amount.digits)))


def unproven_spacing(name: str, samples: list[str]) -> str | None:
    """A value such as `100 200`, if nothing shows that its column holds amounts and not codes or lists."""
    amounts = {text: amount for text in samples if (amount := split_amount(text))}
    spaced = {text: amount.digits for text, amount in amounts.items() if " " in amount.digits}
    has_fraction = any(_SPACED_FRACTION.fullmatch(digits) for digits in spaced.values())
    if has_fraction or _MONEY.search(name) or any(amount.currency for amount in amounts.values()):
        return None
    return next((text for text, digits in spaced.items() if GROUPED.fullmatch(digits)), None)


def signs_of_decimal_commas(column: DraftColumn, samples: list[str]) -> int | None:
    """How many of two signs speak for `1,2` being a number. None if the column cannot be taken for lists."""
    pairs = [text for text in samples if "," in text]
    if all(map(EITHER_MARK.fullmatch, pairs)) or _MONEY.search(column.name) or not all(map(_LIST.fullmatch, samples)):
        return None
    return column.has_other_separator + all(text[-3] == "," for text in pairs)


def settled_elsewhere(samples: list[str]) -> str | None:
    """A value such as `1.250` in a column that has commas, so that only its other values can say what the mark is."""
    unclear = (text for text in samples if (amount := split_amount(text)) and EITHER_MARK.fullmatch(amount.digits))
    return next(unclear, None) if any("," in text for text in samples) else None


def unproven_point(column: DraftColumn, samples: list[str]) -> str | None:
    """A value such as `1.250` that no other explains, in a file whose separator may stand in for a decimal comma."""
    marked = [amount.digits for text in samples if (amount := split_amount(text)) and not amount.digits.isdigit()]
    is_open = all("." in digits and EITHER_MARK.fullmatch(digits) for digits in marked)
    return marked[0] if marked and is_open and column.has_other_separator else None


def settle_marks(
    profiles: Mapping[str, Profile], own_points: Collection[str]
) -> tuple[dict[str, Any], dict[str, Notation]]:
    """The source's settings, and each column's notation under them."""
    evidence = {name: NumberEvidence(None) for name in profiles}
    for name, profile in profiles.items():
        evidence[name].add_counted(profile.counted_samples, name in own_points)
    marks = {mark for each in evidence.values() for mark in each.decimals}
    own = [each.settle(_NO_SETTINGS, marks) for each in evidence.values()]
    # A setting ends a run's doubts, so one mistyped `1,5` must not give it.
    decimal = "," if marks == {","} and any(each.decimal == "," and not each.doubtful_mark for each in own) else "."
    groupings = {each.thousands for each in own if each.decimal == decimal} - {None}
    grouped = [mark for mark in sorted(map(str, groupings)) if any(mark in shape for shape in _shapes(profiles))]
    settings: dict[str, Any] = {"decimal": ","} if decimal == "," else {}
    settings |= {"thousands": grouped[0]} if len(grouped) == 1 else {}
    settings |= {"negatives": "brackets"} if any(each.has_brackets for each in own) else {}
    source = _NO_SETTINGS.model_copy(update=settings)
    return settings, {name: each.settle(source, marks - {","}) for name, each in evidence.items()}


def _shapes(profiles: Mapping[str, Profile]) -> set[str]:
    return {shape.strip() for profile in profiles.values() for shape in profile.ranges}


def number_types(name: str, samples: list[str], settings: Mapping[str, Any], notation: Notation) -> list[str]:
    """To be tried in this order. Raises `Unfit` if the settings do not settle a value."""
    if any(map(_SCIENTIFIC.fullmatch, samples)):
        return ["bigint"] * (not any("." in text or "," in text for text in samples)) + ["double"]
    source = _NO_SETTINGS.model_copy(update=settings)
    numbers = [parse_number(notation.plain_number(text), source) for text in samples]
    places = max(map(_places, numbers))
    whole = max(number.adjusted() + 1 for number in numbers)
    is_money = bool(notation.currencies or _MONEY.search(name))
    scale = max(places, 2)
    exact = [f"decimal({size},{scale})" for size in (_BIGINT_DIGITS, _DECIMAL_DIGITS) if whole + scale < size][:1]
    if places > _MOST_PLACES:
        digits = max(len(number.as_tuple().digits) for number in numbers)
        is_too_fine = digits > _DOUBLE_DIGITS or any(Decimal(repr(float(number))) != number for number in numbers)
        # So many places on an amount are a float's noise.
        return [*exact, "double"] if is_too_fine or (is_money and places <= 8) else ["double"]
    # pandas writes 3.0 in a column of counts that has gaps.
    may_be_whole = places <= 1 and not is_money and all(number == int(number) for number in numbers)
    return ["bigint"] * may_be_whole + exact


def _places(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))
