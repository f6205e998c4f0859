"""`close` and `reopen`: freezing the periods whose books are closed."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from partita.core.errors import PartitaError, UsageError
from partita.core.grain import Grain
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import ClosureResult
from partita.core.partition import Partition, describe_all
from partita.core.period import Period
from partita.core.period_keys import Key, find_period
from partita.core.request import Command, Request
from partita.pipeline.spec import PipelineSpec
from partita.planning.scope import scope_of, selector_terms
from partita.planning.state import State
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason
from partita.planning.usual_files import describe_absent_files
from partita.registry.closures import Closure
from partita.workspace.catalog import read_catalog
from partita.workspace.code import CodeChooser
from partita.workspace.state import read_state
from partita.workspace.targets import renew_marks, require_targets
from partita.workspace.workspace import Workspace, open_for_writing

_WAITING_CHANGES = {
    RebuildReason.SOURCE: "without a correction that the source has delivered",
    RebuildReason.CODE: "with the rows of older code",
    RebuildReason.LOOKUP: "with rows that were built from an older lookup table",
}


def close(
    location: Location,
    key: Key,
    reason: str,
    select: Sequence[str] = (),
    now: datetime | None = None,
    observer: Observer | None = None,
) -> ClosureResult:
    """A table is closed with all that it reads, so that they go on agreeing."""
    _check(location, "close", reason)
    with open_for_writing(location, "close", now, observer) as (workspace, writer):
        state, tables = _selection(workspace, [f"+{term.removeprefix('+')}" for term in selector_terms(select)])
        through = _edge_day(key, workspace.pipeline.timezone, -1, "--through")
        if through > state.calendar.last_complete_day:
            raise UsageError(f"{key} is not over", f"Close through {state.calendar.last_complete_day} at the latest.")
        due = {
            Partition(name, period): status
            for name in tables
            for period, status in state.statuses(name).items()
            if period and period.last_day <= through
        }
        # Their readers would go on without them for good.
        if absent := [partition for partition, status in due.items() if not (status.published or status.is_empty)]:
            remedy = "Nothing was closed. Build them, or give up on them with `partita skip`."
            raise PartitaError(f"these have nothing published: {describe_all(absent)}", remedy)
        if partial := [each for each, status in due.items() if _is_partial(each.table, status, state.pipeline)]:
            remedy = (
                "Nothing was closed. Run again once they have all their data, or give up on that with `partita skip`."
            )
            raise PartitaError(f"these are partial: {describe_all(partial)}", remedy)
        if behind := [partition for partition, status in due.items() if _is_left_behind(status)]:
            remedy = "Nothing was closed. `partita run` rebuilds them. Correct, `accept` or `skip` any that fail."
            raise PartitaError(f"these are behind what they read: {describe_all(behind)}", remedy)
        # No run would check them again, and their failure would leave `status`.
        if doubtful := [partition for partition, status in due.items() if _is_unproven(status)]:
            remedy = "Nothing was closed. `partita run` checks them. Correct or `partita accept` any that fail."
            raise PartitaError(f"these have not passed their checks: {describe_all(doubtful)}", remedy)
        warnings = [*_shut_out(_with_files(workspace, state, tables), due), *_without_usual_files(state, tables, due)]
        catalog = read_catalog(workspace)
        require_targets(workspace, catalog)
        writer.add_closure(Closure("close", through, tables, reason))
        # An earlier copy of the registry would go on changing these periods.
        workspace.store_ownership.record()
        renew_marks(workspace, catalog)
        return ClosureResult(
            action="close",
            day=str(through),
            tables=tables,
            partitions=len(due),
            reason=reason,
            warnings=warnings,
        )


def reopen(
    location: Location,
    key: Key,
    reason: str,
    select: Sequence[str] = (),
    now: datetime | None = None,
    observer: Observer | None = None,
) -> ClosureResult:
    """A table is reopened with all that reads it."""
    _check(location, "reopen", reason)
    with open_for_writing(location, "reopen", now, observer) as (workspace, writer):
        state, selected = _selection(workspace, [f"{term.removesuffix('+')}+" for term in selector_terms(select)])
        first_day = _edge_day(key, workspace.pipeline.timezone, 0, "--from")
        tables = [name for name in selected if (state.table(name).closed_through or date.min) >= first_day]
        if not tables:
            raise UsageError(f"nothing is closed on or after {first_day}", "`partita history` shows each close.")
        periods = [(name, period) for name in tables for period in state.statuses(name) if period]
        count = sum(state.table(name).is_closed(period) and period.last_day >= first_day for name, period in periods)
        writer.add_closure(Closure("reopen", first_day, tables, reason))
        return ClosureResult(
            action="reopen", day=str(first_day), tables=tables, partitions=count, reason=reason, warnings=[]
        )


def _is_partial(name: str, status: PartitionStatus, pipeline: PipelineSpec) -> bool:
    """A month that is behind its days may have been built before it had them all."""
    if status.state in (PartitionState.SKIPPED, PartitionState.CLOSED):
        return False
    is_behind = status.inputs.wait or RebuildReason.UPSTREAM in (status.own_reason, status.inputs.inherited)
    own = pipeline.tables[name].grain or Grain.DAY
    grains = filter(None, (pipeline.tables[each].grain for each in pipeline.ancestors(name) if is_behind))
    return status.inputs.is_partial or any(grain.is_finer_than(own) for grain in grains)


def _is_left_behind(status: PartitionStatus) -> bool:
    is_unsettled = status.state is PartitionState.STALE or status.is_blocked
    return is_unsettled and status.own_reason is RebuildReason.UPSTREAM


def _with_files(workspace: Workspace, state: State, tables: Collection[str]) -> State:
    """With the corrections that no run has read yet, unless this folder cannot reach the files."""
    scope = scope_of(state.pipeline, Request(Command.RUN, workspace.now))
    workspace = replace(workspace, code=replace(workspace.code, pipeline=state.pipeline))
    with suppress(UsageError, OSError):
        return read_state(workspace, replace(scope, sources=scope.sources.intersection(tables)))
    return state


def _shut_out(state: State, due: Collection[Partition]) -> Iterator[str]:
    """The books may be meant to stay as they were reported, so these refuse nothing."""
    statuses = {each: status for each in due if (status := state.statuses(each.table).get(each.period))}
    for reason, what in _WAITING_CHANGES.items():
        # A rollback's hold outlasts the return of its code on other days.
        states = (PartitionState.STALE, *[PartitionState.HELD] * (reason is RebuildReason.CODE))
        if some := [
            partition
            for partition, status in statuses.items()
            if status.own_reason is reason and (status.state in states or status.is_blocked)
        ]:
            yield f"{describe_all(some)}: closed {what}. `partita reopen` lets that change in."


def _without_usual_files(state: State, tables: Sequence[str], due: Collection[Partition]) -> Iterator[str]:
    for name in filter(lambda name: state.pipeline.tables[name].source, tables):
        table, snapshot = state.pipeline.tables[name], state.table(name)
        periods = (each for each in state.statuses(name) if Partition(name, each) in due)
        still_open = (each for each in periods if not snapshot.is_closed(each))
        if absent := describe_absent_files(table, snapshot, still_open, state.pipeline.timezone):
            yield f"{absent} If it comes, `partita reopen` lets it in."


def _is_unproven(status: PartitionStatus) -> bool:
    is_due = status.state in (PartitionState.FAILED, PartitionState.UNCHECKED)
    return is_due and status.own_reason is RebuildReason.UNCHECKED


def _edge_day(key: Key, zone: str, edge: int, option: str) -> date:
    """The period's first day for the edge 0, and its last for -1."""
    period = find_period(key, zone, option)
    day = (period.first_day, period.last_day)[edge]
    if period.grain is Grain.HOUR and period != Period(day).overlapping(Grain.HOUR, zone)[edge]:
        raise UsageError(
            f"{period} is within a day, and a close covers whole days", f"Name a day, such as {day}.", option
        )
    return day


def _check(location: Location, command: str, reason: str) -> None:
    location.require_main(command)
    if not reason.strip():
        raise UsageError(f"`{command}` needs its reason", 'Add --reason "why".')


def _selection(workspace: Workspace, select: Sequence[str]) -> tuple[State, list[str]]:
    code = CodeChooser(workspace.location, workspace.registry, None).for_main(keeps_tables=True)
    workspace = replace(workspace, code=code)
    scope = scope_of(workspace.pipeline, Request(Command.CHECK, workspace.now, select=tuple(select)))
    tables = [
        name for name, table in workspace.pipeline.tables.items() if name in scope.tables and table.is_partitioned
    ]
    return read_state(workspace, scope), tables
