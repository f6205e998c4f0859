"""Walks the tables in order, and says what each partition's state is and which need work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from partita.core.partition import Day, Partition
from partita.core.request import Command
from partita.pipeline.spec import Kind, PipelineSpec, Table
from partita.planning.deliveries import Arrivals
from partita.planning.dependencies import Inputs, Read, Role, Standings, upserts_behind
from partita.planning.facts import Head, Snapshot
from partita.planning.selection import Scope
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason, conclude

_RESTATEMENTS = (RebuildReason.CODE, RebuildReason.LOOKUP)


class Action(StrEnum):
    FETCH = "fetch"
    BUILD = "build"
    CHECK = "check"
    WITHDRAW = "withdraw"


class Work(NamedTuple):
    day: Day
    action: Action
    standing: PartitionStatus
    reads: list[Read]


class Planner:
    """Tables must be taken in the pipeline's order. What a run changes comes back through `stage`."""

    def __init__(self, pipeline: PipelineSpec, snapshot: Snapshot, scope: Scope) -> None:
        self.pipeline, self.snapshot, self.scope = pipeline, snapshot, scope
        self.standings: dict[str, Standings] = {}
        self.replaced: dict[str, dict[Day, Head | None]] = defaultdict(dict)
        """For each partition staged, its head before the run."""

    def stage(self, table: str, day: Day, head: Head) -> None:
        heads = self.snapshot.tables[table].heads
        self.replaced[table].setdefault(day, heads.get(day))
        heads[day] = head

    def unstage(self, table: str, day: Day) -> None:
        heads = self.snapshot.tables[table].heads
        if before := self.replaced[table].pop(day):
            heads[day] = before
        else:
            del heads[day]

    def unstage_all(self) -> None:
        for table, replaced in self.replaced.items():
            for day in list(replaced):
                self.unstage(table, day)
        self.assess_all()

    def inputs(self, table: Table) -> Inputs:
        return Inputs(self.pipeline, table, self.standings)

    def arrivals(self, table: Table) -> Arrivals:
        assert table.source is not None
        return Arrivals(table.source, self.snapshot.tables[table.name], self.scope.capture_day)

    def assess(self, table: Table) -> Standings:
        for _ in self._walk(table, with_work=False):
            pass
        return self.standings[table.name]

    def reassess(self, table: Table, worked_on: Iterable[Day]) -> None:
        """After its `batches`. The other days stand as they were, unless they read each other."""
        changed = {*worked_on, *self.replaced[table.name]}
        settled = {day: each for day, each in self.standings[table.name].items() if day not in changed}
        for _ in self._walk(table, with_work=False, settled={} if table.reads_itself else settled):
            pass

    def assess_all(self) -> dict[str, Standings]:
        return {name: self.assess(table) for name, table in self.pipeline.tables.items()}

    def batches(self, table: Table) -> Iterator[list[Work]]:
        """The table's work. Stage each batch's results before taking the next, and `reassess` after the last."""
        return self._walk(table, with_work=True)

    def days(self, table: Table) -> list[Day]:
        if not table.dated:
            return [None]
        days = {day for day in self.snapshot.tables[table.name].published_days() if day}
        days.update(day for day, head in self.snapshot.tables[table.name].heads.items() if day and head.hold)
        if table.source:
            ahead = (day for day in self.snapshot.tables[table.name].newest if day and day > self.scope.last_day)
            days.update(day for day in ahead if day <= (self.pipeline.end or date.max))
        elif table.kind is Kind.SPLIT:
            whole = self.standings[table.inputs[0]][None].published
            days.update(day for day, _ in (whole.timeline if whole else ()))
        elif dated := [name for name in table.inputs if self.pipeline.tables[name].dated]:
            # A dated upsert's rows may lie outside the pipeline's days, and their readers follow them there.
            outside = {day for name in dated for day in self.standings[name].keys() - self._calendar if day}
            needed = [self.standings[name] for name in dated if not upserts_behind(self.pipeline, name)]
            days.update(day for day in outside if all(day in standings for standings in needed))
            # Before `start` a source is empty, while an upsert's rows are real.
            days.update(day for name in dated for day in self._upserted_days(name) if day < self.pipeline.start)
        return [*sorted(days | self._calendar | self._read_outside[table.name])]

    def _upserted_days(self, name: str) -> set[date]:
        table = self.pipeline.tables[name]
        if table.kind is Kind.SPLIT:
            return {day for day in self.standings[name] if day}
        dated = (each for each in table.inputs if self.pipeline.tables[each].dated)
        return {day for each in dated for day in self._upserted_days(each)}

    @cached_property
    def _calendar(self) -> frozenset[date]:
        named = self.scope.picked if self.scope.names_days and self.scope.picked else frozenset()
        return named.union(Partition.days(self.pipeline.start, self.scope.last_day))

    @cached_property
    def _read_outside(self) -> dict[str, set[date]]:
        """For each table, the days outside the calendar that its dependants have published. If it lost such a day
        along with its rows, they would wait for it for ever, and keep theirs."""
        days: dict[str, set[date]] = defaultdict(set)
        for name, table in reversed(list(self.pipeline.tables.items())):
            if dated := [each for each in table.inputs if self.pipeline.tables[each].dated]:
                own = {day for day in self.snapshot.tables[name].published_days() if day} - self._calendar
                for each in dated:
                    days[each] |= own | days[name]
        return days

    def _walk(self, table: Table, with_work: bool, settled: Standings | None = None) -> Iterator[list[Work]]:
        facts, batch = self.snapshot.tables[table.name], []
        standings = self.standings[table.name] = {}
        inputs = self.inputs(table)
        look = self.arrivals(table).look if table.source else inputs.look
        with_work = with_work and table.name in self.scope.tables
        for day in self.days(table):
            if settled and day in settled:
                standings[day] = settled[day]
                continue
            sight = look(day)
            if table.suite.tables:
                inputs.await_checked_tables(day, sight)
            standing = standings[day] = conclude(table, facts, day, sight)
            if with_work and (action := self._action(table, day, standing, inputs)):
                batch.append(Work(day, action, standing, inputs.reads(day)))
                if table.reads_itself:
                    yield [batch.pop()]
                    standings[day] = conclude(table, facts, day, sight)
        if batch:
            yield batch

    def _action(self, table: Table, day: Day, standing: PartitionStatus, inputs: Inputs) -> Action | None:
        if self.scope.request.command is Command.CHECK:
            return Action.CHECK if standing.published and self.scope.covers(table.name, day) else None
        if day in self.snapshot.tables[table.name].damaged and can_be_rebuilt(standing):
            return Action.BUILD
        refresh = self.scope.request.full_refresh and standing.published and self.scope.covers(table.name, day)
        if not standing.ready or not (standing.need or refresh):
            return None
        if not (self._is_wanted(table, day, standing) or self._is_carried(table, day, standing, inputs)):
            return None
        if standing.sight.nothing:
            return Action.WITHDRAW
        return Action.CHECK if standing.need is RebuildReason.UNCHECKED and not refresh else Action.BUILD

    def _is_wanted(self, table: Table, day: Day, standing: PartitionStatus) -> bool:
        scope, request = self.scope, self.scope.request
        if not scope.covers(table.name, day):
            return False
        if scope.retry:
            failed_here = standing.failure is not None and standing.failure.run_id == scope.retry.run_id
            is_new = standing.need is RebuildReason.MISSING or (
                scope.reads_sources and standing.need not in _RESTATEMENTS
            )
            return standing.state is not PartitionState.HELD and standing.need is not None and (failed_here or is_new)
        picked = day is not None and scope.picked is not None
        if picked or (request.command is Command.REPROCESS and request.select):
            return True
        if standing.state is PartitionState.HELD:
            return False
        if request.command is not Command.REPROCESS:
            return day is None or standing.need not in _RESTATEMENTS
        return not _failed_on_its_data(standing)

    def _is_carried(self, table: Table, day: Day, standing: PartitionStatus, inputs: Inputs) -> bool:
        """Did this run change what the partition reads? Old days do not follow a whole table."""
        if standing.state is PartitionState.HELD or table.source:
            return False
        if day is None:
            return standing.need is not RebuildReason.UNCHECKED and any(map(self._has_changed, inputs.reads(day)))
        if standing.need is RebuildReason.UPSTREAM:
            return any(self._has_changed(read) for read in inputs.reads(day) if read.role is not Role.WHOLE)
        own_day = (Role.SAME_DAY, Role.OWN_ROWS)
        return standing.need is RebuildReason.MISSING and any(
            self._has_changed(read) for read in inputs.reads(day) if read.role in own_day
        )

    def _has_changed(self, read: Read) -> bool:
        replaced, facts = self.replaced[read.table], self.snapshot.tables[read.table]
        if read.role is Role.PREVIOUS_DAY:
            # The day that it read before may just have been withdrawn.
            since = read.days[0] if read.days else None
            days = [day for day in reversed(replaced) if day and (since is None or day >= since)]
        else:
            days = [day for day in read.days if day and day in replaced] if None not in read.days else []
        if None in replaced and _content(replaced[None]) != _content(facts.heads[None]):
            return True
        return any(_content(replaced[day]) != _content(facts.heads[day]) for day in days)


def can_be_rebuilt(standing: PartitionStatus) -> bool:
    """Whether a build today would give the published rows."""
    return standing.published is not None and standing.published.recipe == standing.recipe


def _content(head: Head | None) -> object:
    return (head.proof.fingerprint, head.proof.timeline) if head and head.proof else None


def _failed_on_its_data(standing: PartitionStatus) -> bool:
    """A bad delivery that a run has already reported must not block every atomic `reprocess`."""
    if standing.failure is None or standing.failure.command == Command.REPROCESS:
        return False
    made_from = standing.published.recipe if standing.published else standing.recipe
    return made_from._replace(dated="") == standing.recipe._replace(dated="")
