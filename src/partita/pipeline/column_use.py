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
    """It also works on them, as `COLUMNS(*)` or `UNPIVOT` does."""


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
    words = (each for each in tree.find_all(exp.Identifier) if each.arg_key != "alias")
    names = frozenset(word.name.lower() for word in words)
    tables = {each.alias_or_name.lower() for each in tree.find_all(exp.Table)}
    # A table's name in place of a column stands for its whole row.
    whole_rows = any(not each.table and each.name.lower() in tables for each in tree.find_all(exp.Column))
    computes = bool(tree.find(exp.Columns, exp.Pivot))
    stars = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
    return ColumnUse(names, stars or computes or whole_rows, computes)


def _text_use(text: str) -> ColumnUse:
    words = (*re.findall(r"\w+", text), *(quoted for _, quoted in re.findall(r"""(["'])([^"'\n]*)\1""", text)))
    return ColumnUse(frozenset(word.lower() for word in words), passes_all=True, computes_on_all=False)
