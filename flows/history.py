"""Creates the flow runs of the runs that were made with no Prefect server."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import State, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, LogCreate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.exceptions import PrefectException
from prefect.states import Completed, Crashed, Failed

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.redaction import redact
from partita.core.request import Command
from partita.flows import artifacts
from partita.flows.parameters import FLOW_COMMANDS, flow_of, parameters_of
from partita.flows.run_names import run_name
from partita.pipeline.loader import read_settings
from partita.registry.flow_runs import UnlinkedRun, link_flow_runs, unlinked_runs
from partita.registry.reader import Registry, open_registry
from partita.reports.outcome import published_rows
from partita.tasks.prefect_adapter import set_run_times

_RUNS_PER_QUERY = 100


def sync_history(location: Location, warn: Callable[[str], None], own_run_id: str | None = None) -> None:
    """Raises nothing: what is left is tried again by the next run. `own_run_id` is known to be a flow run."""
    try:
        with open_registry(location, read_settings(location.folder).name) as registry:
            if own_run_id:
                link_flow_runs(registry, {own_run_id: own_run_id})
            if unlinked_runs(registry, FLOW_COMMANDS, limit=1):
                with FileLock(location.state_folder / "history.lock", timeout=0):
                    _create_missing(location, registry)
    except Timeout:
        pass  # Another process is at it.
    except (httpx.HTTPError, PrefectException, PartitaError, OSError) as error:
        warn(f"Earlier runs were not all added to Prefect's history: {error}")


def _create_missing(location: Location, registry: Registry) -> None:
    with get_client(sync_client=True) as client:
        while runs := unlinked_runs(registry, FLOW_COMMANDS, _RUNS_PER_QUERY):
            known = _known_to_prefect(client, runs)
            link_flow_runs(registry, {run_id: run_id for run_id in known})
            for run in runs:
                if run.run_id not in known:
                    link_flow_runs(registry, {run.run_id: _create_flow_run(client, location, run)})


def _known_to_prefect(client: SyncPrefectClient, runs: Sequence[UnlinkedRun]) -> set[str]:
    """A flow run that was killed, or was made by 0.1.0, has not linked itself."""
    wanted = FlowRunFilter(id=FlowRunFilterId(any_=[UUID(run.run_id) for run in runs]))
    return {str(flow_run.id) for flow_run in client.read_flow_runs(flow_run_filter=wanted)}


def _create_flow_run(client: SyncPrefectClient, location: Location, run: UnlinkedRun) -> str:
    command = Command(run.command)
    parameters = parameters_of(command, location.folder, run.request)
    body = {
        "flow_id": str(client.create_flow(flow_of(command))),
        "name": run_name(command, location.folder, parameters, datetime.fromisoformat(run.request["moment"])),
        "parameters": parameters,
        "idempotency_key": f"partita run {run.run_id}",
        # The server stamps each state with its own clock. The scheduled time is the only one that any server takes.
        "state": {"type": "SCHEDULED", "state_details": {"scheduled_time": run.started_at.isoformat()}},
    }
    created = client.request("POST", "/flow_runs/", json=body).json()
    flow_run_id = UUID(created["id"])
    if created["state_type"] == "SCHEDULED":
        client.create_logs(_logs(run, flow_run_id))
        for key, description, markdown in artifacts.render(redact(run.outcome)) if run.outcome else ():
            client.create_artifact(
                ArtifactCreate(
                    key=key, type="markdown", description=description, data=markdown, flow_run_id=flow_run_id
                )
            )
        client.set_flow_run_state(flow_run_id, _final_state(run), force=True)
    set_run_times(client, flow_run_id, run.started_at, run.ended_at or run.started_at)
    return str(flow_run_id)


def _logs(run: UnlinkedRun, flow_run_id: UUID) -> list[LogCreate]:
    took = f", in {(run.ended_at - run.started_at).total_seconds():.1f} s" if run.ended_at else ""
    opening = f"Run {run.run_id} was made with no Prefect server{took}. Its tasks were not recorded."
    if run.outcome:
        lines = [(logging.INFO, f"Published {' '.join(row)}") for row in published_rows(run.outcome["published"])]
        lines += artifacts.log_lines(run.outcome)
    else:
        lines = [(logging.ERROR, _final_state(run).message or "")]
    timed = [(run.started_at, logging.INFO, opening), *((run.ended_at or run.started_at, *line) for line in lines)]
    shared = {"name": "prefect.flow_runs", "flow_run_id": flow_run_id}
    return [
        LogCreate.model_validate({**shared, "timestamp": time, "level": level, "message": redact(text)})
        for time, level, text in timed
    ]


def _final_state(run: UnlinkedRun) -> State[None]:
    if run.outcome and run.outcome["failed"]:
        return Failed(message=artifacts.failure_message(run.outcome))
    if run.outcome:
        return Completed(message=artifacts.summary(run.outcome))
    if run.error and run.error != "KeyboardInterrupt":
        return Failed(message=redact(run.error))
    return Crashed(message="The run was interrupted." if run.error else "The run's process died.")
