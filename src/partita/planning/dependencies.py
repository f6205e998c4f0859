"""Which partitions of a table a model's partition reads, and what their statuses mean for it."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from partita.core.build import Build, digest_of_builds
from partita.core.digest import digest_of
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Kind, PipelineSpec, Table
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason, Statuses, Wait, strongest

if TYPE_CHECKING:
    from partita.planning.state import State


class Read(NamedTuple):
    """What one partition finds when it follows one dependency."""

    dependency: "Dependency"
    triggers: Collection[PartitionKey] | None
    """A change to one of these partitions rebuilds the reader. None stands for all of them."""
    builds: Sequence[Build]
    digest: str
    gaps: Sequence[PartitionKey] = ()
    """The partitions that it would read if they were published."""
    waits: Sequence[Wait] = ()
    inherited: RebuildReason | None = None
    is_held: bool = False
    behind_close: RebuildReason | None = None
    has_rows: bool | None = None
    """False if there is rightly nothing to read. None if this input has no say in whether the reader is empty."""

    @property
    def table(self) -> str:
        return self.dependency.table


Reader = Callable[[PartitionKey], Read]


@dataclass(frozen=True)
class Dependency:
    reader_table: Table
    table: str

    role: ClassVar[str]
    """Its name in the registry and in `explain`."""
    is_lookup: ClassVar[bool] = False
    """Old partitions do not follow a lookup until they are reprocessed."""
    is_own_period: ClassVar[bool] = False
    """It gives the reader's own rows, so its arrival makes the reader due."""
    is_sliced: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """Its name in a fingerprint."""
        return self.table

    @property
    def may_have_gaps(self) -> bool:
        """Whether the reader is built although some of these partitions are missing."""
        return False

    def reader(self, state: "State") -> Reader:
        return partial(self.read, state.statuses(self.table))

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        raise NotImplementedError

    def must_wait(self, status: PartitionStatus) -> bool:
        return status.published is None or status.is_blocked

    def digest(self, builds: Sequence[Build]) -> str:
        return digest_of_builds(builds)

    def _read(self, statuses: Statuses, periods: Sequence[PartitionKey]) -> Read:
        builds, gaps, waits = [], [], []
        inherited, behind_close, is_held = None, None, False
        for period in periods:
            status = statuses[period]
            if status.published:
                builds.append(status.published)
            if status.state is PartitionState.CLOSED:
                behind_close = strongest(behind_close, status.reason)
                continue
            if status.state is PartitionState.CURRENT or status.is_empty:
                continue
            if status.published is None:
                gaps.append(period)
            if self.must_wait(status):
                waits.append(wait_for(self.table, period, statuses))
            is_held |= status.state is PartitionState.HELD
            inherited = strongest(inherited, status.reason)
        digest = self.digest(builds) if builds else ""
        return Read(self, periods, builds, digest, gaps, waits, inherited, is_held, behind_close)


class SamePeriod(Dependency):
    """A partitioned model reads a partitioned table."""

    role = "same_day"
    is_own_period = True

    def reader(self, state: "State") -> Reader:
        statuses = state.statuses(self.table)

        def read(period: PartitionKey) -> Read:
            if period in statuses:
                found = self._read(statuses, (period,))
                return found._replace(has_rows=bool(found.builds or found.gaps))
            if period and _has_no_rows(state, self.table, period):
                return Read(self, (), (), "", has_rows=False)
            return Read(self, (), (), "", waits=[wait_for(self.table, period, statuses)], has_rows=True)

        return read

    def digest(self, builds: Sequence[Build]) -> str:
        return builds[0].digest


class Window(Dependency):
    """The earlier periods of a `lookback`."""

    role = "earlier_days"

    @property
    def name(self) -> str:
        return f"{self.table}-{self.reader_table.model.lookback}"

    @property
    def may_have_gaps(self) -> bool:
        return self.reader_table.model.allow_gaps

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        window = period.preceding(self.reader_table.model.lookback) if period else []
        return self._read(statuses, [each for each in window if each in statuses])

    def must_wait(self, status: PartitionStatus) -> bool:
        # A window that lacks a day gives a false figure.
        return status.published is None and not self.reader_table.model.allow_gaps


class AllPeriods(Dependency):
    """An unpartitioned model reads a partitioned table."""

    role = "all_days"

    @property
    def may_have_gaps(self) -> bool:
        return True

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        found = self._read(statuses, list(statuses))
        waits = found.waits
        if not found.builds and (found.gaps or not statuses):
            waits = [*waits, wait_for(self.table, found.gaps[0] if found.gaps else None, statuses)]
        return found._replace(triggers=None, waits=waits, has_rows=bool(found.builds or found.gaps or not statuses))

    def must_wait(self, status: PartitionStatus) -> bool:
        # A missing day does not hold it up: a table over all days shows what there is so far.
        return status.published is None and status.is_failing and not self.reader_table.model.allow_gaps


