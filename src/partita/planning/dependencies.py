"""Which partitions of which tables a partition reads, and what their states mean for it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import date
from enum import Enum, auto
from operator import itemgetter
from typing import NamedTuple

from partita.core.partition import Day, Partition
from partita.core.records import digest_of
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Kind, PipelineSpec, Table
from partita.planning.facts import Build
from partita.planning.status import InputState, PartitionState, PartitionStatus, RebuildReason, strongest

Standings = dict[Day, PartitionStatus]
"""One table's partitions, oldest first."""


class Role(Enum):
    SAME_DAY = auto()
    EARLIER_DAYS = auto()
    ALL_DAYS = auto()
    PREVIOUS_DAY = auto()
    WHOLE = auto()
    AS_OF = auto()
    """A keyed table as it stood on the reader's day."""
    OWN_ROWS = auto()
    """The rows of a dated upsert that belong to the reader's day."""


class Read(NamedTuple):
    table: str
    role: Role
    days: Sequence[Day]


def role_of(reader: Table, read: Table) -> Role:
    if reader.kind is Kind.SPLIT and read.hidden:
        return Role.OWN_ROWS
    if read.dated:
        return Role.SAME_DAY if reader.dated else Role.ALL_DAYS
    return Role.AS_OF if reader.dated and read.keyed else Role.WHOLE


def upserts_behind(pipeline: PipelineSpec, name: str) -> set[str]:
    """The hidden wholes that give a table all its days, so that it has no rows on any other. Empty if a source does."""
    found, visited, waiting = set(), {name}, [name]
    while waiting:
        table = pipeline.tables[waiting.pop()]
        dated = {each for each in table.inputs if pipeline.tables[each].dated}
        if table.kind is Kind.SPLIT:
            found.add(table.inputs[0])
        elif not dated:
            return set()
        else:
            waiting += dated - visited
            visited |= dated
    return found


def digest_of_days(builds: Sequence[Build]) -> str:
    return digest_of(f"{build.day} {build.fingerprint}" for build in builds)


