"""Runs the unit tests, and finds the rows in which each differs from what it expects."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import duckdb

from partita.core.errors import PartitaError, UsageError
from partita.core.outcome import UnitTestResult
from partita.core.period import key_text
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.inspect.unit_tests.entries import UnitTest, read_unit_test
from partita.inspect.unit_tests.fixtures import find_columns, names_in, select_rows
from partita.inspect.unit_tests.models import ModelRunner
from partita.pipeline.errors import Errors
from partita.pipeline.loader import load_pipeline
from partita.pipeline.spec import CompiledUnitTest, Fixture, PipelineSpec, UnitTestEntry
from partita.planning.scope import select_tables
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, ExecutionContext, open_session
from partita.storage.store import Store

_ROWS_SHOWN = 100


def run_unit_tests(folder: Path, selectors: Sequence[str]) -> list[UnitTestResult]:
    pipeline = load_pipeline(folder)
    tables = select_tables(pipeline, selectors)
    tests = [test for test in _read(pipeline) if test.model in tables or not selectors]
    runners = {repr({}): ModelRunner(pipeline)}

    def build(test: UnitTest | CompiledUnitTest, session: DuckDBSession) -> str:
        if isinstance(test, CompiledUnitTest):
            if test.error:
                raise PartitaError(test.error)
            return test.sql
        if (key := repr(test.variables)) not in runners:
            runners[key] = ModelRunner(load_pipeline(folder, variables=test.variables))
        built = runners[key].build(test.model, test.given, test.period, session)
        return f"FROM {scan(session.store.local(built.key))}"

    with tempfile.TemporaryDirectory(prefix="partita-") as scratch:
        context = ExecutionContext(Store(Path(scratch).resolve()), pipeline.timezone)
        return [_run(test, partial(build, test), context) for test in tests]


def _read(pipeline: PipelineSpec) -> list[UnitTest | CompiledUnitTest]:
    tests: dict[tuple[str, str], UnitTest | CompiledUnitTest] = {}
    with Errors() as errors:
        for entry in pipeline.unit_tests:
            with errors.caught():
                test = read_unit_test(entry, pipeline) if isinstance(entry, UnitTestEntry) else entry
                if test and (other := tests.setdefault((test.model, test.name), test)) is not test:
                    cause = f"{test.model} also has a test named {test.name} at {other.where}"
                    raise UsageError(cause, "Rename one of them.", test.where)
    return list(tests.values())


def _run(
    test: UnitTest | CompiledUnitTest, build: Callable[[DuckDBSession], str], context: ExecutionContext
) -> UnitTestResult:
    period = key_text(test.period) if isinstance(test, UnitTest) else None
    result = UnitTestResult(
        name=test.name, table=test.model, partition=period, where=test.where, passed=False, missing=[], unexpected=[]
    )
    try:
        with open_session(context) as session:
            session.db.execute(f"CREATE TEMP TABLE _partita_actual AS {build(session)}")
            columns = _expect(test.expect, test.model, session)
            result["missing"] = list(_surplus("expected", "actual", columns, session))
            result["unexpected"] = list(_surplus("actual", "expected", columns, session))
    except (PartitaError, duckdb.Error) as error:
        result["error"] = str(error).partition("\n\nLINE ")[0].strip()
    else:
        result["passed"] = not (result["missing"] or result["unexpected"])
    return result


def _expect(fixture: Fixture, table: str, session: DuckDBSession) -> Columns:
    """Returns the columns to compare, which are those that the expected rows name."""
    actual = session.columns("FROM _partita_actual")
    if isinstance(fixture, str):
        select = fixture.strip().rstrip(";")
        columns = find_columns([column.name for column in session.columns(select)], actual, table)
    else:
        columns = find_columns(names_in(fixture), actual, table) or actual
        select = select_rows(fixture, columns)
    session.db.execute(f"CREATE TEMP TABLE _partita_expected AS {select}")
    return columns


def _surplus(one: str, other: str, columns: Columns, session: DuckDBSession) -> Iterator[dict[str, str | None]]:
    listed = ", ".join(identifier(column.name) for column in columns)
    rows = f"SELECT {listed} FROM _partita_{one} EXCEPT ALL SELECT {listed} FROM _partita_{other}"
    found = session.db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({rows} ORDER BY ALL LIMIT {_ROWS_SHOWN})").fetchall()
    return ({column.name: value for column, value in zip(columns, row, strict=True)} for row in found)
