"""`partita report`: gathers what is known of every partition, and writes the page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from partita.core.checks import BUILT_IN_CHECKS, CheckResult
from partita.core.delivery import Part
from partita.core.grain import Grain
from partita.core.partition import internal_name
from partita.core.period import parse_key
from partita.core.snapshot import UNPUBLISHED, TableSnapshot
from partita.inspect.status import StatusRow, status_rows
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.planning.status import PartitionStatus
from partita.registry.history import PastDecision, read_decisions, read_history
from partita.reports.html.page import SIGNATURE, render
from partita.reports.html.values import Cell, Overview, TableView
from partita.reports.output_file import write_output
from partita.reports.text import grouped, name_of
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace

_RUNS_SHOWN = 100

Decisions = Mapping[str, Sequence[PastDecision]]
"""By the partition's name."""


def write_report(workspace: Workspace, output: Path) -> None:
    write_output(output, lambda: render(_overview(workspace)), SIGNATURE, (".html", ".htm"))


def _overview(workspace: Workspace) -> Overview:
    registry = workspace.registry
    # One transaction, so that a run that publishes meanwhile is in every section or in none.
    with registry.database.reading():
        state = read_state(workspace)
        rows = grouped(status_rows(state), lambda row: row["table"])
        history = read_history(registry, _RUNS_SHOWN)
        history["decisions"] = read_decisions(registry)
        decisions = grouped(history["decisions"], name_of)
        views = [
            _view(workspace, state, table, rows.get(name, []), decisions)
            for name, table in workspace.pipeline.public_tables.items()
        ]
    hourly = [state.calendar[view.name] for view in views if view.table.grain is Grain.HOUR]
    last_day = max(calendar.last.last_day for calendar in (state.calendar.days, *hourly))
    return Overview(workspace.pipeline, workspace.now, last_day, views, history)


def _view(workspace: Workspace, state: State, table: Table, rows: list[StatusRow], decisions: Decisions) -> TableView:
    name, version = table.name, state.table(table.name).version
    if scan_error := state.table(name).scan.error:
        # Its first row is about no partition.
        rows = rows[1:]
    # A split upsert reads through its internal table, which has a row, with no period, only if it has failed.
    whole = workspace.pipeline.tables.get(internal_name(name), table)
    cells = _cells(workspace, state, whole, [row for row in rows if not row["partition"]], decisions)
    cells += _cells(workspace, state, table, [row for row in rows if row["partition"]], decisions)
    definitions = workspace.registry.definitions(name) | {version: table.definition}
    return TableView(table, whole.inputs, version, definitions, cells, scan_error)


def _cells(workspace: Workspace, state: State, table: Table, rows: list[StatusRow], decisions: Decisions) -> list[Cell]:
    statuses = [state.statuses(table.name)[parse_key(row["partition"])] for row in rows]
    builds = (build for each in statuses for build in (each.published, each.failure and each.failure.build))
    verdicts = workspace.registry.checks({build.id for build in builds if build})
    if not table.suite.digest:
        # The registry still has the verdicts of a suite that has been deleted.
        verdicts = {id_: [each for each in old if each.check in BUILT_IN_CHECKS] for id_, old in verdicts.items()}
    snapshot = state.table(table.name)
    return [_cell(row, status, snapshot, verdicts, decisions) for row, status in zip(rows, statuses, strict=True)]


def _cell(
    row: StatusRow,
    status: PartitionStatus,
    snapshot: TableSnapshot,
    verdicts: Mapping[int, list[CheckResult]],
    decisions: Decisions,
) -> Cell:
    period, published = parse_key(row["partition"]), status.published
    blocked = status.failure.build if status.failure else None
    delivered = snapshot.deliveries.behind(published) if published else None
    newest = snapshot.delivered.get(period)
    new_files: Sequence[Part] = newest.parts if newest and not (delivered and delivered.digest == newest.digest) else ()
    return Cell(
        row,
        status,
        snapshot.heads.get(period, UNPUBLISHED).build,
        checks=verdicts.get(published.id, ()) if published else (),
        blocked_checks=verdicts.get(blocked.id, ()) if blocked and blocked != published else (),
        files=delivered.parts if delivered else (),
        new_files=new_files,
        decisions=decisions.get(name_of(row), ()),
    )
