"""One SQL type in which columns and a check's constants compare exactly."""

from collections.abc import Sequence
from datetime import datetime
from decimal import ROUND_05UP, Context, Decimal, InvalidOperation
from typing import NamedTuple
from zoneinfo import ZoneInfo

from partita.core.errors import PartitaError
from partita.core.schema import FLOAT_TYPES, NULL_TYPE, Column, exact_digits, is_numeric
from partita.core.sql import literal

_DIGITS = 38
_DOUBLE_DIGITS = 15
# Rounding this way never lands on a value with fewer decimals, so it keeps every comparison with those.
STICKY = Context(prec=2 * _DIGITS + 2, rounding=ROUND_05UP)
_ZONED = "TIMESTAMP WITH TIME ZONE"


class Comparison(NamedTuple):
    type: str
    texts: list[str | None]
    """The constants, ready to be cast to `type`."""

    @property
    def constants(self) -> str:
        return f"[{', '.join(map(literal, self.texts))}]::VARCHAR[]::{self.type}[]"


def is_time(type_: str) -> bool:
    return type_ == "DATE" or (type_.startswith("TIMESTAMP") and not type_.endswith("]"))


def common_type(columns: Sequence[Column]) -> str | None:
    types = {column.type for column in columns} - {NULL_TYPE}
    if not types:
        return NULL_TYPE
    if all(map(is_numeric, types)):
        scales = [digits[1] for type_ in types if (digits := exact_digits(type_))]
        return "DOUBLE" if types & FLOAT_TYPES else f"DECIMAL({_DIGITS},{max(scales)})"
    if all(map(is_time, types)):
        return next((type_ for type_ in (_ZONED, "TIMESTAMP_NS") if type_ in types), "TIMESTAMP")
    return types.pop() if len(types) == 1 else None


def compare(columns: Sequence[Column], constants: Sequence[object] = (), zone: str = "UTC") -> Comparison:
    type_ = common_type(columns)
    if type_ is None:
        described = " and ".join(f"{column.name} is {column.type}" for column in columns)
        raise PartitaError(f"{described}, which do not compare", "Cast them to one type in a model.")
    if type_ == NULL_TYPE:
        # Nothing but the constants' own order matters.
        is_number = all(isinstance(value, int | float | None) for value in constants)
        return Comparison("DOUBLE" if is_number else "VARCHAR", [None if v is None else str(v) for v in constants])
    if exact_digits(type_):
        return _compare_exactly(columns, [None if v is None else as_number(v, columns[0]) for v in constants])
    return Comparison(type_, [None if v is None else _as_text(v, columns[0], type_, zone) for v in constants])


def comparable(values: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """SQL for each column's value, such that they all compare exactly with each other.

    No type holds both a wide number and a double. Those become pairs: the nearest double, and a decimal to break ties.
    """
    type_ = compare(columns).type
    exact = [column for column in columns if exact_digits(column.type)]
    if type_ != "DOUBLE" or all(sum(exact_digits(column.type) or ()) <= _DOUBLE_DIGITS for column in exact):
        return [f"{value}::{type_}" for value in values]
    ends = _compare_exactly(exact, [Decimal("-inf"), Decimal("inf")])
    pairs = []
    for value, column in zip(values, columns, strict=True):
        near, tie = f"{value}::VARCHAR::DOUBLE", f"{value}::{ends.type}"
        if column.type in FLOAT_TYPES:
            # A whole double is itself, and any other is the number that it prints as: 0.1 is a tenth.
            text = f"if({value} = trunc({value}), printf('%.0f', {value}), {value}::VARCHAR)"
            near = f"{value} + 0"
            tie = f"coalesce(TRY_CAST({text} AS {ends.type}), ({ends.constants})[if({value} < 0, 1, 2)])"
        pairs.append(f"CASE WHEN {value} IS NOT NULL THEN {{'near': {near}, 'tie': {tie}}} END")
    return pairs


def as_number(value: object, column: Column) -> Decimal:
    """The number as it was written: 0.1 is a tenth."""
    try:
        if not (number := Decimal(str(value))).is_nan():
            return number
    except InvalidOperation:
        pass
    raise PartitaError(f"{column.name} is {column.type}, and {value!r} is not a number")


def _compare_exactly(columns: Sequence[Column], numbers: Sequence[Decimal | None]) -> Comparison:
    digits = [found for column in columns if (found := exact_digits(column.type))]
    whole, scale = max(whole for whole, _ in digits), max(scale for _, scale in digits)
    exponents = [number.normalize(STICKY).as_tuple().exponent for number in numbers if number is not None]
    finest = max((-exponent for exponent in exponents if isinstance(exponent, int)), default=0)
    scale = max(scale, min(finest, max(_DIGITS - 1 - whole, scale + 1), _DIGITS))
    largest, step = Decimal(10**_DIGITS - 1).scaleb(-scale, STICKY), Decimal(1).scaleb(-scale)
    texts = [
        None if number is None else f"{STICKY.quantize(min(max(number, largest.copy_negate()), largest), step):f}"
        for number in numbers
    ]
    return Comparison(f"DECIMAL({_DIGITS},{scale})", texts)


def _as_text(value: object, column: Column, type_: str, zone: str) -> str:
    if type_ == "DOUBLE":
        return repr(float(as_number(value, column)))
    if type_ == "VARCHAR" and isinstance(value, bool | int | float):
        raise PartitaError(f"{column.name} is text, and {value!r} is not", "Put the value in quotes.")
    if not is_time(type_) or value in ("infinity", "-infinity"):
        return str(value)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise PartitaError(
            f"{column.name} is {column.type}, and {value!r} is not a date or time",
            "Write it as 2025-05-01 or 2025-05-01T12:30:00.",
        ) from None
    if moment.tzinfo and type_ != _ZONED:
        moment = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    return str(moment)
