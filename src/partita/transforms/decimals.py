"""Decimals in frames. They are Python objects, as Arrow's own cut quotients short and refuse a third factor."""

import decimal
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from partita.core.errors import PartitaError

EXACT = decimal.Context(prec=76)
"""Holds the product of any two stored decimals; Python's default of 28 digits would round their sum."""
QUOTIENT_PLACES = 18
_QUOTIENT_ZERO = Decimal(0).scaleb(-QUOTIENT_PLACES)
_MOST_DIGITS = 38
_FAST_DIGITS, _FAST_PLACES = 18, 6


def _operator(name: str) -> Callable[..., Any]:
    exact, inexact = getattr(Decimal, name), getattr(float, name)
    divides = "truediv" in name
    may_not_end = divides or "pow" in name

    def apply(self: Decimal, *others: object) -> Any:
        if others and isinstance(others[0], float):
            return inexact(float(self), *others)
        result = exact(self, *others)
        if type(result) is not Decimal:
            return result
        is_quotient = may_not_end or any(isinstance(operand, _Quotient) for operand in (self, *others))
        # A quotient that happens to end early must not give its day another type.
        return (_Quotient if is_quotient else FrameDecimal)(result + _QUOTIENT_ZERO if divides else result)

    return apply


class FrameDecimal(Decimal):
    """A Decimal that gives a float when it meets one, as in SQL, so that `price * 1.22` and NaN gaps work."""

    __slots__ = ()

    def __round__(self, places: int | None = None) -> Any:
        """A half goes to the even digit, as in Python. Published days rely on that."""
        return super().__round__() if places is None else FrameDecimal(super().__round__(places))


class _Quotient(FrameDecimal):
    """The result of a division or a power, or of arithmetic on one, whose places may never end."""

    __slots__ = ()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(FrameDecimal, _method, _operator(_method))
# The hash stays a Decimal's, so a set or a join key matches Decimals and integers, and not floats.
for _method in ("__neg__", "__abs__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(FrameDecimal, _method, _operator(_method))


def round_as_sql(number: Any, places: int) -> Any:
    """A half goes away from zero."""
    if not isinstance(number, Decimal):
        return round(number, places)
    return FrameDecimal(number.quantize(Decimal(1).scaleb(-places), decimal.ROUND_HALF_UP, EXACT))


def decimal_array(numbers: Sequence[Decimal | None], most_places: int) -> pa.Array:
    """The numbers in a type narrow enough to unite with that of other days."""
    present = [number for number in numbers if number is not None]
    if not all(number.is_finite() for number in present):
        raise PartitaError("it holds an infinite decimal")
    places = max(0, *(-int(number.as_tuple().exponent) for number in present))
    whole = max((number.adjusted() + 1 for number in present if number), default=0)
    if places <= _MOST_DIGITS and all(type(number) is FrameDecimal or number == int(number) for number in present):
        # Sums and products keep every place, as in SQL.
        most_places = max(most_places, places)
    if whole + min(places, most_places) > _MOST_DIGITS:
        raise PartitaError(f"it needs more than {_MOST_DIGITS} digits")
    if places > most_places:
        step = Decimal(1).scaleb(-most_places)
        return decimal_array([None if n is None else n.quantize(step, context=EXACT) for n in numbers], most_places)
    # The width follows from the places where it can, so that days agree.
    if places <= _FAST_PLACES and whole + places <= _FAST_DIGITS:
        return pa.array(numbers, pa.decimal128(_FAST_DIGITS, places))
    digits = max(whole, _MOST_DIGITS - QUOTIENT_PLACES) + places
    return pa.array(numbers, pa.decimal128(min(digits, _MOST_DIGITS), places))
