"""Gets a build for each partition, by reusing an earlier one or running a job, and records it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from partita.core.build import Build, Failed
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.snapshot import Failure, Stage
from partita.engine.builder import Builder
from partita.engine.context import Run
from partita.engine.executor import threads_per_job
from partita.engine.reuse import reusable_builds
from partita.jobs import BuildJob, BuildSpec
from partita.pipeline.spec import Table
from partita.planning.reads import Read
from partita.planning.rollback import rejected_periods
from partita.planning.status import PartitionStatus
from partita.planning.work import Work
from partita.registry.writer import Lineage

_Statuses = Mapping[PartitionKey, PartitionStatus]
_SMALL_ROWS = 50_000


@dataclass
class BuildResults:
    builds: list[Build] = field(default_factory=list)
    failures: dict[PartitionKey, Failure] = field(default_factory=dict)
    reused: dict[PartitionKey, Build] = field(default_factory=dict)
    """The earlier builds whose files were taken."""


def build_partitions(builder: Builder, work: Sequence[Work], run: Run) -> BuildResults:
    results, statuses = BuildResults(), {each.period: each.status for each in work}
    for answer in attempt_builds(builder, statuses, results.reused, run) if work else ():
        record_builds(builder, answer, statuses, results, run)
    return results


def attempt_builds(
    builder: Builder, statuses: _Statuses, reused: dict[PartitionKey, Build], run: Run, may_reuse: bool = True
) -> Iterator[Sequence[Build | Failed]]:
    """A result for each partition, some at a time. Adds to `reused`, and writes nothing in the registry or the log."""
    table, incremental, specs = builder.table, not run.scope.request.full_refresh, list[BuildSpec]()

    def complete(result: Build | Failed) -> Build | Failed:
        status = statuses[result.period]
        if isinstance(result, Build):
            return builder.complete(result._replace(fingerprint=status.wanted, id=0), status)
        return result if result.damaged else replace(result, error=builder.explain(result.error, status))

    for period, status in statuses.items():
        try:
            _refuse_rejected_code(builder, run)
            specs.append(builder.spec(period, status, incremental))
        except PartitaError as error:
            yield [Failed(period, str(error))]
    if incremental and may_reuse:
        reused |= reusable_builds(table, {spec.period: statuses[spec.period] for spec in specs}, run)
        yield list(map(complete, reused.values()))
    specs = [spec for spec in specs if spec.period not in reused]
    if builder.obstacle:
        yield [Failed(spec.period, builder.obstacle) for spec in specs]
    elif specs:
        workers = 1 if _is_small(table, specs) else run.executor.workers
        chunks = builder.chunks(specs, workers)
        context = replace(builder.context, threads=threads_per_job(len(chunks), workers))
        answers = run.executor.build([BuildJob(context, table, chunk) for chunk in chunks])
        for answer in run.with_progress(f"{table.kind.step} {table.public_name}", answers, len(specs)):
            yield list(map(complete, answer))


def _is_small(table: Table, specs: Sequence[BuildSpec]) -> bool:
    """A second task, or thread, would cost more than it saves."""
    rows = (build.file.rows for spec in specs for seen in spec.inputs for build in seen.builds)
    return table.sql is not None and table.is_partitioned and sum(rows) <= _SMALL_ROWS


def record_builds(
    builder: Builder, answer: Sequence[Build | Failed], statuses: _Statuses, results: BuildResults, run: Run
) -> None:
    records = []
    for each in answer:
        status = statuses[each.period]
        if isinstance(each, Build):
            builder.report(each, run.log)
            records.append((each, [_lineage(read) for read in status.inputs.reads]))
        else:
            run.log.damaged.update(each.damaged)
            results.failures[each.period] = run.failure(builder.table, status.wanted, Stage.BUILD, each.error)
    if records:
        results.builds += run.writer.add_builds(builder.table.name, records)


def _refuse_rejected_code(builder: Builder, run: Run) -> None:
    table, snapshot = builder.table, builder.state.table(builder.table.name)
    # Undoing a rollback has just lifted the holds that rejected it.
    is_restored = run.scope.request.command is Command.ROLLBACK and not rejected_periods(snapshot)
    if snapshot.rejected_by and not (is_restored or run.scope.allows_rejected_code(table.name)):
        raise PartitaError(
            f"its code, {snapshot.version}, was rejected by the rollback {snapshot.rejected_by}",
            f"Revert or fix the code, or publish it after all with `partita reprocess --select {table.public_name}+`.",
        )


def _lineage(read: Read) -> Lineage:
    builds = read.builds
    return Lineage(
        table_name=read.table,
        role=read.dependency.role,
        first_day=builds[0].period if builds else None,
        last_day=builds[-1].period if builds else None,
        partitions=len(builds),
        absent=len(read.gaps),
        rows=sum(build.file.rows for build in builds),
        digest=read.digest,
        input_build_id=builds[0].id if len(builds) == 1 else None,
    )
