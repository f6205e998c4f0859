"""Comparisons with :start and :end under which a row is in several periods' answers, or in none."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.sources.database.coarse_bounds import check_grain
from partita.sources.database.conversions import with_casts, with_conversions, without_casts

OPERATORS: dict[tuple[type, str | None], str] = {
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
_OTHER_EDGE: dict[type, type[exp.Binary]] = {exp.GT: exp.GTE, exp.GTE: exp.GT, exp.LT: exp.LTE, exp.LTE: exp.LT}
_LENGTHS = {
    Grain.HOUR: "1hour|60minute|3600second",
    Grain.DAY: "1|1day|24hour",
    Grain.WEEK: "7|7day|1week",
    Grain.MONTH: "1month",
    Grain.QUARTER: "3month|1quarter",
    Grain.YEAR: "12month|1year",
}
_RANGES = ("daterange", "tsrange", "tstzrange")
_SHORT = "-?1(milli)?seconds?|-?1minutes?"
_A_DAY = "-?1(days?)?"
_NEARLY = {
    Grain.HOUR: "(?!)",
    Grain.DAY: "(1|24)hour",
    Grain.WEEK: "1|1day",
    Grain.MONTH: "(1|30|31)(day)?",
    Grain.QUARTER: "(1|90|91|92)(day)?|1month",
    Grain.YEAR: "(1|365)(day)?|1month",
}
"""Lengths that are taken for a period's. One hour, day or month is what a query keeps when `every` is changed."""


class _Use(NamedTuple):
    value: str
    """What the bound is compared with."""
    test: str
    """Such as `>= :start`. The bare bound if it is equated, or used in any other way."""
    is_bypassed: bool = False
    """Whether an OR lets rows through that no bound is compared with."""
    node: exp.Expr | None = None
    """Of the value."""


class _NearEnd(NamedTuple):
    sum: exp.Expr
    operator: str
    """Under which it is meant as the period's end."""
    needs_start: bool = True
    """Whether it may well be meant as written, unless the value's range begins at :start."""


def check_bounds(query: str, dialect: str, sorts_rows: bool, grain: Grain) -> None:
    """A source that `sorts_rows` leaves out the surplus itself. Two values, as of a validity, may span periods."""
    if (tree := parsed(query, dialect)) is None:
        return
    if not sorts_rows:
        check_grain(tree, grain)
    uses = list(_uses_in(tree, dialect, grain))
    tests: dict[str, set[str]] = defaultdict(set)
    for use in uses:
        tests[use.value].add(use.test)
    if not sorts_rows and not any(use.test == "< :end" for use in uses):
        _check_spans(tree, grain)
    for value, own in tests.items():
        remedy = f"Write `{value} >= :start and {value} < :end`."
        if own == {"> :start", "< :end"}:
            raise PartitaError(f"a row whose {value} is just :start would be in no period", remedy)
        if own == {">= :start", "<= :end"} and not sorts_rows:
            cause = f"the range includes the next period's start, so a row whose {value} is just that would count twice"
            raise PartitaError(cause, remedy)
        is_period = own == {">= :start", "< :end"} or (own == {":start"} and len(tests) == 1)
        if is_period and not sorts_rows and all(use.is_bypassed for use in uses if use.value == value):
            cause = f"an `or` lets rows through whatever their {value}, so they would count in every period"
            raise PartitaError(cause, "Put brackets around the `or`: `(a or b) and ...`.")
        if len(tests) == 1 and own <= {">= :start", "> :start"} and not sorts_rows:
            remedy += " If each period is meant to hold all later rows, set `allow_duplicates: true`."
            raise PartitaError(f"{value} has no upper bound, so a row would count in every earlier period too", remedy)


def _check_spans(tree: exp.Expr, grain: Grain) -> None:
    """Those that include :end with no `<=` to show it."""
    bounds = list(tree.find_all(exp.Placeholder))
    if not any(bound.name == "start" for bound in bounds):
        return
    for side in (with_conversions(bound, grain) for bound in bounds if bound.name == "end"):
        span = side.parent
        if isinstance(span, exp.GenerateSeries) and side.arg_key == "end":
            remedy = "Keep only the values of the series that are `< :end`."
        elif isinstance(span, exp.Anonymous) and span.name.lower() in _RANGES and span.expressions[-1].name == "[]":
            remedy = "Write '[)' for the range's bounds."
        elif isinstance(span, exp.GT) and side.arg_key == "expression" and _is_negated(span):
            remedy = "Write `VALUE >= :start and VALUE < :end`."
        else:
            continue
        raise PartitaError("the range includes the next period's start, so a row just there would count twice", remedy)


def _is_negated(node: exp.Expr) -> bool:
    return _is_negated(node.parent) if isinstance(node.parent, exp.Paren) else isinstance(node.parent, exp.Not)


