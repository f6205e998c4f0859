"""Whether one query over many periods gives what one query a period would."""

from collections.abc import Collection, Iterator

import sqlglot
from sqlglot import exp

from partita.core.grain import Grain
from partita.sources.database.conversions import without_conversions
from partita.sources.formats.headers import loose

_COMBINING_CLAUSES = ("group", "limit", "offset", "distinct", "having")
_RANGE_ENDS: dict[str, set[tuple[type, str]]] = {
    "start": {(exp.GTE, "expression"), (exp.LTE, "this"), (exp.Between, "low")},
    "end": {(exp.LT, "expression"), (exp.LTE, "expression"), (exp.GT, "this"), (exp.Between, "high")},
}
"""The comparisons that each bound may be in, with its place there."""


def only_filters(query: str, dialect: str, date_names: Collection[str]) -> bool:
    """True only if the outermost WHERE holds every bound, as an end of a range of the date column."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return False
    dates, outermost = set(map(loose, date_names)), [select for select in _branches(tree) if _keeps_rows(select)]
    for bound in tree.find_all(exp.Placeholder):
        column, select = _bounded_column(bound), bound.find_ancestor(exp.Select)
        if column is None or not any(select is each and _is_the_date(column, each, dates) for each in outermost):
            return False
    return True


def asks_for_period(query: str, dialect: str, date_names: Collection[str]) -> bool:
    """True only if the outermost WHERE means to keep just the rows whose date column lies in the period."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return False
    where = tree.args.get("where")
    if not (isinstance(tree, exp.Select) and where):
        return False
    dates, tests = set(map(loose, date_names)), set()
    for test in where.this.flatten() if isinstance(where.this, exp.And) else [where.this]:
        if isinstance(test, exp.EQ | exp.GTE | exp.LT):
            column, bound = (without_conversions(each, Grain.DAY) for each in (test.this, test.expression))
            if (
                isinstance(column, exp.Column)
                and isinstance(bound, exp.Placeholder)
                and _is_the_date(column, tree, dates)
            ):
                tests.add((type(test), bound.name))
    return tests in ({(exp.EQ, "start")}, {(exp.GTE, "start"), (exp.LT, "end")})


def shares_out_rows(query: str, dialect: str) -> bool:
    """True only if each row that the query reads counts in one period's answer, and in no other."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return False
    bounds = list(tree.find_all(exp.Placeholder))
    columns = {_bounded_column(bound) for bound in bounds}
    is_outermost = all(bound.find_ancestor(exp.Select) is tree for bound in bounds)
    is_one_range = {bound.name for bound in bounds} == {"start", "end"} and len(columns) == 1 and None not in columns
    # Both ends are inclusive with BETWEEN or <=, so a row at midnight is in two answers.
    ends = [bound.find_ancestor(exp.Predicate) for bound in bounds if bound.name == "end"]
    return is_outermost and is_one_range and all(isinstance(end, exp.LT | exp.GT) for end in ends)


def _branches(tree: exp.Expr) -> Iterator[exp.Select]:
    if isinstance(tree, exp.Select):
        yield tree
    elif isinstance(tree, exp.Union) and not (tree.args.get("limit") or tree.args.get("offset")):
        yield from _branches(tree.left)
        yield from _branches(tree.right)


def _keeps_rows(select: exp.Select) -> bool:
    combines = any(select.args.get(clause) for clause in _COMBINING_CLAUSES)
    return not combines and not any(field.find(exp.AggFunc, exp.Window, exp.Anonymous) for field in select.selects)


def _bounded_column(bound: exp.Placeholder) -> exp.Column | None:
    side: exp.Expr = bound
    while isinstance(side.parent, exp.Cast | exp.Paren):
        side = side.parent
    comparison = side.parent
    if comparison is None or (type(comparison), side.arg_key) not in _RANGE_ENDS.get(bound.name, ()):
        return None
    clause = comparison.parent
    while isinstance(clause, exp.And | exp.Paren):
        clause = clause.parent
    other = comparison.expression if side is comparison.this else comparison.this
    return _plain_column(other) if isinstance(clause, exp.Where) else None


def _plain_column(value: exp.Expr) -> exp.Column | None:
    while isinstance(value, exp.Alias | exp.Cast | exp.Paren | exp.Date):
        if isinstance(value, exp.Date) and (value.args.get("zone") or value.expressions):
            return None
        value = value.this
    return value if isinstance(value, exp.Column) else None


def _is_the_date(column: exp.Column, select: exp.Select, dates: Collection[str]) -> bool:
    for field in select.selects:
        if not field.is_star and loose(field.alias_or_name) in dates:
            selected = _plain_column(field)
            if selected is None or loose(selected.name) != loose(column.name):
                return False
            return len({selected.table, column.table} - {""}) < 2
    starred = {getattr(field, "table", "") for field in select.selects if field.is_star}
    return loose(column.name) in dates and bool(starred) and (not column.table or bool(starred & {"", column.table}))
