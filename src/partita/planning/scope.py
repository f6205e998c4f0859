"""Which tables and periods a request covers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

from partita.core.errors import UsageError, suggest
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey
from partita.core.request import Command, Request
from partita.core.snapshot import Head, Snapshot
from partita.pipeline.spec import PipelineSpec
from partita.planning.calendar import Calendar
from partita.planning.picked import Picked, picked_by
from partita.planning.status import Statuses

_READS_SOURCES = (Command.RUN, Command.BACKFILL)


class Retry(NamedTuple):
    """An earlier try of this very run, which has published."""

    run_id: str
    published: frozenset[Partition]
    undoes: str | None = None
    """The id of the run that it has rolled back."""


@dataclass(frozen=True)
class Scope:
    """A request, resolved against a pipeline."""

    request: Request
    calendar: Calendar
    tables: frozenset[str]
    sources: frozenset[str]
    """The sources that it reads. The others are known by their stored deliveries."""
    picked: Picked | None = None
    """None covers all periods."""
    limited_to: frozenset[Partition] | None = None
    """If set, nothing else is covered, though changes still carry on to dependants."""
    lookback_reads: Mapping[Partition, bool] = field(default_factory=dict)
    """The missing partitions that the picked periods look back on, and whether each is required."""
    damaged: frozenset[Partition] = frozenset()
    """Partitions whose published files the run has found damaged."""
    superseded: frozenset[Partition] = frozenset()
    """Those of sources that it does not read, whose kept delivery is neither published nor in the files any more."""
    edited: frozenset[str] = frozenset()
    """Those of `sources` that it reads only because their files are edited with the code."""
    retry: Retry | None = None
    reviewed: Mapping[Partition, Head] = field(default_factory=dict)
    """What a branch has built. These partitions are covered too, and keep their builds where they can."""
    is_branch: bool = False
    """Whether it builds or publishes a branch."""
    earlier_builds: Mapping[Partition, int] = field(default_factory=dict)
    """In a rollback, the id of each build that was published when the undone run began."""

    @property
    def reads_sources(self) -> bool:
        return self.request.command in _READS_SOURCES

    @property
    def names_periods(self) -> bool:
        """Whether it is `run --date` or `backfill`."""
        return self.picked is not None and self.reads_sources

    def covers(self, table: str, period: PartitionKey) -> bool:
        if self.retry and (table, period) in self.retry.published:
            return False
        if self.reviewed and (table, period) in self.reviewed:
            return True
        if self.limited_to is not None:
            return (table, period) in self.limited_to
        is_picked = (
            period is None or self.picked is None or period in self.picked or (table, period) in self.lookback_reads
        )
        return is_picked and table in self.tables

    def may_work_on(self, table: str) -> bool:
        return table in self.tables or table in self._reviewed_tables

    @cached_property
    def _reviewed_tables(self) -> set[str]:
        return {partition.table for partition in self.reviewed}

    def covered(self, table: str, statuses: Statuses) -> Statuses:
        return {period: status for period, status in statuses.items() if self.covers(table, period)}

    def requires_delivery(self, table: str, period: PartitionKey) -> bool:
        """Whether its absence fails the run."""
        if table not in self.sources or (period and table in self.edited):
            return bool(period and self.request.day and self.picked and period in self.picked)
        is_named = self.names_periods and self.lookback_reads.get(Partition(table, period), True)
        return period is None or is_named or period == self.calendar[table].last_due

    def overrides_hold(self, period: PartitionKey) -> bool:
        is_selected = self.request.command is Command.REPROCESS and bool(self.request.select)
        # A period that is covered only for another's `lookback` has not been named.
        is_picked = period is not None and self.picked is not None and period in self.picked
        return self.retry is None and (is_selected or is_picked)

    def allows_rejected_delivery(self, table: str, period: PartitionKey) -> bool:
        """Only if its source or its day is named. A range, or a reader's `+table`, is picked for other reasons."""
        terms = {term.strip("+").lower() for term in selector_terms(self.request.select)}
        is_named = public_name(table).lower() in terms or bool(period and self.picked and self.picked.is_only(period))
        return is_named and self.overrides_hold(period)

    def allows_rejected_code(self, table: str) -> bool:
        is_named = self.request.command is Command.REPROCESS and bool(self.request.select) and table in self.tables
        return self.is_branch or (is_named and self.retry is None)


def scope_of(pipeline: PipelineSpec, request: Request, queried: Collection[date] | None = None) -> Scope:
    """`queried` holds the days that `request.dates_from` gave."""
    calendar = Calendar(pipeline, request.moment)
    picked = picked_by(request, calendar.days, queried)
    if picked and request.command in _READS_SOURCES:
        calendar = replace(calendar, named=picked.named(pipeline.timezone))
    only = frozenset[Partition]() if request.command in (Command.ROLLBACK, Command.PUBLISH) else None
    tables = select_tables(pipeline, request.select)
    sources = located_sources(pipeline) & tables if request.command in _READS_SOURCES else frozenset()
    return Scope(request, calendar, tables, sources, picked, only)


def located_sources(pipeline: PipelineSpec) -> frozenset[str]:
    return frozenset(name for name, table in pipeline.tables.items() if table.source and table.source.has_location)


def with_windows(scope: Scope, pipeline: PipelineSpec, snapshot: Snapshot) -> Scope:
    """Naming a period also builds the missing periods that its `lookback` reads."""
    if not scope.names_periods or scope.picked is None:
        return scope
    windows: dict[Partition, bool] = {}
    for table in reversed(list(pipeline.tables.values())):
        wanted = {period: required for (name, period), required in windows.items() if name == table.name and period}
        if table.grain and table.model.lookback and table.name in scope.tables:
            wanted |= dict.fromkeys(scope.picked.periods(table.grain, pipeline.timezone), True)
        for name in pipeline.partitioned_inputs(table):
            calendar = scope.calendar[name]
            for period, required in wanted.items():
                for own in (*period.preceding(table.model.lookback, calendar.zone), period):
                    is_required = required and (own == period or not table.model.allow_gaps)
                    for read in own.overlapping(calendar.grain, calendar.zone):
                        is_covered = read in scope.picked or snapshot.tables[name].head(read).latest
                        if read.last_day >= calendar.start and not is_covered:
                            windows[Partition(name, read)] = windows.get(Partition(name, read), False) or is_required
    return replace(scope, lookback_reads=windows)


def selector_terms(selectors: Sequence[str]) -> list[str]:
    return [term for selector in selectors for term in selector.replace(",", " ").split()]


def select_tables(pipeline: PipelineSpec, selectors: Sequence[str]) -> frozenset[str]:
    """dbt's `table`, `table+` and `+table`. No selector means every table."""
    if not (terms := selector_terms(selectors)):
        return frozenset(pipeline.tables)
    chosen: set[str] = set()
    for term in terms:
        name = find_table(pipeline, term.removeprefix("+").removesuffix("+"))
        chosen.update(each for each in pipeline.tables if public_name(each) == name)
        if term.startswith("+"):
            chosen.update(pipeline.ancestors(name))
        if term.endswith("+"):
            chosen.update(pipeline.dependants([name]))
    return frozenset(chosen)


def find_table(pipeline: PipelineSpec, name: str) -> str:
    """The table's name as the pipeline spells it."""
    names = {each.lower(): each for each in pipeline.public_tables}
    if name.lower() not in names:
        raise UsageError(f"the pipeline {pipeline.name} has no table {name}", suggest(name, names.values()))
    return names[name.lower()]
