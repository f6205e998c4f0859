"""Reads the state that planning starts from: the registry's snapshot, and a scan of the sources' files."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import date

from partita.core.errors import PartitaError
from partita.core.partition import public_name
from partita.core.period import Period, in_order
from partita.core.request import Command, Request
from partita.core.snapshot import Scan
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.spec import Table
from partita.planning.scope import Scope, located_sources, scope_of
from partita.planning.state import State
from partita.sources.files.listing import Listing
from partita.sources.files.partial_files import Capture, has_been_finished
from partita.workspace.lookup_files import (
    edited_with_code,
    of_other_code,
    require_whole_edits,
    unpaired_edit_error,
    with_own_edits,
)
from partita.workspace.regrouped_files import regrouped_sources
from partita.workspace.scan import scan_files
from partita.workspace.workspace import Workspace


def read_state(workspace: Workspace, scope: Scope | None = None) -> State:
    """What `run` would start from, unless told otherwise. On a branch, its changeset over its base."""
    scope = scope or scope_for(workspace, Request(Command.RUN, workspace.now))
    branch = workspace.branch if workspace.location.branch else None
    if branch is None:
        return main_state(workspace, scope)
    return main_state(workspace, scope, branch.base).apply(branch.changes.only(workspace.pipeline.tables))


def main_state(workspace: Workspace, scope: Scope, as_of: int | None = None) -> State:
    """Main's heads under the workspace's code, with a scan of the files of the sources that `scope` reads."""
    pipeline, rejected = workspace.pipeline, workspace.code.rejected
    snapshot = workspace.registry.snapshot(pipeline.tables, as_of, workspace.branch_id)
    tables = {
        name: replace(each, rejected_version=rejected.get(public_name(name))) for name, each in snapshot.tables.items()
    }
    for name, table in pipeline.tables.items():
        if table.source and table.source.capture:
            tables[name] = replace(tables[name], uncaptured=workspace.registry.uncaptured_deliveries(name))
    if scope.is_branch:
        tables = {name: replace(each, closed_through=None) for name, each in tables.items()}
    state = State(pipeline, replace(snapshot, tables=tables), scope.calendar)
    scanned = {
        name: replace(tables[name], scan=_scan(workspace, table, state))
        for name, table in pipeline.tables.items()
        if name in scope.sources and table.source and table.source.path
    }
    for name in scope.edited:
        scanned[name] = replace(
            scanned[name], scan=with_own_edits(workspace, pipeline.tables[name], scanned[name].scan)
        )
    return State(pipeline, replace(snapshot, tables=tables | scanned), scope.calendar) if scanned else state


def scope_for(workspace: Workspace, request: Request, queried: Collection[date] | None = None) -> Scope:
    scope, pipeline = scope_of(workspace.pipeline, request, queried), workspace.pipeline
    require_whole_edits(workspace, scope)
    is_branch = bool(workspace.location.branch or workspace.branch)
    if not (is_branch or request.command is Command.REPROCESS):
        unread = set(of_other_code(workspace)) if scope.reads_sources else set()
        return replace(scope, tables=scope.tables - unread, sources=scope.sources - unread)
    # These build from main's raw files. They read a source only if main has none that they could use.
    newest, unread = workspace.registry.newest_deliveries(), set(regrouped_sources(workspace, scope))
    for name in located_sources(pipeline) & scope.tables if request.command is not Command.CHECK else ():
        table, delivery = pipeline.tables[name], newest.get(name)
        # A try that was refused may have fetched some of the new periods, so the published ones are asked too.
        known = filter(None, (delivery and delivery.period, *workspace.registry.published_periods(name)))
        has_new_grain = table.grain and not all(map(table.has_period, known))
        if has_new_grain or (is_branch and (delivery is None or delivery.settings.cut != table.fetch_settings.cut)):
            unread.add(name)
    edited = frozenset(edited_with_code(workspace, scope)) - unread
    return replace(scope, sources=edited | unread, edited=edited, is_branch=is_branch)


def has_new_last_period(workspace: Workspace, scope: Scope) -> bool:
    """Whether a run surely has something to fetch, told without reading the history."""
    for name, table in workspace.pipeline.tables.items():
        if not (name in scope.sources and table.source and table.source.is_watched and table.is_partitioned):
            continue
        period = scope.calendar[name].last
        is_due = scope.calendar[name].spans(period) and scope.covers(name, period)
        is_new = is_due and not workspace.registry.has_delivery(name, period)
        if is_new and scan_files(workspace, table, [period]).deliveries:
            return True
    return False


def _scan(workspace: Workspace, table: Table, state: State) -> Scan:
    assert table.source is not None
    if error := unpaired_edit_error(workspace, table):
        return Scan(error=error)
    if table.source.is_watched:
        scan = scan_files(workspace, table, state.planner(table.name).periods())
        # The rows of today, and of the open period, are only waiting for it to end.
        calendar, today = state.calendar[table.name], state.calendar.days.current.first_day
        outside = {
            key: rows for key, rows in scan.rows_outside.items() if not calendar.spans(key) or key.first_day > today
        }
        return replace(scan, rows_outside=outside, after_end=() if scan.error else _delivered_after_end(table, state))
    if newest := state.table(table.name).deliveries.newest:
        *before, period = in_order(newest)
        if period is None:
            return Scan()
        folder, zone = workspace.pipeline.folder, workspace.pipeline.timezone
        earlier = next(filter(None, (newest[each].parts for each in reversed(before))), ())
        capture = Capture(newest[period].parts, earlier, period.shift(1, zone).bounds(zone)[1])
        with suppress(PartitaError):
            if has_been_finished(table.source, folder, capture, workspace.store, zone):
                return Scan(unfinished=period)
    return Scan()


def _delivered_after_end(table: Table, state: State) -> tuple[Period, ...]:
    source, pipeline = table.source, state.pipeline
    if not (source and source.end and source.path and names_its_period(source.path)):
        return ()
    # Sources may take turns with one path, as when its columns change.
    readers = [each.source for each in pipeline.tables.values() if each.source and each.source.path == source.path]
    rest = replace(state.calendar[table.name], start=source.end, end=pipeline.end)
    periods = [period for period in rest.in_order if not any(each.spans(period) for each in readers)]
    found = Listing(source.path, pipeline.folder, periods, pipeline.timezone, lists=True)
    return tuple(period for period in periods if any(map(found.has_file, found.paths.get(period, ()))))
