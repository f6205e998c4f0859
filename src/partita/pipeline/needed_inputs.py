"""Which tables decide what rows a SQL model has, unlike those that only add columns or rows of their own."""

from functools import lru_cache

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from partita.pipeline.sql_trees import find_cte


@lru_cache(maxsize=1024)
def needed_tables(text: str) -> frozenset[str] | None:
    """In lower case. None if the query cannot be parsed."""
    try:
        tree = parse_one(text, dialect="duckdb")
    except (SqlglotError, RecursionError):
        return None
    tables = list(tree.find_all(exp.Table))
    return frozenset(each.name.lower() for each in tables if not find_cte(each) and _is_needed(each, tables))


def _is_needed(node: exp.Expr, tables: list[exp.Table], passed: tuple[exp.CTE, ...] = ()) -> bool:
    while parent := node.parent:
        if isinstance(parent, exp.CTE):
            uses = (each for each in tables if find_cte(each) is parent)
            is_recursion = any(each is parent for each in passed)
            return not is_recursion and any(_is_needed(each, tables, (*passed, parent)) for each in uses)
        if isinstance(parent, exp.Union) or (isinstance(parent, exp.Select) and node.arg_key == "expressions"):
            return False
        if isinstance(node, exp.Join | exp.From) and not _is_filtered_on(node.this, parent):
            if isinstance(node, exp.Join) and node.side in ("LEFT", "FULL") and node.kind not in ("SEMI", "ANTI"):
                return False
            later = (parent.args.get("joins") or [])[0 if node.index is None else node.index + 1 :]
            if any(join.side in ("RIGHT", "FULL") for join in later):
                return False
        node = parent
    return True


def _is_filtered_on(source: exp.Expr, select: exp.Expr) -> bool:
    """A `WHERE` on the optional side of an outer join makes it an inner or an anti join."""
    columns = where.find_all(exp.Column) if (where := select.args.get("where")) else ()
    return any(each.table and each.table.lower() == source.alias_or_name.lower() for each in columns)
