"""Gets a build for each partition, by reusing an earlier one or running a job, and records it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from partita.core.build import Build, Failed
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.snapshot import Failure, Stage
from partita.engine.builder import Builder
from partita.engine.context import Run
from partita.engine.executor import threads_per_job
from partita.engine.reuse import reusable_builds
from partita.jobs import BuildJob, BuildSpec
from partita.planning.reads import Read
from partita.planning.status import PartitionStatus
from partita.planning.work import Work
from partita.registry.writer import Lineage


@dataclass
class BuildResults:
    builds: list[Build] = field(default_factory=list)
    failures: dict[PartitionKey, Failure] = field(default_factory=dict)
    reused: dict[PartitionKey, Build] = field(default_factory=dict)
    """The earlier builds whose files were taken."""


def build_partitions(builder: Builder, work: Sequence[Work], run: Run) -> BuildResults:
    table, results = builder.table, BuildResults()
    if not work:
        return results
    statuses = {each.period: each.status for each in work}
    incremental, specs = not run.scope.request.full_refresh, list[BuildSpec]()
    for period, status in statuses.items():
        try:
            _refuse_rejected_code(builder, run)
            specs.append(builder.spec(period, status, incremental))
        except PartitaError as error:
            results.failures[period] = run.failure(table, status.wanted, Stage.BUILD, str(error))
    if incremental:
        results.reused = reusable_builds(table, {spec.period: statuses[spec.period] for spec in specs}, run)
        results.builds += _record(builder, list(results.reused.values()), statuses, run)
    specs = [spec for spec in specs if spec.period not in results.reused]
    while builder.obstacle and specs:
        period = specs.pop(0).period
        results.failures[period] = run.failure(table, statuses[period].wanted, Stage.BUILD, builder.obstacle)
    chunks = builder.chunks(specs, run.executor.workers)
    context = replace(builder.context, threads=threads_per_job(len(chunks), run.executor.workers))
    answers = run.executor.build([BuildJob(context, table, chunk) for chunk in chunks]) if chunks else iter(())
    for answer in run.with_progress(f"{table.kind.step} {table.public_name}", answers, len(specs)):
        results.builds += _record(builder, [each for each in answer if isinstance(each, Build)], statuses, run)
        for failed in (each for each in answer if isinstance(each, Failed)):
            status = statuses[failed.period]
            run.log.damaged.update(failed.damaged)
            cause = failed.error if failed.damaged else builder.explain(failed.error, status)
            results.failures[failed.period] = run.failure(table, status.wanted, Stage.BUILD, cause)
    return results


def _refuse_rejected_code(builder: Builder, run: Run) -> None:
    table, snapshot = builder.table, builder.state.table(builder.table.name)
    if snapshot.rejected_by and not run.scope.allows_rejected_code(table.name):
        raise PartitaError(
            f"its code, {snapshot.version}, was rejected by the rollback {snapshot.rejected_by}",
            f"Revert or fix the code, or publish it after all with `partita reprocess --select {table.public_name}+`.",
        )


def _record(
    builder: Builder, builds: Sequence[Build], statuses: Mapping[PartitionKey, PartitionStatus], run: Run
) -> list[Build]:
    records = []
    for build in builds:
        status = statuses[build.period]
        build = builder.complete(build._replace(fingerprint=status.wanted), status)
        builder.report(build, run.log)
        records.append((build, [_lineage(read) for read in status.inputs.reads]))
    return run.writer.add_builds(builder.table.name, records) if records else []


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
