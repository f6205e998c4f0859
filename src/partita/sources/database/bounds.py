"""Comparisons with :start and :end under which a row is in several periods' answers, or in none."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from partita.core.errors import PartitaError
from partita.core.grain import Grain

_OPERATORS: dict[tuple[type, str | None], str] = {
    (exp.GTE, "expression"): ">=",
    (exp.LTE, "this"): ">=",
    (exp.Between, "low"): ">=",
    (exp.GT, "expression"): ">",
    (exp.LT, "this"): ">",
    (exp.LTE, "expression"): "<=",
    (exp.GTE, "this"): "<=",
    (exp.Between, "high"): "<=",
    (exp.LT, "expression"): "<",
    (exp.GT, "this"): "<",
}
"""By the comparison and the bound's place in it: the operator if the bound were on the right."""
_LENGTHS = {
    Grain.HOUR: "1hour|60minute|3600second",
    Grain.DAY: "1|1day|24hour",
    Grain.WEEK: "7|7day|1week",
    Grain.MONTH: "1month",
    Grain.QUARTER: "3month|1quarter",
    Grain.YEAR: "12month|1year",
}
_NEAR_ENDS: dict[str, tuple[tuple[type, ...], str, str]] = {
    "end": ((exp.Sub, exp.DateSub), "1(milli)?seconds?", "<="),
    "start": ((exp.Add, exp.DateAdd), "24hours?", "<"),
}
"""By bound: the sum that it is in, the length there, and the operator."""


class _Use(NamedTuple):
    value: str
    """What the bound is compared with."""
    test: str
    """Such as `>= :start`. The bare bound if it is used in any other way."""
    is_bypassed: bool = False
    """Whether an OR lets rows through that no bound is compared with."""


def check_bounds(query: str, dialect: str, sorts_rows: bool, grain: Grain) -> None:
    """A source that `sorts_rows` leaves out the surplus itself. Two values, as of a validity, may span periods."""
    uses = list(_uses(query, dialect, grain))
    tests: dict[str, set[str]] = defaultdict(set)
    for use in uses:
        tests[use.value].add(use.test)
    for value, own in tests.items():
        remedy = f"Write `{value} >= :start and {value} < :end`."
        if own == {"> :start", "< :end"}:
            raise PartitaError(f"a row whose {value} is just :start would be in no period", remedy)
        if own == {">= :start", "<= :end"} and not sorts_rows:
            cause = f"the range includes the next period's start, so a row whose {value} is just that would count twice"
            raise PartitaError(cause, remedy)
        if own == {">= :start", "< :end"} and not sorts_rows and all(u.is_bypassed for u in uses if u.value == value):
            cause = f"an `or` lets rows through whatever their {value}, so they would count in every period"
            raise PartitaError(cause, "Put brackets around the `or`: `(a or b) and ...`.")
        if len(tests) == 1 and own <= {">= :start", "> :start"} and not sorts_rows:
            remedy += f" If each period is meant to hold all later rows, write `not {value} < :start`."
            raise PartitaError(f"{value} has no upper bound, so a row would count in every earlier period too", remedy)


def starts_a_range(query: str, dialect: str) -> bool:
    """Whether an earlier :start gives the rows of the periods in between too."""
    tests = {use.test for use in _uses(query, dialect)}
    return bool(tests & {">= :start", "> :start"}) and not tests & {":start", "<= :start", "< :start"}


def has_only_an_end(query: str, dialect: str) -> bool:
    """Whether each period's answer holds those of the periods before it."""
    tests = {use.test for use in _uses(query, dialect)}
    return bool(tests) and all(test.startswith("<") for test in tests)


