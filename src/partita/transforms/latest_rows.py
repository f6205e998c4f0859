"""The inputs whose latest row a model's code looks up, however old that is, as an ASOF join does for a rate."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sqlglot import exp

from partita.core.build import Input
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.transforms.named_counts import date_names, is_in_time_order, is_time, nodes_and_names, with_aliases

_ANY = "*"
"""A fill runs over rows that may come from any input."""


def looked_up(table: Table, inputs: Sequence[Input]) -> set[str]:
    partitioned = {seen.table for seen in inputs if seen.grain and seen.table != table.name}
    if not (table.is_partitioned and partitioned):
        return set()
    texts = tuple(each.text for each in table.python.modules.values()) if table.python else ()
    names = _in_sql(table.sql.text, date_names(table, inputs)) if table.sql else _in_python(texts)
    found = {name for name in partitioned if name.lower() in names}
    if table.model.lookback:
        return partitioned if _ANY in names else found
    # The row before in the same table is that of a session or the like, which is meant to end with the period.
    return found if found < partitioned else set()


@lru_cache(maxsize=1024)
def _in_sql(text: str, dates: frozenset[str]) -> frozenset[str]:
    if not (tree := parse(text).tree):
        return frozenset()
    dates = with_aliases(tree, dates)
    sources = [join.this for join in tree.find_all(exp.Join) if join.method == "ASOF"]
    sources += [each for select in tree.find_all(exp.Select) for each in _picked_from(select, dates)]
    names = {each.name.lower() for source in sources for each in source.find_all(exp.Table)}
    for cte in reversed(list(tree.find_all(exp.CTE, bfs=False))):
        if cte.alias.lower() in names:
            names |= {each.name.lower() for each in cte.find_all(exp.Table)}
    windows = (each for each in tree.find_all(exp.Window) if is_in_time_order(each, tree, dates))
    return frozenset(names | {_ANY for each in windows if each.find(exp.IgnoreNulls)})


def _picked_from(select: exp.Select, dates: frozenset[str]) -> Iterator[exp.Expr]:
    """The sources of which it takes the latest row up to some time."""
    own = [node for node in select.walk() if node.parent_select is select]
    keys = [node.expression for node in own if isinstance(node, exp.ArgMax)]
    keys += [node.this for node in own if isinstance(node, exp.Max)]
    if select.args.get("limit") or select.args.get("distinct") or any(isinstance(each, exp.Window) for each in own):
        keys += [node.this for node in own if isinstance(node, exp.Ordered) and node.args.get("desc")]
    latest = [key for key in keys if isinstance(key, exp.Column) and is_time(key, dates)]
    bounded = [node.this for node in own if isinstance(node, exp.LT | exp.LTE)]
    bounded += [node.expression for node in own if isinstance(node, exp.GT | exp.GTE)]
    sources = [node.this for node in own if isinstance(node, exp.From | exp.Join)]
    for column in (each for each in bounded if isinstance(each, exp.Column)):
        if any(key.name.lower() == column.name.lower() and key.table in ("", column.table) for key in latest):
            yield from (each for each in sources if column.table.lower() in ("", each.alias_or_name.lower()))


@lru_cache(maxsize=1024)
def _in_python(texts: tuple[str, ...]) -> frozenset[str]:
    nodes, assigned = nodes_and_names(texts)
    names: set[str] = set()
    todo: list[ast.expr] = []
    for call in (each for each in nodes if isinstance(each, ast.Call)):
        if (method := getattr(call.func, "attr", getattr(call.func, "id", ""))) == "merge_asof":
            todo += [*call.args[1:2], *(each.value for each in call.keywords if each.arg == "right")]
        elif method == "ffill":
            names.add(_ANY)
    while todo:
        new = {each.id for each in ast.walk(todo.pop()) if isinstance(each, ast.Name)} - names
        names |= new
        todo += [assigned[name] for name in new if name in assigned]
    return frozenset(name.lower() for name in names)
