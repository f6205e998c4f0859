"""A query that is written for longer periods than the source has, and so gives each of their parts the same rows."""

import re
from collections import Counter

from sqlglot import exp

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.sources.database.conversions import CASTS

_CUTS: dict[type, Grain] = {
    exp.Date: Grain.DAY,
    exp.TsOrDsToDate: Grain.DAY,
    exp.Month: Grain.MONTH,
    exp.Quarter: Grain.QUARTER,
    exp.Year: Grain.YEAR,
}
_FORMATS = {
    Grain.DAY: r"%Y\W?%m\W?%d",
    Grain.WEEK: r"%[GY]\W*W?\W*%[VW]",
    Grain.MONTH: r"%Y\W?%m(\W?01)?",
    Grain.YEAR: "%Y",
}


def check_grain(tree: exp.Expr, grain: Grain) -> None:
    """A lookup as of the longer period's start is meant to repeat. It has no equality and no range."""
    units, ends = [], Counter[exp.Expr]()
    for bound in tree.find_all(exp.Placeholder):
        unit, comparison = _cut_to(bound), bound.find_ancestor(exp.Predicate)
        if bound.name != "start" or not grain.is_finer_than(unit):
            return
        units.append(unit)
        if isinstance(comparison, exp.Binary | exp.Between):
            value = comparison.expression if comparison.this.find(exp.Placeholder) else comparison.this
            ends[value] += 2 if isinstance(comparison, exp.EQ) else 1
    if any(value and count > 1 for value, count in ends.items()):
        unit = min(units, key=list(Grain).index)
        raise PartitaError(
            f"the query gives the rows of a whole {unit}, so they would count in each of its {grain}s",
            f"Set `every: {unit}`, or write `VALUE >= :start and VALUE < :end`. "
            f"If a row does belong to each {grain}, set `allow_duplicates: true`.",
        )


def _cut_to(bound: exp.Expr) -> Grain:
    """The longest period within which the conversions around it give one value."""
    units = [Grain.HOUR]
    while (node := bound.parent) and ((unit := _unit_of(node)) or isinstance(node, (*CASTS, exp.TsOrDsToTimestamp))):
        units.append(unit or Grain.HOUR)
        bound = node
    return max(units, key=list(Grain).index)


def _unit_of(node: exp.Expr) -> Grain | None:
    name = ""
    if isinstance(node, exp.Cast) and node.is_type("date"):
        return Grain.DAY
    if isinstance(node, exp.TimeToStr):
        return next((unit for unit, form in _FORMATS.items() if re.fullmatch(form, node.text("format"))), None)
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        name = node.text("unit")
    elif isinstance(node, exp.Extract):
        name = node.name
    elif isinstance(node, exp.Anonymous) and node.name.lower() == "date" and len(node.expressions) == 2:
        name = node.expressions[1].name.removeprefix("start of ")
    return next((unit for unit in Grain if unit == name.lower()), _CUTS.get(type(node)))
