"""One value's text as a number or a truth value. Whatever would be lost is refused."""

import math
import re
import struct
from decimal import Context, Decimal

from partita.pipeline.settings import SourceSettings

_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_SPECIAL = re.compile(r"[+-]?(?:inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_MARKS = re.compile(r"[,.' ]")
LOOKALIKES = str.maketrans(
    {"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'", "\uffe5": "¥"}
    | {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789.,+-"}  # Full-width forms.
)
EITHER_MARK = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[,.])[0-9]{3}")
"""Its mark may be the decimal mark, or mark thousands."""
GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(?P<mark>[,.' ])(?:[0-9]{2,3}(?P=mark))*[0-9]{3}")
_SHORTENED = re.compile(r"[1-9][.,][0-9]{2,5}E\+1[1-9]")
_PRINTED_FLOAT = re.compile(r"-?[1-9][.,][0-9]{12,16}[eE]\+?(?:1[6-9]|[23][0-9])")
_LONGEST = 2_000
_EXACT = Context(prec=_LONGEST)
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)
CORRECT = "Correct the value. If it stands for no value, list it under `nulls`."


class Unfit(Exception):
    """A value that its column cannot hold. `cause` continues a sentence that names both."""

    def __init__(self, cause: str, remedy: str = CORRECT) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy


def parse_boolean(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise Unfit("is not true, false, yes, no, 1 or 0")
    return _TRUTHS[text.lower()]


def parse_number(text: str, source: SourceSettings) -> Decimal:
    whole, point, fraction = text.translate(LOOKALIKES).partition(source.decimal)
    # Beside a decimal mark, another mark can only be grouping. Alone, it may be either.
    if (grouped := GROUPED.fullmatch(whole)) and (point or grouped["mark"] == source.thousands):
        whole = whole.replace(grouped["mark"], "")
    plain = f"{whole}.{fraction}" if point else whole
    if "." not in whole and len(plain) < _LONGEST and _NUMBER.fullmatch(plain):
        return Decimal(plain)
    if not _MARKS.sub("", whole + fraction).lstrip("+-").isdigit() or not _MARKS.search(whole + fraction):
        raise Unfit("is not a number")
    other = "," if source.decimal == "." else "."
    name = "comma" if other == "," else "point"
    if grouped:
        either = f', or `decimal: "{other}"` if it is a decimal {name}' if grouped["mark"] == other else ""
        raise Unfit("may have a thousands mark", f'Set `thousands: "{grouped["mark"]}"` on the source if so{either}.')
    if text.count(other) == 1:
        raise Unfit(f"seems to have a decimal {name}", f'If the file writes numbers so, set `decimal: "{other}"`.')
    raise Unfit("is not a number")


def parse_integer(text: str, source: SourceSettings, least: int, most: int) -> int:
    number = parse_number(text, source)
    if not least <= number <= most:
        raise Unfit(f"is outside {least:,} to {most:,}", "Correct the value, or declare a wider type.")
    _check_unshortened(text)
    if number != int(number):
        raise Unfit("is not a whole number", "Correct the value, or declare the column as a decimal.")
    return int(number)


def _check_unshortened(text: str) -> None:
    if _SHORTENED.fullmatch(text):
        raise Unfit("looks like a long number that a spreadsheet has shortened", "Have it delivered with all digits.")
    if _PRINTED_FLOAT.fullmatch(text):
        raise Unfit("looks like a long number that a float has rounded", "Have it delivered with all digits.")


def parse_decimal(text: str, source: SourceSettings, precision: int, scale: int) -> Decimal:
    number = parse_number(text, source)
    _check_unshortened(text)
    if number and number.adjusted() >= precision - scale:
        raise Unfit(
            f"has more than {precision - scale} digits before the point", "Correct the value, or declare a wider type."
        )
    fitted = number.quantize(Decimal(1).scaleb(-scale), context=_EXACT)
    if fitted != number:
        raise Unfit(
            f"has more than {scale} decimal places", "Correct the value, or declare more places and round in a model."
        )
    return fitted


def parse_double(text: str, source: SourceSettings) -> float:
    if _SPECIAL.fullmatch(text):
        return float(text)
    number = parse_number(text, source)
    nearest = float(number)
    if math.isinf(nearest) or (number and not nearest):
        raise Unfit("is out of range")
    # Fractions are approximate by the column's own choice, but a long whole number is an id or a count.
    if number.as_tuple().exponent == 0 and number not in (Decimal(nearest), Decimal(repr(nearest))):
        raise Unfit("has more digits than a double keeps", "Declare the column as bigint, decimal or text.")
    return nearest


def parse_float(text: str, source: SourceSettings) -> float:
    double = parse_double(text, source)
    try:
        single: float = struct.unpack("<f", struct.pack("<f", double))[0]
    except OverflowError:
        raise Unfit("is out of range", "Declare the column as double.") from None
    if math.isfinite(double) and single != double:
        digits = len(Decimal(repr(double)).normalize(_EXACT).as_tuple().digits)
        if (double.is_integer() and abs(double) < 2**53) or float(f"{single:.{digits}g}") != double:
            raise Unfit("has more digits than a float keeps", "Declare the column as double or decimal.")
    return single
