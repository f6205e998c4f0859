"""Which partitions of a table a model's partition reads, and what their statuses mean for it."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from itertools import islice
from typing import TYPE_CHECKING

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.period import PartitionKey, Period
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Kind, PipelineSpec, Table
from partita.planning.overrides import is_left_out
from partita.planning.reads import Dependency, Read, Reader, wait_for
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason, Statuses, Wait

if TYPE_CHECKING:
    from partita.planning.state import State


_EARLIEST = Period(date.min)


class EnclosingPeriod(Dependency):
    """A partitioned model reads a table of its own grain or a coarser one: the one period that its own lies in."""

    role = "same_day"
    is_own_period = True
    passes_on_partial = True

    def reader(self, state: "State") -> Reader:
        statuses, calendar = state.statuses(self.table), state.calendar[self.table]
        is_source = state.pipeline.tables[self.table].source is not None

        def read(own: PartitionKey) -> Read:
            assert own is not None
            period = own if own.grain is calendar.grain else Period.on(own.first_day, calendar.grain)
            if period in statuses:
                found = self._read(statuses, (period,))
                # A day is complete once it has its month's rates, though the month is open.
                is_partial = found.is_partial and not (is_source and period != own)
                return found._replace(has_rows=bool(found.builds or found.gaps), is_partial=is_partial)
            if _has_no_rows(state, self.table, period):
                return Read(self, (), (), "", has_rows=False)
            return Read(self, (), (), "", waits=[wait_for(self.table, period, statuses)], has_rows=True)

        return read

    def digest(self, builds: Sequence[Build]) -> str:
        return builds[0].digest


class EnclosedPeriods(Dependency):
    """A partitioned model reads a table of a finer grain: the periods that lie in its own."""

    role = "same_day"
    is_own_period = True
    passes_on_partial = True

    def reader(self, state: "State") -> Reader:
        statuses, calendar = state.statuses(self.table), state.calendar[self.table]
        is_partial, is_known = self.reader_table.model.partial, _upserts_have_been_built(state, self.table)

        def read(own: PartitionKey) -> Read:
            assert own is not None
            enclosed = own.overlapping(calendar.grain, calendar.zone)
            found = self._read(statuses, [period for period in enclosed if period in statuses])
            if is_partial:
                gaps = [period for period in found.gaps if period and calendar.is_over(period)]
                waits = [*found.waits, *(wait_for(self.table, each, statuses) for each in gaps[: not found.builds])]
                # One that is published but cannot be brought up to date may be short of rows itself.
                is_behind = any(statuses[each.period].is_blocked for each in found.builds)
                lacks_inputs = found.lacks_inputs or is_behind or bool(gaps)
                found = found._replace(gaps=gaps, waits=waits, lacks_inputs=lacks_inputs)
            elif to_come := [each for each in enclosed if each not in statuses and calendar.is_to_come(each)]:
                found = found._replace(waits=[*found.waits, wait_for(self.table, to_come[0], statuses)])
            if not is_known:
                found = found._replace(waits=[*found.waits, wait_for(self.table, enclosed[0], statuses)])
            return found._replace(triggers=enclosed, has_rows=bool(found.builds or found.gaps or found.waits))

        return read

    def must_wait(self, status: PartitionStatus) -> bool:
        if not self.reader_table.model.partial:
            return super().must_wait(status)
        return status.published is None and status.is_failing and not self.reader_table.model.allow_gaps


class Window(Dependency):
    """What lies in the earlier periods of a `lookback`."""

    role = "earlier_days"
    passes_on_partial = True

    @property
    def name(self) -> str:
        return f"{self.table}-{self.reader_table.model.lookback}"

    @property
    def may_have_gaps(self) -> bool:
        return self.reader_table.model.allow_gaps

    def reader(self, state: "State") -> Reader:
        statuses, calendar = state.statuses(self.table), state.calendar[self.table]

        def read(own: PartitionKey) -> Read:
            assert own is not None
            window = own.preceding(self.reader_table.model.lookback, calendar.zone)
            if own.grain is not calendar.grain:
                # A coarser period that also has the model's own is read as that.
                found = (each for period in window for each in period.overlapping(calendar.grain, calendar.zone))
                window = [each for each in dict.fromkeys(found) if not each.overlaps(own)]
            return self._read(statuses, [each for each in window if each in statuses])

        return read

    def must_wait(self, status: PartitionStatus) -> bool:
        # A window that lacks a day gives a false figure.
        return status.published is None and not self.reader_table.model.allow_gaps


class AllPeriods(Dependency):
    """An unpartitioned model reads a partitioned table."""

    role = "all_days"

    @property
    def may_have_gaps(self) -> bool:
        return True

    def reader(self, state: "State") -> Reader:
        statuses = state.statuses(self.table)
        # Once the pipeline has a day, a table that has yet to have a period is empty.
        is_too_early = not statuses and not state.calendar.days.periods
        own = state.table(self.reader_table.name)
        skips = own.overrides.keys() & statuses.keys() if self.reader_table.is_keyed else ()
        left_out = {each for each in skips if is_left_out(own, statuses[each].published)}

        def read(period: PartitionKey) -> Read:
            found = self._read(statuses, [each for each in statuses if each not in left_out])
            waits = found.waits
            if not found.builds and (found.gaps or is_too_early):
                waits = [*waits, wait_for(self.table, found.gaps[0] if found.gaps else None, statuses)]
            return found._replace(triggers=None, waits=waits, has_rows=bool(found.builds or found.gaps or waits))

        return read

    def must_wait(self, status: PartitionStatus) -> bool:
        # A missing day does not hold it up: a table over all days shows what there is so far.
        return status.published is None and status.is_failing and not self.reader_table.model.allow_gaps


class PreviousPeriod(Dependency):
    """A model reads its own last partition."""

    role = "previous_day"
    passes_on_partial = True

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        """`statuses` ends just before `period`."""
        triggers = []
        for earlier in reversed(statuses):
            triggers.append(earlier)
            status = statuses[earlier]
            if not (status.is_empty or (self.reader_table.model.allow_gaps and status.published is None)):
                # One that is passed over may just have been withdrawn, so it is watched too.
                found = self._read(statuses, (earlier,))._replace(triggers=triggers)
                # If it cannot be brought up to date yet, neither can the partitions after it.
                is_behind = status.is_blocked and (
                    status.own_reason is RebuildReason.UPSTREAM
                    or any(read.gaps and read.dependency.role == self.role for read in status.inputs.reads)
                )
                return found._replace(inherited=RebuildReason.UPSTREAM) if is_behind else found
        return Read(self, triggers, (), "")

    def must_wait(self, status: PartitionStatus) -> bool:
        return status.published is None


class Lookup(Dependency):
    """A model reads an unpartitioned table as it is now."""

    role = "whole"
    is_lookup = True

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        found = self._read(statuses, (None,))
        return found._replace(inherited=RebuildReason.LOOKUP) if period and found.inherited else found

    def digest(self, builds: Sequence[Build]) -> str:
        return builds[0].digest


class AsOf(Dependency):
    """A partitioned model reads an upsert or scd2 as it stood in the model's period."""

    role = "as_of"
    is_sliced = True

    def reader(self, state: "State") -> Reader:
        read_slice = self._slice_reader(state)
        own, calendar = state.table(self.reader_table.name), state.calendar[self._feed(state)]

        def read(period: PartitionKey) -> Read:
            assert period is not None
            found, waits = read_slice(period), self._waits_for_feed(state, period)
            found = found._replace(is_partial=self._has_partial_feed(state, period))
            if self.reader_table.model.partial and not period.grain.is_finer_than(calendar.grain):
                due = [each for each in waits if each.partition.period and calendar.is_over(each.partition.period)]
                return found._replace(lacks_inputs=bool(due))
            # Without its period's changes, the table is as of an earlier one. What is published already stands,
            # unless more of the feed is to come, or it is cut otherwise.
            stands = own.head(period).latest and period.grain is calendar.grain and not found.is_partial
            if self.reader_table.model.allow_gaps or stands:
                return found
            return found._replace(waits=[*found.waits, *waits])

        return read

    def _feed(self, state: "State") -> str:
        return state.pipeline.tables[self.table].inputs[0]

    def _has_partial_feed(self, state: "State", period: Period) -> bool:
        feed = self._feed(state)
        statuses, calendar = state.statuses(feed), state.calendar[feed]
        if state.pipeline.tables[feed].source and period.grain.is_finer_than(calendar.grain):
            return False
        overlapping = period.overlapping(calendar.grain, calendar.zone)
        return any(statuses[each].inputs.is_partial for each in overlapping if each in statuses)

    def _waits_for_feed(self, state: "State", period: PartitionKey) -> list[Wait]:
        assert period is not None
        feed = self._feed(state)
        statuses, calendar = state.statuses(feed), state.calendar[feed]

        def is_absent(each: Period) -> bool:
            if fed := statuses.get(each):
                return fed.inputs.lacks_inputs or not (fed.published or fed.is_empty)
            return period.grain.is_finer_than(each.grain) and calendar.is_to_come(each)

        absent = filter(is_absent, period.overlapping(calendar.grain, calendar.zone))
        return [wait_for(feed, each, statuses) for each in islice(absent, 1)]

    def _slice_reader(self, state: "State") -> Reader:
        statuses = state.statuses(self.table)
        keyed, unsettled_from = statuses[None], self._first_unsettled(state).first_mark
        builds = [keyed.published] if keyed.published else []
        gaps = [] if builds or keyed.is_empty else [None]
        # A row that names its own date may change any earlier period.
        model = state.pipeline.tables[self.table].model
        reaches_back = bool(model.date_column or model.effective)

        def read(period: PartitionKey) -> Read:
            assert period is not None
            is_unsettled = period.last_mark >= unsettled_from and not gaps
            waits = [wait_for(self.table, None, statuses)] if gaps or (is_unsettled and keyed.is_blocked) else []
            digest = self._slice_digest(builds[0], period) if builds else ""
            inherited = keyed.reason if is_unsettled or reaches_back else None
            return Read(self, (None,), builds, digest, gaps, waits, inherited, keyed.state is PartitionState.HELD)

        return read

    def _slice_digest(self, build: Build, period: Period) -> str:
        position = bisect_right(build.timeline, period.last_mark, key=lambda entry: entry[0].first_mark)
        rows = build.timeline[position - 1][1] if position else ""
        if build.keyed and build.keyed.columns_since and column_use(self.reader_table).passes_all:
            # Earlier periods see the columns that were added later, which their part of the timeline leaves out.
            since, columns = build.keyed.columns_since
            if period.last_mark < since.first_mark or not position:
                return digest_of([rows, columns])
        return digest_of([rows]) if position else ""

    def _first_unsettled(self, state: "State") -> Period:
        """A failure in a keyed table's feed leaves the periods before it alone."""
        keyed = state.statuses(self.table)[None]
        if keyed.published is None or keyed.published.version != keyed.wanted.version:
            return _EARLIEST
        feed = self._feed(state)
        for period, status in state.statuses(feed).items():
            is_newer = status.published is not None and status.published.id > keyed.published.id
            if period and (is_newer or status.reason or status.is_failing):
                return period
        return _EARLIEST


