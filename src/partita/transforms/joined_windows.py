"""Windows that are spelt as a join or a subquery, such as a count of the rows with `b.id <= o.id`."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_reach import ACCUMULATIONS, sides
from partita.transforms.latest_rows import tables_behind
from partita.transforms.window_offsets import is_labelled_by_period, sql_offsets


class Bound(NamedTuple):
    comparison: exp.Expr
    earlier: exp.Column
    own: exp.Column


def open_bounds(tree: exp.Expr, names: frozenset[str], openings: frozenset[str], has_lookback: bool) -> Iterator[Bound]:
    """The comparisons of one of the `names` with itself that give each row the rows before it."""
    for node in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        [(low, high, _)], select = sides(node), node.parent_select
        if not (select and isinstance(low, exp.Column) and isinstance(high, exp.Column) and high.table):
            continue
        if low.name.lower() == high.name.lower() in names and _reads_earlier_rows(select, low.table, high.table):
            value = select.parent if isinstance(select.parent, exp.Subquery) else select
            totals = [(each, total) for total in select.find_all(*ACCUMULATIONS) for each in (total, value)]
            is_carried = any(openings & sql_offsets(each, total, tree) for each, total in totals)
            if not is_carried and (has_lookback or not any(is_labelled_by_period(each, tree) for each, _ in totals)):
                yield Bound(node, low, high)


def asof_bounds(tree: exp.Expr, names: frozenset[str], days: frozenset[str]) -> Iterator[Bound]:
    """Those by which an ASOF join takes the row before from the same table, as `lag` does."""
    ctes = {each.alias.lower() for each in tree.find_all(exp.CTE)}
    for node in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        [(low, high, _)], join = sides(node), node.find_ancestor(exp.Join, exp.Select)
        if not (isinstance(join, exp.Join) and join.method == "ASOF" and (select := join.parent_select)):
            continue
        if not (isinstance(low, exp.Column) and isinstance(high, exp.Column)) or _is_on_day(join, days):
            continue
        earlier, own = (_sources(select).get(each.table.lower()) for each in (low, high))
        is_backward = earlier is join and {low.name.lower(), high.name.lower()} <= names
        if is_backward and own and tables_behind(tree, [own.this]) & tables_behind(tree, [join.this]) - ctes:
            yield Bound(node, low, high)


def starts_with_period(bound: Bound, tree: exp.Expr) -> bool:
    """Whether its earlier rows are filtered to `>= $start` or `>= $date`, so that no later period would take them."""
    select = bound.comparison.parent_select
    sources = [
        each.this for name, each in (_sources(select) if select else {}).items() if name == bound.earlier.table.lower()
    ]
    names = tables_behind(tree, sources)
    sources += [each for each in tree.find_all(exp.CTE) if each.alias.lower() in names]
    tests = (node for source in sources for node in source.find_all(exp.GTE, exp.LTE))
    starts = (sides(node)[0][0] for node in tests if isinstance(node.parent, exp.Where | exp.And))
    return any(isinstance(each.this if isinstance(each, exp.Cast) else each, exp.Placeholder) for each in starts)


def hide_matches(select: exp.Select, earlier: exp.Column, is_unseen: str) -> list[exp.Literal | exp.Neg]:
    """Gives signs that, once negative, undo an ASOF join's matches with unseen rows.

    The join itself must stay as it is, or it would pick others among rows that tie."""
    signs, alias = [], earlier.table.lower()

    def is_kept() -> exp.Expr:
        signs.append(sign := exp.Literal.number(2))
        return exp.or_(exp.LT(this=exp.Rand(), expression=sign), exp.var(f"({is_unseen}) IS NOT TRUE"), copy=False)

    join = _sources(select)[alias]
    if not join.text("side"):
        select.where(is_kept(), copy=False)
        return signs
    if exp.Star() in select.expressions and not any(each.args.get("using") for each in select.args["joins"]):
        stars = [exp.column(exp.Star(), name, quoted=True) for name in _sources(select)]
        select.expressions[select.expressions.index(exp.Star())].replace(stars)
    ctes = (each for each in select.root().find_all(exp.CTE) if each.alias.lower() == join.this.name.lower())
    renamed = {each.alias.lower() for source in (join.this, *ctes) for each in source.find_all(exp.Alias)}
    for column in list(select.find_all(exp.Column)):
        is_read = column.parent_select is select and column.find_ancestor(exp.Join, exp.Select) is not join
        is_joined = column.table.lower() == alias if column.table else column.name.lower() in renamed
        if is_read and is_joined and column.is_star and column.parent is select:
            column.replace(exp.case().when(is_kept(), exp.Columns(this=column.copy()), copy=False))
        elif is_read and is_joined and not column.is_star:
            value = exp.case().when(is_kept(), column.copy(), copy=False)
            column.replace(exp.Alias(this=value, alias=column.this.copy()) if column.parent is select else value)
    return signs


def _is_on_day(join: exp.Join, days: frozenset[str]) -> bool:
    def is_day(side: exp.Expr) -> bool:
        return bool(side.is_type("date")) if isinstance(side, exp.Cast) else side.name.lower() in days

    return any(is_day(each.this) and is_day(each.expression) for each in join.find_all(exp.EQ))


def _sources(select: exp.Select) -> dict[str, exp.Expr]:
    clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
    return {each.this.alias_or_name.lower(): each for each in clauses}


def _reads_earlier_rows(select: exp.Select, earlier: str, own: str) -> bool:
    """Whether it totals or searches the `earlier` rows. Other joins make pairs, or keep the newest row of a key."""
    earlier, own, sources = earlier.lower(), own.lower(), _sources(select)
    has_total = any(each.find(*ACCUMULATIONS) for each in (*select.expressions, select.args.get("having")) if each)
    if own not in sources:
        is_searched = isinstance(select.find_ancestor(exp.Exists, exp.In, exp.Select), exp.Exists | exp.In)
        is_pick = select.args.get("limit") or any(each.find(exp.AggFunc) for each in select.expressions)
        return earlier in ("", *sources) and bool(has_total or is_searched or is_pick)
    if isinstance(join := sources.get(earlier), exp.Join) and join.method == "ASOF":
        # It takes one row, whatever is then added up, and a cut in its condition would change the pick among ties.
        return False
    columns = (each for value in select.expressions for each in value.find_all(exp.Column))
    kept = {each.table.lower() for each in columns if not each.find_ancestor(exp.AggFunc, exp.Filter)}
    is_lookup = (
        isinstance(join, exp.Join) and not join.method and (join.side == "LEFT" or join.kind in ("SEMI", "ANTI"))
    )
    return earlier not in kept and (is_lookup or (has_total and own in kept))
