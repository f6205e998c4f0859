"""Fetching a source: keep what it delivers as raw, and record each new delivery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from partita.core.build import Failed, Fingerprint
from partita.core.changeset import Changeset
from partita.core.delivery import Delivery, Part, StoredDelivery
from partita.core.partition import Partition
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Failure, Stage, TableSnapshot
from partita.engine.context import Run
from partita.engine.cut_answers import without_cuts
from partita.engine.executor import LIGHT_WORK_PER_JOB, chunks
from partita.jobs import FetchJob
from partita.pipeline.spec import PipelineSpec, Table
from partita.pipeline.state_readers import state_readers
from partita.planning.deliveries import given_up, is_recorded
from partita.planning.state import State
from partita.storage.store import raw_key


def fetch_table(table: Table, state: State, run: Run, periods: Sequence[PartitionKey] = ()) -> Changeset:
    """Without `periods`, those that the run is due to fetch."""
    planner, snapshot = state.planner(table.name), state.table(table.name)
    may_add_periods = not (periods or run.scope.names_periods)
    if not (periods := periods or planner.to_fetch(run.scope)):
        return Changeset()
    fetched: dict[PartitionKey, Delivery] = {}
    stored: list[StoredDelivery] = []
    failures: dict[PartitionKey, Failure | None] = {}
    read_inputs = planner.input_reader({})
    if table.source and table.source.has_checksums:
        others = [key for key in planner.periods() if may_add_periods and run.scope.covers(table.name, key)]
        periods, chunks_of_results = _fetch_with_changed(table, snapshot, periods, others, run)
    else:
        chunks_of_results = run.executor.fetch(_jobs(table, snapshot, periods, run))
    for results in run.with_progress(f"fetch {table.name}", chunks_of_results, len(periods)):
        answers = [result for result in results if isinstance(result, Delivery)]
        for answer in answers:
            run.log.warnings.extend(f"{Partition(table.name, answer.period)}: {each}" for each in answer.warnings)
        deliveries = without_cuts(table, state, answers, may_add_periods, run)
        fetched |= {delivery.period: delivery for delivery in deliveries}
        stored += _record(table, state, deliveries, run)
        for result in results:
            if isinstance(result, Failed):
                fingerprint = Fingerprint(snapshot.version, read_inputs(result.period).delivery_digest)
                failures[result.period] = run.failure(table, fingerprint, Stage.FETCH, result.error)
            elif (failure := snapshot.failures.get(result.period)) and failure.stage is Stage.FETCH:
                failures[result.period] = None
    return Changeset.of(table.name, fetched=fetched, stored=tuple(stored), failures=failures)


def _fetch_with_changed(
    table: Table, snapshot: TableSnapshot, due: Sequence[PartitionKey], others: Sequence[PartitionKey], run: Run
) -> tuple[Sequence[PartitionKey], Iterator[Sequence[Delivery | Failed]]]:
    """The periods that are `due`, and those `others` whose checksum is not the one that they were read with."""
    newest, is_due = snapshot.deliveries.newest, set(due)
    assert table.source is not None
    compared = in_order(is_due | set(filter(table.source.spans, others)))
    job = FetchJob(run.workspace.context, table, run.workspace.pipeline.folder, tuple(compared))
    [results] = run.executor.fetch([replace(job, only_checksums=True)])
    if failed := next((each for each in results if isinstance(each, Failed)), None):
        return due, iter([[Failed(period, failed.error) for period in due]])
    changed = tuple(
        each
        for each in results
        if isinstance(each, Delivery)
        and (each.period in is_due or each.period not in newest or newest[each.period].cursor != each.cursor)
    )
    periods = tuple(each.period for each in changed)
    return periods, run.executor.fetch([replace(job, periods=periods, scanned=changed)])


def _jobs(table: Table, snapshot: TableSnapshot, periods: Sequence[PartitionKey], run: Run) -> list[FetchJob]:
    source, newest, scanned = table.source, snapshot.deliveries.newest, snapshot.scan.deliveries or {}
    assert source is not None
    is_only = len({*periods, *newest}) == 1
    job = FetchJob(run.workspace.context, table, run.workspace.pipeline.folder, (), is_only_period=is_only)
    if source.capture and newest:
        job = replace(job, previous=newest[in_order(newest)[-1]].as_delivery())
    if source.capture and source.cursor:
        job = _with_captures(job, snapshot, periods, run.workspace.pipeline)
    # A database is scanned once for all periods, and a file that holds many is copied once.
    has_own_files = source.is_watched and not source.date_column
    return [
        replace(
            job,
            periods=some,
            scanned=tuple(scanned[period] for period in some if period in scanned),
            earlier=_earlier_files(snapshot, some) if source.path else (),
        )
        for some in (chunks(periods, run.executor.workers, LIGHT_WORK_PER_JOB) if has_own_files else [(*periods,)])
    ]


def _with_captures(
    job: FetchJob, snapshot: TableSnapshot, periods: Sequence[PartitionKey], pipeline: PipelineSpec
) -> FetchJob:
    """With what a capture of changes is compared to."""
    table, newest = job.table, snapshot.deliveries.newest
    assert table.source and table.source.cursor
    lost = given_up(table.source, snapshot)
    found = (snapshot.published_delivery(key) if key in lost else newest[key] for key in in_order(newest))
    kept = [each for each in found if each]
    dated = (part for each in kept if each.settings.cut and each.period not in periods for part in each.parts)
    readers = (pipeline.tables[name] for name in sorted(pipeline.dependants([table.name])))
    return replace(
        job,
        captured=tuple(each.as_delivery() for each in kept),
        dated=tuple(part for part in dated if part.is_from_a_database),
        given_up=lost,
        start=max(pipeline.start, table.source.start or pipeline.start),
        keys=tuple(dict.fromkeys(each.model.key for each in readers if each.is_keyed)),
        readers=state_readers(pipeline, table.name, table.source.cursor),
    )


def _earlier_files(snapshot: TableSnapshot, periods: Sequence[PartitionKey]) -> tuple[Part, ...]:
    """Those of these periods, and of the newest delivery, which may serve other periods too."""
    newest = snapshot.deliveries.newest
    deliveries = [newest[period] for period in periods if period in newest]
    deliveries += [max(newest.values(), key=_id)] if newest else []
    return tuple({part.location: part for each in sorted(deliveries, key=_id) for part in each.parts}.values())


def _id(delivery: StoredDelivery) -> int:
    return delivery.id


def _record(table: Table, state: State, deliveries: Sequence[Delivery], run: Run) -> list[StoredDelivery]:
    newest, store, new = state.table(table.name).deliveries.newest, run.workspace.context.store, []
    for delivery in deliveries:
        early = delivery.period is not None and not state.calendar[table.name].is_over(delivery.period)
        known = newest.get(delivery.period)
        is_known = known is not None and known.early == early and is_recorded(table, delivery, known)
        if not (known and is_known and all(store.is_intact(raw_key(part.sha256)) for part in known.parts)):
            new.append((delivery, early))
    return run.writer.add_deliveries(table.name, table.fetch_settings, new, run.branch_id) if new else []