def values_in_period(tree: exp.Expr, grain: Grain) -> list[exp.Expr]:
    """Those that must lie in the period, and not only before its end or after its start."""
    uses = list(_uses_in(tree, "", grain))
    ended = {use.value for use in uses if use.test == "< :end"}
    periodic = (use for use in uses if use.test == ":start" or (use.test == ">= :start" and use.value in ended))
    return [use.node for use in periodic if use.node]


def starts_a_range(query: str, dialect: str) -> bool:
    """Whether an earlier :start gives the rows of the periods in between too."""
    tests = {use.test for use in _uses(query, dialect)}
    return bool(tests & {">= :start", "> :start"}) and not tests & {":start", "<= :start", "< :start"}


def has_no_end(query: str, dialect: str) -> bool:
    """Whether each period's answer takes in the rows of the periods after it."""
    operators = {use.test[0] for use in _uses(query, dialect)}
    return ">" in operators and "<" not in operators


def has_only_an_end(query: str, dialect: str) -> bool:
    """Whether each period's answer holds those of the periods before it."""
    tests = {use.test for use in _uses(query, dialect)}
    return bool(tests) and all(test.startswith("<") for test in tests)


def respelled(query: str, dialect: str) -> str:
    """As sqlglot writes it, which is what a rewritten query must be compared with."""
    return written(sqlglot.parse_one(query, read=dialect), dialect)


def widened(query: str, dialect: str, grain: Grain, dates: Collection[str]) -> tuple[str, str] | None:
    """If all that bounds the query is `VALUE = :start`, and a period may have other values than its start: that value,
    and the query for all of a period. `dates` names the columns of its answer that are dates."""
    if (tree := parsed(query, dialect)) is None:
        return None
    name = None
    for bound in list(tree.find_all(exp.Placeholder)):
        side = with_conversions(bound, grain)
        equality = side.parent
        if bound.name != "start" or not isinstance(equality, exp.EQ):
            return None
        value = equality.expression if side is equality.this else equality.this
        if (grain is Grain.DAY and _is_a_date(value, dates)) or (grain is Grain.HOUR and side is not bound):
            return None
        name, start, end = value.sql(dialect), spelled(side, ":start"), spelled(side, ":end")
        whole = exp.and_(exp.GTE(this=value.copy(), expression=start), exp.LT(this=value.copy(), expression=end))
        equality.replace(exp.paren(whole))
    return (name, tree.sql(dialect)) if name else None


def with_exact_end(query: str, dialect: str, grain: Grain) -> tuple[str, str] | None:
    """If a value's end is only nearly :end: that value, and the query with `< :end`. `<= :end - interval '1 day'`
    misses the last day's times, and `< :start + interval '24 hours'` is off where the clocks change."""
    if (tree := parsed(query, dialect)) is None:
        return None
    name, started = None, {use.value for use in _uses_in(tree, dialect, grain) if use.test == ">= :start"}
    for bound in list(tree.find_all(exp.Placeholder)):
        side = with_casts(bound)
        if not (near := _near_end(side, bound.name, grain)):
            continue
        end = with_casts(near.sum)
        comparison = end.parent
        if comparison is None or OPERATORS.get((type(comparison), end.arg_key)) != near.operator:
            continue
        value = comparison.expression if end is comparison.this else comparison.this
        if near.needs_start and without_casts(value).sql(dialect) not in started:
            continue
        low, exact = comparison.args.get("low"), spelled(side, ":end")
        starts = [exp.GTE(this=value.copy(), expression=low.copy())] if low else []
        # MySQL would compare a date in text with the text of a midnight.
        is_date = dialect == "mysql" and (isinstance(near.sum, exp.LastDay) or _is_a_date(end, ()))
        exact = exp.cast(exact, "date") if is_date else exact
        comparison.replace(exp.paren(exp.and_(*starts, exp.LT(this=value.copy(), expression=exact))))
        name = value.sql(dialect)
    return (name, written(tree, dialect)) if name else None


def with_own_start(query: str, dialect: str, grain: Grain) -> tuple[str, str] | None:
    """If a value's range leaves out :start and includes :end: that value, and the query with them the other way."""
    if (tree := parsed(query, dialect)) is None:
        return None
    name, uses = None, list(_uses_in(tree, dialect, grain))
    for use in uses:
        comparison = use.node.parent if use.node else None
        is_shifted = {each.test for each in uses if each.value == use.value} == {"> :start", "<= :end"}
        if is_shifted and comparison and (other := _OTHER_EDGE.get(type(comparison))):
            comparison.replace(other(this=comparison.this, expression=comparison.expression))
            name = use.value
    return (name, written(tree, dialect)) if name else None


