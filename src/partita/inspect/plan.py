"""`plan`: what a run would do, and why."""

from typing import TypedDict

from partita.core.errors import PartitaError
from partita.core.partition import Entry
from partita.core.request import Request
from partita.planning.forecast import forecast
from partita.planning.scope import with_windows
from partita.planning.warnings import find_absences, find_warnings
from partita.targets.catalog import Catalog
from partita.workspace.catalog import catalog_of
from partita.workspace.home import foreign_home
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.state import read_state, scope_for
from partita.workspace.targets import foreign_targets, targets_behind
from partita.workspace.workspace import Workspace


class PlanStep(Entry):
    action: str
    reason: str


class Plan(TypedDict):
    steps: list[PlanStep]
    targets: list[str]
    """Those that would be loaded."""
    warnings: list[str]


def plan(workspace: Workspace, request: Request) -> Plan:
    """Lists every rebuild that may be needed. One that gives the same rows spares those after it."""
    scope = scope_for(workspace, request)
    state = read_state(workspace, scope)
    scope, catalog = with_windows(scope, state.pipeline, state.snapshot), catalog_of(workspace, state.snapshot)
    steps, after = forecast(state, scope)
    targets = workspace.pipeline.targets if steps else targets_behind(workspace, catalog)
    return Plan(
        steps=[PlanStep(**step.partition.to_json(), action=str(step.action), reason=step.reason) for step in steps],
        targets=list(map(str, targets)),
        warnings=[
            *(f"{partition}: {error}" for partition, _, error in find_absences(after, scope)),
            *workspace.code.warnings,
            *find_warnings(after, scope),
            *(_refusals(workspace, catalog) or leftover_warnings(workspace, catalog)),
        ],
    )


def _refusals(workspace: Workspace, catalog: Catalog) -> list[str]:
    errors: list[PartitaError] = [*foreign_targets(workspace, catalog), *filter(None, [foreign_home(workspace)])]
    try:
        workspace.store_ownership.require()
    except PartitaError as error:
        errors.append(error)
    return [f"A run would be refused: {error}" for error in errors]
