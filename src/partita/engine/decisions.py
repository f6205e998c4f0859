"""`accept` and `skip`: a person's word on one partition, which the next run acts on."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from partita.engine.removing import accept_removal
from partita.engine.steps import Observer, fetch
from partita.engine.workspace import Workspace, open_for_writing
from partita.errors import PartitaError, UsageError
from partita.jobs import FetchJob
from partita.partition import Day, Partition
from partita.pipeline.values import Table
from partita.planning.facts import Build, Decision, Ruling
from partita.planning.overrides import acceptance
from partita.planning.planner import Planner
from partita.planning.scope import find_table
from partita.planning.standing import Need, Standing, State
from partita.records import Delivery, Failed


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
        if made.ruling is Ruling.ACCEPT_LOSS and (seen := planner.snapshot.tables[table.name].seen) is not None:
            # On record now, so that the files' return is a new delivery, which ends the decision.
            writer.add_deliveries(table.name, table.terms, [(_what_is_left(workspace, table, asked.day, seen), False)])
        writer.add_decision(partition, made, reason)
        return message


def _what_is_left(workspace: Workspace, table: Table, day: Day, seen: Mapping[Day, Delivery]) -> Delivery:
    job = FetchJob(workspace.site, table, workspace.pipeline.folder, (day,), (seen[day],) if day in seen else ())
    [left] = fetch(job)
    if isinstance(left, Failed):
        raise PartitaError(left.error)
    return left


def _accept(workspace: Workspace, planner: Planner, partition: Partition, standing: Standing) -> tuple[Decision, str]:
    failure = standing.failure
    if standing.sight.lost:
        present = planner.arrivals(planner.pipeline.tables[partition.table]).present(partition.day)
        message = f"Accepted the loss in {partition}. `partita run` publishes what is left."
        return Decision(Ruling.ACCEPT_LOSS, present), message
    if blocked := failure.build if failure else _blocked_in_an_unpublished_run(workspace, partition, standing):
        again = "reprocess" if standing.need in (Need.CODE, Need.LOOKUP) or not failure else "run"
        message = f"Accepted {partition} despite its checks. `partita {again}` publishes it."
        suite = planner.pipeline.tables[partition.table].suite.digest
        results = workspace.registry.checks([blocked.id]).get(blocked.id, [])
        return Decision(Ruling.ACCEPT_BUILD, acceptance(blocked, suite, results)), message
    if failure or standing.sight.undelivered:
        cause = failure.error.partition("\n")[0] if failure else "nothing was delivered"
        raise PartitaError(f"there are no rows to accept: {cause}", "Mend that, or use `partita skip`.", str(partition))
    remedy = "`partita status` shows which partitions have failed."
    raise PartitaError(f"it is {standing.state}, with no failed check or loss to accept", remedy, str(partition))


def _blocked_in_an_unpublished_run(workspace: Workspace, partition: Partition, standing: Standing) -> Build | None:
    """A dry or atomic run builds on inputs that it then does not publish, so its failure is not today's state."""
    builds = workspace.registry.leftovers(partition.table, [partition.day]).values()
    newest = max((build for build in builds if build.recipe.version == standing.recipe.version), default=None)
    verdict = workspace.registry.checks([newest.id]).get(newest.id, []) if newest else []
    return newest if any(result.blocks for result in verdict) else None


def _skip(workspace: Workspace, planner: Planner, partition: Partition, standing: Standing) -> tuple[Decision, str]:
    if standing.state in (State.CURRENT, State.UNCHECKED, State.STALE) and not standing.sight.lost:
        remedy = "`skip` is for a day that has failed or is missing. `partita rollback` takes published rows back."
        raise PartitaError(f"it is published and {standing.state}", remedy, str(partition))
    kept = " Its published rows stay." if standing.published else ""
    return Decision(Ruling.SKIP, standing.recipe.inputs), f"Skipped {partition} until its data changes.{kept}"


def _unskip(workspace: Workspace, planner: Planner, partition: Partition, standing: Standing) -> tuple[Decision, str]:
    if not planner.snapshot.tables[partition.table].has_skip(partition.day, standing.recipe):
        raise PartitaError("it has no skip to take back", "`partita history` lists the decisions.", str(partition))
    return Decision(Ruling.UNSKIP, standing.recipe.inputs), f"Took back the skip of {partition}. The next run tries it."
