"""Windows that are spelt as a join or a subquery, such as a count of the rows with `b.id <= o.id`."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_reach import ACCUMULATIONS, sides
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


def _reads_earlier_rows(select: exp.Select, earlier: str, own: str) -> bool:
    """Whether it totals or searches the `earlier` rows. Other joins make pairs, or keep the newest row of a key."""
    earlier, own = earlier.lower(), own.lower()
    clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
    sources = {each.this.alias_or_name.lower(): each for each in clauses}
    has_total = any(each.find(*ACCUMULATIONS) for each in (*select.expressions, select.args.get("having")) if each)
    if own not in sources:
        is_searched = isinstance(select.find_ancestor(exp.Exists, exp.In, exp.Select), exp.Exists | exp.In)
        return earlier in ("", *sources) and (has_total or is_searched)
    columns = (each for value in select.expressions for each in value.find_all(exp.Column))
    kept = {each.table.lower() for each in columns if not each.find_ancestor(exp.AggFunc, exp.Filter)}
    join = sources.get(earlier)
    is_lookup = (
        isinstance(join, exp.Join) and not join.method and (join.side == "LEFT" or join.kind in ("SEMI", "ANTI"))
    )
    return earlier not in kept and (is_lookup or (has_total and own in kept))
