"""The ways in which SQL finds a group's first row: a rank of 1, `DISTINCT ON`, and `min` with `GROUP BY`."""

import re
from collections.abc import Iterator

from sqlglot import exp

from partita.pipeline.sql_trees import selected
from partita.transforms.named_counts import is_time

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.DateDiff, exp.Sub)
_CLOCK_UNITS = re.compile("hour|minute|second", re.IGNORECASE)
_WRAPPERS = (exp.Paren, exp.Cast, exp.Date, exp.DateTrunc, exp.TimestampTrunc)


def only_picks_first(window: exp.Window) -> bool:
    """Whether a rank or a least time only keeps the first row or its values. A flag or a count calls such rows new."""
    uses: list[exp.Expr] = [window]
    if isinstance(named := window.parent, exp.Alias):
        uses = [each for each in window.root().find_all(exp.Column) if each.name.lower() == named.alias.lower()]
        uses = [each for each in uses if not isinstance(each.parent, exp.Star)]
    return bool(uses) and all(_picks_first(each, window) for each in uses)


def _picks_first(use: exp.Expr, window: exp.Window) -> bool:
    first = window.this.this if isinstance(window.this, exp.Min) else exp.Literal.number(1)
    if not (isinstance(test := use.parent, exp.EQ) and first in (test.this, test.expression)):
        return False
    user = test.find_ancestor(exp.AggFunc, exp.Filter, exp.Select)
    if isinstance(user, exp.Select):
        return not isinstance(test.find_ancestor(exp.Where, exp.Qualify, exp.Join, exp.Select), exp.Select)
    return isinstance(user.this if isinstance(user, exp.Filter) else user, exp.Max | exp.Min | exp.AnyValue)


def number_distinct_rows(tree: exp.Expr) -> None:
    """Spells each `DISTINCT ON` as the `row_number` that it stands for."""
    for select in list(tree.find_all(exp.Select)):
        distinct, order = select.args.get("distinct"), select.args.get("order")
        if not (distinct and (on := distinct.args.get("on")) and order) or select.args.get("qualify"):
            continue
        if (group := select.args.get("group")) and group.args.get("all"):
            # DuckDB takes no QUALIFY after it.
            continue
        keys, order = [selected(each, select).copy() for each in on.expressions or [on.unnest()]], order.copy()
        for each in order.expressions:
            each.set("this", selected(each.this, select).copy())
        if not any(each.find(exp.Window, exp.Star) for each in (*keys, order)):
            number = exp.Window(this=exp.RowNumber(), partition_by=keys, order=order, over="OVER")
            select.set("distinct", None)
            select.qualify(exp.EQ(this=number, expression=exp.Literal.number(1)), copy=False)


def first_dates(tree: exp.Expr, times: frozenset[str], days: frozenset[str]) -> Iterator[exp.Min]:
    """The groups' least times that are compared with the period or a row's date, as for a new customer or a cohort.

    One that is only shown, or compared within the day, is the period's own first time.
    """
    for least in tree.find_all(exp.Min):
        select = least.parent_select
        if not (select and select.args.get("group") and is_time(least.this, times)) or least.find_ancestor(exp.Window):
            continue
        uses = [value := _wrapped(least)]
        if isinstance(value.parent, exp.Alias) and (name := value.parent.alias.lower()) != least.this.name.lower():
            uses += [_wrapped(each) for each in tree.find_all(exp.Column) if each.name.lower() == name]
        for use in (each for each in uses if isinstance(each.parent, _COMPARISONS)):
            assert use.parent is not None
            other = use.parent.expression if use.arg_key == "this" else use.parent.this
            is_date = least.this.name.lower() in days or any(map(_is_date, (least.this, value, use)))
            if _is_by_clock(use.parent) or (isinstance(use.parent, exp.Sub) and not is_date):
                continue
            is_row_date = is_date and is_time(other, times) and not other.find(exp.AggFunc)
            if is_row_date or (other.find(exp.Placeholder) and not other.find(exp.Add, exp.Sub, exp.Column)):
                yield least
                break


def _wrapped(value: exp.Expr) -> exp.Expr:
    return _wrapped(value.parent) if isinstance(value.parent, _WRAPPERS) else value


def _is_date(value: exp.Expr) -> bool:
    if isinstance(value, exp.Cast):
        return bool(value.is_type("date"))
    return isinstance(value, _WRAPPERS[2:]) and not _is_by_clock(value)


def _is_by_clock(value: exp.Expr) -> bool:
    return bool((unit := value.args.get("unit")) and _CLOCK_UNITS.search(unit.name))
