"""`explain`: where one partition's rows came from, and what has happened to it."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NotRequired, TypedDict

from partita.core.errors import UsageError
from partita.core.outcome import FailedEntry
from partita.core.partition import Entry, Partition, public_name
from partita.core.period import PartitionKey, Period, describe_periods, describe_range, key_text
from partita.core.period_keys import Key, find_period
from partita.core.snapshot import UNPUBLISHED, Head
from partita.inspect.causes import find_causes
from partita.inspect.lineage import LineageStage, Link, describe, trace
from partita.inspect.row_counts import Departure, find_departures
from partita.inspect.status import StatusRow, status_rows
from partita.pipeline.spec import Table
from partita.planning.picked import Picked
from partita.planning.scope import find_table
from partita.planning.source_planner import expected_path
from partita.planning.state import State
from partita.planning.status import PartitionState
from partita.registry.history import PastDecision, decisions_on, timestamp
from partita.registry.lineage import Archive
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace

_CHOICES_LISTED = 25


class PastBuild(TypedDict):
    build_id: int
    version: str
    run_id: str
    git_commit: str | None
    built_at: str
    rows_in: int
    rows_out: int
    sha256: str
    fate: str
    """`published`, `verified` (it gave the rows then published), `replaced`, `blocked`, `dry-run` or `unpublished`."""
    replaced_by: str | None
    """The run that took it out of readers' sight."""
    freed: bool


class RunFailure(FailedEntry):
    run_id: str


class Change(Entry):
    change: str
    code_diff: str


class Explanation(StatusRow):
    causes: list[Change]
    """The edits, files and upstream partitions for which it is out of date."""
    failure: RunFailure | None
    """Its own, or the one that it waits behind."""
    chain: list[LineageStage]
    """Of the published build, or else of the one that was blocked."""
    blocked: LineageStage | None
    """The build that `failure` is about, if a check stopped one."""
    departures: list[Departure]
    rows_outside: dict[str, dict[str, int]]
    """By source and period, the rows in its files that lie outside the pipeline's days."""
    builds: list[PastBuild]
    decisions: list[PastDecision]
    overview: NotRequired[list[StatusRow]]


def explain(workspace: Workspace, name: str, key: Key | None) -> Explanation:
    """With no key, a partitioned table is explained by its newest period, and row counts are compared on all."""
    table = workspace.pipeline.tables[find_table(workspace.pipeline, name)]
    period = find_period(key, workspace.pipeline.timezone, "DATE") if key else None
    if period and not table.is_partitioned:
        raise UsageError(f"{table.name} is an unpartitioned table", "Leave the period out.")
    state, archive = read_state(workspace), Archive(workspace.registry)
    rows = [row for row in status_rows(state) if row["table"] == table.name]
    partition = Partition(table.name, _choose_period(state, table, period))
    head = state.snapshot.tables[table.name].heads.get(partition.period, UNPUBLISHED)
    failure, blocked = _failure_behind(workspace, state, archive, partition)
    root = head.latest or (blocked.build if blocked and blocked.table == table.name else None)
    links = trace(archive, state.snapshot, table.name, root) if root else []
    overview = table.is_partitioned and period is None
    status = next(row for row in reversed(rows) if row["partition"] == partition.to_json()["partition"])
    explanation = Explanation(
        **status,  # type: ignore[typeddict-item]  # mypy wants the optional `overview` too
        causes=_changes_behind(workspace, state, partition),
        failure=failure,
        chain=list(describe(workspace, state, archive, links)),
        blocked=next(describe(workspace, state, archive, [blocked])) if blocked else None,
        departures=list(_departures(state, links, partition.period, overview)),
        rows_outside={
            source: {str(period): count for period, count in snapshot.scan.rows_outside.items()}
            for source, snapshot in state.snapshot.tables.items()
            if snapshot.scan.rows_outside and (source == table.name or any(link.table == source for link in links))
        },
        builds=list(_past_builds(workspace, archive, partition, head)),
        decisions=decisions_on(workspace.registry, workspace.branch_id, _concerned(state, partition, links, overview)),
    )
    if overview:
        explanation["overview"] = rows
    return explanation


def _choose_period(state: State, table: Table, period: PartitionKey) -> PartitionKey:
    statuses = state.statuses(table.name)
    if period in statuses:
        return period
    if not statuses:
        raise UsageError(f"{table.name} has no {table.grain}s yet", f"Its first {table.grain} is not over.")
    if period:
        return _one_overlapping(table, period, list(filter(None, statuses)))
    tried = [each for each, status in statuses.items() if status.published or status.failure]
    return (tried or list(statuses))[-1]


def _one_overlapping(table: Table, period: Period, periods: Sequence[Period]) -> Period:
    found = list(filter(period.overlaps, periods))
    if not found:
        remedy = f"Its {table.grain}s are {describe_range(periods)}."
        raise UsageError(f"{period} is not one of the {table.grain}s of {table.name}", remedy)
    if len(found) > 1:
        choice = ", ".join(map(str, found)) if len(found) <= _CHOICES_LISTED else describe_periods(found)
        cause = f"{period} covers {found[0].grain.describe(len(found))} of {table.name}"
        raise UsageError(cause, f"Name one of them: {choice}.")
    return found[0]


