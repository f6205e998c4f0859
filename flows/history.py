"""Tells Prefect what only the registry knows: publications, and the runs that were cut off or made with no server.

A run is linked to its flow run last, so whatever did not reach the server is sent again by a later call.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import State, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, LogCreate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.exceptions import PrefectException
from prefect.states import Cancelled, Crashed, Failed

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.outcome import Outcome
from partita.core.redaction import redact
from partita.core.request import Command
from partita.flows import artifacts
from partita.flows.events import announce_publications
from partita.flows.parameters import FLOW_COMMANDS, flow_of, parameters_of
from partita.flows.run_names import run_name
from partita.pipeline.loader import read_settings
from partita.registry.flow_runs import RecordedRun, link_flow_run, unlinked_runs
from partita.registry.reader import Registry, open_registry
from partita.reports.outcome import published_rows, stopped_summary
from partita.tasks.prefect_adapter import set_run_times

FAULTS = (httpx.HTTPError, PrefectException, PartitaError, OSError)
_RUNS_PER_QUERY = 100
_Line = tuple[datetime, int, str]
"""Its time, level and text."""


def sync_history(location: Location, warn: Callable[[str], None], own_run_id: str | None = None) -> None:
    """Raises nothing. `own_run_id` is known to be a flow run, and is dealt with whoever else is at the others."""
    try:
        name = read_settings(location.folder).name
        with open_registry(location, name) as registry, get_client(sync_client=True) as client:
            try:
                _sync_others(client, location, registry, own_run_id)
            finally:
                for run in unlinked_runs(registry, FLOW_COMMANDS, None, own_run_id) if own_run_id else ():
                    _complete(client, registry, run, run.run_id)
    except FAULTS as error:
        warn(f"Prefect lacks some runs or events, which the next run sends again: {error}")


def add_missing_artifacts(outcome: Outcome, flow_run_id: UUID) -> None:
    """For a run whose process was stopped between its end and their saving."""
    with suppress(*FAULTS), get_client(sync_client=True) as client:
        saved = [each.data for each in client.read_artifacts(flow_run_filter=_flow_runs([flow_run_id]))]
        missing = [each for each in artifacts.render(redact(outcome)) if each.markdown not in saved]
        _add_artifacts(client, str(flow_run_id), missing)


def _flow_runs(ids: list[UUID]) -> FlowRunFilter:
    return FlowRunFilter(id=FlowRunFilterId(any_=ids))


def _sync_others(client: SyncPrefectClient, location: Location, registry: Registry, own_run_id: str | None) -> None:
    def others() -> list[RecordedRun]:
        return [run for run in unlinked_runs(registry, FLOW_COMMANDS, _RUNS_PER_QUERY) if run.run_id != own_run_id]

    if not others():
        return
    with suppress(Timeout), FileLock(location.state_folder / "history.lock", timeout=0):
        while runs := others():
            known = _known_to_prefect(client, runs)
            for run in runs:
                flow_run_id = run.run_id if run.run_id in known else _create_flow_run(client, location, run)
                _complete(client, registry, run, flow_run_id)


def _known_to_prefect(client: SyncPrefectClient, runs: Sequence[RecordedRun]) -> set[str]:
    """A flow run that was killed, or was made by 0.1.0, has not linked itself."""
    wanted = _flow_runs([UUID(run.run_id) for run in runs])
    return {str(flow_run.id) for flow_run in client.read_flow_runs(flow_run_filter=wanted)}


def _complete(client: SyncPrefectClient, registry: Registry, run: RecordedRun, flow_run_id: str) -> None:
    # An upgrade must not start what is downstream once for each run of the past.
    if run.user_name is not None:
        announce_publications(client, registry, run, flow_run_id)
    if not run.outcome:
        cause, time = _cause_of_stop(run), run.ended_at or run.started_at
        _log(client, flow_run_id, [(time, logging.WARNING, f"{cause} {stopped_summary(run.published, run.undoes)}")])
        _add_artifacts(client, flow_run_id, [artifacts.render_stopped(registry.pipeline, run, cause)])
    link_flow_run(registry, run, flow_run_id)


def _create_flow_run(client: SyncPrefectClient, location: Location, run: RecordedRun) -> str:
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
    flow_run_id: str = created["id"]
    if created["state_type"] == "SCHEDULED":
        _log(client, flow_run_id, _lines(run))
        _add_artifacts(client, flow_run_id, artifacts.render(redact(run.outcome)) if run.outcome else ())
        client.set_flow_run_state(flow_run_id, _final_state(run), force=True)
    set_run_times(client, UUID(flow_run_id), run.started_at, run.ended_at or run.started_at)
    return flow_run_id


def _lines(run: RecordedRun) -> list[_Line]:
    took = f", in {(run.ended_at - run.started_at).total_seconds():.1f} s" if run.ended_at else ""
    opening = f"Run {run.run_id} was made with no Prefect server{took}. Its tasks were not recorded."
    lines = [(logging.INFO, f"Published {' '.join(row)}") for row in published_rows(run.published)]
    lines += artifacts.log_lines(run.outcome) if run.outcome else ()
    return [(run.started_at, logging.INFO, opening), *((run.ended_at or run.started_at, *line) for line in lines)]


def _log(client: SyncPrefectClient, flow_run_id: str, lines: Iterable[_Line]) -> None:
    shared = {"name": "prefect.flow_runs", "flow_run_id": flow_run_id}
    client.create_logs(
        LogCreate.model_validate({**shared, "timestamp": time, "level": level, "message": redact(text)})
        for time, level, text in lines
    )


def _add_artifacts(client: SyncPrefectClient, flow_run_id: str, rendered: Iterable[artifacts.Artifact]) -> None:
    for key, description, data in rendered:
        client.create_artifact(
            ArtifactCreate(key=key, type="markdown", description=description, data=data, flow_run_id=UUID(flow_run_id))
        )


def _cause_of_stop(run: RecordedRun) -> str:
    return redact(run.error or "The run's process died.")


def _final_state(run: RecordedRun) -> State[None]:
    if run.outcome:
        return artifacts.state_of(run.outcome)
    message = _cause_of_stop(run)
    if run.undoes:
        message += f" {stopped_summary(run.published, run.undoes)}"
    if run.status == "failed":
        return Failed(message=message)
    return Crashed(message=message) if run.status == "crashed" else Cancelled(message=message)
