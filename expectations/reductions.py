"""The rows that decide a per-value check: if they all pass, so does every row of every day in the scope."""

from dataclasses import replace

from partita.core.errors import PartitaError, suggest
from partita.expectations.comparing import common_type, comparable
from partita.expectations.conditions import find_column, value_of
from partita.expectations.rows import Rows, Scope


def extremes(scope: Scope) -> Rows:
    return scope.rows().derive("unnest([min(v0), max(v0)]) AS v0")


def shortest_and_longest(scope: Scope) -> Rows:
    texts = scope.rows().derive("v0::VARCHAR AS v0")
    return texts.derive("unnest([arg_min(v0, length(v0)), arg_max(v0, length(v0))]) AS v0")


def distinct_rows(scope: Scope) -> Rows:
    return scope.rows().derive("DISTINCT *")


def distinct_texts(scope: Scope) -> Rows:
    return scope.rows().derive("DISTINCT v0::VARCHAR AS v0")


def a_null_and_a_value(scope: Scope) -> Rows:
    rows = scope.rows()
    null, value = (rows.derive("v0", f"WHERE v0 IS {test} LIMIT 1").select for test in ("NULL", "NOT NULL"))
    return replace(rows, select=f"({null}) UNION ALL ({value})")


def a_pair_of_each_order(scope: Scope) -> Rows:
    rows = scope.rows()
    one, other = comparable(rows.names, rows.columns)
    return rows.derive(f"DISTINCT ON ({one} < {other}, {one} = {other}, v0 IS NULL, v1 IS NULL) *")


def is_found(scope: Scope) -> str:
    """SQL for whether the other table holds `v0`; NULL where `v0` is."""
    table, tables = scope.check.kwargs["table"], scope.tables()
    if table.lower() not in tables:
        raise PartitaError(f"it cannot see a table {table}", suggest(table, tables))
    other = tables[table.lower()]
    key = find_column(scope.check.kwargs["key"], scope.session.columns(other), table)
    values, columns = ["v0", value_of(key)], [*scope.columns, key]
    own, theirs = comparable(values, columns) if common_type(columns) else (f"{value}::VARCHAR" for value in values)
    return f"CASE WHEN v0 IS NOT NULL THEN ({own} IN (SELECT {theirs} FROM ({other}))) IS TRUE END"


def one_found_and_one_not(scope: Scope) -> Rows:
    return distinct_rows(scope).derive(f"v0, {is_found(scope)} AS found").derive("DISTINCT ON (found) v0")


def duplicates(scope: Scope) -> Rows:
    """Two copies of each key that repeats within a day."""
    rows = scope.rows()
    if _only_rises(rows):
        return rows.derive("*", "LIMIT 1")
    keys = ", ".join(rows.names)
    daily = (scope.on([spec]).rows().derive(keys, f"GROUP BY {keys} HAVING count(*) > 1") for spec in scope.specs)
    repeated = replace(rows, select=" UNION ALL ".join(f"({spec.select})" for spec in daily))
    return repeated.derive(keys, "CROSS JOIN range(2)")


def _only_rises(rows: Rows) -> bool:
    """Ids mostly arrive in order, which proves them unique at a quarter of the cost of hashing them."""
    falls = rows.derive("(v0 > lag(v0) OVER ()) IS NOT TRUE AS falls").derive("1", "WHERE falls LIMIT 2")
    # The first row has nothing to rise from.
    return len(rows.session.db.execute(falls.select).fetchall()) < 2
