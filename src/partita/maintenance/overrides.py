"""`accept` and `skip`: a person's decision on one partition, which the next run acts on."""

from datetime import datetime

from partita.core.build import Build, Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, UsageError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.partition import Partition
from partita.core.snapshot import Override, OverrideKind
from partita.engine.steps import fetch
from partita.jobs import FetchJob
from partita.maintenance.removed_tables import accept_removal
from partita.planning.overrides import accept_subject, is_skipped, skip_subject
from partita.planning.scope import find_table
from partita.planning.state import State
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState, PartitionStatus
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace, open_for_writing

Decided = tuple[Override, str]
"""The override to record, and what to tell the user."""


def decide(
    decision: str,
    location: Location,
    asked: Partition,
    reason: str,
    now: datetime | None = None,
    observer: Observer | None = None,
) -> str:
    """`decision` is `accept`, `skip` or `unskip`. Returns what was decided, for people."""
    make_override = {"accept": _accept, "skip": _skip, "unskip": _unskip}[decision]
    if not reason.strip():
        raise UsageError("a decision needs its reason", 'Add --reason "why".')
    if decision != "accept":
        location.require_main("skip")
    with open_for_writing(location, f"a decision on {asked}", now, observer) as (workspace, writer):
        may_be_removal = decision == "accept" and not asked.period and not location.branch
        if may_be_removal and (removed := accept_removal(workspace, writer, asked.table, reason)):
            return removed
        table = workspace.pipeline.tables[find_table(workspace.pipeline, asked.table)]
        if table.is_partitioned and not asked.period:
            raise UsageError(f"{table.name} is partitioned by day", "Give the day too.")
        if asked.period and not table.is_partitioned:
            raise UsageError(f"{table.name} is an unpartitioned table", "Leave the day out.")
        state, partition = read_state(workspace), Partition(table.name, asked.period)
        if not (status := state.statuses(table.name).get(asked.period)):
            raise UsageError(f"{asked.period} is not one of the days of {table.name}", "`partita status` lists them.")
        override, message = make_override(workspace, state, partition, status)
        if override.kind is OverrideKind.ACCEPT_LOSS and (left := _what_is_left(workspace, state, partition)):
            # Recorded now, so that the files' return is a new delivery, which ends the override.
            writer.add_deliveries(table.name, table.fetch_settings, [(left, False)])
        writer.add_override(partition, override, reason)
        return message


def _what_is_left(workspace: Workspace, state: State, partition: Partition) -> Delivery | None:
    name, period = partition
    if (scanned := state.table(name).scan.deliveries) is None:
        return None
    found = (scanned[period],) if period in scanned else ()
    [left] = fetch(FetchJob(workspace.context, state.pipeline.tables[name], state.pipeline.folder, (period,), found))
    if isinstance(left, Failed):
        raise PartitaError(left.error)
    return left


def _accept(workspace: Workspace, state: State, partition: Partition, status: PartitionStatus) -> Decided:
    failure = status.failure
    if status.inputs.has_vanished:
        workspace.location.require_main("accept")
        left = state.table(partition.table).delivered.get(partition.period)
        message = f"Accepted the loss in {partition}. `partita run` publishes what is left."
        return Override(OverrideKind.ACCEPT_LOSS, left.digest if left else ""), message
    if blocked := failure.build if failure else _blocked_in_an_unpublished_run(workspace, partition, status):
        command = "reprocess" if status.own_reason in LEFT_FOR_REPROCESS or not failure else "run"
        command = f"reprocess --branch {workspace.location.branch}" if workspace.location.branch else command
        suite = state.pipeline.tables[partition.table].suite.digest
        subject = accept_subject(blocked, suite, workspace.registry.checks([blocked.id]).get(blocked.id, []))
        message = f"Accepted {partition} despite its checks. `partita {command}` publishes it."
        return Override(OverrideKind.ACCEPT_BUILD, subject), message
    if failure or status.inputs.is_undelivered:
        cause = failure.error.partition("\n")[0] if failure else "nothing was delivered"
        raise PartitaError(f"there are no rows to accept: {cause}", "Fix that, or use `partita skip`.", str(partition))
    remedy = "`partita status` shows which partitions have failed."
    raise PartitaError(f"it is {status.state}, with no failed check or loss to accept", remedy, str(partition))


def _blocked_in_an_unpublished_run(workspace: Workspace, partition: Partition, status: PartitionStatus) -> Build | None:
    """A dry or atomic run builds on inputs that it then does not publish, so its failure is not today's state."""
    newest = workspace.registry.newest_unpublished(partition, status.wanted.version)
    verdict = workspace.registry.checks([newest.id]).get(newest.id, []) if newest else []
    return newest if any(result.blocks for result in verdict) else None


def _skip(workspace: Workspace, state: State, partition: Partition, status: PartitionStatus) -> Decided:
    is_sound = status.state in (PartitionState.CURRENT, PartitionState.UNCHECKED, PartitionState.STALE)
    if is_sound and not status.inputs.has_vanished:
        remedy = "`skip` is for a day that has failed or is missing. `partita rollback` takes published rows back."
        raise PartitaError(f"it is published and {status.state}", remedy, str(partition))
    kept = " Its published rows stay." if status.published else ""
    message = f"Skipped {partition} until its data changes.{kept}"
    return Override(OverrideKind.SKIP, skip_subject(status.wanted)), message


def _unskip(workspace: Workspace, state: State, partition: Partition, status: PartitionStatus) -> Decided:
    if not is_skipped(state.table(partition.table), partition.period, status.wanted):
        raise PartitaError("it has no skip to take back", "`partita history` lists the decisions.", str(partition))
    message = f"Took back the skip of {partition}. The next run tries it."
    return Override(OverrideKind.UNSKIP, skip_subject(status.wanted)), message
