"""Turns the planner's work on one table into jobs."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import TypeVar

from partita.core.errors import PartitaError
from partita.core.partition import Day
from partita.core.records import Built, Failed
from partita.core.schema import NULL_TYPE, Columns, unite
from partita.engine import executor
from partita.engine.mixed_columns import PartialColumns, check_columns, passed_on
from partita.jobs import BuildJob, BuildSpec, DayFacts, ExecutionContext, GateSpec, Input, Piece
from partita.pipeline.spec import Table
from partita.planning.dependencies import Read, Role, digest_of_days, role_of
from partita.planning.facts import Build, Fingerprint
from partita.planning.planner import Planner, Work
from partita.registry.writer import Lineage

T = TypeVar("T")
CHUNK_DAYS = 92
"""The most days in one job: a task costs more than a day's work, and a crash loses the jobs under way."""
LIGHT_CHUNK_DAYS = 366
"""The same for copying files and for gates, whose day costs a fraction of a build's."""
_SMALLEST_CHUNK_DAYS = 4
_SLICES = (Role.AS_OF, Role.OWN_ROWS)


def chunks(items: Sequence[T], workers: int, most: int = CHUNK_DAYS) -> list[tuple[T, ...]]:
    """Even chunks, as many for each worker."""
    rounds = ceil(len(items) / most / workers)
    count = min(rounds * workers, ceil(len(items) / _SMALLEST_CHUNK_DAYS))
    edges = [len(items) * position // count for position in range(count + 1)] if items else []
    return [tuple(items[start:end]) for start, end in pairwise(edges)]


def site_for(context: ExecutionContext, jobs: int, workers: int) -> ExecutionContext:
    """A lone job may use every core. Side by side, one thread each is faster."""
    return replace(context, threads=workers) if jobs == 1 else context


class Assembler:
    def __init__(self, planner: Planner, table: Table, context: ExecutionContext) -> None:
        self._planner, self._table, self._context = planner, table, context
        self._inputs = planner.inputs(table)
        self._whole_inputs: dict[tuple[str, Role], Input] = {}
        self._partial: dict[Day, PartialColumns] = {}
        self._empty_columns: dict[str, Columns] = {}

    def build_day(self, work: Work, leftover: Build | None = None, incremental: bool = True) -> BuildSpec:
        published = work.standing.published
        item = BuildSpec(work.day, published=published.file if published else None)
        if leftover:
            item = replace(item, leftover=leftover.as_built())
        if self._table.source:
            kept = self._planner.arrivals(self._table).kept(work.day, work.standing.sight)
            assert kept is not None
            if kept.cut != self._table.terms.cut:
                raise _cut_otherwise(self._table)
            return replace(item, delivery=kept.as_delivery(work.day))
        self._partial[work.day] = check_columns(self._table, self._builds_by_table(work.reads))
        if self._table.keyed and incremental and published and (covered := self._days_covered(work, published)):
            [feed] = self._seen(work.reads)
            return replace(item, inputs=(replace(feed, pieces=feed.pieces[covered:]),), base=published.as_built())
        return replace(item, inputs=self._seen(work.reads))

    def record(self, work: Work, built: Built) -> tuple[Build, list[Lineage]]:
        """The build as the registry will keep it."""
        notes = dict(built.notes)
        if partial := passed_on(self._partial.get(work.day, {}), built.file.columns):
            notes["partial_columns"] = partial
        if self._table.keyed:
            notes["columns_since"] = built.notes["schemas"][-1]
        details: dict[str, object] = {"notes": notes} if notes else {}
        if built.companion:
            details["companion"] = built.companion
        if self._table.keyed:
            details["days"] = len(self._inputs.builds(work.reads[0]))
        if self._table.source:
            kept = self._planner.arrivals(self._table).kept(work.day, work.standing.sight)
            incomplete, delivery_id = built.rows_dropped > 0, kept.id if kept else None
        else:
            same_day = [read for read in work.reads if read.role is Role.SAME_DAY]
            incomplete, delivery_id = any(b.incomplete for read in same_day for b in self._inputs.builds(read)), None
        sizes = built.rows_in, built.rows_dropped, built.seconds
        build = Build(0, work.day, work.standing.recipe, built.file, "", *sizes, incomplete, delivery_id)
        build = build._replace(timeline=built.timeline, details=json.dumps(details, default=str))
        return build, [self._lineage(read, work.day) for read in work.reads]

    def gate_days(self, builds: Sequence[Build]) -> list[GateSpec]:
        suite = self._table.suite
        history = self._history(builds) if suite.days_back else []
        items = []
        for build in builds:
            end = bisect_left(history, build.day, key=lambda facts: facts.day) if build.day else 0
            earlier = tuple(history[max(0, end - suite.days_back) : end])
            others = self._seen(self._inputs.checked_against(build.day))
            items.append(GateSpec(build.day, build.file, build.notes, others, earlier))
        return items

    def _history(self, newest: Sequence[Build]) -> list[DayFacts]:
        """Each day's last build, passed or not."""
        facts = self._planner.snapshot.tables[self._table.name]
        builds = {day: head.proof for day, head in facts.heads.items() if head.proof}
        builds |= {day: failure.build for day, failure in facts.failures.items() if failure.build}
        builds |= {build.day: build for build in newest}
        days = sorted(day for day in builds if day)
        first = min((bisect_left(days, build.day) for build in newest if build.day), default=0)
        return [_day_facts(builds[day]) for day in days[max(0, first - self._table.suite.days_back) :]]

    def _days_covered(self, work: Work, published: Build) -> int:
        """How many of the feed's days the published build covers, if only later ones have been added since."""
        [read] = work.reads
        builds, covered = self._inputs.builds(read), json.loads(published.details).get("days", 0)
        before = Fingerprint(work.standing.recipe.version, f"{read.table}={digest_of_days(builds[:covered])}", "")
        files = [file for file in (published.file, published.companion) if file]
        intact = covered < len(builds) and published.recipe == before
        return covered if intact and all(self._context.store.is_intact(file.key) for file in files) else 0

    def _builds_by_table(self, reads: Sequence[Read]) -> dict[str, list[Build]]:
        builds: dict[str, list[Build]] = {}
        for read in reads:
            builds.setdefault(read.table, []).extend(self._inputs.builds(read))
        return builds

    def _seen(self, reads: Sequence[Read]) -> tuple[Input, ...]:
        builds = self._builds_by_table(reads)
        return tuple(self._input(name, role, builds[name]) for name, role in {r.table: r.role for r in reads}.items())

    def _input(self, name: str, role: Role, builds: Sequence[Build]) -> Input:
        table = self._planner.pipeline.tables[name]
        if (name, role) in self._whole_inputs:
            return self._whole_inputs[name, role]
        pieces = tuple(Piece(build.day, build.file, int(build.incomplete)) for build in builds)
        columns = unite(build.file.columns for build in reversed(builds)) or self._columns_of_nothing(table)
        if table.dated and any(column.type == NULL_TYPE for column in columns):
            columns = self._typed_by_other_days(table, columns)
        seen = Input(name, table.dated, pieces, columns, builds[0].as_built() if builds and role in _SLICES else None)
        if not table.dated:
            self._whole_inputs[name, role] = seen
        return seen

    def _typed_by_other_days(self, table: Table, columns: Columns) -> Columns:
        """A Python model's column has no type on a day on which it has no value."""
        heads = self._planner.snapshot.tables[table.name].heads
        schemas = (head.proof.file.columns for day, head in heads.items() if day and head.proof)
        known = {column.name: column for column in unite(schemas)}
        return tuple(known.get(column.name, column) if column.type == NULL_TYPE else column for column in columns)

    def _columns_of_nothing(self, table: Table) -> Columns:
        """The columns that a skipped partition shows its readers."""
        if table.source or table.reads_itself:
            return table.declared_columns
        if table.name not in self._empty_columns:
            facts = self._planner.snapshot.tables[table.name]
            proofs = (head.proof for head in reversed(facts.heads.values()))
            example = next((proof for proof in proofs if proof and proof.recipe.version == facts.version), None)
            self._empty_columns[table.name] = example.file.columns if example else self._build_from_nothing(table)
        return self._empty_columns[table.name]

    def _build_from_nothing(self, table: Table) -> Columns:
        parents = [self._planner.pipeline.tables[name] for name in table.inputs]
        if table.inputs and role_of(table, parents[0]) is Role.OWN_ROWS:
            return self._columns_of_nothing(parents[0])
        inputs = tuple(Input(each.name, each.dated, (), self._columns_of_nothing(each)) for each in parents)
        day = self._planner.pipeline.start if table.dated else None
        [result] = executor.build(BuildJob(self._context, table, (BuildSpec(day, inputs=inputs),)))
        if isinstance(result, Failed):
            raise PartitaError(f"{table.shown_name} has no rows, and its columns cannot be told: {result.error}")
        return result.file.columns

    def _lineage(self, read: Read, day: Day) -> Lineage:
        builds = self._inputs.builds(read)
        return Lineage(
            table_name=read.table,
            role=read.role.name.lower(),
            first_day=builds[0].day if builds else None,
            last_day=builds[-1].day if builds else None,
            partitions=len(builds),
            absent=len(self._inputs.gaps(read)),
            rows=sum(build.file.rows for build in builds),
            digest=self._inputs.digest(read, day),
            input_build_id=builds[0].id if len(builds) == 1 else None,
        )


def _cut_otherwise(table: Table) -> PartitaError:
    assert table.source is not None
    command = "run" if table.source.is_watched else "backfill --start FIRST --end LAST"
    return PartitaError(
        "its kept rows were sorted into days under another `timezone`, `date_column` or `date_format`",
        f"A rebuild from them could lose rows. Read the source again with `partita {command}`.",
    )


def _day_facts(build: Build) -> DayFacts:
    assert build.day is not None
    delivered = build.notes.get("delivered_columns")
    return DayFacts(build.day, build.file.rows, build.file.columns, None if delivered is None else tuple(delivered))
