"""`partita report`: gathers what is known of every partition, and writes the page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

from partita.core.build import Build, BuildFile
from partita.core.checks import BUILT_IN_CHECKS, CheckResult
from partita.core.grain import Grain
from partita.core.partition import Partition, internal_name
from partita.core.period import PartitionKey, parse_key
from partita.inspect.causes import find_causes
from partita.inspect.gaps import find_blockers, find_gaps
from partita.inspect.rejects import read_rejections
from partita.inspect.status import StatusRow, status_rows
from partita.pipeline.spec import Table
from partita.planning.source_planner import expected_path
from partita.planning.state import State
from partita.planning.status import PartitionState, PartitionStatus
from partita.registry.branches import read_branches
from partita.registry.history import PastDecision, read_decisions, read_history
from partita.registry.reader import Registry
from partita.registry.run_changes import read_replaced_rows, read_stored_diffs
from partita.reports.html.page import SIGNATURE, render
from partita.reports.html.values import FLAGS, Cell, Overview, TableView
from partita.reports.output_file import write_output
from partita.reports.text import grouped
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace

_RUNS_SHOWN = 100
_REJECTS_READ = 400
"""So many of a source's newest builds with rejected rows show the reasons. Each costs a file's reading."""


def write_report(workspace: Workspace, output: Path) -> None:
    write_output(output, lambda: render(_overview(workspace)), SIGNATURE, (".html", ".htm"))


def _overview(workspace: Workspace) -> Overview:
    registry = workspace.registry
    # One transaction, so that a run that publishes meanwhile is in every section or in none.
    with registry.database.reading():
        state = read_state(workspace)
        history = read_history(registry, _RUNS_SHOWN)
        history["decisions"] = read_decisions(registry, workspace.branch_id)
        reader = _ViewReader(registry, state, history["decisions"])
        views = [reader.view(table) for table in workspace.pipeline.public_tables.values()]
        run_ids = {run["run_id"] for run in history["runs"]}
        replaced_rows, diffs = read_replaced_rows(registry, run_ids), read_stored_diffs(registry, run_ids)
        branches, publication = read_branches(registry), registry.number()
    hourly = [state.calendar[view.name] for view in views if view.table.grain is Grain.HOUR]
    return Overview(
        workspace.pipeline,
        workspace.now,
        last_day=max(calendar.last.last_day for calendar in (state.calendar.days, *hourly)),
        tables=views,
        history=history,
        branch=workspace.location.branch,
        branches=branches,
        publication=publication,
        rejections=read_rejections(workspace.context, [file for view in views for file in _reject_files(view)]),
        replaced_rows=replaced_rows,
        diffs=diffs,
    )


def _reject_files(view: TableView) -> list[BuildFile]:
    statuses = [cell.status for cell in view.cells] if view.table.source else []
    return [build.source.rejects for build in _builds_of(statuses) if build.source.rejects][-_REJECTS_READ:]


def _builds_of(statuses: Iterable[PartitionStatus]) -> Iterator[Build]:
    """Those that are published or blocked."""
    return (build for each in statuses for build in (each.published, each.failure and each.failure.build) if build)


class _ViewReader:
    def __init__(self, registry: Registry, state: State, decisions: Sequence[PastDecision]) -> None:
        self._registry = registry
        self._state = state
        self._rows = grouped(status_rows(state), lambda row: row["table"])
        self._decisions = grouped(decisions, lambda each: (each["table"], each["partition"]))
        self._causes = find_causes(state, registry)
        self._gaps = find_gaps(state)
        self._blockers = find_blockers(state)

    def view(self, table: Table) -> TableView:
        snapshot, rows = self._state.table(table.name), self._rows.get(table.name, [])
        if snapshot.scan.error:
            # Its first row is about no partition.
            rows = rows[1:]
        # A split upsert reads through its internal table, which has a row, with no period, only if it has failed.
        whole = self._state.pipeline.tables.get(internal_name(table.name), table)
        cells = self._cells(whole, [row for row in rows if not row["partition"]])
        cells += self._cells(table, [row for row in rows if row["partition"]])
        definitions = self._registry.definitions(table.name) | {snapshot.version: table.definition}
        return TableView(
            table, whole.inputs, snapshot.version, definitions, cells, snapshot.scan.error, snapshot.closed_through
        )

    def _cells(self, table: Table, rows: list[StatusRow]) -> list[Cell]:
        known = self._state.statuses(table.name)
        periods = [parse_key(row["partition"]) for row in rows]
        statuses = [known[period] for period in periods]
        verdicts = self._registry.checks({build.id for build in _builds_of(statuses)})
        if not table.suite.digest:
            # The registry still has the verdicts of a suite that has been deleted.
            verdicts = {id_: [each for each in old if each.check in BUILT_IN_CHECKS] for id_, old in verdicts.items()}
        return [self._cell(table, *each, verdicts) for each in zip(periods, rows, statuses, strict=True)]

    def _cell(
        self,
        table: Table,
        period: PartitionKey,
        row: StatusRow,
        status: PartitionStatus,
        verdicts: Mapping[int, list[CheckResult]],
    ) -> Cell:
        snapshot, published = self._state.table(table.name), status.published
        blocked = status.failure.build if status.failure else None
        delivered = snapshot.deliveries.behind(published) if published else None
        newest = snapshot.delivered.get(period)
        is_absent = status.inputs.is_undelivered or (status.is_empty and not (newest and newest.digest))
        checks = verdicts.get(published.id, ()) if published else ()
        gaps = self._gaps[table.name].get(period, ())
        rejected_rows = published.rows_dropped if published and table.source else 0
        has_warning = not all(check.passed for check in checks)
        has_waiting_change = status.reason and status.state is PartitionState.CLOSED
        return Cell(
            row,
            status,
            snapshot.head(period).build,
            checks=checks,
            blocked_checks=verdicts.get(blocked.id, ()) if blocked and blocked != published else (),
            files=delivered.parts if delivered else (),
            new_files=newest.parts if newest and not (delivered and delivered.digest == newest.digest) else (),
            decisions=self._decisions.get((row["table"], row["partition"]), ()),
            causes=self._causes[table.name].get(period, ()),
            gaps=gaps,
            blocker=self._blockers.get(Partition(table.name, period)) if status.inputs.wait else None,
            expected_path=expected_path(table, period, self._state.pipeline.timezone) if is_absent else None,
            flags=tuple(compress(FLAGS, (rejected_rows, has_warning, gaps, has_waiting_change))),
            rejected_rows=rejected_rows,
        )
