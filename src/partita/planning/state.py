"""A pipeline as it would be with a changeset committed, and the status of every partition in it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace

from partita.core.changeset import Changeset, TableChanges
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import Head, Snapshot, Stage, TableSnapshot
from partita.pipeline.spec import Kind, PipelineSpec
from partita.planning.calendar import Calendar
from partita.planning.model_planner import ModelPlanner, SplitPlanner
from partita.planning.source_planner import SourcePlanner
from partita.planning.status import PartitionStatus, Statuses
from partita.planning.table_planner import TablePlanner

_PLANNERS: Mapping[Kind, type[TablePlanner]] = {Kind.SOURCE: SourcePlanner, Kind.SPLIT: SplitPlanner}


class State:
    """A snapshot and a changeset over it. It never changes: `apply` returns another.

    Statuses are worked out when first asked for, in any order, and remembered.
    """

    def __init__(self, pipeline: PipelineSpec, base: Snapshot, calendar: Calendar) -> None:
        self.pipeline = pipeline
        self.calendar = calendar
        self.base = base
        self.changes = Changeset()
        self.snapshot = base
        """`base` with `changes` applied."""
        self.periods_read_by_dependants = _periods_read_by_dependants(base, calendar)
        """By table, the periods outside the calendar that its dependants have published."""
        self._statuses: dict[str, Statuses] = {}
        self._reusable: dict[str, dict[PartitionKey, PartitionStatus]] = {}
        """By table, the statuses that are known before all of them are."""
        self._planners: dict[str, TablePlanner] = {}

    def apply(self, changes: Changeset) -> "State":
        if not changes.tables:
            return self
        dependants = self.pipeline.dependants(changes.tables)
        after = self._copy(self.changes | changes, changes.apply_to(self.snapshot), dependants.union(changes.tables))
        for name in changes.tables.keys() - dependants:
            after._reusable[name] = self._unaffected(name, changes.tables[name])
        return after

    def with_table_of(self, other: "State", name: str) -> "State":
        """Takes one table from a state in which the tables above it are as they are here."""
        changed = {**self.changes.tables, **other.changes.only([name]).tables}
        changes = replace(self.changes, tables={each: changed[each] for each in self.base.tables if each in changed})
        snapshot = replace(self.snapshot, tables={**self.snapshot.tables, name: other.table(name)})
        after = self._copy(changes, snapshot, {name, *self.pipeline.dependants([name])})
        known = (name, *self.pipeline.ancestors(name, until=after._statuses))
        after._statuses |= {each: other._statuses[each] for each in known if each in other._statuses}
        after._reusable[name] = other._reusable.get(name, {})
        return after

    def _copy(self, changes: Changeset, snapshot: Snapshot, outdated: Collection[str]) -> "State":
        after = copy(self)
        after.changes = changes
        after.snapshot = snapshot
        after._statuses = {name: each for name, each in self._statuses.items() if name not in outdated}
        after._reusable = {name: each for name, each in self._reusable.items() if name not in outdated}
        after._planners = {}
        return after

    def is_partial(self, partition: Partition) -> bool:
        """Whether it has rows, and more of it is to come."""
        name, period = partition
        status = self.statuses(name).get(period) if name in self.pipeline.tables else None
        return bool(status and status.published and status.inputs.is_partial)

    def without_heads(self) -> "State":
        """With what has been fetched and has failed, but nothing published."""
        headless = self.without_heads_of(self.changes.tables)

        def hides_failing_rows(name: str, period: PartitionKey) -> bool:
            """A try on inputs that are dropped counts for nothing."""
            is_try = headless.table(name).failures[period].stage in (Stage.BUILD, Stage.GATE)
            if not (is_try and _has_failed_for_good(self.base.tables[name], period)):
                return False
            status = headless.statuses(name).get(period)
            return status is not None and status.failure is None

        tables = {}
        for name, changes in headless.changes.tables.items():
            kept = {key: each for key, each in changes.failures.items() if not (each and hides_failing_rows(name, key))}
            tables[name] = replace(changes, failures=kept)
        if tables == headless.changes.tables:
            return headless
        return State(self.pipeline, self.base, self.calendar).apply(Changeset(tables))

    def without_heads_of(self, names: Collection[str]) -> "State":
        """Published rows that had failed stay failed, as what healed them is dropped too."""
        tables = dict(self.changes.tables)
        for name in tables.keys() & names:
            before, tried = self.base.tables[name], tables[name].failures
            failures = {key: each for key, each in tried.items() if each or not _has_failed_for_good(before, key)}
            tables[name] = replace(tables[name], heads={}, failures=failures)
        return State(self.pipeline, self.base, self.calendar).apply(Changeset(tables))

    def is_as_read_anew(self) -> bool:
        """Whether a state that is read after the changes are committed would have the same statuses."""
        # In the registry, a new delivery ends the overrides on its partition.
        tables = self.changes.tables.items()
        if any(each.period in self.table(name).overrides for name, changes in tables for each in changes.stored):
            return False
        read = _periods_read_by_dependants(self.snapshot, self.calendar)
        return all(read[name] == self.periods_read_by_dependants[name] for name in self.pipeline.tables)

    def table(self, name: str) -> TableSnapshot:
        return self.snapshot.tables[name]

    def planner(self, name: str) -> TablePlanner:
        if name not in self._planners:
            table = self.pipeline.tables[name]
            self._planners[name] = _PLANNERS.get(table.kind, ModelPlanner)(table, self)
        return self._planners[name]

    def statuses(self, name: str) -> Statuses:
        if name not in self._statuses:
            # Parents first, as recursion would overflow the stack on a long chain of models.
            for each in (*self.pipeline.ancestors(name, until=self._statuses), name):
                self._statuses[each] = dict(self.walk(each))
                del self._reusable[each]
        return self._statuses[name]

    def walk(self, name: str) -> Iterator[tuple[PartitionKey, PartitionStatus]]:
        """The same, oldest first, and only as far as the caller reads."""
        if name in self._statuses:
            return iter(self._statuses[name].items())
        return self.planner(name).walk(self._reusable.setdefault(name, {}))

    def has_changed(self, name: str, periods: Collection[PartitionKey] | None) -> bool:
        """Whether the changeset gives other rows to any of these partitions, or with None to any at all."""
        heads, before = self.changes.table(name).heads, self.base.tables[name]
        candidates = heads if periods is None else (period for period in (*periods, None) if period in heads)
        return any(_content(heads[period]) != _content(before.head(period)) for period in candidates)

    def _unaffected(self, name: str, changes: TableChanges) -> dict[PartitionKey, PartitionStatus]:
        known = self._statuses.get(name) or self._reusable.get(name, {})
        if changes.fetched or changes.stored:
            return {}
        return self.planner(name).unaffected(known, {*changes.heads, *changes.failures})


def _has_failed_for_good(table: TableSnapshot, period: PartitionKey) -> bool:
    """Against what is published, unlike rows that have only stopped an atomic run."""
    return table.has_failing_rows(period) and not table.head(period).suite


def _content(head: Head) -> object:
    return head.latest and (head.latest.digest, head.latest.timeline)


def _periods_read_by_dependants(snapshot: Snapshot, calendar: Calendar) -> Mapping[str, set[Period]]:
    """If a table lost such a period along with its rows, its dependants would wait for it for ever, and keep theirs."""
    periods: dict[str, set[Period]] = defaultdict(set)
    pipeline = calendar.pipeline
    for name, table in reversed(list(pipeline.tables.items())):
        if inputs := pipeline.partitioned_inputs(table):
            heads = snapshot.tables[name].heads
            own = {period for period in heads.keys() - calendar[name].periods if period and heads[period].latest}
            for each in inputs:
                periods[each].update(filter(pipeline.tables[each].has_period, own | periods[name]))
    return periods
