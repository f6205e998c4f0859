"""Gets a verdict for each build, and makes a head of each that passes."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from partita.core.build import Build, Failed
from partita.core.changeset import TableChanges
from partita.core.checks import UNABLE, WITH_REPLACED, CheckResult, Verdict, VerdictKey
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period, in_order
from partita.core.request import Command
from partita.core.snapshot import Failure, Head, Stage, TableSnapshot
from partita.engine.builder import Builder
from partita.engine.context import Run
from partita.engine.executor import LIGHT_WORK_PER_JOB, chunks, threads_per_job
from partita.engine.inputs import InputResolver
from partita.engine.log import RunLog
from partita.engine.row_places import with_places
from partita.jobs import GateJob, GateSpec, ReplacedRows
from partita.pipeline.spec import Suite, Table
from partita.planning.overrides import is_accepted
from partita.planning.state import State

_Digests = Mapping[PartitionKey, str]
"""For each partition, the digest under which its verdict is filed."""


def gate_builds(
    builder: Builder,
    snapshot: TableSnapshot,
    builds: Sequence[Build],
    suites: _Digests,
    reused: Mapping[PartitionKey, Build],
    run: Run,
) -> TableChanges:
    """`builds` holds new builds, and published ones that are to be checked again."""
    by_period = {build.period: build for build in builds}
    found = find_verdicts(builder, snapshot, [by_period[each] for each in in_order(by_period)], suites, reused, run)
    return apply_verdicts(builder, snapshot, builds, suites, found, run)


def passes(builder: Builder, snapshot: TableSnapshot, build: Build, suite: str, verdict: Verdict | Failed) -> bool:
    if isinstance(verdict, Failed):
        return False
    return not _blocking(snapshot, build, suite, [*verdict.results, *builder.built_in_checks([build])[build.period]])


def apply_verdicts(
    builder: Builder,
    snapshot: TableSnapshot,
    builds: Sequence[Build],
    suites: _Digests,
    found: Iterable[Sequence[Verdict | Failed]],
    run: Run,
) -> TableChanges:
    table, by_period = builder.table, {build.period: build for build in builds}
    heads: dict[PartitionKey, Head] = {}
    failures: dict[PartitionKey, Failure | None] = {}
    built_in = builder.built_in_checks(builds)
    for verdicts in found:
        results = {
            each.period: [*each.results, *built_in[each.period]] for each in verdicts if isinstance(each, Verdict)
        }
        results = with_places(table, snapshot, by_period, results, run)
        # The data tests file the whole verdict.
        for suite in {
            suites[key] for key in results if results[key] and not builder.state.pipeline.is_tested_whole(table)
        }:
            run.writer.add_verdicts(suite, {by_period[key].id: results[key] for key in results if suites[key] == suite})
        for verdict in verdicts:
            period, build, head = verdict.period, by_period[verdict.period], snapshot.head(verdict.period)
            if isinstance(verdict, Failed):
                run.log.damaged.update(verdict.damaged)
                failures[period] = run.failure(table, build.fingerprint, Stage.BUILD, verdict.error)
                continue
            partition = Partition(table.name, period)
            error = blocking_error(partition, build, suites[period], results[period], snapshot, run.log)
            if head.latest == build:
                # One that no longer passes is left unchecked, so that every run comes back to it.
                heads[period] = head._replace(suite="" if error else suites[period])
            elif not error:
                heads[period] = head.succeeded_by(build, suites[period])
            if error:
                blocked = run.failure(table, build.fingerprint, Stage.GATE, error, build)
                failures[period] = blocked._replace(suite=suites[period])
            elif (failure := snapshot.failures.get(period)) and (head.latest != build or _is_about(failure, build)):
                failures[period] = None
    return TableChanges(heads, failures)


def _is_about(failure: Failure, build: Build) -> bool:
    return failure.fingerprint == build.fingerprint and failure.stage is not Stage.FETCH


def find_verdicts(
    builder: Builder,
    snapshot: TableSnapshot,
    builds: Sequence[Build],
    suites: _Digests,
    reused: Mapping[PartitionKey, Build],
    run: Run,
) -> Iterator[Sequence[Verdict | Failed]]:
    """The suite's verdicts, a chunk at a time."""
    table, executor = builder.table, run.executor
    if not table.suite.checks:
        yield [Verdict(build.period, ()) for build in builds]
        return
    # An upsert can return to its published rows by way of others.
    plain = [build for build in builds if not replaced_rows(table, build, snapshot.head(None), builder.state)]
    known = _known_verdicts(table.suite, snapshot, plain, suites, reused, run) if plain else {}
    yield list(known.values())
    if rest := [build for build in builds if build.period not in known]:
        parts = chunks(_specs(builder, snapshot, rest, suites), executor.workers, LIGHT_WORK_PER_JOB)
        context = replace(builder.context, threads=threads_per_job(len(parts), executor.workers))
        answers = executor.gate([GateJob(context, table, part) for part in parts])
        yield from run.with_progress(f"gate {table.public_name}", answers, len(rest))


