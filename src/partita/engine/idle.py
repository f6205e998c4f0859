"""Answers a request that has nothing to do, without the lock or a flow run."""

from partita.core.location import Location
from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.engine.log import RunLog
from partita.engine.operation import Operation
from partita.engine.outcome import outcome_of
from partita.planning.scope import scope_of
from partita.planning.warnings import find_absences
from partita.planning.work import plan_table
from partita.workspace.catalog import catalog_of
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.state import has_new_last_period
from partita.workspace.targets import targets_behind
from partita.workspace.workspace import open_workspace


def outcome_if_idle(location: Location, request: Request) -> Outcome | None:
    """None if there is something to fetch, build or load."""
    if location.branch or request.full_refresh or request.command in (Command.ROLLBACK, Command.PUBLISH):
        return None
    with open_workspace(location, request.moment, request) as workspace:
        if has_new_last_period(workspace, scope_of(workspace.pipeline, request)):
            return None
        operation = Operation(workspace, request)
        scope, state = operation.scope, operation.state
        if workspace.registry.has_runs("running") or (not request.dry_run and operation.code_to_publish(state)):
            return None
        for name, table in state.pipeline.tables.items():
            if state.planner(name).to_fetch(scope) or plan_table(table, state, scope):
                return None
        catalog = catalog_of(workspace, state.snapshot)
        if not request.dry_run and (operation.found_whole(state) or any(targets_behind(workspace, catalog))):
            return None
        warnings = operation.warnings(state, is_aborted=False)
        log = RunLog(warnings=[*workspace.code.warnings, *warnings, *leftover_warnings(workspace, catalog)])
        for absence in find_absences(state, scope):
            log.fail(*absence)
        outcome = outcome_of(None, state, scope, log, is_published=False, is_partial=state.is_partial)
        if request.command is Command.REPROCESS:
            outcome.update({"tables": [], "diff": [], "changes": []})
        return outcome