class OwnRows(AsOf):
    """A partition of an upsert with a `date_column` takes its rows from the table that has them all."""

    role = "own_rows"
    is_own_period = True

    def reader(self, state: "State") -> Reader:
        read_slice = self._slice_reader(state)
        own, feed_grain = state.table(self.reader_table.name), state.calendar[self._feed(state)].grain

        def read(period: PartitionKey) -> Read:
            assert period is not None
            found = read_slice(period)._replace(is_partial=self._has_partial_feed(state, period))
            # Rows that came with other periods would pass for all of its rows. What is published already stands.
            stands = found.digest and own.head(period).latest and not feed_grain.is_finer_than(period.grain)
            waits = found.waits if stands else [*found.waits, *self._waits_for_feed(state, period)]
            return found._replace(waits=waits, has_rows=bool(found.digest or waits))

        return read

    def _slice_digest(self, build: Build, period: Period) -> str:
        position = bisect_right(build.timeline, period, key=lambda entry: entry[0])
        found, rows = build.timeline[position - 1] if position else (None, "")
        return digest_of([rows]) if found == period else ""


def dependency_on(table: Table, reader: Table) -> Dependency:
    kind: type[Dependency]
    if table.grain and reader.grain:
        kind = EnclosedPeriods if table.grain.is_finer_than(reader.grain) else EnclosingPeriod
    elif table.is_partitioned:
        kind = AllPeriods
    else:
        kind = AsOf if reader.is_partitioned and table.is_keyed else Lookup
    return kind(reader, table.name)