class Inputs:
    """One table's view of its parents. `standings` holds theirs, and its own as far as they are assessed."""

    def __init__(self, pipeline: PipelineSpec, table: Table, standings: Mapping[str, Standings]) -> None:
        self._pipeline, self._table, self._standings = pipeline, table, standings
        self._roles = {name: role_of(table, pipeline.tables[name]) for name in table.parents}
        sliced = [name for name, role in self._roles.items() if role in (Role.AS_OF, Role.OWN_ROWS)]
        self._unsettled_from = {name: self._first_unsettled_day(name) for name in sliced}
        self._columns = {name: self._late_columns(name) for name in sliced if self._roles[name] is Role.AS_OF}

    def reads(self, day: Day) -> list[Read]:
        reads = []
        for name in self._table.inputs:
            read = self._read(name, day)
            if day and read.role is Role.SAME_DAY and self._table.model.lookback:
                window = Partition.days_before(day, self._table.model.lookback)
                reads.append(Read(name, Role.EARLIER_DAYS, [each for each in window if each in self._standings[name]]))
            reads.append(read)
        if day and self._table.reads_itself:
            reads.append(Read(self._table.name, Role.PREVIOUS_DAY, self._previous_day(day)))
        return reads

    def checked_against(self, day: Day) -> list[Read]:
        return [self._read(name, day) for name in self._table.suite.tables]

    def builds(self, read: Read) -> list[Build]:
        standings = self._standings[read.table]
        return [build for day in read.days if (build := standings[day].published)]

    def gaps(self, read: Read) -> list[Day]:
        """Days that a reader of several would like to see, and that have nothing published."""
        standings = self._standings[read.table]
        return [day for day in read.days if standings[day].published is None and not standings[day].is_empty]

    def digest(self, read: Read, day: Day) -> str:
        builds = self.builds(read)
        if not builds:
            return ""
        if read.role is Role.SAME_DAY or read.role is Role.WHOLE:
            return builds[0].fingerprint
        if read.role is not Role.AS_OF and read.role is not Role.OWN_ROWS:
            return digest_of_days(builds)
        assert day is not None
        timeline = builds[0].timeline
        position = bisect_right(timeline, day, key=itemgetter(0))
        since, columns = self._columns.get(read.table, (date.min, ""))
        if columns and (day < since or position == 0):
            return digest_of([timeline[position - 1][1] if position else "", columns])
        if position == 0 or (read.role is Role.OWN_ROWS and timeline[position - 1][0] != day):
            return ""
        return digest_of([timeline[position - 1][1]])

    def look(self, day: Day) -> InputState:
        """The sight of a model's inputs."""
        sight, dated, lookup = InputState(), [], []
        has_rows: list[bool] = []
        for read in self.reads(day):
            digest = self.digest(read, day)
            is_void = read.role is Role.SAME_DAY and not read.days and self._has_no_rows(read.table, day)
            if read.role is Role.WHOLE:
                lookup.append(f"{read.table}={digest}")
            elif read.role is Role.EARLIER_DAYS:
                dated.append(f"{read.table}-{self._table.model.lookback}={digest}")
            else:
                dated.append(f"{read.table}={digest}")
            if is_void:
                has_rows.append(False)
                continue
            self._regard(read, day, digest, sight)
            if read.role is Role.SAME_DAY or read.role is Role.ALL_DAYS:
                has_rows.append(bool(digest or self.gaps(read)) or not read.days)
            elif read.role is Role.OWN_ROWS:
                has_rows.append(bool(digest or sight.waits_for))
        sight.dated, sight.lookup = " ".join(dated), " ".join(lookup)
        sight.nothing = bool(has_rows) and not any(has_rows)
        return sight

    def await_checked_tables(self, day: Day, sight: InputState) -> None:
        for read in self.checked_against(day):
            if not self.builds(read) and (gaps := self.gaps(read)):
                self._wait(read.table, gaps[0], sight)

    def _read(self, name: str, day: Day) -> Read:
        role, standings = self._roles[name], self._standings[name]
        if role is Role.ALL_DAYS:
            return Read(name, role, list(standings))
        return Read(name, role, (None,) if role is not Role.SAME_DAY else (day,) if day in standings else ())

    def _late_columns(self, name: str) -> tuple[date, str]:
        """Since when a keyed table has had today's columns, and their digest. Earlier days see them too."""
        keyed = self._standings[name][None].published
        if keyed is None or "columns_since" not in keyed.notes or name not in self._table.inputs:
            return date.min, ""
        since, digest = keyed.notes["columns_since"]
        return date.fromisoformat(since), digest if column_use(self._table).passes_all else ""

    def _has_no_rows(self, name: str, day: Day) -> bool:
        """Of a day that the table does not have."""
        if day and day < self._pipeline.start and not upserts_behind(self._pipeline, name):
            return True
        wholes = [self._standings[whole][None] for whole in upserts_behind(self._pipeline, name)]
        return bool(wholes) and all(whole.published or whole.is_empty for whole in wholes)

    def _previous_day(self, day: date) -> Sequence[Day]:
        own = self._standings[self._table.name]
        for earlier in reversed(own):
            passed_over = own[earlier].is_empty or (self._table.model.allow_gaps and own[earlier].published is None)
            if earlier and earlier < day and not passed_over:
                return (earlier,)
        return ()

    def _regard(self, read: Read, day: Day, digest: str, sight: InputState) -> None:
        standings, role = self._standings[read.table], read.role
        if role is Role.AS_OF or role is Role.OWN_ROWS:
            assert day is not None
            self._regard_slice(read, day, digest, sight)
            return
        several = role is Role.EARLIER_DAYS or role is Role.ALL_DAYS
        for each in read.days:
            standing = standings[each]
            if standing.state is PartitionState.CURRENT or standing.is_empty:
                continue
            if standing.published is None:
                # A window that lacks a day gives a false figure. A table over all days shows what there is so far.
                is_needed = standing.is_failing or role is Role.EARLIER_DAYS
                if not several or (is_needed and not self._table.model.allow_gaps):
                    self._wait(read.table, each, sight)
            elif standing.is_blocked and role in (Role.SAME_DAY, Role.WHOLE):
                self._wait(read.table, each, sight)
            sight.held |= standing.state is PartitionState.HELD
            if standing.reason:
                reason = RebuildReason.LOOKUP if role is Role.WHOLE and day else standing.reason
                sight.inherited = strongest(sight.inherited, reason)
        if not digest and role in (Role.SAME_DAY, Role.ALL_DAYS) and (not read.days or self.gaps(read)):
            self._wait(read.table, self.gaps(read)[0] if read.days else day, sight)

    def _regard_slice(self, read: Read, day: date, digest: str, sight: InputState) -> None:
        keyed = self._standings[read.table][None]
        sight.held |= keyed.state is PartitionState.HELD
        if keyed.published is None and not keyed.is_empty:
            self._wait(read.table, None, sight)
        elif day >= self._unsettled_from[read.table]:
            if keyed.is_blocked:
                self._wait(read.table, None, sight)
            sight.inherited = strongest(sight.inherited, keyed.reason)
        if read.role is Role.OWN_ROWS and not digest:
            [feed] = self._pipeline.tables[read.table].inputs
            if day in self._standings[feed] and self.gaps(Read(feed, Role.SAME_DAY, (day,))):
                self._wait(feed, day, sight)

    def _first_unsettled_day(self, name: str) -> date:
        """Trouble in a keyed table's feed leaves the days before it alone."""
        keyed = self._standings[name][None]
        if keyed.published is None or keyed.published.recipe.version != keyed.recipe.version:
            return date.min
        [feed] = self._pipeline.tables[name].inputs
        for day, standing in self._standings[feed].items():
            newer = standing.published is not None and standing.published.id > keyed.published.id
            if day and (newer or standing.reason or standing.is_failing):
                return day
        return date.min

    def _wait(self, table: str, day: Day, sight: InputState) -> None:
        standing = self._standings[table].get(day)
        failing = standing is not None and standing.is_failing
        if sight.waits_for is None or (failing and not sight.behind_failure):
            sight.waits_for, sight.behind_failure = Partition(table, day), failing
