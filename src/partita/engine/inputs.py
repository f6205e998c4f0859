"""Turns what a partition reads into the `Input` that a job is given, with the columns that it will see."""

from collections.abc import Sequence

from partita.core.build import Build, Failed, Input
from partita.core.errors import PartitaError
from partita.core.period import Period, in_order
from partita.core.schema import NULL_TYPE, Columns, unite
from partita.engine import steps
from partita.jobs import BuildJob, BuildSpec
from partita.pipeline.spec import Kind, Table
from partita.planning.reads import Read
from partita.planning.state import State
from partita.storage.session import ExecutionContext


def builds_by_table(reads: Sequence[Read]) -> dict[str, list[Build]]:
    builds: dict[str, list[Build]] = {}
    for read in reads:
        builds.setdefault(read.table, []).extend(read.builds)
    return builds


class InputResolver:
    def __init__(self, state: State, context: ExecutionContext) -> None:
        self._state = state
        self._context = context
        self._unpartitioned: dict[str, Input] = {}
        self._empty_columns: dict[str, Columns] = {}

    def resolve(self, reads: Sequence[Read]) -> tuple[Input, ...]:
        sliced = {read.table for read in reads if read.dependency.is_sliced}
        return tuple(self._input(name, builds, name in sliced) for name, builds in builds_by_table(reads).items())

    def whole(self, name: str) -> Input:
        """All that is published of a table."""
        if name not in self._state.pipeline.tables:
            raise PartitaError(f"there is no table named {name}", "Add it, or remove the test.")
        published = self._state.table(name).published()
        return self._input(name, [published[period] for period in in_order(published)], is_sliced=False)

    def _input(self, name: str, builds: Sequence[Build], is_sliced: bool) -> Input:
        if name in self._unpartitioned:
            return self._unpartitioned[name]
        table = self._state.pipeline.tables[name]
        columns = unite(build.file.columns for build in reversed(builds)) or self._columns_when_empty(table)
        if table.is_partitioned and any(column.type == NULL_TYPE for column in columns):
            columns = self._typed_by_other_partitions(table, columns)
        resolved = Input(name, table.grain, tuple(builds), columns, is_sliced and bool(builds))
        if not table.is_partitioned:
            self._unpartitioned[name] = resolved
        return resolved

    def _typed_by_other_partitions(self, table: Table, columns: Columns) -> Columns:
        """A Python model's column has no type in a partition in which it has no value."""
        published = self._state.table(table.name).published()
        known = {column.name: column for column in unite(published[key].file.columns for key in published if key)}
        return tuple(known.get(column.name, column) if column.type == NULL_TYPE else column for column in columns)

    def _columns_when_empty(self, table: Table) -> Columns:
        """The columns that a skipped partition shows its readers."""
        if table.declares_all_columns:
            return table.declared_columns
        if table.name not in self._empty_columns:
            snapshot = self._state.table(table.name)
            builds = (build for build in reversed(snapshot.published().values()) if build.version == snapshot.version)
            example = next(builds, None)
            self._empty_columns[table.name] = example.file.columns if example else self._build_from_nothing(table)
        return self._empty_columns[table.name]

    def _build_from_nothing(self, table: Table) -> Columns:
        parents = [self._state.pipeline.tables[name] for name in table.inputs]
        if table.kind is Kind.SPLIT:
            return self._columns_when_empty(parents[0])
        inputs = tuple(Input(each.name, each.grain, (), self._columns_when_empty(each)) for each in parents)
        first_day, zone = Period(self._state.pipeline.start), self._state.pipeline.timezone
        period = first_day.overlapping(table.grain, zone)[0] if table.grain else None
        [result] = steps.build(BuildJob(self._context, table, (BuildSpec(period, inputs=inputs),)))
        if isinstance(result, Failed):
            raise PartitaError(f"{table.public_name} has no rows, and its columns cannot be told: {result.error}")
        return result.file.columns
