"""dbt's data tests on a table. DuckDB finds each partition's failing rows, and Great Expectations wants none."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import duckdb

from partita.core.checks import CheckResult
from partita.core.errors import is_transient
from partita.core.period import PartitionKey, describe_periods
from partita.core.sql import identifier
from partita.expectations import messages
from partita.expectations.failing_rows import failing_rows, first_rows, positions_of
from partita.expectations.messages import EXAMPLES, counted
from partita.expectations.repeats import blame_repeats
from partita.expectations.results import Finding
from partita.expectations.tested_table import PART, TestedTable
from partita.expectations.validation import Frame, validate
from partita.jobs import DataTestJob
from partita.pipeline.data_tests import failures_sql, verdict_sql
from partita.pipeline.spec import DataTest, DataTestKind
from partita.storage.relations import POSITION
from partita.storage.session import DuckDBSession

_FOUND = '"rows found"'


class _Level(NamedTuple):
    """What dbt would make of the whole table."""

    is_error: bool
    is_warning: bool
    figure: object = None


class _Outcome(NamedTuple):
    finding: Finding
    is_error: bool = False


_Outcomes = dict[int, _Outcome]
"""By a build's number in the job."""


def run_data_tests(session: DuckDBSession, job: DataTestJob) -> dict[PartitionKey, list[CheckResult]]:
    subjects = [part for part, build in enumerate(job.builds) if build.period in job.subjects]
    blocked = {part for part in subjects if job.builds[part].period in job.failed}
    results: dict[int, dict[int, CheckResult]] = {}
    # A partition that is blocked anyway keeps no other from having a value, so `unique` comes last.
    for number, test in sorted(enumerate(job.tests), key=lambda each: each[1].kind is DataTestKind.UNIQUE):
        outcomes = _outcomes(session, job, test, subjects, blocked)
        results[number] = {part: _result(test, job.builds[part].file.rows, outcomes[part]) for part in subjects}
        blocked |= {part for part in subjects if results[number][part].blocks}
    return {job.builds[part].period: [results[number][part] for number in sorted(results)] for part in subjects}


def _result(test: DataTest, rows: int, outcome: _Outcome) -> CheckResult:
    (passed, observed, examples, shown), is_error = outcome
    severity = "critical" if test.severity == "error" and (passed or is_error) else "warning"
    subject, blocks = (test.name, test.column or None), is_error and not passed
    return CheckResult(*subject, severity, passed, blocks, rows, _expected(test), observed, examples, shown)


def _expected(test: DataTest) -> str:
    text = {
        DataTestKind.NOT_NULL: "no NULL",
        DataTestKind.UNIQUE: "no duplicates in the whole table",
        DataTestKind.ACCEPTED_VALUES: f"one of {messages.listed(test.values)}",
        DataTestKind.RELATIONSHIPS: f"values found in {test.to}.{test.field}",
        DataTestKind.SQL: "no rows from its query",
    }[test.kind]
    text += f" where {' '.join(test.where.split())}" if test.where and test.kind is not DataTestKind.SQL else ""
    if test.has_thresholds:
        error = f"an error if {test.error_if}, " if test.severity == "error" else ""
        text += f" ({test.fail_calc} is {error}a warning if {test.warn_if})"
    return text


