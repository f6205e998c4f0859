"""`accept` and `skip`: a person's decision on a partition or a range of them, which the next run acts on."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from partita.core.build import Build, Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, UsageError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.partition import Partition, public_name
from partita.core.period import Period, describe_periods
from partita.core.period_keys import Key, find_period
from partita.core.snapshot import Override, OverrideKind
from partita.engine.steps import fetch
from partita.jobs import FetchJob
from partita.maintenance.removed_tables import accept_removal
from partita.pipeline.spec import Table
from partita.planning.overrides import accept_subject, is_left_out, is_skipped, skip_subject
from partita.planning.picked import Picked
from partita.planning.scope import find_table
from partita.planning.state import State
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState, PartitionStatus
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace, open_for_writing


class Asked(NamedTuple):
    table: str
    key: Key | None = None
    start: Key | None = None
    end: Key | None = None


class Decision(NamedTuple):
    partition: Partition
    """With no period for a range."""
    message: str
    periods: tuple[Period, ...] = ()
    """Those of a range that it was made on."""


Decided = tuple[Override, str]
"""The override to record, and what to tell the user, with {} in place of the partitions."""
_UNSKIPPED = "Took back the skip of {}. The next run tries it."


class _DoesNotApplyError(PartitaError):
    """A range passes over such a partition."""


class _Rule(NamedTuple):
    make: Callable[[Workspace, State, Partition, PartitionStatus], Decided]
    need: str
    """What a partition of a range must have or be."""
    is_candidate: Callable[[PartitionStatus], bool] = lambda status: True


def decide(
    decision: str,
    location: Location,
    asked: Asked,
    reason: str,
    now: datetime | None = None,
    observer: Observer | None = None,
) -> Decision:
    """`decision` is `accept`, `skip` or `unskip`. A range is recorded in one transaction."""
    if not reason.strip():
        raise UsageError("a decision needs its reason", 'Add --reason "why".')
    if asked.key and (asked.start or asked.end):
        raise UsageError("DATE cannot be combined with --start or --end", "Give DATE alone, or a range.")
    if decision != "accept":
        location.require_main("skip")
    with open_for_writing(location, f"a decision on {asked.table}", now, observer) as (workspace, writer):
        picked = _picked(asked, workspace.pipeline.timezone)
        may_be_removal = decision == "accept" and not picked and not location.branch
        if may_be_removal and (removed := accept_removal(workspace, writer, asked.table, reason)):
            return Decision(Partition(asked.table, None), removed)
        table = workspace.pipeline.tables[find_table(workspace.pipeline, asked.table)]
        state, rule = read_state(workspace), _RULES[decision]
        if picked and table.is_keyed and not table.grain and decision != "accept":
            feed, rule = workspace.pipeline.tables[table.inputs[0]], _FEED_RULES[decision]
            fed = _statuses_in(picked, feed, state, asked)
            statuses = {Partition(table.name, period): status for (_, period), status in fed.items()}
        else:
            feed, statuses = table, _statuses_in(picked, table, state, asked)
        is_range = bool(asked.start or asked.end or (picked and _covers_several(picked.first, feed)))
        if is_range:
            decided = _decide_range(rule, workspace, state, statuses)
        else:
            decided = {each: rule.make(workspace, state, each, status) for each, status in statuses.items()}
        losses = [each for each, (override, _) in decided.items() if override.kind is OverrideKind.ACCEPT_LOSS]
        remains = [(left, False) for each in losses if (left := _what_is_left(workspace, state, each))]
        with writer.transaction():
            if remains:
                # Recorded now, so that the files' return is a new delivery, which ends the override.
                writer.add_deliveries(table.name, table.fetch_settings, remains)
            for partition, (override, _) in decided.items():
                writer.add_override(partition, override, reason, workspace.branch_id)
        if is_range:
            periods = tuple(each.period for each in decided if each.period)
            return Decision(Partition(table.name, None), _range_message(table.name, decided), periods)
        [(partition, (_, message))] = decided.items()
        return Decision(partition, message.replace("{}", str(partition), 1))


def _picked(asked: Asked, zone: str) -> Picked | None:
    if asked.key:
        period = find_period(asked.key, zone, "DATE")
        return Picked(period, period)
    if not (asked.start or asked.end):
        return None
    first = find_period(asked.start or date.min, zone, "--start")
    last = find_period(asked.end or date.max, zone, "--end")
    if last.last_mark < first.first_mark:
        raise UsageError(f"the end, {last}, is before the start, {first}", "Give the earlier period as --start.")
    return Picked(first, last)


def _covers_several(period: Period, table: Table) -> bool:
    grain = table.grain
    assert grain
    return grain.is_finer_than(period.grain) or grain.first_day(period.first_day) != grain.first_day(period.last_day)


def _statuses_in(picked: Picked | None, table: Table, state: State, asked: Asked) -> dict[Partition, PartitionStatus]:
    if table.grain and not picked:
        raise UsageError(f"{table.name} is partitioned by {table.grain}", f"Give the {table.grain} too, or a range.")
    if picked and not table.grain:
        raise UsageError(f"{table.name} is an unpartitioned table", "Leave the period out.")
    statuses = {
        Partition(table.name, period): status
        for period, status in state.statuses(table.name).items()
        if picked is None or (period and period in picked)
    }
    if not statuses:
        what = f"{asked.key} is not one" if asked.key else "that range has none"
        raise UsageError(f"{what} of the {table.grain}s of {table.name}", "`partita status` lists them.")
    return statuses


def _decide_range(
    rule: _Rule, workspace: Workspace, state: State, statuses: dict[Partition, PartitionStatus]
) -> dict[Partition, Decided]:
    decided = {}
    for partition, status in statuses.items():
        if rule.is_candidate(status):
            with suppress(_DoesNotApplyError):
                decided[partition] = rule.make(workspace, state, partition, status)
    decided = {each: made for each, made in decided.items() if not _is_accepted_already(state, each, made[0])}
    if not decided:
        periods = describe_periods(each.period for each in statuses if each.period)
        partitions = f"{next(iter(statuses)).table} {periods}"
        remedy = "`partita status` shows their states, and `partita history` the decisions."
        raise PartitaError(f"none of these partitions {rule.need}", remedy, partitions)
    return decided


def _is_accepted_already(state: State, partition: Partition, override: Override) -> bool:
    is_accept = override.kind is OverrideKind.ACCEPT_BUILD
    return is_accept and state.table(partition.table).has_override(partition.period, *override)


def _range_message(table: str, decided: dict[Partition, Decided]) -> str:
    alike: dict[str, list[Period]] = {}
    for (_, period), (_, message) in decided.items():
        assert period
        alike.setdefault(message, []).append(period)
    return "\n".join(
        message.replace("{}", f"{table} {describe_periods(some, 12)} ({some[0].grain.describe(len(some))})", 1)
        for message, some in alike.items()
    )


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
        message = "Accepted the loss in {}. `partita run` publishes what is left."
        if status.state is PartitionState.CLOSED:
            message = "Accepted the loss in {}, which is closed. It waits for `publish --restate-closed`, or `reopen`."
        return Override(OverrideKind.ACCEPT_LOSS, left.digest if left else ""), message
    if blocked := failure.build if failure else _blocked_in_an_unpublished_run(workspace, partition, status):
        is_rebuild = status.own_reason in LEFT_FOR_REPROCESS and blocked != status.published
        command = "reprocess" if is_rebuild or not failure else "run"
        command = f"reprocess --branch {workspace.location.branch}" if workspace.location.branch else command
        suite = state.planner(partition.table).suite_digest(partition.period, status.inputs)
        subject = accept_subject(blocked, suite, workspace.registry.checks([blocked.id]).get(blocked.id, []))
        message = f"Accepted {{}} despite its checks. `partita {command}` publishes it."
        return Override(OverrideKind.ACCEPT_BUILD, subject), message
    if failure or status.inputs.is_undelivered:
        cause = failure.error.partition("\n")[0] if failure else "nothing was delivered"
        raise _DoesNotApplyError(
            f"there are no rows to accept: {cause}", "Fix that, or use `partita skip`.", str(partition)
        )
    remedy = "`partita status` shows which partitions have failed."
    raise _DoesNotApplyError(f"it is {status.state}, with no failed check or loss to accept", remedy, str(partition))


def _blocked_in_an_unpublished_run(workspace: Workspace, partition: Partition, status: PartitionStatus) -> Build | None:
    """A dry or atomic run builds on inputs that it then does not publish, so its failure is not today's state."""
    newest = workspace.registry.newest_unpublished(partition, status.wanted.version)
    verdict = workspace.registry.checks([newest.id]).get(newest.id, []) if newest else []
    return newest if any(result.blocks for result in verdict) else None


