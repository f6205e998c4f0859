"""The one loop: lock, work on each table, commit the changeset, load the targets."""

import uuid
from contextlib import suppress
from dataclasses import replace
from functools import partial

from partita.core.diff import without_samples
from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome, QualityReport, working_branch
from partita.core.period import in_order
from partita.core.request import Command, Request
from partita.engine.across_tables import gate_on_dependants, retest_published
from partita.engine.branch import BranchOperation
from partita.engine.context import Run
from partita.engine.executor import Executor, LocalExecutor
from partita.engine.fetch import fetch_table
from partita.engine.late_moves import periods_to_ask_again
from partita.engine.log import RunLog
from partita.engine.operation import Operation
from partita.engine.outcome import advise_for_branch, outcome_of, write_quality_report
from partita.engine.publish import PublishOperation
from partita.engine.repair import damaged_partitions, find_closed_damage, restore_raw_files
from partita.engine.rollback import RollbackOperation
from partita.engine.scheduler import run_table
from partita.engine.side_by_side import for_each_table
from partita.engine.split_moves import fail_split_moves, without_split_moves
from partita.engine.steps import prepare_gates
from partita.engine.waiting_answers import outdated_answers
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.planning.warnings import find_absences
from partita.workspace.git import describe_commit
from partita.workspace.workspace import Workspace, open_for_writing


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
    if request.command is Command.ROLLBACK:
        location.require_main("rollback")
    elif request.command is Command.PUBLISH:
        location = replace(location, branch=None)
    request = replace(request, branch=request.branch or location.branch)
    purpose = f"{request.command} {run_id}"
    with open_for_writing(location, purpose, request.moment, observer, request) as (workspace, writer):
        commit = describe_commit(location.folder)
        if request.command is not Command.CHECK:
            writer.add_versions(workspace.pipeline.tables.values(), commit)
        operation = _operation(workspace, request, run_id)
        operation.require_targets()
        retry = operation.scope.retry
        undoes = retry.undoes if retry and retry.run_id == run_id else operation.undoes
        writer.start_run(run_id, request, commit, undoes)
        run = Run(
            run_id, operation.scope, operation.workspace, writer, executor, observer, log, operation.delivery_branch
        )
        try:
            if not location.branch:
                workspace.store_ownership.record(run_id)
            outcome = _conclude(_run_tables(operation, run), operation, run)
        except BaseException as error:
            # If even this cannot be written, the next writer marks the run crashed.
            with suppress(PartitaError):
                writer.end_run(None, _cause_of(error), is_cancelled=isinstance(error, KeyboardInterrupt))
            raise
        writer.end_run(without_samples(outcome))
        return outcome


def _cause_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "The run was interrupted."
    return str(error) if isinstance(error, PartitaError) else type(error).__name__


def _operation(workspace: Workspace, request: Request, run_id: str) -> Operation:
    if workspace.location.branch:
        return BranchOperation(workspace, request)
    undoes, retry = workspace.registry.earlier_try(run_id)
    if not retry and request.last and (unfinished := workspace.registry.unfinished_rollback()):
        # Repeating a command that was cut off must not undo what it did.
        retry = workspace.registry.earlier_try(unfinished)[1]
    if request.command is Command.ROLLBACK and not retry:
        return RollbackOperation(workspace, request, run_id, undoes)
    if request.command is Command.PUBLISH and not retry:
        return PublishOperation(workspace, request)
    return Operation(workspace, request, retry)


def _run_tables(operation: Operation, run: Run) -> State:
    if not operation.undoes:
        prepare_gates([table for name, table in operation.state.pipeline.tables.items() if run.scope.may_work_on(name)])
    state = for_each_table(partial(_fetch_and_build, operation), operation.state, run)
    if operation.request.full_refresh:
        find_closed_damage(state, run)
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


def _fetch_and_build(operation: Operation, table: Table, state: State, run: Run) -> State:
    state = state.apply(operation.before_table(table.name, state))
    state = state.apply(fetch_table(table, state, run))
    built = run_table(table, state, run)
    again = {*periods_to_ask_again(table, state, built, run), *outdated_answers(table, state, built, run)}
    if periods := in_order(again):
        answers = fetch_table(table, state, run, periods)
        state = state.apply(answers)
        # An answer that comes again unchanged is no longer suspected of being outdated.
        if answers.table(table.name).stored or any(map(built.table(table.name).failures.get, periods)):
            built = run_table(table, state, run)
    return state.apply(built)


def _conclude(built: State, operation: Operation, run: Run) -> Outcome:
    log, workspace = run.log, run.workspace
    built = gate_on_dependants(built, run)
    for absence in find_absences(built, run.scope):
        log.fail(*absence)
    if not (operation.request.atomic or operation.request.branch or operation.undoes):
        # What is dropped may be what another table's new builds were tested against.
        while (kept := without_split_moves(built, run)) is not built:
            built = gate_on_dependants(kept, run)
    elif not (operation.undoes or workspace.location.branch or log.failed(built.changes)):
        fail_split_moves(built, run)
    built = retest_published(built, run)
    operation.review(built, log)
    is_aborted = operation.is_aborted(built, log)
    final = built.without_heads() if is_aborted else built
    log.warnings[:] = dict.fromkeys([*workspace.code.warnings, *log.warnings, *operation.warnings(final, is_aborted)])
    diff = None
    if operation.shows_diff:
        from partita.inspect.diff import diff_of

        diff = diff_of(workspace, operation.moves_to_show(built), operation.request.sample_rows)
    is_published = operation.commit(final, run, is_aborted)
    outcome = outcome_of(run.id, built, run.scope, log, is_published, operation.partial_in(built))
    if diff:
        outcome.update({"tables": diff["tables"], "diff": diff["diff"], "changes": diff["changes"]})
    if branch := operation.request.branch:
        outcome["branch"] = branch
        if is_aborted or working_branch(outcome):
            advise_for_branch(outcome, branch)
    if undoes := run.scope.retry.undoes if run.scope.retry else operation.undoes:
        outcome["undoes"] = undoes
    if is_aborted and not operation.request.dry_run:
        outcome["held_back"] = True
    write_quality_report(run, outcome)
    return outcome
