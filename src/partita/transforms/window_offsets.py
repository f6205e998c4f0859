"""The columns that a model adds to a running count or sum, and that may so stand for the periods before."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp

from partita.pipeline.python_imports import parse_python

RUNNING_TOTALS = ("cumsum", "cumcount")
_TOTALS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.Sum, exp.Count)
_PASSES_ON = (exp.Paren, exp.Cast, exp.Coalesce, exp.Add, exp.Sub, exp.DPipe, exp.Concat, exp.ConcatWs, exp.Pad)


def sql_offsets(window: exp.Expr, function: exp.Expr, tree: exp.Expr) -> set[str]:
    sums = (each for each in _made_of(window, tree) if isinstance(each, exp.Add | exp.Sub))
    names = {column.name.lower() for each in sums for column in _outside_windows(each) if column.key == "column"}
    for each in tree.find_all(exp.Alias):
        if each.alias.lower() in names and not each.find(exp.Window):
            names |= {column.name.lower() for column in each.find_all(exp.Column)}
    own = {column.name.lower() for column in window.find_all(exp.Column)}
    return names - own if isinstance(function, _TOTALS) else set()


def is_labelled_by_period(window: exp.Expr, tree: exp.Expr) -> bool:
    """Whether it ends up in a text with `$date`, as the number of an invoice or a session does."""
    texts = (each for each in _made_of(window, tree) if isinstance(each, exp.DPipe | exp.Concat))
    return any(each.find(exp.Placeholder) for each in texts)


def _outside_windows(value: exp.Expr) -> Iterator[exp.Expr]:
    return value.walk(prune=lambda each: isinstance(each, exp.Window))


def _made_of(window: exp.Expr, tree: exp.Expr) -> Iterator[exp.Expr]:
    """The values around it, and around the uses of its alias."""
    around = list(_around(window))
    yield from around
    if isinstance(named := around[-1].parent, exp.Alias):
        for column in tree.find_all(exp.Column):
            if column.name.lower() == named.alias.lower():
                yield from _around(column)


def _around(value: exp.Expr) -> Iterator[exp.Expr]:
    yield value
    while isinstance(value.parent, _PASSES_ON):
        yield (value := value.parent)


@lru_cache(maxsize=1024)
def frame_offsets(text: str, file: str) -> frozenset[tuple[str, str]]:
    """Each with the method to whose result it is added."""
    nodes = list(ast.walk(parse_python(text, file)))
    found: set[tuple[str, str]] = set()
    for method in RUNNING_TOTALS:
        results = {method, *(name for each in nodes for name, value in _named(each) if method in _words(value))}
        calls = (each for each in nodes if isinstance(each, ast.Call) and getattr(each.func, "attr", "") == method)
        own = {name for each in calls for name in _words(each)}
        for each in nodes:
            if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Add | ast.Sub):
                for one, other in (each.left, each.right), (each.right, each.left):
                    found.update((method, name) for name in _words(other) - own if results & _words(one))
    return frozenset(found)


def _named(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.keyword) and node.arg:
        yield node.arg.lower(), node.value
    elif isinstance(node, ast.Assign) and "assign" not in _words(node.value):
        target = node.targets[0]
        yield from (
            (name, node.value) for name in _words(target.slice if isinstance(target, ast.Subscript) else target)
        )


def _words(node: ast.AST) -> set[str]:
    words = (getattr(each, field, None) for each in ast.walk(node) for field in ("id", "attr", "value"))
    return {each.lower() for each in words if isinstance(each, str)}