def _skip(workspace: Workspace, state: State, partition: Partition, status: PartitionStatus) -> Decided:
    is_sound = status.state in (
        PartitionState.CURRENT,
        PartitionState.PARTIAL,
        PartitionState.UNCHECKED,
        PartitionState.STALE,
    )
    if is_sound and not status.inputs.has_vanished:
        remedy = "`skip` is for what has failed or is missing. `partita rollback` takes published rows back."
        for name, reader in state.pipeline.tables.items():
            is_fed = reader.is_keyed and partition.table in reader.inputs and public_name(name) == name
            if is_fed and partition.period and state.statuses(name)[None].failure:
                command = f"partita skip {Partition(name, partition.period).arguments} --reason ..."
                remedy = f"If {name} fails on these rows, `{command}` builds it without them."
        raise _DoesNotApplyError(f"it is published and {status.state}", remedy, str(partition))
    kept = " Its published rows stay." if status.published else ""
    message = f"Skipped {{}} until its data changes.{kept}"
    return Override(OverrideKind.SKIP, skip_subject(status.wanted)), message


def _unskip(workspace: Workspace, state: State, partition: Partition, status: PartitionStatus) -> Decided:
    if not is_skipped(state.table(partition.table), partition.period, status.wanted):
        raise _no_skip(partition)
    return Override(OverrideKind.UNSKIP, skip_subject(status.wanted)), _UNSKIPPED