def _changes_behind(workspace: Workspace, state: State, partition: Partition) -> list[Change]:
    causes = find_causes(state, workspace.registry)[partition.table].get(partition.period, ())
    return [
        Change(table=each.table, partition=key_text(each.period), change=each.text, code_diff=each.code_diff)
        for each in causes
    ]


def _failure_behind(
    workspace: Workspace, state: State, archive: Archive, partition: Partition
) -> tuple[RunFailure | None, Link | None]:
    status = state.statuses(partition.table).get(partition.period)
    while status and status.state is PartitionState.WAITING and status.inputs.wait:
        partition = status.inputs.wait.partition
        status = state.statuses(partition.table).get(partition.period)
    name, period = public_name(partition.table), partition.to_json()["partition"]
    if status and (failure := status.failure):
        cause = RunFailure(
            table=name, partition=period, error=failure.error, stage=failure.stage, run_id=failure.run_id
        )
        build = failure.build
        return cause, build and Link(partition.table, build, archive.reads([build.id])[build.id], build)
    if error := state.table(name).scan.error:
        return RunFailure(table=name, partition=None, error=error, stage="fetch", run_id=""), None
    if status and status.inputs.is_undelivered and status.state is not PartitionState.SKIPPED:
        snapshot = state.snapshot.tables[name]
        path = expected_path(state.pipeline.tables[name], partition.period, state.pipeline.timezone)
        error = f"no delivery at {path}" if path else "no delivery"
        if snapshot.scan.deliveries is None and partition.period not in snapshot.deliveries.newest:
            error = "no run has asked its source for it yet"
        return RunFailure(table=name, partition=period, error=error, stage="delivery", run_id=""), None
    return None, None


def _departures(state: State, links: Sequence[Link], period: PartitionKey, all_periods: bool) -> Iterator[Departure]:
    """Upstream first. A period answers for its own rows and its window's, not for a history's whole feed."""
    windows = [
        read for link in links if link.build.period == period for read in link.reads if read.role == "earlier_days"
    ]
    starts = [each for each in (period, *(read.first_day for read in windows)) if each]
    for table, group in groupby(links, lambda link: link.table):
        some = list(group)
        snapshot = state.snapshot.tables.get(table)
        published = [head.latest for head in snapshot.heads.values() if head.latest] if snapshot else []
        builds = list({link.build.period: link.build for link in some}.values())
        if all_periods:
            builds = sorted(published, key=lambda build: build.period or ())
        elif period:
            span = Picked(min(starts, key=lambda each: each.first_mark), period)
            builds = [build for build in builds if build.period and build.period in span]
        # A partial period is short of rows for no fault.
        statuses = state.statuses(table) if table in state.pipeline.tables else {}
        partial = {key for key, status in statuses.items() if status.inputs.is_partial}
        builds, published = ([build for build in each if build.period not in partial] for each in (builds, published))
        yield from find_departures(table, builds, published, is_source=bool(some[0].build.delivery_id))


def _concerned(state: State, partition: Partition, links: Sequence[Link], all_periods: bool) -> set[Partition]:
    """A skipped input has no build in the chain, yet its decision is why rows are absent."""
    tables, pending = {link.table for link in links}, [partition.table]
    while pending:
        tables.add(name := pending.pop())
        pending += [each for each in state.pipeline.tables[name].inputs if each not in tables]
    known = [(name, period) for name in tables if name in state.pipeline.tables for period in state.statuses(name)]
    own = None if all_periods else partition.period
    concerned = {Partition(name, period) for name, period in known if own is None or (period and period.overlaps(own))}
    return concerned | {Partition(link.table, link.build.period) for link in links}


def _past_builds(workspace: Workspace, archive: Archive, partition: Partition, head: Head) -> Iterator[PastBuild]:
    """Newest first."""
    builds = {build.id: build for build in reversed(archive.builds_of(partition))}
    origins, checks = archive.origins(builds), workspace.registry.checks(builds)
    pointers = archive.log(partition.table).pointers[partition.period]
    replacers = {old.build_id: new.run_id for old, new in pairwise(pointers) if old.build_id != new.build_id}
    for build in builds.values():
        if build == head.build:
            fate = "published"
        elif build.id in replacers:
            fate = "replaced"
        elif any(pointer.proof_id == build.id for pointer in pointers):
            fate = "verified"
        elif any(result.blocks for result in checks.get(build.id, ())):
            fate = "blocked"
        else:
            fate = "dry-run" if origins[build.id].was_dry_run else "unpublished"
        yield PastBuild(
            build_id=build.id,
            version=build.version,
            run_id=build.run_id,
            git_commit=origins[build.id].git_commit,
            built_at=timestamp(origins[build.id].built_at),
            rows_in=build.rows_in,
            rows_out=build.file.rows,
            sha256=build.file.sha256,
            fate=fate,
            replaced_by=replacers[build.id] if fate == "replaced" else None,
            freed=origins[build.id].collected,
        )