class PreviousPeriod(Dependency):
    """A model reads its own last partition."""

    role = "previous_day"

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
                is_behind = status.is_blocked and status.own_reason is RebuildReason.UPSTREAM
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
        [feed] = state.pipeline.tables[self.table].inputs
        statuses, own = state.statuses(feed), state.table(self.reader_table.name)

        def read(period: PartitionKey) -> Read:
            found, fed = read_slice(period), statuses.get(period)
            if not fed or fed.published or fed.is_empty or self.reader_table.model.allow_gaps:
                return found
            # Without that day's changes, the table is as of an earlier day. What is published already stands.
            waits = [] if own.head(period).latest else [wait_for(feed, period, statuses)]
            return found._replace(waits=[*found.waits, *waits])

        return read

    def _slice_reader(self, state: "State") -> Reader:
        statuses = state.statuses(self.table)
        keyed, unsettled_from = statuses[None], self._first_unsettled_day(state)
        builds = [keyed.published] if keyed.published else []
        gaps = [] if builds or keyed.is_empty else [None]

        def read(period: PartitionKey) -> Read:
            assert period is not None
            is_unsettled = period.last_day >= unsettled_from and not gaps
            waits = [wait_for(self.table, None, statuses)] if gaps or (is_unsettled and keyed.is_blocked) else []
            digest = self._slice_digest(builds[0], period) if builds else ""
            inherited = keyed.reason if is_unsettled else None
            return Read(self, (None,), builds, digest, gaps, waits, inherited, keyed.state is PartitionState.HELD)

        return read

    def _slice_digest(self, build: Build, period: Period) -> str:
        position = bisect_right(build.timeline, period.last_day, key=itemgetter(0))
        rows = build.timeline[position - 1][1] if position else ""
        if build.keyed and build.keyed.columns_since and column_use(self.reader_table).passes_all:
            # Earlier periods see the columns that were added later, which their part of the timeline leaves out.
            since, columns = build.keyed.columns_since
            if period.last_day < since or not position:
                return digest_of([rows, columns])
        return digest_of([rows]) if position else ""

    def _first_unsettled_day(self, state: "State") -> date:
        """A failure in a keyed table's feed leaves the periods before it alone. `date.min` stands for all periods."""
        keyed = state.statuses(self.table)[None]
        if keyed.published is None or keyed.published.version != keyed.wanted.version:
            return date.min
        [feed] = state.pipeline.tables[self.table].inputs
        for period, status in state.statuses(feed).items():
            is_newer = status.published is not None and status.published.id > keyed.published.id
            if period and (is_newer or status.reason or status.is_failing):
                return period.first_day
        return date.min


class OwnRows(AsOf):
    """A partition of an upsert with a `date_column` takes its rows from the table that has them all."""

    role = "own_rows"
    is_own_period = True

    def reader(self, state: "State") -> Reader:
        read_slice = self._slice_reader(state)
        [feed] = state.pipeline.tables[self.table].inputs
        statuses = state.statuses(feed)

        def read(period: PartitionKey) -> Read:
            found, fed = read_slice(period), statuses.get(period)
            waits = found.waits
            if not found.digest and fed and fed.published is None and not fed.is_empty:
                waits = [*waits, wait_for(feed, period, statuses)]
            return found._replace(waits=waits, has_rows=bool(found.digest or waits))

        return read

    def _slice_digest(self, build: Build, period: Period) -> str:
        position = bisect_right(build.timeline, period.first_day, key=itemgetter(0))
        day, rows = build.timeline[position - 1] if position else (None, "")
        return digest_of([rows]) if day == period.first_day else ""


def dependency_on(table: Table, reader: Table) -> Dependency:
    kind: type[Dependency]
    if table.is_partitioned:
        kind = SamePeriod if reader.is_partitioned else AllPeriods
    else:
        kind = AsOf if reader.is_partitioned and table.is_keyed else Lookup
    return kind(reader, table.name)


def wait_for(table: str, period: PartitionKey, statuses: Statuses) -> Wait:
    return Wait(Partition(table, period), period in statuses and statuses[period].is_failing)


def first_wait(waits: Sequence[Wait]) -> Wait | None:
    """A failure says more than an absence."""
    return next((wait for wait in waits if wait.is_failing), waits[0]) if waits else None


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


def _has_no_rows(state: "State", name: str, period: Period) -> bool:
    """Whether a table that lacks this period is known to be empty in it."""
    upserts = [state.statuses(each)[None] for each in upserts_behind(state.pipeline, name)]
    if not upserts:
        return period.last_day < state.calendar.start
    return all(each.published or each.is_empty for each in upserts)
