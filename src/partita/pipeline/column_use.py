"""Which of its inputs' columns a model's code can reach."""

import re
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from partita.pipeline.spec import Table


class ColumnUse(NamedTuple):
    names: frozenset[str]
    """In lower case. It may hold more than the columns, but never fewer."""
    passes_all: bool
    """It takes whatever columns there are, as `*` or a frame does."""
    computes_on_all: bool
    """It also works on them, as `COLUMNS(*)` or `numeric_only` does."""
    joins_by_name: bool = False
    """It has a NATURAL JOIN, which uses the columns that its inputs share."""


_ON_ALL_COLUMNS = re.compile(r"numeric_only\s*=\s*True|\.select_dtypes\(|\bmelt\((?![^()]*value_vars)")


def column_use(table: Table) -> ColumnUse:
    if table.sql:
        return _sql_use(table.sql.text)
    if table.python:
        return _text_use("\n".join(module.text for module in table.python.modules.values()))
    model = table.model
    named = (*model.key, *model.order_by, *(model.track or ()), model.effective, model.deleted, model.date_column)
    return ColumnUse(frozenset(name.lower() for name in named if name), passes_all=True, computes_on_all=False)


@lru_cache(maxsize=1024)
def _sql_use(text: str) -> ColumnUse:
    try:
        tree = parse_one(text, dialect="duckdb")
    except (SqlglotError, RecursionError):
        return _text_use(text)._replace(computes_on_all=True)
    is_natural = any(join.method == "NATURAL" for join in tree.find_all(exp.Join))
    words = (each for each in tree.find_all(exp.Identifier) if is_natural or each.arg_key != "alias")
    names = frozenset(word.name.lower() for word in words)
    tables = {each.alias_or_name.lower() for each in tree.find_all(exp.Table)}
    # A table's name in place of a column stands for its whole row.
    whole_rows = any(not each.table and each.name.lower() in tables for each in tree.find_all(exp.Column))
    # A PIVOT with no GROUP BY groups by all other columns.
    groups = any(not (each.args.get("unpivot") or each.args.get("group")) for each in tree.find_all(exp.Pivot))
    computes = groups or bool(tree.find(exp.Columns))
    stars = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
    return ColumnUse(names, stars or whole_rows or bool(tree.find(exp.Columns, exp.Pivot)), computes, is_natural)


def _text_use(text: str) -> ColumnUse:
    words = (*re.findall(r"\w+", text), *(quoted for _, quoted in re.findall(r"""(["'])([^"'\n]*)\1""", text)))
    computes = bool(_ON_ALL_COLUMNS.search(text))
    return ColumnUse(frozenset(word.lower() for word in words), passes_all=True, computes_on_all=computes)
