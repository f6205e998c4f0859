"""Planning for models, whose inputs are other tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial

from partita.core.build import Fingerprint
from partita.core.partition import Partition, describe_partitions, public_name
from partita.core.period import PartitionKey, Period, in_order
from partita.core.request import Command
from partita.planning.dependencies import OwnRows, PreviousPeriod, Window, dependency_on, upserts_behind
from partita.planning.reads import Read, Reader, first_wait, later_start
from partita.planning.scope import Scope
from partita.planning.status import (
    InputState,
    PartitionState,
    PartitionStatus,
    RebuildReason,
    Statuses,
    Wait,
    strongest,
)
from partita.planning.table_planner import TablePlanner

_CORRECTIONS = (RebuildReason.SOURCE, RebuildReason.UPSTREAM)


class ModelPlanner(TablePlanner):
    @property
    def is_sequential(self) -> bool:
        return self.table.reads_itself

    def extra_periods(self) -> Collection[Period]:
        """An upsert's rows may lie outside the pipeline's days, and their readers follow them there."""
        pipeline, calendar = self.state.pipeline, self.calendar
        inputs = {name: self.state.statuses(name) for name in pipeline.partitioned_inputs(self.table)}
        keys = (key for name, each in inputs.items() for key in each.keys() - self.state.calendar[name].periods)
        if not (outside := self._own_periods(filter(None, keys)) - calendar.periods):
            return ()
        needed = [name for name in inputs if not upserts_behind(pipeline, name)]
        # Before `start` a source is empty, while an upsert's rows are real.
        early = {period for period in self.upserted_periods() if period.last_day < calendar.start}
        return early.union(period for period in outside if all(self._has_any_of(name, period) for name in needed))

    def _own_periods(self, periods: Iterable[Period]) -> set[Period]:
        """Those that overlap these periods of its inputs. Only a day or an hour follows its input before it is over."""
        grain, zone, is_over = self.calendar.grain, self.calendar.zone, self.calendar.is_over
        return {
            own
            for each in periods
            for own in each.overlapping(grain, zone)
            if (own == each and not own.has_several_days) or is_over(own)
        }

    def _has_any_of(self, name: str, period: Period) -> bool:
        read = period.overlapping(self.state.calendar[name].grain, self.calendar.zone)
        return not self.state.statuses(name).keys().isdisjoint(read)

    def upserted_periods(self) -> Collection[Period]:
        inputs = self.state.pipeline.partitioned_inputs(self.table)
        return self._own_periods(period for name in inputs for period in self.state.planner(name).upserted_periods())

    def input_reader(self, earlier: Statuses) -> Callable[[PartitionKey], InputState]:
        readers = list(self._readers(earlier))
        for name in self.table.inputs:
            if old := self.state.planner(name).old_periods:
                # Its rows are in none of its new periods yet, so it would pass for empty.
                wait = Wait(Partition(name, old[0]), is_failing=False)
                return lambda key: _combine([read(key) for read in readers])._replace(wait=wait, has_no_data=False)
        return lambda period: _combine([read(period) for read in readers])

    def _readers(self, earlier: Statuses) -> Iterator[Reader]:
        for name in self.table.inputs:
            table = self.state.pipeline.tables[name]
            if self.table.model.lookback and self.table.is_partitioned and table.is_partitioned:
                yield Window(self.table, name).reader(self.state)
            yield dependency_on(table, self.table).reader(self.state)
        if self.table.reads_itself:
            yield partial(PreviousPeriod(self.table, self.table.name).read, earlier)

    def why_outdated(self, period: PartitionKey, built_from: Fingerprint, wanted: Fingerprint) -> RebuildReason:
        if built_from.version == wanted.version:
            return RebuildReason.LOOKUP if built_from.data == wanted.data else RebuildReason.UPSTREAM
        # New code may read other inputs. That alone must not pass for corrected data, which a plain run follows.
        before = dict(built_from.inputs)
        is_corrected = any(before.get(name, digest) != digest for name, digest in wanted.inputs)
        return RebuildReason.UPSTREAM if is_corrected else RebuildReason.CODE

    def warnings(self, scope: Scope) -> Iterator[str]:
        statuses = self.state.statuses(self.table.name)
        built = [statuses[period] for period in self.state.changes.table(self.table.name).heads if period in statuses]
        for gaps in describe_gaps([status for status in built if status.published]):
            yield f"{self.table.public_name} is built without {gaps}, of which nothing is published."
        if scope.request.command is not Command.ROLLBACK:
            yield from self._unknown_pasts()
            for behind in self._corrections_left_out():
                yield (
                    f"{self.table.public_name} is built from {behind}, which has yet to follow corrected data, so both "
                    "are stale. `partita run` with no options rebuilds them."
                )

    def _unknown_pasts(self) -> Iterator[str]:
        """Of this run's builds. An input that passes for empty, though it only was not recorded, empties a join."""
        statuses, before = self.state.statuses(self.table.name), self.state.base.tables[self.table.name]
        periods: dict[str, list[PartitionKey]] = {}
        for period, head in self.state.changes.table(self.table.name).heads.items():
            if period and period in statuses and head.latest and head.latest != before.head(period).latest:
                for read in statuses[period].inputs.reads:
                    if cause := self._why_unknown(read, period):
                        periods.setdefault(f"{read.table}, {cause}", []).append(period)
        for what, some in periods.items():
            yield f"{describe_partitions(self.table.name, in_order(some))}: built with no rows of {what}."

    def _why_unknown(self, read: Read, period: Period) -> str:
        tables = self.state.pipeline.tables
        if read.dependency.is_own_period:
            source = tables[read.table].source
            is_absent = source and source.capture == "snapshot" and not (read.builds or self.table.model.lookback)
            return "which has no capture then" if is_absent else ""
        return f"whose history starts with {start}" if (start := later_start(read, period)) else ""

    def _corrections_left_out(self) -> list[str]:
        """The inputs of this run's builds that a `--select` or a date has left behind."""
        state, name = self.state, self.table.name
        statuses, before = state.statuses(name), state.base.tables[name]
        behind: dict[str, set[PartitionKey]] = {}
        for period, head in state.changes.table(name).heads.items():
            status = statuses.get(period)
            if not (status and status.inputs.inherited in _CORRECTIONS and head.latest != before.head(period).latest):
                continue
            for read in status.inputs.reads if head.latest else ():
                inputs = state.statuses(read.table)
                for key in (build.period for build in read.builds):
                    if inputs[key].state is PartitionState.STALE and inputs[key].own_reason in _CORRECTIONS:
                        behind.setdefault(public_name(read.table), set()).add(key)
        return [describe_partitions(table, periods) for table, periods in behind.items()]


