"""Checks on a partition's shape, on how it compares with other periods, and on what a query finds."""

from collections.abc import Callable, Mapping
from zoneinfo import ZoneInfo

import duckdb
import numpy as np

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.sql import identifier
from partita.expectations.comparing import is_time
from partita.expectations.conditions import find_column
from partita.expectations.custom import Facts
from partita.expectations.failing_rows import first_rows, positions_of
from partita.expectations.messages import counted, listed
from partita.expectations.results import Finding, rows_seen
from partita.expectations.rows import Scope
from partita.expectations.type_names import type_meant
from partita.expectations.validation import Frame, validate
from partita.pipeline.spec import PARAMETERS
from partita.storage.periods import INSTANT, parameter_values, read_instant


def _row_count(scope: Scope) -> Finding:
    count = scope.count()
    passed, _ = validate(scope.check.name, scope.check.kwargs, Frame(count))
    return Finding(passed, f"saw {rows_seen(scope, count)}")


def _column_names(scope: Scope) -> Finding:
    names = [column.name for column in scope.spec.file.columns]
    passed, result = validate(scope.check.name, scope.check.kwargs, Frame(0, dict.fromkeys(names, np.empty(0))))
    mismatched = result.get("details", {}).get("mismatched")
    if not passed and isinstance(mismatched, dict):
        return Finding(passed, "; ".join(f"{how} {listed(columns)}" for how, columns in mismatched.items()))
    return Finding(passed, f"saw {counted(len(names), 'column')}{'' if passed else f': {listed(names, 30)}'}")


def _column_type(scope: Scope) -> Finding:
    """Every value has its column's type, so the frame is that one type, and the check asks if it is in a set."""
    kwargs = scope.check.kwargs
    column = find_column(kwargs["column"], scope.spec.file.columns)
    names = [kwargs["type_"]] if "type_" in kwargs else kwargs.get("type_list", [])
    meant = {"column": "type", "value_set": [type_meant(scope.session.db, name, column.type) for name in names]}
    frame = Frame(1, {"type": np.array([column.type], dtype=object)})
    return Finding(validate("expect_column_values_to_be_in_set", meant, frame).passed, f"its type is {column.type}")


def _facts(scope: Scope) -> Facts | None:
    spec = scope.spec
    return Facts(spec.build, spec.earlier, spec.previous, spec.is_short) if spec.period else None


def _against_earlier_periods(scope: Scope) -> Finding:
    passed, result = validate(scope.check.name, scope.check.kwargs, Frame(scope.count()), _facts(scope))
    return Finding(passed, result["observed_value"])


def _freshness(scope: Scope) -> Finding:
    rows = scope.rows()
    [column] = rows.columns
    if not is_time(column.type):
        raise PartitaError(f"it needs dates or timestamps, and {column.name} is {column.type}")
    is_hour = scope.spec.period and scope.spec.period.grain is Grain.HOUR and column.type != "DATE"
    form = "{}::DATE" if not is_hour else "epoch_us({})" if column.type == INSTANT else "{}::TIMESTAMP"
    [(newest,)] = scope.session.db.execute(rows.derive(form.format("max(v0)")).select).fetchall()
    if isinstance(newest, int):
        newest = read_instant(newest).astimezone(ZoneInfo(scope.session.timezone))
    frame = Frame(1, {column.name: np.array([newest], dtype=object)})
    passed, result = validate(scope.check.name, {**scope.check.kwargs, "column": column.name}, frame, _facts(scope))
    return Finding(passed, result["observed_value"])


def _query(scope: Scope) -> Finding:
    query = scope.check.kwargs["query"]
    # A cursor's temporary views and tables go with it.
    with scope.session.db.cursor() as db:
        parameters = _parameters(db.extract_statements(query), scope)
        for name, select in scope.tables(with_partition="_partition" in query.lower()).items():
            db.execute(f"CREATE TEMP VIEW {identifier(name)} AS {select}")
        [(count,)] = db.execute(f'CREATE TEMP TABLE "rows found" AS {query}', parameters).fetchall()
        found = first_rows(db, '"rows found"') if count else ()
        positions = positions_of(db, scope.session.store, scope.spec.file, '"rows found"') if count else []
    passed, result = validate(scope.check.name, scope.check.kwargs, Frame(count))
    observed = f"{result['observed_value']}{'' if scope.count() else ', and saw 0 rows'}"
    return Finding(passed, observed, found, scope.rows_at(positions))


def _parameters(statements: list[duckdb.Statement], scope: Scope) -> Mapping[str, object]:
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise PartitaError("its query is not one SELECT", "Write one SELECT that returns the offending rows.")
    names = {name.lower() for name in statements[0].named_parameters}
    if unknown := names.difference(PARAMETERS):
        raise PartitaError(f"its query has the parameter ${min(unknown)}", "Only $date, $start and $end are supplied.")
    if not names:
        return {}
    if scope.spec.period is None:
        raise PartitaError(
            f"${min(names)} does not apply to an unpartitioned table, which has no day", "Remove it from the query."
        )
    values = parameter_values(scope.spec.period, scope.session.timezone)
    return {name: values[name] for name in names}


PER_TABLE: dict[str, Callable[[Scope], Finding]] = {
    "expect_table_row_count_to_be_between": _row_count,
    "expect_table_row_count_to_equal": _row_count,
    "expect_column_to_exist": _column_names,
    "expect_table_column_count_to_be_between": _column_names,
    "expect_table_column_count_to_equal": _column_names,
    "expect_table_columns_to_match_ordered_list": _column_names,
    "expect_table_columns_to_match_set": _column_names,
    "expect_column_type_to_be": _column_type,
    "expect_column_values_to_be_in_type_list": _column_type,
    "expect_column_values_to_be_of_type": _column_type,
    "expect_row_count_to_be_near_recent": _against_earlier_periods,
    "expect_schema_to_be_unchanged": _against_earlier_periods,
    "expect_column_to_be_fresh": _freshness,
    "expect_query_to_return_no_rows": _query,
}
