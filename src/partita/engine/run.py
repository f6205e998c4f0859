"""The one loop: lock, work table by table, commit the changeset, load the targets."""

import uuid
from contextlib import suppress
from dataclasses import replace

from partita.core.diff import without_samples
from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome, QualityReport
from partita.core.request import Command, Request
from partita.engine.context import Run
from partita.engine.executor import Executor, LocalExecutor
from partita.engine.fetch import fetch_table
from partita.engine.late_moves import days_to_ask_again
from partita.engine.load import load_targets
from partita.engine.log import RunLog
from partita.engine.outcome import outcome_of, write_quality_report
from partita.engine.prepare import prepare
from partita.engine.repair import damaged_partitions, restore_raw_files
from partita.engine.scheduler import run_table
from partita.pipeline.spec import Table
from partita.planning.rollback import Rollback, rejected_code_warnings, restore_table
from partita.planning.state import State
from partita.planning.warnings import find_absences, find_warnings
from partita.workspace.catalog import catalog_of, read_catalog
from partita.workspace.git import describe_commit
from partita.workspace.targets import require_targets
from partita.workspace.workspace import open_for_writing


def execute(
    location: Location, request: Request, executor: Executor, run_id: str, observer: Observer | None = None
) -> Outcome:
    """Bad data is listed in the outcome's `failed`. A refusal is raised."""
    return _execute(location, request, executor, run_id, observer or Observer(), RunLog())


def check(location: Location, request: Request, observer: Observer | None = None) -> QualityReport:
    """Validate published partitions with today's suites."""
    log, run_id = RunLog(), str(uuid.uuid4())
    outcome = _execute(location, request, LocalExecutor(), run_id, observer or Observer(), log)
    return log.quality_report(outcome["pipeline"], run_id, outcome["failed"])


def _execute(
    location: Location, request: Request, executor: Executor, run_id: str, observer: Observer, log: RunLog
) -> Outcome:
    with open_for_writing(location, f"{request.command} {run_id}", request.moment, observer) as (workspace, writer):
        scope, state, rollback = prepare(workspace, request, run_id)
        if not request.dry_run:
            require_targets(workspace, catalog_of(workspace, state.snapshot))
        undoes = rollback.run_id if rollback else None
        writer.start_run(run_id, request, describe_commit(workspace.pipeline.folder), undoes)
        run = Run(run_id, scope, workspace, writer, executor, observer, log)
        try:
            workspace.store_ownership.record(run_id)
            outcome = _conclude(_run_tables(state, run, rollback), run, rollback)
        except BaseException as error:
            # If even this cannot be written, the next writer marks the run crashed.
            with suppress(PartitaError):
                writer.end_run(None, str(error) if isinstance(error, PartitaError) else type(error).__name__)
            raise
        writer.end_run(without_samples(outcome))
        return outcome


def _run_tables(state: State, run: Run, rollback: Rollback | None) -> State:
    for name, table in state.pipeline.tables.items():
        if rollback:
            state = state.apply(restore_table(name, state, rollback))
        state = _fetch_and_build(table, state, run)
    met = 0
    # Rebuilding one damaged file may find another.
    while met < (met := len(run.log.damaged)):
        damaged = damaged_partitions(state, run)
        if restore_raw_files(state, run) or damaged:
            run.log.warnings.append(
                "Damaged files in the store were restored or rebuilt. `partita verify` finds others."
            )
            for table in state.pipeline.tables.values():
                state = state.apply(run_table(table, state, replace(run, scope=replace(run.scope, damaged=damaged))))
    return state


def _fetch_and_build(table: Table, state: State, run: Run) -> State:
    state = state.apply(fetch_table(table, state, run))
    built = run_table(table, state, run)
    if periods := days_to_ask_again(table, state, built, run.workspace.context):
        answers = fetch_table(table, state, run, periods)
        state = state.apply(answers)
        built = run_table(table, state, run) if answers.table(table.name).stored else built
    return state.apply(built)


def _conclude(built: State, run: Run, rollback: Rollback | None) -> Outcome:
    """Commit what was built, unless the run is dry, or is atomic and has failed."""
    request, log = run.scope.request, run.log
    for absence in find_absences(built, run.scope):
        log.fail(*absence)
    is_aborted = request.atomic and bool(log.failed(built.changes))
    final = built.without_heads() if is_aborted else built
    log.warnings[:] = dict.fromkeys([*log.warnings, *find_warnings(final, run.scope)])
    if rollback:
        log.notes.append(f"Rolled back run {rollback.run_id}.")
        log.warnings += rejected_code_warnings(final, rollback)
    if run.scope.retry:
        log.notes.append(f"Run {run.scope.retry.run_id} had published already, so only what was left has been done.")
    diff = None
    if request.command is Command.REPROCESS:
        from partita.inspect.diff import diff_of

        diff = diff_of(run.workspace, built.changes.moves(built.base), request.sample_rows)
    if not request.dry_run:
        _publish(final, run)
        log.notes += ["Nothing was published: the run is atomic, and part of it failed."] if is_aborted else []
    outcome = outcome_of(run.id, built, run.scope, log, is_published=not (is_aborted or request.dry_run))
    if diff:
        outcome.update({"tables": diff["tables"], "diff": diff["diff"], "changes": diff["changes"]})
    write_quality_report(run, outcome)
    return outcome


def _publish(state: State, run: Run) -> None:
    number = run.writer.commit(state.changes, state.base)
    if number is None:
        catalog = read_catalog(run.workspace)
    else:
        catalog = catalog_of(run.workspace, replace(state.snapshot, number=number))
    load_targets(run.workspace, run.writer, catalog, run.executor, run.log)