def _leave_out(workspace: Workspace, state: State, partition: Partition, fed: PartitionStatus) -> Decided:
    """`partition` is a keyed table with a period of its feed, which may be sound in itself and past correcting."""
    [feed] = state.pipeline.tables[partition.table].inputs
    if not state.statuses(partition.table)[None].failure:
        raise PartitaError("it has not failed", "`skip` is for what has failed or is missing.", partition.table)
    if not fed.published:
        remedy = f"`partita skip {Partition(feed, partition.period).arguments} --reason ...` gives up on them."
        raise _DoesNotApplyError(f"{feed} has published no rows then", remedy, str(partition))
    message = f"Skipped {{}}: it is built without those rows of {feed}, which stay published, until they change."
    return Override(OverrideKind.SKIP, skip_subject(fed.published.fingerprint)), message


def _take_in(workspace: Workspace, state: State, partition: Partition, fed: PartitionStatus) -> Decided:
    if not (fed.published and is_left_out(state.table(partition.table), fed.published)):
        raise _no_skip(partition)
    return Override(OverrideKind.UNSKIP, skip_subject(fed.published.fingerprint)), _UNSKIPPED


def _no_skip(partition: Partition) -> PartitaError:
    return _DoesNotApplyError("it has no skip to take back", "`partita history` lists the decisions.", str(partition))


def _is_lost_cause(status: PartitionStatus) -> bool:
    """Unlike one named partition, a range never gives up on rows that the next run would build, or that are not due."""
    if status.state in (PartitionState.SKIPPED, PartitionState.CLOSED):
        return False
    is_absent = status.state is PartitionState.MISSING and status.inputs.is_undelivered
    is_withdrawn = status.state is PartitionState.HELD and not (status.published or status.inputs.reads)
    return status.state is PartitionState.FAILED or is_absent or is_withdrawn or status.inputs.has_vanished


_RULES = {
    "accept": _Rule(
        _accept,
        "has a failed check or a loss to accept",
        lambda status: status.has_frozen_failure or status.state not in (PartitionState.SKIPPED, PartitionState.CLOSED),
    ),
    "skip": _Rule(_skip, "has failed or lacks its delivery", _is_lost_cause),
    "unskip": _Rule(_unskip, "has a skip to take back"),
}
_FEED_RULES = {"skip": _Rule(_leave_out, "has published rows"), "unskip": _Rule(_take_in, "has a skip to take back")}
