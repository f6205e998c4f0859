"""Builds a model from given rows, through the code that a run uses."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from partita.core.build import Build, BuildFile, Failed, Input
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period, in_order
from partita.core.period_keys import find_period
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.inspect.unit_tests.fixtures import Rows, find_columns, guess_column, names_in, select_rows
from partita.jobs import BuildSpec
from partita.pipeline.spec import Fixture, Kind, PipelineSpec, Table
from partita.storage.relations import PARTITION, select_nothing
from partita.storage.session import DuckDBSession
from partita.transforms.kinds import transform
from partita.transforms.sql import has_pivot


class ModelRunner:
    def __init__(self, pipeline: PipelineSpec) -> None:
        self._pipeline = pipeline
        self._columns: dict[str, Columns | None] = {}

    def build(self, name: str, given: Mapping[str, Fixture], period: PartitionKey, session: DuckDBSession) -> BuildFile:
        table = self._pipeline.tables[name]
        if table.kind is Kind.SPLIT:
            [merged] = table.inputs
            return self._split(
                table, self._build(self._pipeline.tables[merged], given, period, session), period, session
            )
        return self._build(table, given, period, session).file

    def _split(self, table: Table, merged: Build, period: PartitionKey, session: DuckDBSession) -> BuildFile:
        seen = Input(table.inputs[0], None, (merged,), merged.file.columns, is_sliced=True)
        return _transform(table, BuildSpec(period, inputs=(seen,)), session).file

    def _build(self, table: Table, given: Mapping[str, Fixture], period: PartitionKey, session: DuckDBSession) -> Build:
        read = (*table.inputs, *([table.name] if table.reads_itself else []))
        for name in (name for name in given if name not in read):
            raise PartitaError(f"{table.public_name} does not read {name}", "Remove it from given.")
        if lacking := [name for name in table.inputs if name not in given]:
            cause = f"{table.public_name} reads {', '.join(lacking)}, for which no rows are given"
            raise PartitaError(cause, f"Add to given: - {{input: ref('{lacking[0]}'), rows: []}}")
        own = period or Period(self._pipeline.start)
        inputs = tuple(self._input(name, given.get(name, []), table, own, session) for name in read)
        return _transform(table, BuildSpec(period if table.is_partitioned else None, inputs=inputs), session)

    def _input(self, name: str, fixture: Fixture, reader: Table, period: Period, session: DuckDBSession) -> Input:
        table, zone = self._pipeline.tables[name], self._pipeline.timezone
        known = self._columns_of(table, session)
        default = period.overlapping(table.grain, zone)[0] if table.grain else None
        if default and name == reader.name:
            default = default.shift(-1, zone)
        if isinstance(fixture, str):
            selects = {default: _completed(fixture, known, name, session)}
        else:
            names = [each for each in names_in(fixture) if not (table.grain and each.lower() == PARTITION.name)]
            columns = known or _guessed_columns(table, names, fixture)
            find_columns(names, columns, name)
            selects = {key: select_rows(rows, columns) for key, rows in _by_period(fixture, default, zone).items()}
        builds = tuple(
            Build(key, _in_store(session.write(selects[key]).as_build_file(), session)) for key in in_order(selects)
        )
        return Input(name, table.grain, builds, builds[0].file.columns)

    def _columns_of(self, table: Table, session: DuckDBSession) -> Columns | None:
        """What it would have if built from no rows. None if its data or Python code decides them."""
        for name in (*self._pipeline.ancestors(table.name), table.name):
            if name not in self._columns:
                self._columns[name] = self._build_empty(self._pipeline.tables[name], session)
        return self._columns[table.name]

    def _build_empty(self, table: Table, session: DuckDBSession) -> Columns | None:
        if table.declares_all_columns:
            return table.declared_columns
        if table.kind is Kind.SPLIT:
            return self._columns[table.inputs[0]]
        if table.python or (table.sql and has_pivot(table.sql.text)) or not all(map(self._columns.get, table.inputs)):
            return None
        period = Period(self._pipeline.start).overlapping(table.grain, table.timezone)[0] if table.grain else None
        with suppress(PartitaError):
            return self._build(table, {name: [] for name in table.inputs}, period, session).file.columns
        return None


def _transform(table: Table, spec: BuildSpec, session: DuckDBSession) -> Build:
    [built] = transform(table, [spec], session)
    if isinstance(built, Failed):
        raise PartitaError(built.error)
    keep = partial(_in_store, session=session)
    return built._replace(file=keep(built.file)).with_side_files(keep)


def _in_store(file: BuildFile, session: DuckDBSession) -> BuildFile:
    """The scratch folder lies in the store, so a file there can be read under a key."""
    return file._replace(key=os.path.relpath(file.key, session.store.folder))


def _guessed_columns(table: Table, names: list[str], rows: Rows) -> Columns:
    declared = {column.name.lower() for column in table.declared_columns}
    columns = (*table.declared_columns, *(guess_column(name, rows) for name in names if name.lower() not in declared))
    if not columns:
        remedy = f"Give it a row, or declare them under models.{table.name}.columns in pipeline.yaml."
        raise PartitaError(f"the columns of {table.name} are not known before it is built", remedy)
    return columns


def _completed(select: str, columns: Columns | None, table: str, session: DuckDBSession) -> str:
    select = select.strip().rstrip(";")
    if columns is None:
        return select
    find_columns([column.name for column in session.columns(select)], columns, table)
    fields = ", ".join(f"{identifier(name)}::{type_} AS {identifier(name)}" for name, type_ in columns)
    return f"SELECT {fields} FROM ({select_nothing(columns)} UNION ALL BY NAME ({select}\n))"


def _by_period(rows: Rows, default: PartitionKey, zone: str) -> Mapping[PartitionKey, Rows]:
    groups: dict[PartitionKey, list[Mapping[str, object]]] = {}
    for row in rows:
        key = next((str(value) for name, value in row.items() if name.lower() == PARTITION.name), None)
        period = find_period(key, zone).overlapping(default.grain, zone)[0] if key and default else default
        groups.setdefault(period, []).append(row)
    return groups or {default: []}
