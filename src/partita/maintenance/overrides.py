"""`accept` and `skip`: a person's word on one partition, which the next run acts on."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Day, Partition
from partita.core.records import Delivery, Failed
from partita.engine.executor import Observer, fetch
from partita.jobs import FetchJob
from partita.maintenance.removed_tables import accept_removal
from partita.pipeline.spec import Table
from partita.planning.facts import Build, Override, OverrideKind
from partita.planning.overrides import acceptance
from partita.planning.planner import Planner
from partita.planning.selection import find_table
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason
from partita.workspace.workspace import Workspace, open_for_writing


def decide(
    decision: str,
    folder: Path,
    asked: Partition,
    reason: str,
    now: datetime | None = None,
    observer: Observer | None = None,
) -> str:
    """`decision` is `accept`, `skip` or `unskip`. Returns what was decided, for people."""
    judge = {"accept": _accept, "skip": _skip, "unskip": _unskip}[decision]
    if not reason.strip():
        raise UsageError("a decision needs its reason", 'Add --reason "why".')
    with open_for_writing(folder, f"a decision on {asked}", now, observer) as (workspace, writer):
        if (
            decision == "accept"
            and not asked.day
            and (removed := accept_removal(workspace, writer, asked.table, reason))
        ):
            return removed
        table = workspace.pipeline.tables[find_table(workspace.pipeline, asked.table)]
        if table.dated != (asked.day is not None):
            remedy = "Give the day too." if table.dated else "Leave the day out."
            raise UsageError(f"{table.name} is {'partitioned by day' if table.dated else 'a whole table'}", remedy)
        planner, partition = workspace.planner(), Partition(table.name, asked.day)
        if not (standing := planner.assess_all()[table.name].get(asked.day)):
            raise UsageError(f"{asked.day} is not one of the days of {table.name}", "`partita status` lists them.")
        made, message = judge(workspace, planner, partition, standing)
        if made.ruling is OverrideKind.ACCEPT_LOSS and (seen := planner.snapshot.tables[table.name].seen) is not None:
            # On record now, so that the files' return is a new delivery, which ends the decision.
            writer.add_deliveries(table.name, table.terms, [(_what_is_left(workspace, table, asked.day, seen), False)])
        writer.add_decision(partition, made, reason)
        return message


def _what_is_left(workspace: Workspace, table: Table, day: Day, seen: Mapping[Day, Delivery]) -> Delivery:
    job = FetchJob(workspace.context, table, workspace.pipeline.folder, (day,), (seen[day],) if day in seen else ())
    [left] = fetch(job)
    if isinstance(left, Failed):
        raise PartitaError(left.error)
    return left


def _accept(
    workspace: Workspace, planner: Planner, partition: Partition, standing: PartitionStatus
) -> tuple[Override, str]:
    failure = standing.failure
    if standing.sight.lost:
        present = planner.arrivals(planner.pipeline.tables[partition.table]).present(partition.day)
        message = f"Accepted the loss in {partition}. `partita run` publishes what is left."
        return Override(OverrideKind.ACCEPT_LOSS, present), message
    if blocked := failure.build if failure else _blocked_in_an_unpublished_run(workspace, partition, standing):
        again = "reprocess" if standing.need in (RebuildReason.CODE, RebuildReason.LOOKUP) or not failure else "run"
        message = f"Accepted {partition} despite its checks. `partita {again}` publishes it."
        suite = planner.pipeline.tables[partition.table].suite.digest
        results = workspace.registry.checks([blocked.id]).get(blocked.id, [])
        return Override(OverrideKind.ACCEPT_BUILD, acceptance(blocked, suite, results)), message
    if failure or standing.sight.undelivered:
        cause = failure.error.partition("\n")[0] if failure else "nothing was delivered"
        raise PartitaError(f"there are no rows to accept: {cause}", "Mend that, or use `partita skip`.", str(partition))
    remedy = "`partita status` shows which partitions have failed."
    raise PartitaError(f"it is {standing.state}, with no failed check or loss to accept", remedy, str(partition))


def _blocked_in_an_unpublished_run(
    workspace: Workspace, partition: Partition, standing: PartitionStatus
) -> Build | None:
    """A dry or atomic run builds on inputs that it then does not publish, so its failure is not today's state."""
    builds = workspace.registry.leftovers(partition.table, [partition.day]).values()
    newest = max((build for build in builds if build.recipe.version == standing.recipe.version), default=None)
    verdict = workspace.registry.checks([newest.id]).get(newest.id, []) if newest else []
    return newest if any(result.blocks for result in verdict) else None


def _skip(
    workspace: Workspace, planner: Planner, partition: Partition, standing: PartitionStatus
) -> tuple[Override, str]:
    if (
        standing.state in (PartitionState.CURRENT, PartitionState.UNCHECKED, PartitionState.STALE)
        and not standing.sight.lost
    ):
        remedy = "`skip` is for a day that has failed or is missing. `partita rollback` takes published rows back."
        raise PartitaError(f"it is published and {standing.state}", remedy, str(partition))
    kept = " Its published rows stay." if standing.published else ""
    return Override(OverrideKind.SKIP, standing.recipe.inputs), f"Skipped {partition} until its data changes.{kept}"


def _unskip(
    workspace: Workspace, planner: Planner, partition: Partition, standing: PartitionStatus
) -> tuple[Override, str]:
    if not planner.snapshot.tables[partition.table].has_skip(partition.day, standing.recipe):
        raise PartitaError("it has no skip to take back", "`partita history` lists the decisions.", str(partition))
    return Override(
        OverrideKind.UNSKIP, standing.recipe.inputs
    ), f"Took back the skip of {partition}. The next run tries it."