def widened(query: str, dialect: str) -> tuple[str, str] | None:
    """If all that bounds the query is `VALUE = :start`: that value, and the query for all of a period."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return None
    name = None
    for bound in list(tree.find_all(exp.Placeholder)):
        side = _with_casts(bound)
        equality = side.parent
        if bound.name != "start" or not isinstance(equality, exp.EQ):
            return None
        value = equality.expression if side is equality.this else equality.this
        name, start, end = value.sql(dialect), _spelled(side, ":start"), _spelled(side, ":end")
        whole = exp.and_(exp.GTE(this=value.copy(), expression=start), exp.LT(this=value.copy(), expression=end))
        equality.replace(exp.paren(whole))
    return (name, tree.sql(dialect)) if name else None


def with_exact_end(query: str, dialect: str, grain: Grain) -> tuple[str, str] | None:
    """If a value's end is only nearly :end: that value, and the query with `< :end`. `<= :end - interval '1 second'`
    misses the last second's fractions, and `< :start + interval '24 hours'` is off where the clocks change."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return None
    name = None
    for bound in list(tree.find_all(exp.Placeholder)):
        side = _with_casts(bound)
        if bound.name != "end" and (bound.name, grain) != ("start", Grain.DAY):
            continue
        kinds, length, operator = _NEAR_ENDS[bound.name]
        if side.parent is None or not (isinstance(side.parent, kinds) and re.fullmatch(length, _length_beside(side))):
            continue
        end = _with_casts(side.parent)
        comparison = end.parent
        if comparison is None or comparison.this is end or _OPERATORS.get((type(comparison), end.arg_key)) != operator:
            continue
        value, low = comparison.this, comparison.args.get("low")
        starts = [exp.GTE(this=value.copy(), expression=low.copy())] if low else []
        comparison.replace(exp.paren(exp.and_(*starts, exp.LT(this=value.copy(), expression=exp.var(":end")))))
        name = value.sql(dialect)
    spelled = tree.transform(lambda node: exp.var(f":{node.name}") if isinstance(node, exp.Placeholder) else node)
    return (name, spelled.sql(dialect)) if name else None


def _spelled(side: exp.Expr, bound: str) -> exp.Expr:
    """sqlglot would write a parameter in the driver's style."""
    return side.transform(lambda node: exp.var(bound) if isinstance(node, exp.Placeholder) else node)


def _with_casts(bound: exp.Expr) -> exp.Expr:
    while isinstance(bound.parent, exp.Cast | exp.Paren | exp.Date | exp.TsOrDsToDate):
        bound = bound.parent
    return bound


def _adds_a_period(side: exp.Expr, grain: Grain) -> bool:
    """As in `:start + interval '1 day'`, `date_add(:start, interval 1 day)` and `date(:start, '+1 day')`."""
    sum_ = side.parent
    is_sqlites = isinstance(sum_, exp.Anonymous) and sum_.name.lower() in ("date", "datetime")
    if sum_ is None or not (is_sqlites or isinstance(sum_, exp.Add | exp.DateAdd)):
        return False
    return bool(re.fullmatch(f"({_LENGTHS[grain]})s?", _length_beside(side)))


def _length_beside(side: exp.Expr) -> str:
    """What is added to it or taken from it, such as `1day`."""
    others = (each for each in (side.parent.iter_expressions() if side.parent else ()) if each is not side)
    return re.sub(r"interval|cast|\bas\b|[ '+()]", "", "".join(each.sql() for each in others).lower())


def _uses(query: str, dialect: str, grain: Grain | None = None) -> Iterator[_Use]:
    """With a `grain`, one period after :start counts as :end."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return
    for bound in tree.find_all(exp.Placeholder):
        side, name = _with_casts(bound), bound.name
        if grain and name == "start" and side.parent and _adds_a_period(side, grain):
            side, name = _with_casts(side.parent), "end"
        comparison = side.parent
        if comparison is None or not (operator := _OPERATORS.get((type(comparison), side.arg_key))):
            yield _Use("", f":{name}")
        else:
            value = comparison.expression if side is comparison.this else comparison.this
            yield _Use(value.sql(dialect), f"{operator} :{name}", _is_bypassed(comparison))


def _is_bypassed(comparison: exp.Expr) -> bool:
    top = comparison
    while isinstance(top.parent, exp.And | exp.Or | exp.Paren):
        top = top.parent
    return isinstance(top.parent, exp.Where) and _may_hold_without_bounds(top)


def _may_hold_without_bounds(condition: exp.Expr) -> bool:
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        sides = map(_may_hold_without_bounds, (condition.left, condition.right))
        return all(sides) if isinstance(condition, exp.And) else any(sides)
    return condition.find(exp.Placeholder) is None
