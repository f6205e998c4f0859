"""Values that two of an upsert's rows shared for a while. Its file is unique again, but a day joins to both."""

from collections.abc import Callable, Mapping
from typing import Any

from partita.core.build import Build, BuildFile
from partita.core.sql import identifier
from partita.expectations.checks import read_check
from partita.expectations.conditions import value_of
from partita.expectations.replaced_rows import Replaced, as_replaced
from partita.expectations.rows import Scope
from partita.expectations.tested_table import TestedTable
from partita.jobs import DataTestJob, GateSpec, ReplacedRows
from partita.pipeline.spec import DataTest, Table
from partita.storage.relations import scan_file
from partita.storage.session import DuckDBSession
from partita.storage.slices import SINCE, UNTIL

_UNIQUE = ("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique")


def is_unique_check(saved: Mapping[str, Any]) -> bool:
    return saved.get("type") in _UNIQUE and (saved.get("kwargs") or {}).get("mostly", 1) == 1


def repeats_for_check(
    session: DuckDBSession, table: Table, saved: Mapping[str, Any], rows: ReplacedRows
) -> Replaced | None:
    check = read_check(saved)

    def values(history: BuildFile) -> str:
        scope = Scope(session, table, check, (GateSpec(Build(None, history)),))
        fields = list(map(value_of, scope.columns))
        joiner = {"never": "", "any_value_is_missing": " AND "}.get(check.kwargs.get("ignore_row_if", ""), " OR ")
        counts = joiner.join(f"{each} IS NOT NULL" for each in fields) if joiner else "true"
        return f"SELECT row({', '.join(fields)}) AS v0, {SINCE}, {UNTIL} FROM (FROM {scope.source()}) WHERE {counts}"

    return _first_state_with_repeats(session, rows, values)


def repeats_for_test(session: DuckDBSession, job: DataTestJob, test: DataTest, rows: ReplacedRows) -> Replaced | None:
    column = TestedTable(session, session.db, job, test).test.column

    def values(history: BuildFile) -> str:
        return (
            f"SELECT {column} AS v0, {SINCE}, {UNTIL} FROM {scan_file(session.store, history)} "
            f"AS {identifier(job.table.name)} WHERE ({column}) IS NOT NULL AND ({test.where or 'true'}\n)"
        )

    return _first_state_with_repeats(session, rows, values)


def _first_state_with_repeats(
    session: DuckDBSession, rows: ReplacedRows, values: Callable[[BuildFile], str]
) -> Replaced | None:
    """The table as it stood when a value first repeated, unless the published history had that repeat too."""

    def repeats(history: BuildFile) -> str:
        return (
            f"SELECT v0, {SINCE} FROM ({values(history)}) QUALIFY {SINCE} < max(coalesce({UNTIL}, 'infinity')) "
            f"OVER (PARTITION BY v0 ORDER BY {SINCE} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        )

    session.db.execute(f"CREATE OR REPLACE TEMP TABLE _partita_repeats AS {repeats(rows.history)}")
    if not session.count("FROM _partita_repeats"):
        return None
    new, old = "FROM _partita_repeats", rows.published
    if old and old.columns == rows.history.columns and session.store.is_intact(*old.keys):
        new += f" EXCEPT ALL {repeats(old)}"
    return as_replaced(
        session,
        f"SELECT history.* EXCLUDE ({UNTIL}) REPLACE (_partita_at AS {SINCE}) "
        f"FROM {scan_file(session.store, rows.history)} AS history, (SELECT min({SINCE}) AS _partita_at FROM ({new})) "
        f"WHERE {SINCE} <= _partita_at AND _partita_at < coalesce({UNTIL}, 'infinity')",
    )
