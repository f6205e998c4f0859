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
_AGES = (exp.Sub, exp.DateDiff)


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
    # The bound and the pick may lie in different CTEs.
    keys = [each for key in _picks(tree) if is_time(key, dates) for each in key.find_all(exp.Column)]
    aliases = list(tree.find_all(exp.Alias))
    names = {each.name.lower() for each in keys if not each.table}
    keys += [each.this for each in aliases if each.alias.lower() in names and isinstance(each.this, exp.Column)]
    keys = [each for each in keys if is_time(each, dates)]
    ends = {each.alias.lower() for each in aliases if each.find(exp.Lead)}
    sources += [each for select in tree.find_all(exp.Select) for each in _bounded(select, keys, ends)]
    windows = (each for each in tree.find_all(exp.Window) if is_in_time_order(each, tree, dates))
    return frozenset(tables_behind(tree, sources) | {_ANY for each in windows if each.find(exp.IgnoreNulls)})


def tables_behind(tree: exp.Expr, sources: Sequence[exp.Expr]) -> set[str]:
    """Those that the sources read, also through CTEs."""
    names = {each.name.lower() for source in sources for each in source.find_all(exp.Table)}
    for cte in reversed(list(tree.find_all(exp.CTE, bfs=False))):
        if cte.alias.lower() in names:
            names |= {each.name.lower() for each in cte.find_all(exp.Table)}
    return names


def _picks(tree: exp.Expr) -> Iterator[exp.Expr]:
    """The keys by which it may take the latest of several rows, or give each row the time until the next."""
    for node in tree.walk():
        if isinstance(node, exp.ArgMax) or (isinstance(node, exp.ArgMin) and node.expression.find(*_AGES)):
            yield node.expression
        elif isinstance(node, exp.Max | exp.Lead):
            yield node.this
        elif isinstance(node, exp.Ordered):
            owner = node.parent and node.parent.parent
            is_final = isinstance(owner, exp.Select) and not (owner.args.get("limit") or owner.args.get("distinct"))
            if not is_final and (node.args.get("desc") or node.find(*_AGES) or isinstance(owner, exp.Last)):
                yield node.this


def _bounded(select: exp.Select, keys: list[exp.Column], ends: set[str]) -> Iterator[exp.Expr]:
    """The sources whose rows it takes up to some time, by one of the keys. `ends` name the times of next rows."""
    own = [node for node in select.walk() if node.parent_select is select]
    bounds = [(node.this, node.expression) for node in own if isinstance(node, exp.LT | exp.LTE)]
    bounds += [(node.expression, node.this) for node in own if isinstance(node, exp.GT | exp.GTE)]
    sources = [node.this for node in own if isinstance(node, exp.From | exp.Join)]
    for low, high in bounds:
        column = low.this if isinstance(low, exp.Cast) else low
        if not isinstance(column, exp.Column) or any(each.name.lower() in ends for each in high.find_all(exp.Column)):
            continue
        tables = {
            key.table if key.parent_select is select else "" for key in keys if key.name.lower() == column.name.lower()
        }
        if tables & {"", column.table}:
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
