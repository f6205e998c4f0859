"""`explain`: where one partition's rows came from, and what has happened to it."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from typing import NotRequired, TypedDict

from partita.core.errors import UsageError
from partita.core.partition import Day, Partition
from partita.core.request import FailedEntry
from partita.inspect import status
from partita.inspect.lineage import Link, Stage, describe, trace
from partita.inspect.row_counts import Departure, find_departures
from partita.inspect.status import StatusRow
from partita.pipeline.spec import HIDDEN_SUFFIX, Table
from partita.planning.facts import NOTHING, Head
from partita.planning.planner import Planner
from partita.planning.selection import find_table
from partita.planning.status import PartitionState
from partita.registry.history import PastDecision, decisions_on, timestamp
from partita.registry.lineage import Archive
from partita.reports.text import grouped
from partita.workspace.workspace import Workspace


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


class Cause(FailedEntry):
    run_id: str


class Explanation(StatusRow):
    failure: Cause | None
    """Its own, or the one that it waits behind."""
    chain: list[Stage]
    """Of the published build, or else of the one that was blocked."""
    blocked: Stage | None
    """The build that `failure` is about, if a check stopped one."""
    departures: list[Departure]
    rows_outside: dict[str, dict[str, int]]
    """By source and day, the rows in its files that lie outside the pipeline's days."""
    builds: list[PastBuild]
    decisions: list[PastDecision]
    overview: NotRequired[list[StatusRow]]


def explain(workspace: Workspace, name: str, day: date | None) -> Explanation:
    """With no day, a dated table is explained by its newest, and row counts are compared on all its days."""
    table = workspace.pipeline.tables[find_table(workspace.pipeline, name)]
    if day and not table.dated:
        raise UsageError(f"{table.name} is a whole table", "Leave the day out.")
    planner, archive = workspace.planner(), Archive(workspace.registry)
    rows = [row for row in status.status(workspace, planner) if row["table"] == table.name]
    partition = Partition(table.name, _choose_day(planner, table, day))
    head = planner.snapshot.tables[table.name].heads.get(partition.day, NOTHING)
    failure, blocked = _failure_behind(workspace, planner, archive, partition)
    root = head.proof or (blocked.build if blocked and blocked.table == table.name else None)
    links = trace(archive, planner.snapshot, table.name, root) if root else []
    overview = table.dated and day is None
    standing = next(row for row in reversed(rows) if row["partition"] == partition.to_json()["partition"])
    explanation = Explanation(
        **standing,  # type: ignore[typeddict-item]  # mypy wants the optional `overview` too
        failure=failure,
        chain=list(describe(workspace, planner, archive, links)),
        blocked=next(describe(workspace, planner, archive, [blocked])) if blocked else None,
        departures=list(_departures(planner, links, partition.day, overview)),
        rows_outside={
            source: {str(day): count for day, count in days.items()}
            for source, days in workspace.rows_outside.items()
            if source == table.name or any(link.table == source for link in links)
        },
        builds=list(_past_builds(workspace, archive, partition, head)),
        decisions=decisions_on(workspace.registry, _concerned(planner, partition, links, overview)),
    )
    if overview:
        explanation["overview"] = rows
    return explanation


def _choose_day(planner: Planner, table: Table, day: Day) -> Day:
    standings = planner.standings[table.name]
    if day in standings:
        return day
    if not standings:
        raise UsageError(f"{table.name} has no days yet", "The pipeline's first day is not over.")
    if day:
        remedy = f"Its days are {Partition.span(list(standings))}."
        raise UsageError(f"{day} is not one of the days of {table.name}", remedy)
    tried = [each for each, standing in standings.items() if standing.published or standing.failure]
    return (tried or list(standings))[-1]


def _failure_behind(
    workspace: Workspace, planner: Planner, archive: Archive, partition: Partition
) -> tuple[Cause | None, Link | None]:
    standing = planner.standings[partition.table].get(partition.day)
    while standing and standing.state is PartitionState.WAITING and standing.sight.waits_for:
        partition = standing.sight.waits_for
        standing = planner.standings[partition.table].get(partition.day)
    name, day = partition.table.removesuffix(HIDDEN_SUFFIX), partition.to_json()["partition"]
    if standing and (failure := standing.failure):
        cause = Cause(table=name, partition=day, error=failure.error, stage=failure.stage, run_id=failure.run_id)
        build = failure.build
        return cause, build and Link(partition.table, build, archive.reads([build.id])[build.id])
    if error := workspace.scan_errors.get(name):
        return Cause(table=name, partition=None, error=error, stage="fetch", run_id=""), None
    if standing and standing.sight.undelivered and standing.state is not PartitionState.SKIPPED:
        source, facts = planner.pipeline.tables[name].source, planner.snapshot.tables[name]
        error = f"no delivery at {source.path}" if source and source.path else "no delivery"
        if facts.seen is None and partition.day not in facts.newest:
            error = "no run has asked its source for it yet"
        return Cause(table=name, partition=day, error=error, stage="delivery", run_id=""), None
    return None, None


def _departures(planner: Planner, links: Sequence[Link], day: Day, all_days: bool) -> Iterator[Departure]:
    """Upstream first. A day answers for its own rows and its window's, not for a history's whole feed."""
    windows = [read for link in links if link.build.day == day for read in link.reads if read.role == "earlier_days"]
    first = min((read.first_day for read in windows if read.first_day), default=day)
    for table, some in grouped(links, lambda link: link.table).items():
        facts = planner.snapshot.tables.get(table)
        published = [head.proof for head in facts.heads.values() if head.proof] if facts else []
        builds = list({link.build.day: link.build for link in some}.values())
        if all_days:
            builds = sorted(published, key=lambda build: str(build.day))
        elif day and first:
            builds = [build for build in builds if build.day and first <= build.day <= day]
        yield from find_departures(table, builds, published, is_source=bool(some[0].build.delivery_id))


def _concerned(planner: Planner, partition: Partition, links: Sequence[Link], all_days: bool) -> set[Partition]:
    """A skipped input has no build in the chain, yet its decision is why rows are absent."""
    tables, pending = {link.table for link in links}, [partition.table]
    while pending:
        tables.add(name := pending.pop())
        pending += [each for each in planner.pipeline.tables[name].inputs if each not in tables]
    known = [(name, day) for name in tables for day in planner.standings.get(name, ())]
    concerned = {Partition(*key) for key in known if all_days or partition.day is None or key[1] == partition.day}
    return concerned | {Partition(link.table, link.build.day) for link in links}


def _past_builds(workspace: Workspace, archive: Archive, partition: Partition, head: Head) -> Iterator[PastBuild]:
    """Newest first."""
    builds = {build.id: build for build in reversed(archive.builds_of(partition))}
    origins, checks = archive.origins(builds), workspace.registry.checks(builds)
    pointers = archive.log(partition.table).pointers[partition.day]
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
            version=build.recipe.version,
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
