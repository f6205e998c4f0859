"""The state of every partition, and what a run would do about it."""

from collections.abc import Iterator
from typing import NotRequired, TypedDict

from partita.core.errors import PartitaError
from partita.core.partition import Day
from partita.core.request import Entry, Request
from partita.engine.publish import catalog_of, targets_behind
from partita.pipeline.spec import HIDDEN_SUFFIX, Table
from partita.planning.facts import Head
from partita.planning.forecast import forecast
from partita.planning.planner import Planner
from partita.planning.selection import scope_of
from partita.planning.status import PartitionState, PartitionStatus
from partita.planning.warnings import find, gaps_under
from partita.targets.catalog import Catalog
from partita.workspace.ownership import foreign_targets, name_of
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.workspace import Workspace


class StatusRow(Entry):
    state: str
    reason: str | None
    version: str | None
    verified_by: str | None
    run_id: str | None
    rows: int | None
    detail: NotRequired[str]
    """The error, what it waits for, or that its delivery is absent or has vanished, or the days that it lacks."""


class PlanStep(Entry):
    action: str
    reason: str


class Plan(TypedDict):
    steps: list[PlanStep]
    targets: list[str]
    """Those that would be loaded."""
    warnings: list[str]


def status(workspace: Workspace, planner: Planner | None = None) -> list[StatusRow]:
    """Pass a planner to look at its standings afterwards."""
    planner = planner or workspace.planner()
    rows: list[StatusRow] = []
    for table in workspace.pipeline.tables.values():
        if error := workspace.scan_errors.get(table.name):
            unknown = dict.fromkeys(("partition", "reason", "version", "verified_by", "run_id", "rows"))
            rows.append(StatusRow(table=table.name, state="failed", detail=error, **unknown))  # type: ignore[typeddict-item]
        rows += _rows(planner, table)
    return rows


def _rows(planner: Planner, table: Table) -> Iterator[StatusRow]:
    facts, name = planner.snapshot.tables[table.name], table.shown_name
    for day, standing in planner.assess(table).items():
        if not table.hidden or standing.state is PartitionState.FAILED:
            row = _row(name, day, standing, facts.heads.get(day), facts.seen is not None or day in facts.newest)
            if "detail" not in row and standing.published and (gaps := gaps_under(planner, table, [day])):
                row["detail"] = f"built without {' and '.join(gaps)}, of which nothing is published"
            yield row


def _row(name: str, day: Day, standing: PartitionStatus, head: Head | None, was_looked_for: bool) -> StatusRow:
    build, proof = head[:2] if head else (None, None)
    row: StatusRow = {
        "table": name,
        "partition": day.isoformat() if day else None,
        "state": standing.state.value,
        "reason": standing.reason.value if standing.reason else None,
        "version": build.recipe.version if build else None,
        "verified_by": proof.recipe.version if proof and build and proof.id != build.id else None,
        "run_id": build.run_id if build else None,
        "rows": build.file.rows if build else None,
    }
    if standing.failure and standing.state is PartitionState.FAILED:
        row["detail"] = standing.failure.error
    elif standing.state is PartitionState.WAITING:
        row["detail"] = f"waits for {standing.sight.waits_for}".replace(HIDDEN_SUFFIX, " as a whole")
    elif standing.state is PartitionState.MISSING and standing.sight.undelivered and was_looked_for:
        row["detail"] = "no delivery"
    elif standing.sight.lost:
        row["detail"] = "its delivery, or part of it, has vanished"
    return row


def plan(workspace: Workspace, request: Request) -> Plan:
    """Lists every rebuild that may be needed. One that gives the same rows spares those after it."""
    planner = workspace.planner(scope_of(workspace.pipeline, request))
    catalog = catalog_of(workspace, planner.snapshot)
    steps = [
        PlanStep(table=name, partition=day.isoformat() if day else None, action=str(action), reason=reason)
        for (name, day), action, reason in forecast(planner)
    ]
    targets = workspace.pipeline.targets if steps else targets_behind(workspace, catalog)
    findings = find(planner, frozenset(workspace.scan_errors))
    problems = [
        f"{subject}: {error}" for subject, error in (*workspace.scan_errors.items(), *findings.undelivered.items())
    ]
    warnings = problems + findings.warnings + (_refusals(workspace, catalog) or leftover_warnings(workspace, catalog))
    return Plan(steps=steps, targets=list(map(name_of, targets)), warnings=warnings)


def _refusals(workspace: Workspace, catalog: Catalog) -> list[str]:
    errors: list[PartitaError] = [*foreign_targets(workspace.pipeline, workspace.context, catalog).values()]
    try:
        workspace.store_ownership.require()
    except PartitaError as error:
        errors.append(error)
    return [f"A run would be refused: {error}" for error in errors]
