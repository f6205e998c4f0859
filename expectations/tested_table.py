"""What one data test sees: its table as the run would leave it, and the other tables that it names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import duckdb

from partita.core.build import Build, Input
from partita.core.schema import Column, Columns
from partita.core.sql import identifier
from partita.expectations.conditions import find_column
from partita.jobs import DataTestJob
from partita.pipeline.spec import DataTest, DataTestKind
from partita.storage.relations import POSITION, partition_column, published_columns, select_files, select_input
from partita.storage.session import DuckDBSession

_PART = Column("number of build", "INTEGER")
PART = identifier(_PART.name)


class TestedTable:
    def __init__(self, session: DuckDBSession, db: duckdb.DuckDBPyConnection, job: DataTestJob, test: DataTest) -> None:
        self.session = session
        self.db = db
        self.job = job
        self._columns = published_columns(job.builds)
        self._with_partition = "_partition" in f"{test.column} {test.field} {test.where} {test.query}".lower()
        self.columns_named = [test.column, *re.findall(r"\w+", test.column), test.column.strip('"')]
        """Whatever may be a column of the test's expression."""
        others = {other.table: other for other in job.others if other.table in test.tables}
        for other in others.values():
            self._create_view(other)
        if test.reads_whole_table(job.table.name):
            self.show(job.builds)
        if test.kind is DataTestKind.RELATIONSHIPS:
            columns = others[test.to].columns if test.to in others else self._columns
            test = replace(test, field=_as_sql(test.field, columns, test.to))
        if test.kind is not DataTestKind.SQL:
            test = replace(test, column=_as_sql(test.column, self._columns, job.table.name))
        self.test = test

    def show(self, builds: Sequence[Build]) -> None:
        """Makes the table's name stand for these builds."""
        self._create_view(Input(self.job.table.name, self.job.table.grain, tuple(builds), self._columns))

    def rows(self, parts: Iterable[int]) -> str:
        return self.rows_of({part: self.job.builds[part] for part in parts})

    def rows_of(self, builds: Mapping[int, Build]) -> str:
        """A SELECT of `PART`, `POSITION` and the tested value `v0`, for the rows that meet the test's `where`."""
        table, test = self.job.table, self.test
        labels: dict[Column, Sequence[object]] = {_PART: list(builds)}
        if table.grain and self._with_partition:
            labels[partition_column(table.grain)] = [build.period for build in builds.values()]
        files = [build.file for build in builds.values()]
        rows = select_files(self.session.store, files, self._columns, labels, with_positions=True)
        where = f"WHERE {test.where}\n" if test.where else ""
        return f"SELECT {PART}, {POSITION}, {test.column} AS v0 FROM ({rows}) AS {identifier(table.name)} {where}"

    def _create_view(self, seen: Input) -> None:
        select = select_input(self.session.store, seen, self._with_partition)
        self.db.execute(f"CREATE OR REPLACE TEMP VIEW {identifier(seen.table)} AS {select}")


def _as_sql(written: str, columns: Columns, table: str) -> str:
    """dbt pastes it into the SQL, so it may be an expression."""
    is_a_name = written.isidentifier() or any(column.name.lower() == written.lower() for column in columns)
    if is_a_name and written.lower() != "_partition":
        return identifier(find_column(written, columns, table).name)
    return written