def upserts_behind(pipeline: PipelineSpec, name: str) -> set[str]:
    """The upserts that give a table all its periods, so that it has no rows in any other. Empty if a source does."""
    found, visited, pending = set(), {name}, [name]
    while pending:
        table = pipeline.tables[pending.pop()]
        inputs = set(pipeline.partitioned_inputs(table))
        if table.kind is Kind.SPLIT:
            found.add(table.inputs[0])
        elif not inputs:
            return set()
        else:
            pending += inputs - visited
            visited |= inputs
    return found


def _upserts_have_been_built(state: "State", name: str) -> bool:
    """Until then, nobody knows in which periods the table has rows."""
    upserts = [state.statuses(each)[None] for each in upserts_behind(state.pipeline, name)]
    return all(each.published or each.is_empty for each in upserts)


def _has_no_rows(state: "State", name: str, period: Period) -> bool:
    """Whether a table that lacks this period is known to be empty in it."""
    if upserts_behind(state.pipeline, name):
        is_model = state.pipeline.tables[name].kind is not Kind.SPLIT
        is_to_come = is_model and period.has_several_days and state.calendar[name].is_to_come(period)
        return not is_to_come and _upserts_have_been_built(state, name)
    source = state.pipeline.tables[name].source
    return period.last_day < state.pipeline.start or (source is not None and not source.spans(period))