def _near_end(side: exp.Expr, bound: str, grain: Grain) -> _NearEnd | None:
    if (sum_ := side.parent) is None:
        return None
    length, step_back = _length_beside(side), _SHORT if grain is Grain.HOUR else f"{_SHORT}|{_A_DAY}"
    if bound == "end":
        is_earlier = isinstance(sum_, exp.Sub | exp.DateSub) or (_is_sum(sum_) and length.startswith("-"))
        is_near = is_earlier and re.fullmatch(step_back, length)
        return _NearEnd(sum_, "<=", needs_start=not re.fullmatch(_SHORT, length)) if is_near else None
    if isinstance(sum_, exp.LastDay):
        return _NearEnd(sum_, "<=") if grain is Grain.MONTH else None
    if adds_a_period(side, grain) and (earlier := _near_end(with_casts(sum_), "end", grain)):
        return earlier
    if not _is_sum(sum_):
        return None
    if re.fullmatch(f"({_NEARLY[grain]})s?", length):
        return _NearEnd(sum_, "<", needs_start=not length.startswith("24"))
    last_day = f"({_LENGTHS[grain]})s?(?=-)({step_back})" + ("|6(days?)?" if grain is Grain.WEEK else "")
    return _NearEnd(sum_, "<=") if re.fullmatch(last_day, length) else None


def _is_a_date(value: exp.Expr, dates: Collection[str]) -> bool:
    if isinstance(value, exp.Column):
        return value.name in dates and all(each.alias != value.name for each in value.root().find_all(exp.Alias))
    return isinstance(value, exp.Date | exp.TsOrDsToDate) or (isinstance(value, exp.Cast) and value.is_type("date"))


def written(tree: exp.Expr, dialect: str) -> str:
    named = tree.transform(lambda node: exp.var(f":{node.name}") if isinstance(node, exp.Placeholder) else node)
    return named.sql(dialect)


def spelled(side: exp.Expr, bound: str) -> exp.Expr:
    """sqlglot would write a parameter in the driver's style."""
    return side.transform(lambda node: exp.var(bound) if isinstance(node, exp.Placeholder) else node)


def _is_sum(node: exp.Expr) -> bool:
    is_sqlites = isinstance(node, exp.Anonymous) and node.name.lower() in ("date", "datetime")
    return is_sqlites or isinstance(node, exp.Add | exp.DateAdd)


def adds_a_period(side: exp.Expr, grain: Grain) -> bool:
    """As in `:start + interval '1 day'`, `date_add(:start, interval 1 day)` and `date(:start, '+1 day')`."""
    return bool(side.parent and _is_sum(side.parent) and re.fullmatch(f"({_LENGTHS[grain]})s?", _length_beside(side)))


def _length_beside(side: exp.Expr) -> str:
    """What is added to it or taken from it, such as `1day`."""
    others = (each for each in (side.parent.iter_expressions() if side.parent else ()) if each is not side)
    return re.sub(r"interval|cast|\bas\b|[ '+()]", "", "".join(each.sql() for each in others).lower())


def parsed(query: str, dialect: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return None


def _uses(query: str, dialect: str) -> Iterator[_Use]:
    if (tree := parsed(query, dialect)) is None:
        return
    yield from _uses_in(tree, dialect, None)


def _uses_in(tree: exp.Expr, dialect: str, grain: Grain | None) -> Iterator[_Use]:
    """With a `grain`, one period after :start counts as :end."""
    for bound in tree.find_all(exp.Placeholder):
        side, name = with_conversions(bound, grain or Grain.HOUR), bound.name
        if grain and name == "start" and side.parent and adds_a_period(side, grain):
            side, name = with_conversions(side.parent, grain), "end"
        comparison = side.parent
        operator = OPERATORS.get((type(comparison), side.arg_key), "")
        if comparison is None or not (operator or isinstance(comparison, exp.EQ)):
            yield _Use("", f":{name}")
        else:
            value = comparison.expression if side is comparison.this else comparison.this
            yield _Use(
                without_casts(value).sql(dialect), f"{operator} :{name}".lstrip(), _is_bypassed(comparison), value
            )


def _is_bypassed(comparison: exp.Expr) -> bool:
    top = comparison
    while isinstance(top.parent, exp.And | exp.Or | exp.Paren):
        top = top.parent
    is_filter = isinstance(top.parent, exp.Where) or (isinstance(top.parent, exp.Join) and not top.parent.side)
    return is_filter and _may_hold_without_bounds(top)


def _may_hold_without_bounds(condition: exp.Expr) -> bool:
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        sides = map(_may_hold_without_bounds, (condition.left, condition.right))
        return all(sides) if isinstance(condition, exp.And) else any(sides)
    return condition.find(exp.Placeholder) is None
