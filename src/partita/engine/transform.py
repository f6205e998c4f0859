"""Building a model: from its inputs' builds to rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from partita.core.build import Build, Input, digest_of_builds
from partita.core.errors import PartitaError
from partita.core.partition import Partition, SkippedInput, public_name
from partita.core.period import PartitionKey, Period
from partita.engine.builder import Builder
from partita.engine.captured_changes import double_count, with_changes_marked
from partita.engine.inputs import InputResolver, builds_by_table
from partita.engine.log import RunLog
from partita.engine.mixed_columns import check_columns, passed_on
from partita.jobs import BuildSpec, DatingColumn, UncapturedInput
from partita.pipeline.needed_inputs import needed_tables
from partita.pipeline.spec import Kind, Table
from partita.planning.skipped_inputs import first_skipped_input, lacks_rows
from partita.planning.state import State
from partita.planning.status import PartitionStatus
from partita.planning.uncaptured import uncaptured_inputs
from partita.storage.session import ExecutionContext
from partita.transforms.input_dates import find_dating_columns
from partita.transforms.short_windows import WindowDoubts

_KEYED_MEMORY = "400MB"
"""Its sorts fill whatever they are given, and the process can take twice as much."""


class ModelBuilder(Builder):
    @cached_property
    def _inputs(self) -> InputResolver:
        return InputResolver(self.state, self.context)

    @cached_property
    def _dating_columns(self) -> tuple[DatingColumn, ...]:
        return find_dating_columns(self.table, self.state.pipeline.tables)

    @cached_property
    def _doubts(self) -> WindowDoubts:
        return WindowDoubts(self.table, self.state.pipeline.tables, self.state.pipeline.timezone)

    @cached_property
    def _double_count(self) -> PartitaError | None:
        return double_count(self.table, self.state)

    def spec(self, period: PartitionKey, status: PartitionStatus, incremental: bool) -> BuildSpec:
        if self._double_count:
            raise self._double_count
        check_columns(self.table, builds_by_table(status.inputs.reads))
        uncaptured = tuple(self._uncaptured(period, status))
        inputs = self._inputs.resolve(status.inputs.reads)
        published = status.published and status.published.file
        spec = BuildSpec(period, inputs=inputs, published=published, dating_columns=self._dating_columns)
        spec = self._doubts.add_to(replace(spec, uncaptured=uncaptured), self.state.table)
        # A window that `allow_gaps` lets go without a period is known to be short, and is marked so.
        has_allowed_gap = self.table.model.allow_gaps and any(read.gaps for read in status.inputs.reads)
        return replace(spec, histories=(), samples=()) if has_allowed_gap else spec

    def _uncaptured(self, period: PartitionKey, status: PartitionStatus) -> Iterator[UncapturedInput]:
        """SQL that needs one is refused here. Other code shows that only when it runs."""
        for each in uncaptured_inputs(self.state, self.table, period, status) if period else ():
            needed = needed_tables(self.table.sql.text) if self.table.sql else None
            refusal = each.refusal(self.table)
            if needed is None:
                yield UncapturedInput(each.input, refusal.cause, refusal.remedy)
            elif each.input.lower() in needed:
                raise refusal

    def spec_to_reproduce(self, build: Build, status: PartitionStatus) -> BuildSpec | None:
        return self.spec(build.period, status, incremental=False) if status.can_be_reproduced else None

    def complete(self, build: Build, status: PartitionStatus) -> Build:
        reads = status.inputs.reads
        partial = passed_on(check_columns(self.table, builds_by_table(reads)), build.file.columns)
        own_rows = [read for read in reads if read.dependency.is_own_period and not read.dependency.is_sliced]
        incomplete = any(each.incomplete for read in own_rows for each in read.builds)
        incomplete = incomplete or lacks_rows(self.state, self.table.name, status, build.file.rows)
        return build._replace(partial_columns=tuple(partial.items()), incomplete=incomplete)

    def explain(self, error: str, status: PartitionStatus) -> str:
        for name, builds in builds_by_table(status.inputs.reads).items():
            if name != self.table.name and any(build.version != self.state.table(name).version for build in builds):
                older = f"It reads rows of {public_name(name)} that older code built"
                return f"{error}\n  {older}. If that is the cause, `partita reprocess` rebuilds them."
        return error


class KeyedBuilder(ModelBuilder):
    """An upsert or scd2, which can add the new partitions of its feed to its published build."""

    def __init__(self, table: Table, state: State, context: ExecutionContext) -> None:
        super().__init__(table, state, replace(context, memory=_KEYED_MEMORY))

    def spec(self, period: PartitionKey, status: PartitionStatus, incremental: bool) -> BuildSpec:
        spec = super().spec(period, status, incremental)
        [feed] = spec.inputs
        closes_keys = self.table.kind is Kind.SCD2 and self.table.model.feed != "changes"
        if closes_keys:
            feed = with_changes_marked(self.table, feed, self.state, self.context)
        if incremental and (covered := self._partitions_covered(status)):
            feed, spec = replace(feed, builds=feed.builds[covered:]), replace(spec, base=status.published)
        return replace(spec, inputs=(feed,), skipped_inputs=self._skipped_inputs(feed) if closes_keys else ())

    def _skipped_inputs(self, feed: Input) -> tuple[tuple[Period, SkippedInput], ...]:
        statuses = self.state.statuses(feed.table)
        periods = (build.period for build in feed.builds if build.period and not build.incomplete)
        found = ((each, first_skipped_input(self.state, feed.table, statuses[each])) for each in periods)
        return tuple((period, skipped) for period, skipped in found if skipped)

    def _partitions_covered(self, status: PartitionStatus) -> int:
        """How many of the feed's partitions the published build covers, if only later ones have been added since."""
        [read], published = status.inputs.reads, status.published
        if not (published and published.keyed and published.keyed.feed_partitions < len(read.builds)):
            return 0
        covered = published.keyed.feed_partitions
        then = status.wanted._replace(inputs=((read.table, digest_of_builds(read.builds[:covered])),))
        is_usable = published.fingerprint == then and self.context.store.is_intact(*published.keys)
        return covered if is_usable else 0

    def complete(self, build: Build, status: PartitionStatus) -> Build:
        assert build.keyed is not None
        [read] = status.inputs.reads
        keyed = build.keyed._replace(feed_partitions=len(read.builds), columns_since=build.keyed.schemas[-1])
        return super().complete(build, status)._replace(keyed=keyed)

    def report(self, build: Build, log: RunLog) -> None:
        assert build.keyed is not None
        super().report(build, log)
        counts = f"{build.keyed.changes_applied:,} changes applied, {build.keyed.changes_skipped:,} skipped"
        log.notes.append(f"{Partition(self.table.name, None)}: {counts}")
