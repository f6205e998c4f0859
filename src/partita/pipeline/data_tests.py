"""dbt's data tests as SQL, and their place in a table's suite."""

import re
from collections.abc import Iterable
from dataclasses import asdict, replace

from partita.core.errors import UsageError
from partita.core.sql import identifier
from partita.pipeline.names import Names
from partita.pipeline.spec import DataTest, DataTestKind, Table
from partita.pipeline.sql_inputs import Origin, read_query
from partita.pipeline.versions import digest

_WORDS = re.compile(r"\w+( \w+)*")


def accepted_value(value: object, quote: bool = True) -> str:
    """One of `values` as dbt writes it into SQL. dbt leaves the doubling of an apostrophe to the user."""
    if not quote:
        return str(value)
    return "'" + str(value).replace("''", "'").replace("'", "''") + "'"


def with_data_tests(table: Table, tests: Iterable[DataTest], tables: Names) -> Table:
    """Call it once for a table, after its suite has been read. A test that cannot be run is a `UsageError`."""
    checked = tuple(_checked(test, table, tables) for test in tests)
    if not checked:
        return table
    essences = sorted(digest(asdict(replace(test, origin=""))) for test in checked)
    return replace(table, suite=replace(table.suite, data_tests=checked, digest=digest([table.suite.digest, essences])))


def _checked(test: DataTest, table: Table, tables: Names) -> DataTest:
    if test.severity not in ("error", "warn"):
        raise UsageError(f"{test.name}: severity is {test.severity}", "Write error or warn.", test.origin)
    if test.kind is DataTestKind.SQL:
        query = read_query(test.query, Origin(test.origin, ", query line "), tables, has_date=False)
        test = replace(test, query=query.text)
    elif not test.column:
        raise UsageError(f"{test.name} has no column", "Put it under a column, or add column_name.", test.origin)
    elif test.kind is DataTestKind.RELATIONSHIPS:
        test = replace(test, to=tables.find(test.to, test.origin, f"{test.name}: "))
    if table.source and test.kind is not DataTestKind.SQL and test.column.isidentifier():
        columns = Names(f"column of {table.name}", (*table.source.columns, "_partition"))
        columns.find(test.column, test.origin, f"{test.name}: ")
    # Whether a name is a model's column is known only once the table is built. Quoted, any name parses.
    names = {key: identifier(name) for key in ("column", "field") if _WORDS.fullmatch(name := getattr(test, key))}
    trial = replace(test, column=names.get("column", test.column), field=names.get("field", test.field))
    try:
        query = read_query(verdict_sql(trial, failures_sql(trial, table.name)), Origin(""), tables, has_date=False)
    except UsageError as error:
        remedy = "Remove it: a data test sees the whole table." if error.cause.startswith("$") else error.remedy
        raise UsageError(f"{test.name}: {error.cause}", remedy, test.origin) from None
    return replace(test, tables=tuple(name for name in query.tables if name != table.name))


def failures_sql(test: DataTest, table: str) -> str:
    """The SELECT that dbt compiles the test to."""
    column = test.column
    rows = f"(SELECT * FROM {identifier(table)} WHERE {test.where}\n) dbt_subquery" if test.where else identifier(table)
    match test.kind:
        case DataTestKind.NOT_NULL:
            return f"SELECT * FROM {rows} WHERE {column} IS NULL"
        case DataTestKind.UNIQUE:
            return (
                f"SELECT {column} AS unique_field, count(*) AS n_records FROM {rows} "
                f"WHERE {column} IS NOT NULL GROUP BY {column} HAVING count(*) > 1"
            )
        case DataTestKind.ACCEPTED_VALUES:
            return (
                f"FROM (SELECT {column} AS value_field, count(*) AS n_records FROM {rows} GROUP BY {column}) "
                f"WHERE value_field NOT IN ({', '.join(test.values)})"
            )
        case DataTestKind.RELATIONSHIPS:
            return (
                f"SELECT from_field FROM (SELECT {column} AS from_field FROM {rows} WHERE {column} IS NOT NULL) "
                f"LEFT JOIN (SELECT {test.field} AS to_field FROM {identifier(test.to)}) ON from_field = to_field "
                "WHERE to_field IS NULL"
            )
        case DataTestKind.SQL:
            return test.query


def verdict_sql(test: DataTest, failures: str) -> str:
    """As in dbt: the figure, whether it warns, and whether it is an error."""
    limit = "" if test.limit is None else f"LIMIT {test.limit}"
    return (
        f"SELECT {test.fail_calc}, {test.fail_calc} {test.warn_if}, {test.fail_calc} {test.error_if} "
        f"FROM (FROM ({failures}\n) {limit}) dbt_internal_test"
    )
