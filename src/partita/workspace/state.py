"""Reads the state that planning starts from: the registry's snapshot, and a scan of the sources' files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

from partita.core.errors import PartitaError, UsageError, explain_bug
from partita.core.period import PartitionKey, in_order
from partita.core.request import Command, Request
from partita.core.snapshot import Scan
from partita.pipeline.spec import Table
from partita.planning.selection import Scope, scope_of
from partita.planning.state import State
from partita.sources.files.partial_files import has_been_finished
from partita.sources.files.scan import scan_source
from partita.workspace.workspace import Workspace


def read_state(workspace: Workspace, scope: Scope | None = None) -> State:
    """For a plain `run`, unless told otherwise. Files are scanned only if the request reads sources."""
    pipeline = workspace.pipeline
    scope = scope or scope_of(pipeline, Request(Command.RUN, workspace.now))
    state = State(pipeline, workspace.registry.snapshot(pipeline.tables), scope.calendar)
    if not scope.reads_sources:
        return state
    scanned = {
        name: replace(state.table(name), scan=_scan(workspace, table, state))
        for name, table in pipeline.tables.items()
        if name in scope.tables and table.source and table.source.path
    }
    return State(pipeline, replace(state.base, tables={**state.base.tables, **scanned}), scope.calendar)


def has_new_last_period(workspace: Workspace, scope: Scope) -> bool:
    """Whether a run surely has something to fetch, told without reading the history."""
    period = scope.calendar.last
    if not scope.reads_sources or period.last_day < workspace.pipeline.start:
        return False
    for name, table in workspace.pipeline.tables.items():
        is_due = table.source and table.source.is_watched and table.is_partitioned and scope.covers(name, period)
        is_new = is_due and not workspace.registry.has_delivery(name, period)
        if is_new and _scan_files(workspace, table, [period]).deliveries:
            return True
    return False


def _scan(workspace: Workspace, table: Table, state: State) -> Scan:
    assert table.source is not None
    if table.source.is_watched:
        scan = _scan_files(workspace, table, state.planner(table.name).periods())
        # Today's rows are only waiting for the day to end.
        first, last = state.calendar.start, state.calendar.last_complete_day + timedelta(1)
        last = min(last, state.calendar.end or date.max)
        outside = {key: rows for key, rows in scan.rows_outside.items() if not first <= key.first_day <= last}
        return replace(scan, rows_outside=outside)
    if newest := state.table(table.name).deliveries.newest:
        period = in_order(newest)[-1]
        with suppress(PartitaError):
            if has_been_finished(table.source, workspace.pipeline.folder, newest[period].parts):
                return Scan(unfinished=period)
    return Scan()


def _scan_files(workspace: Workspace, table: Table, periods: Sequence[PartitionKey]) -> Scan:
    pipeline, cache = workspace.pipeline, workspace.location.state_folder / "cache"
    try:
        return scan_source(table, pipeline.folder, pipeline.timezone, cache, periods)
    except (UsageError, OSError):
        raise
    except Exception as error:
        return Scan(error=str(error if isinstance(error, PartitaError) else explain_bug(error)))