class SplitPlanner(ModelPlanner):
    """An upsert with a `date_column`. Its one input is the internal table that holds all its rows."""

    def extra_periods(self) -> Collection[Period]:
        merged = self.state.statuses(self.table.inputs[0])[None].published
        return [period for period, _ in merged.timeline] if merged else ()

    def upserted_periods(self) -> Collection[Period]:
        return list(filter(None, self.state.statuses(self.table.name)))

    def _readers(self, earlier: Statuses) -> Iterator[Reader]:
        yield OwnRows(self.table, self.table.inputs[0]).reader(self.state)


def _combine(reads: Sequence[Read]) -> InputState:
    inputs: list[tuple[str, str]] = []
    lookups: list[tuple[str, str]] = []
    waits: list[Wait] = []
    inherited = behind_close = has_rows = None
    is_held = is_partial = lacks_inputs = False
    for read in reads:
        (lookups if read.dependency.is_lookup else inputs).append((read.dependency.name, read.digest))
        waits += read.waits
        inherited = strongest(inherited, read.inherited)
        behind_close = strongest(behind_close, read.behind_close)
        is_held |= read.is_held
        is_partial |= read.is_partial
        lacks_inputs |= read.lacks_inputs
        if read.has_rows is not None:
            has_rows = has_rows or read.has_rows
    return InputState(
        inputs=tuple(inputs),
        lookups=tuple(lookups),
        reads=reads,
        inherited=inherited,
        wait=first_wait(waits),
        has_held_input=is_held,
        behind_close=behind_close,
        is_partial=is_partial or lacks_inputs,
        lacks_inputs=lacks_inputs,
        has_no_data=has_rows is False,
    )


def describe_gaps(statuses: Collection[PartitionStatus]) -> list[str]:
    """Each table with the unpublished partitions that these partitions would have read, and do without."""
    gaps: dict[str, set[PartitionKey]] = {}
    for read in (read for status in statuses for read in status.inputs.reads):
        if read.gaps and (read.dependency.may_have_gaps or read.lacks_inputs):
            gaps.setdefault(read.table, set()).update(read.gaps)
    return [describe_partitions(name, periods) for name, periods in gaps.items()]