def replaced_rows(table: Table, build: Build, head: Head, state: State) -> ReplacedRows | None:
    """For an upsert that some model reads as it stood, unless today's suite has passed this history."""
    if not (build.keyed and build.keyed.history and state.pipeline.shows_replaced_rows(table)):
        return None
    passed = VerdictKey.parse(head.suite)
    has_passed = passed.suite == table.suite.digest and passed.others.endswith(WITH_REPLACED)
    earlier = head.latest.keyed.history if has_passed and head.latest and head.latest.keyed else None
    return None if build.keyed.history == earlier else ReplacedRows(build.keyed.history, earlier)


def _known_verdicts(
    suite: Suite,
    snapshot: TableSnapshot,
    builds: Sequence[Build],
    suites: _Digests,
    reused: Mapping[PartitionKey, Build],
    run: Run,
) -> dict[PartitionKey, Verdict]:
    """The same file under the same suite gets the same verdict, unless a check looks beyond the file."""
    request = run.scope.request
    if suite.tables or suite.periods_back or request.full_refresh or request.command is Command.CHECK:
        return {}
    published, earlier = {}, {build.id: period for period, build in reused.items()}
    for build in builds:
        head = snapshot.head(build.period)
        if head.latest and head.latest.file == build.file and head.suite == suites[build.period]:
            published[head.latest.id] = build.period
        elif run.scope.reviewed and head.latest == build:
            earlier[build.id] = build.period
    periods = earlier | published
    return {
        periods[id_]: Verdict(periods[id_], tuple(results[: len(suite.checks)]))
        for digest in {suites[period] for period in periods.values()}
        for id_, results in run.workspace.registry.checks(periods, digest).items()
        # A check that blocked may have been unable to run, so it is tried again.
        if suites[periods[id_]] == digest and (id_ in published or not any(each.blocks for each in results))
    }


def _specs(builder: Builder, snapshot: TableSnapshot, builds: Sequence[Build], suites: _Digests) -> list[GateSpec]:
    count = builder.table.suite.periods_back
    # Each partition's last build, passed or not, with the digest of its verdict.
    published = snapshot.published() if count else {}
    tried = {period: (build, snapshot.head(period).suite) for period, build in published.items()}
    tried |= {period: (each.build, each.suite) for period, each in snapshot.failures.items() if each.build}
    tried |= {build.period: (build, suites[build.period]) for build in builds}
    periods = sorted(filter(builder.table.has_period, filter(None, tried)))
    whole = [period for period in periods if not VerdictKey.parse(tried[period][1]).is_short]

    def before(period: PartitionKey, among: list[Period], most: int) -> tuple[Build, ...]:
        end = bisect_left(among, period) if period else 0
        return tuple(tried[each][0] for each in among[max(0, end - most) : end])

    read_others = builder.state.planner(builder.table.name).check_reader()
    inputs = InputResolver(builder.state, builder.context)
    return [
        GateSpec(
            build,
            inputs.resolve(read_others(build.period)),
            earlier=before(build.period, whole, count),
            previous=next(iter(before(build.period, periods, min(count, 1))), None),
            is_short=VerdictKey.parse(suites[build.period]).is_short,
            replaced=replaced_rows(builder.table, build, snapshot.head(None), builder.state),
        )
        for build in builds
    ]


def _blocking(snapshot: TableSnapshot, build: Build, suite: str, results: Sequence[CheckResult]) -> list[CheckResult]:
    return [result for result in results if result.blocks and not is_accepted(snapshot, build, suite, result)]


def blocking_error(
    partition: Partition, build: Build, suite: str, results: list[CheckResult], snapshot: TableSnapshot, log: RunLog
) -> str:
    """Why the build is blocked, or nothing if it may pass."""
    if results:
        log.verdicts[partition] = results
    else:
        log.verdicts.pop(partition, None)
    blocking = _blocking(snapshot, build, suite, results)
    for result in results:
        if not result.passed and result not in blocking:
            log.warnings.append(f"{partition}: {result}{' (accepted)' if result.blocks else ''}")
    if all(result.observed.startswith(UNABLE) for result in blocking):
        remedy = f"Make the suite or the data test fit {partition.table}, and run again."
    else:
        remedy = (
            f"Correct it and run again, let it through with `partita accept {partition.arguments} --reason ...`, "
            f"or give up on it with `partita skip {partition.arguments} --reason ...`.\n"
            "  `partita query --blocked` reads the blocked rows."
        )
    return "\n".join([*map(str, blocking), f"  {remedy}"]) if blocking else ""
