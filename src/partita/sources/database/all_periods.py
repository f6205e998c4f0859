"""A bounded query as one over many periods, where its bounds only choose rows and change none.

A capture of changes asks for all its periods each time, as a row may commit long after its own has been captured."""

from collections.abc import Callable

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.sql_trees import group_keys
from partita.sources.database.bounds import OPERATORS, adds_a_period, parsed, spelled, written
from partita.sources.database.conversions import with_conversions, without_conversions

_PASS_ROWS_ON = (
    *(exp.And, exp.Or, exp.Paren, exp.Where, exp.Join, exp.From, exp.In, exp.Exists),
    *(exp.Select, exp.Subquery, exp.Union, exp.CTE, exp.With),
)


def over_all_periods(query: str, dialect: str, grain: Grain) -> str | None:
    """The query to run with an earlier :start, or None if that could give other rows than the periods do."""
    if (tree := parsed(query, dialect)) is None:
        return None
    is_rewritten = False
    for bound in list(tree.find_all(exp.Placeholder)):
        test = bound.find_ancestor(exp.Predicate)
        side = next((each for each in test.iter_expressions() if _holds(each, bound)), None) if test else None
        if not (test and side) or side.find(exp.Column) or not _only_chooses(test, _days_of(test, side, grain)):
            return None
        operator, converted = OPERATORS.get((type(test), side.arg_key), ""), with_conversions(bound, grain)
        if operator.startswith(">" if bound.name == "start" else "<"):
            continue
        if bound.name != "start":
            return None
        if operator == "<" and converted.parent and adds_a_period(converted, grain):
            converted.parent.replace(spelled(converted, ":end"))
        elif isinstance(test, exp.EQ) and converted is side:
            value = test.expression if side is test.this else test.this
            start = exp.GTE(this=value.copy(), expression=spelled(side, ":start"))
            test.replace(exp.paren(exp.and_(start, exp.LT(this=value.copy(), expression=spelled(side, ":end")))))
        else:
            return None
        is_rewritten = True
    return written(tree, dialect) if is_rewritten else query


def _holds(whole: exp.Expr, part: exp.Expr) -> bool:
    return any(each is part for each in whole.walk())


def _days_of(test: exp.Expr, side: exp.Expr, grain: Grain) -> Callable[[exp.Expr], bool]:
    """A test for a group's key that keeps the periods apart: the bounded column, or its date."""
    value = without_conversions(test.expression if side is test.this else test.this, grain)

    def is_within_a_period(key: exp.Expr) -> bool:
        column = key if grain is Grain.HOUR else without_conversions(key, grain)
        if not (isinstance(column, exp.Column) and isinstance(value, exp.Column)):
            return False
        is_same = column.name.lower() == value.name.lower() and len({column.table, value.table} - {""}) < 2
        return is_same and key.parent_select is test.parent_select

    return is_within_a_period


def _only_chooses(node: exp.Expr, is_within_a_period: Callable[[exp.Expr], bool]) -> bool:
    """Whether more rows here are only more rows in the answer."""
    parent = node.parent
    if parent is None:
        return True
    if not isinstance(parent, _PASS_ROWS_ON) or (
        isinstance(parent, exp.Join) and (parent.side or parent.kind == "ANTI")
    ):
        return False
    if isinstance(parent, exp.CTE):
        tables = parent.root().find_all(exp.Table)
        uses = [table for table in tables if table.name.lower() == parent.alias.lower() and not _holds(parent, table)]
        return all(_only_chooses(table, is_within_a_period) for table in uses)
    if isinstance(parent, exp.Select) and (node.arg_key == "expressions" or _combines(parent, is_within_a_period)):
        return False
    return not (parent.args.get("limit") or parent.args.get("offset")) and _only_chooses(parent, is_within_a_period)


def _combines(select: exp.Select, is_within_a_period: Callable[[exp.Expr], bool]) -> bool:
    """Whether a row of its answer may stem from several periods."""
    distinct, group = select.args.get("distinct"), select.args.get("group")
    is_grouped_apart = any(map(is_within_a_period, group_keys(select)))
    kinds = (exp.Window,) if is_grouped_apart else (exp.Window, exp.AggFunc)
    return bool(
        (group and not is_grouped_apart)
        or (distinct and distinct.args.get("on"))
        or any(join.side in ("RIGHT", "FULL") for join in select.args.get("joins") or ())
        or any(each.parent_select is select for each in select.find_all(*kinds))
    )
