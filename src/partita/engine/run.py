"""The one loop: lock, plan, work table by table, publish, load."""

import json
import subprocess
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.request import Command, Outcome, PublishedEntry, Request
from partita.engine.executor import Executor, LocalExecutor, Observer
from partita.engine.ledger import Ledger
from partita.engine.preparing import prepare
from partita.engine.publish import (
    catalog_of,
    changes_of,
    load_targets,
    read_catalog,
    require_targets,
    targets_behind,
)
from partita.engine.repair import repair
from partita.engine.scheduler import RunContext, TableWork
from partita.planning.asking import days_to_ask
from partita.planning.facts import Stage
from partita.planning.planner import Planner
from partita.planning.rollback import Undo, restore
from partita.planning.selection import scope_of
from partita.planning.warnings import Findings, find, warn_of_rejected_code
from partita.registry.writer import Change
from partita.reports.text import describe_outside
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.workspace import Workspace, open_for_writing, open_workspace


def execute(folder: Path, request: Request, steps: Executor, run_id: str, observer: Observer | None = None) -> Outcome:
    """Bad data is listed in the outcome's `failed`. A refusal is raised."""
    return _execute(folder, request, steps, run_id, observer or Observer(), Ledger())


def check(folder: Path, request: Request, observer: Observer | None = None) -> dict[str, Any]:
    """Judge published partitions with today's suites, and return the quality report."""
    ledger, run_id = Ledger(), str(uuid.uuid4())
    outcome = _execute(folder, request, LocalExecutor(), run_id, observer or Observer(), ledger)
    return ledger.quality_report(outcome["pipeline"], run_id)


def _execute(
    folder: Path, request: Request, steps: Executor, run_id: str, observer: Observer, ledger: Ledger
) -> Outcome:
    with open_for_writing(folder, f"{request.command} {run_id}", request.moment, observer) as (workspace, writer):
        planner, undo = prepare(workspace, request, run_id)
        if not request.dry_run:
            require_targets(workspace, catalog_of(workspace, planner.snapshot))
        writer.start_run(run_id, request, _git_commit(workspace.pipeline.folder), undo.run_id if undo else None)
        try:
            workspace.store_ownership.record(run_id)
            outcome = _carry_out(RunContext(run_id, workspace, writer, planner, ledger, observer), steps, undo)
        except BaseException as error:
            # If even this cannot be written, the next writer marks the run crashed.
            with suppress(PartitaError):
                writer.end_run(None, str(error) if isinstance(error, PartitaError) else type(error).__name__)
            raise
        writer.end_run(outcome)
        return outcome


def preview(folder: Path, request: Request) -> Outcome | None:
    """The outcome of a request that has nothing to fetch, build or load; else None. Takes no lock."""
    with open_workspace(folder, request.moment) as workspace:
        if workspace.has_new_last_day(scope_of(workspace.pipeline, request)):
            return None
        planner, undo = prepare(workspace, request)
        if undo or workspace.registry.has_runs("running"):
            return None
        for table in workspace.pipeline.tables.values():
            if days_to_ask(planner, table) or any(planner.batches(table)):
                return None
        catalog = catalog_of(workspace, planner.snapshot)
        if not request.dry_run and any(targets_behind(workspace, catalog)):
            return None
        ledger = Ledger()
        findings = find(planner, frozenset(workspace.scan_errors))
        ledger.warnings += findings.warnings + leftover_warnings(workspace, catalog)
        outcome = _outcome(None, planner, ledger, [], _add_failures(workspace, findings, ledger))
        if request.command is Command.REPROCESS:
            outcome["diff"], outcome["changes"] = [], []
        return outcome