def _outcomes(
    session: DuckDBSession, job: DataTestJob, test: DataTest, subjects: Sequence[int], blocked: Collection[int]
) -> _Outcomes:
    try:
        # A cursor's temporary views and tables go with it.
        with session.db.cursor() as db:
            table = TestedTable(session, db, job, test)
            if test.kind is DataTestKind.SQL:
                return _of_query(table, subjects)
            return _of_rows(table, subjects, blocked)
    except Exception as error:
        if is_transient(error):
            raise
        is_about_a_value = isinstance(error, duckdb.ConversionException | duckdb.InvalidInputException)
        if is_about_a_value and len(subjects) > 1 and not test.reads_whole_table(job.table.name):
            halves = subjects[: len(subjects) // 2], subjects[len(subjects) // 2 :]
            return {part: each for half in halves for part, each in _outcomes(session, job, test, half, ()).items()}
        return dict.fromkeys(subjects, _Outcome(Finding(False, f"{messages.unable(error)} ({test.origin})"), True))


def _passes(failures: int) -> bool:
    return validate("expect_table_row_count_to_equal", {"value": 0}, Frame(failures)).passed


def _level(table: TestedTable, failures: str) -> _Level:
    [(figure, warns, errs)] = table.db.execute(verdict_sql(table.test, failures)).fetchall()
    is_error = table.test.severity == "error" and bool(errs)
    return _Level(is_error, bool(warns) and not is_error, figure)


def _of_rows(table: TestedTable, subjects: Sequence[int], blocked: Collection[int]) -> _Outcomes:
    test, job = table.test, table.job
    level, is_rowless = _Level(test.severity == "error", test.severity == "warn"), False
    if test.has_thresholds:
        failures = failures_sql(test, job.table.name)
        level = _level(table, failures)
        # A threshold such as `= 0` may be crossed with no row to blame.
        is_rowless = not table.db.execute(f"SELECT 1 FROM ({failures}) LIMIT 1").fetchall()
    rows, owners = table.rows(subjects), dict[int, list[int]]()
    match test.kind:
        case DataTestKind.UNIQUE:
            rows, owners = blame_repeats(table, subjects, blocked, level.is_error)
        case DataTestKind.RELATIONSHIPS:
            keys = f"SELECT {test.field} AS to_field FROM {identifier(test.to)}"
            rows = f"FROM (FROM ({rows}) WHERE v0 IS NOT NULL) ANTI JOIN ({keys}) ON v0 = to_field"
        case DataTestKind.ACCEPTED_VALUES:
            rows = f"FROM ({rows}) WHERE v0 NOT IN ({', '.join(test.values)})"
        case _:
            rows = f"FROM ({rows}) WHERE v0 IS NULL"
    found = table.db.execute(
        f"SELECT {PART}, count(*), min({POSITION}, {EXAMPLES}), arg_min(v0::VARCHAR, {POSITION}, 50) "
        f"FROM ({rows}) GROUP BY {PART}"
    ).fetchall()
    by_part = {part: facts for part, *facts in found}
    outcomes = {}
    for part in subjects:
        (count, positions, values), file = by_part.get(part, (0, (), ())), job.builds[part].file
        observed = f"{count:,} of {counted(file.rows, 'row')} failed" if file.rows else "saw 0 rows"
        if periods := [period for each in owners.get(part, ()) if each != part and (period := job.builds[each].period)]:
            observed += f", with values that are also in {describe_periods(sorted(periods))}"
        failures_counted = (count or is_rowless) if level.is_error or level.is_warning else 0
        if _passes(int(failures_counted)):
            outcomes[part] = _Outcome(Finding(True, observed))
            continue
        observed += f"; in the whole table {test.fail_calc} is {level.figure}" if test.has_thresholds else ""
        shown = failing_rows(table.session, job.table, file, positions or (), table.columns_named)
        examples = messages.examples(value for value in values or () if value is not None)
        outcomes[part] = _Outcome(Finding(False, observed, examples, shown), level.is_error)
    return outcomes


def _of_query(table: TestedTable, subjects: Sequence[int]) -> _Outcomes:
    """The query's rows belong to no partition, so the builds to blame are those without which it is no error."""
    test, job, db = table.test, table.job, table.db
    [(count,)] = db.execute(f"CREATE TEMP TABLE {_FOUND} AS FROM ({test.query}\n)").fetchall()
    level = _level(table, f"FROM {_FOUND}")
    observed = f"it returned {counted(count, 'row')}"
    observed += f", and {test.fail_calc} is {level.figure}" if test.has_thresholds else ""
    if _passes(int(level.is_error or level.is_warning)):
        return dict.fromkeys(subjects, _Outcome(Finding(True, observed)))
    examples, outcomes = first_rows(db, _FOUND), {}
    # One warning is enough.
    blamed = _culprits(table, subjects) if level.is_error else subjects[-1:]
    for part in subjects:
        if part not in blamed:
            outcomes[part] = _Outcome(Finding(True, "its rows are reported on another partition"))
            continue
        file = job.builds[part].file
        positions = positions_of(db, table.session.store, file, _FOUND)
        shown = failing_rows(table.session, job.table, file, positions, [test.column])
        outcomes[part] = _Outcome(Finding(False, observed, examples, shown), level.is_error)
    return outcomes


def _culprits(table: TestedTable, subjects: Sequence[int]) -> Collection[int]:
    job, left_out = table.job, set(subjects)

    def passes_without(parts: Collection[int]) -> bool:
        builds = (job.published.get(each.period) if part in parts else each for part, each in enumerate(job.builds))
        table.show(list(filter(None, builds)))
        return not _level(table, table.test.query).is_error

    def admit(parts: Sequence[int]) -> None:
        if passes_without(left_out.difference(parts)):
            left_out.difference_update(parts)
        elif len(parts) > 1:
            admit(parts[: len(parts) // 2])
            admit(parts[len(parts) // 2 :])

    if len(subjects) > 1 and passes_without(left_out):
        admit(subjects)
    return left_out


def unable_results(job: DataTestJob, error: Exception) -> dict[PartitionKey, list[CheckResult]]:
    outcome = _Outcome(Finding(False, messages.unable(error)), True)
    builds = (build for build in job.builds if build.period in job.subjects)
    return {build.period: [_result(test, build.file.rows, outcome) for test in job.tests] for build in builds}
