"""Which partitions a request builds, checks or withdraws."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.schema import TYPE_CLASH
from partita.pipeline.spec import Table
from partita.planning.closed import is_closed_move
from partita.planning.overrides import is_skipped
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState, PartitionStatus, RebuildReason


class Action(StrEnum):
    FETCH = "fetch"
    """Only a forecast lists this. A run fetches before it plans."""
    BUILD = "build"
    CHECK = "check"
    WITHDRAW = "withdraw"


class Work(NamedTuple):
    period: PartitionKey
    action: Action
    status: PartitionStatus


def plan_table(table: Table, state: State, scope: Scope, after: PartitionKey = None) -> list[Work]:
    """The work that can be done on a table now, oldest first.

    For a model that reads itself this is one partition at most. Apply its result, and ask again `after` it.
    """
    work = _all_work(table, state, scope, after)
    return list(islice(work, 1) if state.planner(table.name).is_sequential else work)


def _all_work(table: Table, state: State, scope: Scope, after: PartitionKey) -> Iterator[Work]:
    for period, status in state.walk(table.name) if scope.may_work_on(table.name) else ():
        is_ahead = after is None or (period is not None and period > after)
        if is_ahead and (action := _action(table.name, period, status, state, scope)):
            yield Work(period, action, status)


def _action(table: str, period: PartitionKey, status: PartitionStatus, state: State, scope: Scope) -> Action | None:
    request = scope.request
    if request.command is Command.CHECK:
        return Action.CHECK if status.published and scope.covers(table, period) else None
    if scope.damaged and (table, period) in scope.damaged and status.can_be_reproduced:
        return Action.BUILD
    if scope.superseded and (table, period) in scope.superseded:
        return None
    if request.command is Command.ROLLBACK and _has_lost_an_input(Partition(table, period), status, state, scope):
        return Action.WITHDRAW
    refresh = request.full_refresh and status.published and scope.covers(table, period)
    if scope.reviewed and (head := scope.reviewed.get(Partition(table, period))) and head.latest and status.published:
        # A full refresh on the branch may have given other rows from the same code and inputs.
        refresh = refresh or (head.latest.fingerprint == status.wanted and head.latest.file != status.published.file)
    if not status.is_ready or not (status.own_reason or refresh):
        is_frozen = status.state in (PartitionState.CLOSED, PartitionState.HELD)
        return Action.CHECK if is_frozen and _is_failure_due(table, period, status, state, scope) else None
    follows = (
        _follows_a_change(period, status, state)
        or _may_hold_moved_rows(table, status, state, scope)
        or _lacks_later_changes(table, period, status, state, scope)
    )
    if not (follows or _is_requested(table, period, status, state, scope)):
        return Action.CHECK if _is_test_due(table, period, status, state, scope) else None
    if status.inputs.has_no_data:
        return Action.WITHDRAW
    return Action.CHECK if status.own_reason is RebuildReason.UNCHECKED and not refresh else Action.BUILD


def _is_test_due(table: str, period: PartitionKey, status: PartitionStatus, state: State, scope: Scope) -> bool:
    planner = state.planner(table)
    if _is_failure_due(table, period, status, state, scope):
        return True
    if not planner.is_tested_though_stale(status.own_reason) or status.state is PartitionState.HELD:
        return False
    return scope.covers(table, period) and not planner.is_checked(period, status.inputs)


def _is_failure_due(table: str, period: PartitionKey, status: PartitionStatus, state: State, scope: Scope) -> bool:
    """Only in a run or backfill: rows that `reprocess` cannot replace must not hold back every atomic one."""
    if not (scope.reads_sources and state.planner(table).keeps_failing_rows(period, status.own_reason)):
        return False
    return scope.covers(table, period) and not is_skipped(state.table(table), period, status.wanted)


def _is_requested(table: str, period: PartitionKey, status: PartitionStatus, state: State, scope: Scope) -> bool:
    if not scope.covers(table, period):
        return False
    if scope.reviewed and (table, period) in scope.reviewed:
        return True
    is_held = status.state is PartitionState.HELD
    is_reprocess = scope.request.command in (Command.REPROCESS, Command.PUBLISH)
    if scope.retry:
        failure = status.failure
        failed_here = failure is not None and (failure.run_id, failure.fingerprint) == (
            scope.retry.run_id,
            status.wanted,
        )
        is_new = status.own_reason is RebuildReason.MISSING or (
            scope.reads_sources and status.own_reason not in LEFT_FOR_REPROCESS
        )
        return not is_held and status.own_reason is not None and (failed_here or is_new)
    if is_held and status.has_other_delivery and state.pipeline.tables[table].source:
        return scope.allows_rejected_delivery(table, period)
    if scope.overrides_hold(period):
        return True
    if scope.request.command is Command.ROLLBACK:
        # A hold on the folder's code does not keep the rows of another rejected version.
        is_held_for_code = (
            status.own_reason is RebuildReason.CODE and state.table(table).head(period).hold != status.wanted
        )
        return not is_held or is_held_for_code
    if is_held:
        return False
    if scope.is_branch and status.failure and is_closed_move(status.failure):
        return True
    return (
        not _failed_on_its_data(status) or _waits_for_old_periods(table, status, state)
        if is_reprocess
        else period is None or status.own_reason not in LEFT_FOR_REPROCESS
    )


def _follows_a_change(period: PartitionKey, status: PartitionStatus, state: State) -> bool:
    """Whether this run has changed what the partition reads. Old periods do not follow a lookup."""
    reads = status.inputs.reads
    if status.state is PartitionState.HELD or status.own_reason is RebuildReason.UNCHECKED:
        return False
    if period and status.own_reason is RebuildReason.UPSTREAM:
        reads = [read for read in reads if not read.dependency.is_lookup]
    elif period:
        reads = [read for read in reads if read.dependency.is_own_period and status.own_reason is RebuildReason.MISSING]
    return any(state.has_changed(read.table, read.triggers) for read in reads)


def _has_lost_an_input(partition: Partition, status: PartitionStatus, state: State, scope: Scope) -> bool:
    """Whether it waits for rows that it has taken in and this run has withdrawn, so that no rebuild takes them out."""
    if not (status.published and status.state is PartitionState.WAITING):
        return False
    if status.published.id == scope.earlier_builds.get(partition):
        return False
    built_from = dict(status.published.fingerprint.inputs + status.published.fingerprint.lookups)
    changed = (read for read in status.inputs.reads if built_from.get(read.dependency.name, read.digest) != read.digest)
    return any(read.waits and read.gaps and state.has_changed(read.table, read.gaps) for read in changed)


def _may_hold_moved_rows(table: str, status: PartitionStatus, state: State, scope: Scope) -> bool:
    """An earlier `--select` has left it behind its input. Beside the periods picked now, a row could count twice."""
    is_behind = status.state is PartitionState.STALE and status.own_reason is RebuildReason.UPSTREAM
    picks_periods = scope.picked is not None and scope.limited_to is None and scope.retry is None
    return is_behind and picks_periods and table in scope.tables and table in state.pipeline.readers_of_moving_rows


def _lacks_later_changes(table: str, period: PartitionKey, status: PartitionStatus, state: State, scope: Scope) -> bool:
    """Whether this rollback has restored a model's partition, whose hold a later run's changes to its inputs end."""
    head = state.changes.table(table).heads.get(period) if scope.request.command is Command.ROLLBACK else None
    if not (head and head.hold and status.inputs.reads) or status.state is PartitionState.HELD:
        return False
    follows_lookup = period is None and status.own_reason is RebuildReason.LOOKUP
    return follows_lookup or status.own_reason in (RebuildReason.UPSTREAM, RebuildReason.MISSING)


def _waits_for_old_periods(table: str, status: PartitionStatus, state: State) -> bool:
    """Whether it failed as its types do not unite with those of periods which `reprocess` rebuilds."""
    if not (status.failure and TYPE_CLASH in status.failure.error):
        return False
    return bool(state.planner(table).built_with - {(status.wanted.version, status.wanted.lookups)})


def _failed_on_its_data(status: PartitionStatus) -> bool:
    """A bad delivery that a run has already reported must not block every atomic `reprocess`."""
    if status.failure is None or status.failure.command == Command.REPROCESS:
        return False
    built_from = status.published.fingerprint if status.published else status.wanted
    return (built_from.version, built_from.lookups) == (status.wanted.version, status.wanted.lookups)