def _carry_out(run: RunContext, steps: Executor, undo: Undo | None) -> Outcome:
    workspace, planner, ledger, request = run.workspace, run.planner, run.ledger, run.planner.scope.request
    for table in workspace.pipeline.tables.values():
        if undo:
            restore(planner, table, undo)
        TableWork(run, table).carry_out(steps)
    while repair(run, steps):
        for table in workspace.pipeline.tables.values():
            TableWork(run, table).build(steps)
    changes, differences = list(changes_of(planner)), None
    if request.command is Command.REPROCESS:
        from partita.inspect.diff import diff

        differences = diff(workspace, planner)
    findings = find(planner, frozenset(workspace.scan_errors))
    unchanged = _add_failures(workspace, findings, ledger)
    aborted = request.atomic and bool(ledger.failed())
    if aborted:
        # Warnings are about what is published.
        planner.unstage_all()
        findings = find(planner, frozenset(workspace.scan_errors))
    ledger.warnings[:] = dict.fromkeys([*ledger.warnings, *findings.warnings])
    if undo:
        ledger.notes.append(f"Rolled back run {undo.run_id}.")
        ledger.warnings += warn_of_rejected_code(planner, undo)
    if planner.scope.retry:
        ledger.notes.append("This run had published before it was retried, so only what was left has been done.")
    if not request.dry_run:
        _publish_and_load(run, [] if aborted else changes, steps)
    if aborted and not request.dry_run:
        ledger.notes.append("Nothing was published: the run is atomic, and part of it failed.")
    outcome = _outcome(run.run_id, planner, ledger, changes, unchanged)
    if aborted or request.dry_run:
        outcome["published"] = []
    if differences:
        outcome["diff"], outcome["changes"] = differences
    _write_quality_report(run)
    return outcome


def _publish_and_load(run: RunContext, changes: Sequence[Change], steps: Executor) -> None:
    snapshot = run.planner.snapshot
    with run.writer.transaction():
        run.writer.set_failures(run.ledger.tries)
        if changes:
            snapshot.number = run.writer.publish(changes, snapshot.number)
    catalog = catalog_of(run.workspace, snapshot) if changes else read_catalog(run.workspace)
    load_targets(run.workspace, catalog, steps, run.ledger)


def _add_failures(workspace: Workspace, findings: Findings, ledger: Ledger) -> int:
    """Returns how many partitions are unchanged."""
    ledger.warnings += (describe_outside(name, rows) for name, rows in workspace.rows_outside.items())
    for name, error in workspace.scan_errors.items():
        ledger.fail(Partition(name, None), Stage.FETCH, error)
    for partition, error in findings.undelivered.items():
        ledger.fail(partition, Stage.DELIVERY, error)
    return findings.untouched


def _outcome(run_id: str | None, planner: Planner, ledger: Ledger, changes: list[Change], unchanged: int) -> Outcome:
    shown = [change for change in changes if not planner.pipeline.tables[change.partition.table].hidden]
    undoing = planner.scope.request.command is Command.ROLLBACK
    return Outcome(
        run_id=run_id,
        pipeline=planner.pipeline.name,
        command=str(planner.scope.request.command),
        dry_run=planner.scope.request.dry_run,
        published=[_published_entry(change) for change in shown if change.action in ("published", "withdrawn")],
        unchanged=unchanged,
        verified=0 if undoing else sum(change.action == "verified" for change in shown),
        warnings=ledger.warnings,
        failed=ledger.failed(),
        notes=ledger.notes,
        checks=ledger.check_summaries(),
    )


def _published_entry(change: Change) -> PublishedEntry:
    (table, day), build = change.partition, change.head.build
    version, rows = (build.recipe.version, build.file.rows) if build else (None, None)
    return PublishedEntry(table=table, partition=day.isoformat() if day else None, version=version, rows=rows)


def _write_quality_report(run: RunContext) -> None:
    path = run.workspace.state_folder / "quality" / f"{run.run_id}.json"
    report = run.ledger.quality_report(run.workspace.pipeline.name, run.run_id)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(report))
    except OSError as error:
        run.ledger.warnings.append(f"The quality report {path} was not written: {error.strerror}.")


def _git_commit(folder: Path) -> str | None:
    """With `-dirty` added if tracked files have been edited since."""
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=30).stdout.strip() or None
    except (OSError, subprocess.TimeoutExpired):
        return None
