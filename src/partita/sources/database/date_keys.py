"""SQLite and MySQL get a bound as ISO text, and silently compare it with anything: with 20250501, no row matches."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

import sqlglot
from sqlglot import exp

from partita.core.errors import PartitaError
from partita.sources.database.bounds import written

SAMPLE_ROWS = 20
_COMPARISONS = (exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_OTHER_FORM = re.compile(r"\d+(\.\d+)?|\d{1,4}[/.]\d\d?[/.]\d.*|\d\d?-\w{1,3}-\d.*")
_CONVERSIONS = {
    "sqlite": "`cast(strftime('%Y%m%d', :start) as integer)` or `unixepoch(:start)`",
    "mysql": "`date_format(:start, '%Y%m%d')` or `unix_timestamp(:start)`",
}


def sample_queries(query: str, dialect: str) -> dict[str, str]:
    """For each value that is compared with a bound as it is sent, a query for a few of its values."""
    if dialect not in _CONVERSIONS:
        return {}
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return {}
    samples = {}
    for value, select in _compared(tree, dialect):
        sample = exp.select(value.copy()).where(value.copy().is_(exp.null()).not_()).limit(SAMPLE_ROWS)
        for key, part in (*tree.args.items(), *select.args.items()):
            if isinstance(part, exp.With) or (isinstance(part, exp.From) and part.parent is select):
                sample.set(key, part.copy())
        sample.set("joins", [join.copy() for join in select.args.get("joins") or ()])
        samples[value.sql(dialect)] = written(sample, dialect)
    return samples


def check_form(name: str, values: Sequence[object], dialect: str) -> None:
    if values and all(_has_another_form(value, dialect) for value in values):
        raise PartitaError(
            f"{name} holds dates in another form than :start and :end, such as {values[0]}, so it would match wrongly",
            f"Convert both bounds to that form, as in {_CONVERSIONS[dialect]}. "
            "Or take them out of the query, and name a `date_column`.",
        )


def _has_another_form(value: object, dialect: str) -> bool:
    if isinstance(value, int | float | Decimal):
        # Beside a number, MySQL reads a bound as its year.
        return not (dialect == "mysql" and 1000 <= value <= 9999)
    return isinstance(value, str) and bool(_OTHER_FORM.fullmatch(value))


def _compared(tree: exp.Expr, dialect: str) -> Iterator[tuple[exp.Expr, exp.Select]]:
    for bound in tree.find_all(exp.Placeholder):
        side: exp.Expr = bound
        while side.parent and _stays_text(side.parent, dialect):
            side = side.parent
        comparison, select = side.parent, side.find_ancestor(exp.Select)
        if isinstance(comparison, _COMPARISONS) and select:
            value = comparison.args.get("expression") if side is comparison.this else comparison.this
            if value is not None and value.find(exp.Column):
                yield value, select


def _stays_text(node: exp.Expr, dialect: str) -> bool:
    is_date = isinstance(node, exp.Date) or (isinstance(node, exp.Anonymous) and node.name.lower() == "datetime")
    return isinstance(node, exp.Paren) or (dialect == "sqlite" and is_date)
