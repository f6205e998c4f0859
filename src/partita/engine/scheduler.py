"""A run's work on one table: fetch, build, gate, and stage what passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from partita.core.errors import PartitaError
from partita.core.partition import Day, Partition
from partita.core.records import Built, CheckResult, Delivery, Failed, Part
from partita.core.request import Command
from partita.engine import gate
from partita.engine.assembling import LIGHT_CHUNK_DAYS, Assembler, chunks, site_for
from partita.engine.column_types import misfits
from partita.engine.executor import Executor, Observer
from partita.engine.ledger import Ledger
from partita.engine.moved_rows import torn_days
from partita.jobs import BuildJob, BuildSpec, FetchJob
from partita.pipeline.spec import Table
from partita.pipeline.versions import edited_settings
from partita.planning.asking import days_to_ask
from partita.planning.deliveries import is_on_record
from partita.planning.facts import NOTHING, Build, Failure, Fingerprint, Head, Stage, StoredDelivery
from partita.planning.planner import Action, Planner, Work
from partita.registry.writer import Writer
from partita.storage.store import raw_key
from partita.workspace.workspace import Workspace

T = TypeVar("T")
_DAYS_OF_SHARED_FILES = 366


@dataclass(frozen=True)
class RunContext:
    run_id: str
    workspace: Workspace
    writer: Writer
    planner: Planner
    ledger: Ledger
    observer: Observer
    damaged: dict[str, bool] = field(default_factory=dict)
    """The keys of the damaged files that it has met, and whether a repair has been tried."""


class TableWork:
    def __init__(self, run: RunContext, table: Table) -> None:
        self._run, self._table, self._planner = run, table, run.planner
        self._facts, self._context = run.planner.snapshot.tables[table.name], run.workspace.context
        self._passed: dict[Day, Build] = {}
        self._worked_on: set[Day] = set()

    def carry_out(self, steps: Executor) -> None:
        """Leaves the table assessed as it will be published."""
        if days := days_to_ask(self._planner, self._table):
            self._fetch(days, steps)
        self.build(steps)

    def build(self, steps: Executor) -> None:
        batches = self._planner.batches(self._table)
        if first := next(batches, None):
            if self._table.reads_itself:
                name = f"transform {self._table.name} from {first[0].day}"
                steps.chain(name, lambda inner: self._work_through(chain([first], batches), inner))
            else:
                self._work_through(chain([first], batches), steps)
            self._refuse_torn_days()
            self._refuse_misfits()
            self._withdraw_other_shape()
            self._planner.reassess(self._table, self._worked_on)

    def _fetch(self, days: list[Day], steps: Executor) -> None:
        table, facts = self._table, self._facts
        assert table.source is not None
        seen = facts.seen or {}
        newest = max(facts.newest, key=str, default=None)
        previous = facts.newest[newest].as_delivery(newest) if table.source.capture and facts.newest else None
        captured = tuple(kept.parts for kept in facts.newest.values()) if table.source.cursor else ()
        is_edited = bool(previous and edited_settings(facts.newest[newest].query, table.terms.query))
        # A database is scanned once for all days, and a file that holds many is copied once.
        has_daily_files = table.source.is_watched and not table.source.date_column
        parts = chunks(days, steps.workers, LIGHT_CHUNK_DAYS) if has_daily_files else [(*days,)]
        folder = self._planner.pipeline.folder
        whole = FetchJob(self._context, table, folder, (), previous=previous, captured=captured, is_edited=is_edited)
        jobs = [replace(whole, days=part, seen=tuple(seen[day] for day in part if day in seen)) for part in parts]
        if table.source.path:
            jobs = [replace(job, earlier=self._earlier_files(job.days)) for job in jobs]
        for results in self._counted(f"fetch {table.name}", steps.fetch(jobs), len(days)):
            self._record_deliveries([result for result in results if isinstance(result, Delivery)])
            arrivals = self._planner.arrivals(table)
            for result in results:
                if isinstance(result, Failed):
                    recipe = Fingerprint(facts.version, arrivals.look(result.day).dated, "")
                    self._fail(result.day, recipe, Stage.FETCH, result.error)
                elif (failure := facts.failures.get(result.day)) and failure.stage is Stage.FETCH:
                    self._clear_failure(result.day)

    def _earlier_files(self, days: Sequence[Day]) -> tuple[Part, ...]:
        """Those of these days, and the newest, which may serve other days too."""
        newest = self._facts.newest
        deliveries = [newest[day] for day in days if day in newest]
        deliveries += [max(newest.values(), key=lambda kept: kept.id)] if newest else []
        return tuple({part.location: part for kept in sorted(deliveries) for part in kept.parts}.values())

    def _record_deliveries(self, deliveries: Sequence[Delivery]) -> None:
        table, facts, news = self._table, self._facts, []
        for delivery in deliveries:
            if facts.seen is not None:
                facts.seen[delivery.day] = delivery
            early = delivery.day is not None and delivery.day > self._planner.scope.last_complete_day
            kept = facts.newest.get(delivery.day)
            if not (kept and kept.early == early and is_on_record(table, delivery, kept) and self._has_raw(kept)):
                news.append((delivery, early))
        if news:
            added = self._run.writer.add_deliveries(table.name, table.terms, news)
            for (delivery, _), kept in zip(news, added, strict=True):
                facts.add_delivery(delivery.day, kept)

    def _has_raw(self, kept: StoredDelivery) -> bool:
        return all(self._context.store.is_intact(raw_key(part.sha256)) for part in kept.parts)

    def _work_through(self, batches: Iterator[list[Work]], steps: Executor) -> None:
        assembler = Assembler(self._planner, self._table, self._context)
        for batch in batches:
            self._worked_on.update(work.day for work in batch)
            todo = [work for work in batch if not self._is_unfetched(work.day)]
            builds = self._build([work for work in todo if work.action is Action.BUILD], assembler, steps)
            for work in todo:
                if work.action is Action.CHECK and work.standing.published:
                    builds.append(work.standing.published)
                elif work.action is Action.WITHDRAW:
                    self._planner.stage(self._table.name, work.day, NOTHING)
                    self._clear_failure(work.day)
            if builds:
                self._gate(sorted(builds, key=lambda build: str(build.day)), assembler, steps)

    def _is_unfetched(self, day: Day) -> bool:
        failure = self._run.ledger.tries.get(Partition(self._table.name, day))
        return failure is not None and failure.stage is Stage.FETCH

    def _build(self, todo: list[Work], assembler: Assembler, steps: Executor) -> list[Build]:
        if not todo:
            return []
        table, writer, by_day = self._table, self._run.writer, {work.day: work for work in todo}
        writer.add_version(table.name, self._facts.version, table.digest, table.definition)
        items = self._build_days(todo, assembler)
        shares_files = table.source is not None and table.source.date_column and not table.source.database
        parts = chunks(items, 1, _DAYS_OF_SHARED_FILES) if shares_files else chunks(items, steps.workers)
        jobs = [BuildJob(site_for(self._context, len(parts), steps.workers), table, part) for part in parts]
        builds: list[Build] = []
        step = f"{'extract' if table.source else 'transform'} {table.shown_name}"
        for results in self._counted(step, steps.build(jobs), len(items)):
            made = [result for result in results if isinstance(result, Built)]
            builds += writer.add_builds(table.name, [assembler.record(by_day[each.day], each) for each in made])
            for result in results:
                if isinstance(result, Failed):
                    self._fail_step(result, by_day[result.day].standing.recipe)
                else:
                    self._tell_of(result)
        return builds

    def _build_days(self, todo: list[Work], assembler: Assembler) -> list[BuildSpec]:
        leftovers = self._run.workspace.registry.leftovers(self._table.name, (work.day for work in todo))
        incremental, items = not self._planner.scope.request.full_refresh, []
        for work in todo:
            try:
                self._refuse_rejected_code()
                leftover = leftovers.get((work.day, work.standing.recipe)) if incremental else None
                items.append(assembler.build_day(work, leftover, incremental))
            except PartitaError as error:
                self._fail(work.day, work.standing.recipe, Stage.BUILD, str(error))
        return items

    def _refuse_rejected_code(self) -> None:
        if self._facts.rejected_by and not self._planner.scope.lets_in_rejected_code(self._table.name):
            name = self._table.shown_name
            raise PartitaError(
                f"its code, {self._facts.version}, was rejected by the rollback {self._facts.rejected_by}",
                f"Revert or fix the code, or publish it after all with `partita reprocess --select {name}+`.",
            )

    def _tell_of(self, built: Built) -> None:
        ledger, partition = self._run.ledger, Partition(self._table.shown_name, built.day)
        ledger.warnings += built.notes.get("warnings", ())
        if self._table.source and built.rows_dropped:
            command = f"partita explain {partition.table} {partition.day or ''}".strip()
            counts = f"{built.rows_dropped:,} of {built.rows_in:,}"
            ledger.warnings.append(f"{partition}: {counts} rows were set aside. `{command}` shows them.")
        if "changes_applied" in built.notes:
            applied, skipped = built.notes["changes_applied"], built.notes.get("changes_skipped", 0)
            ledger.notes.append(f"{partition}: {applied:,} changes applied, {skipped:,} skipped")

    def _gate(self, builds: list[Build], assembler: Assembler, steps: Executor) -> None:
        by_day, known = {build.day: build for build in builds}, self._known_verdicts(builds)
        self._settle([(by_day[day], verdict) for day, verdict in known.items()])
        rest = [build for build in builds if build.day not in known]
        judged = gate.validate_builds(self._table, rest, assembler, self._context, steps) if rest else iter(())
        for results in self._counted(f"gate {self._table.shown_name}", judged, len(rest)):
            self._settle([(by_day[each.day], each.results) for each in results if not isinstance(each, Failed)])
            for result in results:
                if isinstance(result, Failed):
                    self._fail_step(result, by_day[result.day].recipe)

    def _known_verdicts(self, builds: list[Build]) -> dict[Day, list[CheckResult]]:
        """The same file under the same suite gets the same verdict, unless a check looks beyond the file."""
        suite, proofs = self._table.suite, {}
        request = self._planner.scope.request
        afresh = request.full_refresh or request.command is Command.CHECK
        if suite.checks and not (suite.tables or suite.days_back or afresh):
            for build in builds:
                head = self._facts.heads.get(build.day)
                if head and head.proof and head.proof.file == build.file and head.suite == suite.digest:
                    proofs[head.proof.id] = build.day
        return {proofs[id_]: results for id_, results in self._run.workspace.registry.checks(proofs).items()}

    def _settle(self, verdicts: Sequence[tuple[Build, Sequence[CheckResult]]]) -> None:
        table = self._table
        results = {build.id: gate.complete(table, build, verdict) for build, verdict in verdicts}
        if any(results.values()):
            self._run.writer.add_verdicts(table.suite.digest, results)
        for build, _ in verdicts:
            partition = Partition(table.name, build.day)
            head = self._facts.heads.get(build.day, NOTHING)
            error = gate.weigh(partition, build, results[build.id], self._facts, self._run.ledger)
            if head.proof == build:
                # Judged again. One that no longer passes is left unchecked, so that every run comes back to it.
                self._planner.stage(table.name, build.day, head._replace(suite="" if error else table.suite.digest))
            elif not error:
                writer = head.build if head.build and head.build.file == build.file else build
                self._planner.stage(table.name, build.day, Head(writer, build, table.suite.digest))
                self._passed[build.day] = build
                self._facts.damaged.discard(build.day)
            if error:
                self._fail(build.day, build.recipe, Stage.GATE, error, build)
            elif head.proof != build or self._last_failure_was_of(build):
                self._clear_failure(build.day)

    def _last_failure_was_of(self, build: Build) -> bool:
        failure = self._facts.failures.get(build.day)
        return failure is not None and failure.recipe == build.recipe and failure.stage is not Stage.FETCH

    def _refuse_torn_days(self) -> None:
        if self._table.source:
            before = self._planner.standings[self._table.name]
            for day, error in torn_days(self._table, self._facts, before, self._passed, self._context).items():
                self._planner.unstage(self._table.name, day)
                self._fail(day, self._passed.pop(day).recipe, Stage.BUILD, error)

    def _refuse_misfits(self) -> None:
        before = self._planner.replaced[self._table.name]
        for day, error in misfits(self._table, self._facts, self._passed, before).items():
            self._planner.unstage(self._table.name, day)
            self._fail(day, self._passed[day].recipe, Stage.BUILD, error)

    def _withdraw_other_shape(self) -> None:
        """A table that was whole and is now dated, or the reverse, must not serve both."""
        published = self._facts.published_days()
        others = [day for day in published if (day is not None) != self._table.dated]
        for day in others if len(others) < len(published) else ():
            self._planner.stage(self._table.name, day, NOTHING)

    def _fail_step(self, result: Failed, recipe: Fingerprint) -> None:
        for key in result.damaged:
            self._run.damaged.setdefault(key, False)
        self._fail(result.day, recipe, Stage.BUILD, result.error)

    def _fail(self, day: Day, recipe: Fingerprint, stage: Stage, error: str, build: Build | None = None) -> None:
        command, suite = self._planner.scope.request.command, self._table.suite.digest
        failure = Failure(recipe, stage, error, command, self._run.run_id, suite, build)
        self._facts.failures[day] = self._run.ledger.tries[Partition(self._table.name, day)] = failure

    def _clear_failure(self, day: Day) -> None:
        if self._facts.failures.pop(day, None):
            self._run.ledger.tries[Partition(self._table.name, day)] = None

    def _counted(self, step: str, chunks_of_results: Iterator[Sequence[T]], total: int) -> Iterator[Sequence[T]]:
        done = 0
        if total:
            self._run.observer.progress(step, done, total)
        for results in chunks_of_results:
            yield results
            done += len(results)
            self._run.observer.progress(step, done, total)
