"""What the checks of a model's SQL know of a value and of a condition."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import Length, coarsest, units_in, whole_number
from partita.pipeline.spec import Table

if TYPE_CHECKING:
    from partita.pipeline.sql_scopes import Scope

_DAYS_IN = {"DAY": 1, "D": 1, "WEEK": 7, "MONTH": 28, "YEAR": 365}
"""The fewest days that each unit can have."""


@dataclass(frozen=True)
class Value:
    """A column, a parameter or another expression, plus a number of days."""

    name: str
    read: tuple[int, ...] = ()
    """The FROM items that lead to it, which tell two reads of one table apart."""
    offset: int = 0
    type: Literal["date", "timestamp", ""] = ""
    table: Table | None = field(default=None, compare=False)
    origin: "Value | None" = field(default=None, compare=False)
    """What it is inside `table`, if that is a SQL model."""
    scopes: tuple["Scope", ...] = field(default=(), compare=False)
    is_guess: bool = field(default=False, compare=False)
    """Whether it is unknown that its table has such a column."""
    shift: Length = field(default_factory=Length)
    """What is added besides `offset`."""
    unit: Grain | None = field(default=None, compare=False)
    """It is the start of a period of this grain, before anything is added."""
    branches: tuple["Value", ...] = field(default=(), compare=False)
    """What it is in each SELECT, if it is a UNION's column."""
    bucket: "Bucket | None" = field(default=None, compare=False)
    formula: "tuple[Scope, exp.Expr] | None" = field(default=None, compare=False)
    """What it was written as, if that is not followed here."""

    @property
    def added(self) -> Length:
        return self.shift + Length(days=self.offset)

    @property
    def step(self) -> Grain | None:
        """Two of its values that differ are at least one such period apart."""
        return self.unit or (Grain.DAY if self.type == "date" else None)

    @property
    def is_build_day(self) -> bool:
        """`$start` and `$end` go by this name too, with their own `unit` and `shift`."""
        return self.name == "$date"

    def is_same_column(self, other: "Value") -> bool:
        return (self.name, self.read) == (other.name, other.read)


class Bucket(NamedTuple):
    """A time, rounded down to a length that divides a day."""

    time: Value
    seconds: int

    @property
    def period(self) -> Value:
        """The hour or the day that holds it."""
        return truncated(self.time, Grain.DAY if 3600 % self.seconds else Grain.HOUR)


class Less(NamedTuple):
    low: Value
    high: Value
    is_strict: bool


class Condition(NamedTuple):
    """One operand of an AND."""

    node: exp.Expr
    is_negated: bool = False


def truncated(value: Value, unit: Grain) -> Value:
    return replace(value, type=value.type if unit is Grain.HOUR else "date", unit=coarsest(value.unit, unit))


def split_conditions(node: exp.Expr, is_negated: bool = False) -> Iterator[Condition]:
    if isinstance(node, exp.Paren | exp.Not):
        yield from split_conditions(node.this, is_negated != isinstance(node, exp.Not))
    elif isinstance(node, exp.Or if is_negated else exp.And):
        for operand in node.flatten():
            yield from split_conditions(operand, is_negated)
    else:
        yield Condition(node, is_negated)


def count_days(node: object, at_least: bool = False) -> int | None:
    """A whole number, or an interval of whole days. With `at_least`, a month or a year counts as its fewest days."""
    if (days := whole_number(node)) is not None:
        return days
    if isinstance(node, exp.Interval) and (number := units_in(node)) is not None:
        unit = node.text("unit").upper().removesuffix("S")
        if unit == "HOUR" and number % 24 == 0:
            return number // 24
        if unit in _DAYS_IN and (at_least or unit not in ("MONTH", "YEAR")):
            return number * _DAYS_IN[unit]
    return None
