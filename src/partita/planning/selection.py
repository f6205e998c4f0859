"""Which tables and days a request covers."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from partita.core.errors import UsageError, suggest
from partita.core.partition import Day, Partition
from partita.core.request import Command, Request
from partita.pipeline.spec import HIDDEN_SUFFIX, PipelineSpec
from partita.planning.facts import Snapshot


class Retry(NamedTuple):
    """An earlier try of this very run, which has published."""

    run_id: str
    published: frozenset[Partition]


@dataclass(frozen=True)
class Scope:
    request: Request
    last_day: date
    """The last complete day, at most the pipeline's end."""
    last_complete_day: date
    tables: frozenset[str]
    picked: frozenset[date] | None = None
    """None covers every day."""
    moved_on: frozenset[str] = frozenset()
    """The whole tables that a rollback rebuilds. It covers nothing else."""
    windows: Mapping[Partition, bool] = field(default_factory=dict)
    """The missing partitions that the named days look back on, and whether they are needed."""
    retry: Retry | None = None

    @property
    def names_days(self) -> bool:
        """`run --date` or `backfill`."""
        return self.picked is not None and self.reads_sources

    @property
    def reads_sources(self) -> bool:
        return self.request.command in (Command.RUN, Command.BACKFILL)

    @property
    def capture_day(self) -> date | None:
        return self.last_day if self.last_day == self.last_complete_day else None

    def covers(self, table: str, day: Day) -> bool:
        if self.retry and (table, day) in self.retry.published:
            return False
        if self.request.command is Command.ROLLBACK:
            return table in self.moved_on
        is_picked = day is None or self.picked is None or day in self.picked or (table, day) in self.windows
        return table in self.tables and is_picked

    def requires_delivery(self, table: str, day: Day) -> bool:
        if not self.reads_sources:
            return day is not None and day == self.request.day
        return (
            day is None or (self.names_days and self.windows.get(Partition(table, day), True)) or day == self.last_day
        )

    def lets_in_rejected_code(self, table: str) -> bool:
        is_named = self.request.command is Command.REPROCESS and bool(self.request.select) and table in self.tables
        return is_named and self.retry is None


def with_windows(scope: Scope, pipeline: PipelineSpec, snapshot: Snapshot) -> Scope:
    """Naming a day also builds the missing days that its `lookback` reads."""
    if not scope.names_days or scope.picked is None:
        return scope
    windows: dict[Partition, bool] = {}
    for table in reversed(list(pipeline.tables.values())):
        wanted = {day: needed for (name, day), needed in windows.items() if name == table.name and day}
        if table.model.lookback and table.name in scope.tables:
            wanted |= dict.fromkeys(scope.picked, True)
        for name in (name for name in table.inputs if pipeline.tables[name].dated and table.dated):
            for day, needed in wanted.items():
                for earlier in (*Partition.days_before(day, table.model.lookback), day):
                    if earlier < pipeline.start or earlier in scope.picked or snapshot.tables[name].proof(earlier):
                        continue
                    key, is_needed = Partition(name, earlier), earlier == day or not table.model.allow_gaps
                    windows[key] = windows.get(key, False) or (needed and is_needed)
    return replace(scope, windows=windows)


def scope_of(pipeline: PipelineSpec, request: Request, queried: Collection[date] | None = None) -> Scope:
    """`queried` holds the days that `request.dates_from` gave."""
    last_day = pipeline.last_day(request.moment)
    picked = _picked_days(pipeline, request, last_day)
    if queried is not None:
        picked = frozenset(queried) if picked is None else picked & frozenset(queried)
    complete = Partition.last_complete_day(request.moment, pipeline.timezone)
    return Scope(request, last_day, complete, select_tables(pipeline, request.select), picked)


def _picked_days(pipeline: PipelineSpec, request: Request, last_day: date) -> frozenset[date] | None:
    if request.day and (request.start or request.end or request.dates_from):
        raise UsageError("--date cannot be combined with another way to pick days", "Give --date alone, or a range.")
    if request.command is Command.BACKFILL and not (request.start and request.end):
        raise UsageError("a backfill needs its first and last day", "Give both --start and --end.")
    if not (request.day or request.start or request.end):
        return None
    first, last = request.day or request.start or pipeline.start, request.day or request.end or last_day
    if last < first:
        raise UsageError(f"the end, {last}, is before the start, {first}", "Give the earlier day as --start.")
    days = frozenset(Partition.days(first, last))
    if request.command in (Command.RUN, Command.BACKFILL):
        if first < pipeline.start:
            remedy = "Choose a later day, or move `start` in pipeline.yaml."
            raise UsageError(f"{first} is before the pipeline's start, {pipeline.start}", remedy)
        if pipeline.end and last > pipeline.end:
            remedy = "Choose an earlier day, or move `end` in pipeline.yaml."
            raise UsageError(f"{last} is after the pipeline's end, {pipeline.end}", remedy)
    return days


def select_tables(pipeline: PipelineSpec, selectors: Sequence[str]) -> frozenset[str]:
    """dbt's `table`, `table+` and `+table`. No selector means every table."""
    terms = [term for selector in selectors for term in selector.replace(",", " ").split()]
    if not terms:
        return frozenset(pipeline.tables)
    parents = {name: table.parents for name, table in pipeline.tables.items()}
    children = {name: [child for child in parents if name in parents[child]] for name in parents}
    chosen: set[str] = set()
    for term in terms:
        name = find_table(pipeline, term.removeprefix("+").removesuffix("+"))
        chosen |= {name, name + HIDDEN_SUFFIX} & pipeline.tables.keys()
        if term.startswith("+"):
            chosen |= _reach(name, parents)
        if term.endswith("+"):
            chosen |= _reach(name, children)
    return frozenset(chosen)


def find_table(pipeline: PipelineSpec, name: str) -> str:
    """The table's name as the pipeline spells it."""
    visible = {table.name.lower(): table.name for table in pipeline.tables.values() if not table.hidden}
    if name.lower() not in visible:
        raise UsageError(f"the pipeline {pipeline.name} has no table {name}", suggest(name, visible.values()))
    return visible[name.lower()]


def _reach(start: str, edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached, pending = set(), [start]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending.extend(edges[name])
    return reached
