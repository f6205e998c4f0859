"""The counts of rows that a model's code names and that may be counts of periods, as in `LIMIT 7` or `tail(7)`."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from sqlglot import exp

from partita.core.build import Input
from partita.core.grain import Grain
from partita.pipeline.lengths import whole_number
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.storage.relations import PARTITION
from partita.transforms.input_dates import named_dates, names_partition

_MOST_PERIODS, _MOST_HOURS = 3_660, 8_800
SHORT_COUNT = 370
"""A longer count is costly to try, and seldom one of periods."""
_MOST_COUNTS = 3
_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank)
_COUNTING_METHODS = {"tail", "head", "nth", "ones"}
_FIRST_SORT_KEY = re.compile(r"\.(?:sort_values|value_counts)\((?:by=)?\[?'?(\w*)")
ORDERS_BY = r"\b(sort_values|groupby|set_index|pivot\w*)\([^)]*\b{}\b"


def counted_distances(table: Table, inputs: Sequence[Input]) -> list[int]:
    """How many periods before its own the model's counts may end, where that is past `lookback`."""
    if not table.is_partitioned:
        return []
    dates, lookback = date_names(table, inputs), table.model.lookback
    counts = _in_sql(table.sql.text, dates) if table.sql and dates else frozenset()
    if table.python and dates:
        counts = _in_python(tuple(each.text for each in table.python.modules.values()), dates, bool(lookback))
    # With no lookback, the row before is that of a session or the like, which is meant to end with the period.
    least = max(lookback, 1) + 1
    ranges = (least, SHORT_COUNT), (SHORT_COUNT + 1, _MOST_HOURS if table.grain is Grain.HOUR else _MOST_PERIODS)
    tried = (sorted(each for each in counts if low <= each <= high)[-_MOST_COUNTS:] for low, high in ranges)
    # A count may start with the model's own period, or before it.
    return sorted({back for some in tried for each in some for back in (each - 1, each) if back >= least}, reverse=True)


def rows_before(table: Table, inputs: Sequence[Input]) -> int:
    """The most rows before its own that its windows may read, as one may run over another's result."""
    if not (table.model.lookback and (dates := date_names(table, inputs))):
        return 0
    texts = tuple(each.text for each in table.python.modules.values()) if table.python else ()
    counts = _rows_in_sql(table.sql.text, dates) if table.sql else _rows_in_python(texts)
    return 0 if max(counts, default=0) > SHORT_COUNT else min(sum(counts), SHORT_COUNT)


def date_names(table: Table, inputs: Sequence[Input]) -> frozenset[str]:
    names = [each.name.lower() for seen in inputs if seen.grain for each in named_dates(table, seen)]
    return frozenset(names + [PARTITION.name] * names_partition(table))


@lru_cache(maxsize=1024)
def _rows_in_sql(text: str, dates: frozenset[str]) -> tuple[int, ...]:
    if not (tree := parse(text).tree):
        return ()
    dates = with_aliases(tree, dates)
    windows = [each for each in tree.find_all(exp.Window) if is_in_time_order(each, tree, dates)]
    # A lead reads earlier rows in descending order.
    lags = (lag for each in windows for lag in each.find_all(exp.Lag, exp.Lead))
    frames = (frame for each in windows if (frame := each.args.get("spec")) and frame.text("kind").lower() == "rows")
    counts = [
        *(each.args.get("offset") or exp.Literal.number(1) for each in lags),
        *(each.args["start"] for each in frames),
    ]
    return tuple(whole_number(each) or 0 for each in counts)


@lru_cache(maxsize=1024)
def _rows_in_python(texts: tuple[str, ...]) -> tuple[int, ...]:
    nodes, names = nodes_and_names(texts)
    counts: list[int] = []
    for call in (each for each in nodes if isinstance(each, ast.Call)):
        if (method := getattr(call.func, "attr", "")) in ("rolling", "shift", "diff", "pct_change"):
            given = [*call.args, *(each.value for each in call.keywords if each.arg in ("window", "periods"))]
            count = _constant(given[0], names) if given else 1
            counts += [count - (method == "rolling")] if type(count) is int else []
    return tuple(each for each in counts if each > 0)


def with_aliases(tree: exp.Expr, dates: frozenset[str]) -> frozenset[str]:
    for _ in range(3):
        dates |= {each.alias.lower() for each in tree.find_all(exp.Alias) if is_time(each.this, dates)}
    return dates


@lru_cache(maxsize=1024)
def _in_sql(text: str, dates: frozenset[str]) -> frozenset[int]:
    if not (tree := parse(text).tree):
        return frozenset()
    dates = with_aliases(tree, dates)
    windows = [each for each in tree.find_all(exp.Window) if is_in_time_order(each, tree, dates)]
    counts = [*_of_windows(tree, windows), *_of_limits(tree, dates), *_of_lists(tree, dates), *_of_latest(tree, dates)]
    return frozenset(each for each in counts if each)


def is_time(node: exp.Expr, dates: frozenset[str]) -> bool:
    if node.find(exp.Window, exp.Sum, exp.Count, exp.Avg):
        return False
    return any(each.name.lower() in dates for each in node.find_all(exp.Column))


def is_in_time_order(window: exp.Window, tree: exp.Expr, dates: frozenset[str]) -> bool:
    named = (each for each in tree.find_all(exp.Window) if each.arg_key == "windows" and each.name == window.alias)
    order = window.args.get("order") or next((each.args.get("order") for each in named), None)
    keys = order.expressions if order else []
    return any(is_time(key, dates) for key in (keys[:1] if isinstance(window.this, _RANKINGS) else keys))


def _numbers(nodes: Iterable[exp.Expr]) -> Iterator[int | None]:
    """Also the 7 of `INTERVAL 7 DAY`, which is parsed as text."""
    literals = (each.name for node in nodes for each in node.find_all(exp.Literal))
    return (int(each) for each in literals if each.isascii() and each.isdigit())


def _of_windows(tree: exp.Expr, windows: list[exp.Window]) -> Iterator[int | None]:
    yield from _numbers(each.args["spec"] for each in windows if each.args.get("spec"))
    yield from (whole_number(each.this.args.get("offset")) for each in windows if isinstance(each.this, exp.Func))
    ranks = [each for each in windows if isinstance(each.this, _RANKINGS)]
    names = {each.parent.alias.lower() for each in ranks if isinstance(each.parent, exp.Alias)}
    for test in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ, exp.Between):
        rank = test.this
        if rank in ranks or (isinstance(rank, exp.Column) and rank.name.lower() in names):
            most = whole_number(test.args.get("high") or test.expression)
            yield most and most - isinstance(test, exp.LT | exp.GTE)


def _of_limits(tree: exp.Expr, dates: frozenset[str]) -> Iterator[int | None]:
    for query in tree.find_all(exp.Select, exp.Union):
        order, cuts = query.args.get("order"), [each for name in ("limit", "offset") if (each := query.args.get(name))]
        if not (order and cuts):
            continue
        key = order.expressions[0].this
        place = 1 if key.name.upper() == "ALL" else whole_number(key)
        if is_time(query.selects[place - 1] if place and place <= len(query.selects) else key, dates):
            yield sum(each or 0 for each in _numbers(cuts))


def _of_lists(tree: exp.Expr, dates: frozenset[str]) -> Iterator[int | None]:
    for each in tree.find_all(exp.ArgMax):
        if is_time(each.expression, dates):
            yield whole_number(each.args.get("count"))
    if any(is_time(order, dates) for each in tree.find_all(exp.AggFunc) for order in each.find_all(exp.Order)):
        yield from _numbers(index for each in tree.find_all(exp.Bracket) for index in each.expressions)


def _of_latest(tree: exp.Expr, dates: frozenset[str]) -> Iterator[int | None]:
    """As in `max(day) - 7`, which names no parameter."""
    latest = [each for each in tree.find_all(exp.Max) if is_time(each, dates)]
    names = {each.parent.alias.lower() for each in latest if isinstance(each.parent, exp.Alias)}
    for each in tree.find_all(exp.Sub):
        if each.this.find(exp.Max) in latest or each.this.name.lower() in names:
            yield from _numbers([each.expression])


@lru_cache(maxsize=1024)
def _in_python(texts: tuple[str, ...], dates: frozenset[str], has_lookback: bool) -> frozenset[int]:
    # A count of one period's events does not order them by their period.
    orders = (ORDERS_BY.format(re.escape(name)) for name in dates)
    if not (has_lookback or any(re.search(order, text, re.IGNORECASE) for order in orders for text in texts)):
        return frozenset()
    nodes, names = nodes_and_names(texts)
    terms = (term for node in nodes for each in _counting_arguments(node, dates, names) for term in ast.walk(each))
    values = (_constant(each, names) for each in terms)
    return frozenset(each for each in values if type(each) is int)


def nodes_and_names(texts: tuple[str, ...]) -> tuple[list[ast.AST], dict[str, ast.expr]]:
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    return nodes, {ast.unparse(each.targets[0]): each.value for each in nodes if isinstance(each, ast.Assign)}


def _constant(node: ast.AST, names: Mapping[str, ast.expr]) -> object:
    return getattr(names.get(node.id) if isinstance(node, ast.Name) else node, "value", None)


def _counting_arguments(node: ast.AST, dates: frozenset[str], names: Mapping[str, ast.expr]) -> list[ast.expr]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _COUNTING_METHODS:
        rows, arguments = node.func.value, [*node.args, *(each.value for each in node.keywords)]
    elif isinstance(node, ast.Subscript) and not any(isinstance(each, ast.Compare) for each in ast.walk(node.slice)):
        rows, arguments = node.value, [node.slice]
    else:
        return []
    assigned = [names[each.id] for each in ast.walk(rows) if isinstance(each, ast.Name) and each.id in names]
    code = " ".join(map(ast.unparse, (*assigned, rows)))
    is_ranked = (keys := _FIRST_SORT_KEY.findall(code)) and keys[-1].lower() not in dates
    return [] if is_ranked or code.endswith(".str") else arguments
