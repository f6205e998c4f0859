"""A pipeline's deployments: for `partita serve`, and the step that `prefect.yaml` runs."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.filters import (
    DeploymentFilter,
    DeploymentFilterId,
    FlowRunFilter,
)
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.states import Scheduled

from partita.core.errors import PartitaError, UsageError
from partita.core.request import Command
from partita.flows.parameters import FLOW_COMMANDS, flow_of
from partita.pipeline.loader import read_settings
from partita.pipeline.settings import PipelineSettings
from partita.tasks.prefect_adapter import cron_slots

OWN_SCHEDULE = "pipeline-yaml"
"""The slug of the one schedule that `serve` manages."""

# prefect.yaml cannot leave a schedule out by a template, so a pipeline without one gets this, switched off.
_PLACEHOLDER_CRON = "0 6 * * *"


def describe_pipeline(name: str, folder: str = ".") -> dict[str, Any]:
    """The values of `prefect.yaml`'s templates. PARTITA_PIPELINE, if set, is deployed in place of `folder`."""
    path = Path(os.environ.get("PARTITA_PIPELINE") or folder).expanduser().resolve()
    try:
        settings = read_settings(path)
        schedule = _schedule(settings)
    except PartitaError as error:
        # `prefect deploy` prints a ValueError without a traceback.
        raise ValueError(str(error)) from None
    if settings.name != name:
        raise ValueError(
            f"prefect.yaml deploys {name}, but the pipeline in {path} is {settings.name}. "
            "Change the two `name` keys in prefect.yaml, or check PARTITA_PIPELINE."
        )
    cron = schedule.cron if schedule else _PLACEHOLDER_CRON
    return {"folder": str(path), "cron": cron, "timezone": settings.timezone, "scheduled": schedule is not None}


def deploy(client: SyncPrefectClient, folder: Path, settings: PipelineSettings) -> dict[Command, UUID]:
    """Create or update the deployments, keeping what users have set in Prefect."""
    schedule = _schedule(settings)
    deployments = {command: _deploy_flow(client, command, folder, settings.name) for command in FLOW_COMMANDS}
    _set_own_schedule(client, deployments[Command.RUN], schedule)
    return deployments


def _deploy_flow(client: SyncPrefectClient, command: Command, folder: Path, name: str) -> UUID:
    flow = flow_of(command)
    ours: dict[str, Any] = {
        "entrypoint": f"partita.flows.{command}.{command}",
        "parameters": {"pipeline": str(folder)},
        "parameter_openapi_schema": flow.parameters.model_dump_for_openapi(),
        "enforce_parameter_schema": True,
        "pull_steps": [],
    }
    try:
        deployment = client.read_deployment_by_name(f"{flow.name}/{name}")
    except ObjectNotFound:
        return client.create_deployment(client.create_flow(flow), name, description=flow.description, **ours)
    # Creating it again would replace its schedules, tags and limits.
    defaults = {key: value for key, value in deployment.parameters.items() if key in flow.parameters.properties}
    ours["parameters"] = defaults | ours["parameters"]
    client.update_deployment(deployment.id, DeploymentUpdate(work_pool_name=None, work_queue_name=None, **ours))
    return deployment.id


def _set_own_schedule(client: SyncPrefectClient, deployment_id: UUID, wanted: CronSchedule | None) -> None:
    """One that was paused stays paused, unless its line has changed."""
    entries = client.read_deployment_schedules(deployment_id)
    own = next((entry for entry in entries if entry.slug == OWN_SCHEDULE), None)
    # 0.1.0 and prefect.yaml give theirs no slug.
    own = own or next(
        (each for each in entries if not (each.slug or each.parameters) and each.schedule == wanted), None
    )
    if own is None:
        if wanted:
            created = DeploymentScheduleCreate(schedule=wanted, active=True, slug=OWN_SCHEDULE)
            client.create_deployment_schedules(deployment_id, [created])
    elif wanted is None:
        client.delete_deployment_schedule(deployment_id, own.id)
    elif (own.slug, own.schedule) != (OWN_SCHEDULE, wanted):
        is_active = own.active or own.schedule != wanted
        client.update_deployment_schedule(deployment_id, own.id, is_active, wanted, slug=OWN_SCHEDULE)


def read_deployments(client: SyncPrefectClient, ids: Iterable[UUID]) -> list[DeploymentResponse]:
    """Leaves out those that have been deleted."""
    return client.read_deployments(deployment_filter=DeploymentFilter(id=DeploymentFilterId(any_=list(ids))))


def catch_up(client: SyncPrefectClient, deployment_id: UUID, now: datetime) -> None:
    """Schedule the newest slot if it passed without a run. Prefect plans only a few ahead, and none in the past."""
    deployment = client.read_deployment(deployment_id)
    for entry in (entry for entry in deployment.schedules if entry.slug == OWN_SCHEDULE):
        if deployment.paused or not entry.active or not isinstance(entry.schedule, CronSchedule):
            continue
        slot = newest_slot(entry.schedule, deployment.created or now, now)
        if slot and slot < now and not _has_run(client, deployment_id, slot):
            client.create_flow_run_from_deployment(
                deployment_id,
                parameters=entry.parameters,
                state=Scheduled(scheduled_time=slot),
                idempotency_key=f"catch up {deployment_id} {slot}",
            )


def newest_slot(schedule: CronSchedule, since: datetime, now: datetime) -> datetime | None:
    """Prefect's scheduler only looks forward, a thousand slots at a time, so it is asked from ever further back."""
    start, reach, slots = now, timedelta(hours=1), list[datetime]()
    while not slots and start > since:
        start, reach = max(since, now - reach), reach * 4
        slots = cron_slots(schedule, start, now)
    while slots and (later := cron_slots(schedule, slots[-1] + timedelta(seconds=1), now)):
        slots = later
    return slots[-1] if slots else None


def _has_run(client: SyncPrefectClient, deployment_id: UUID, slot: datetime) -> bool:
    at_slot = FlowRunFilter.model_validate({"expected_start_time": {"after_": slot, "before_": slot}})
    of_deployment = DeploymentFilter(id=DeploymentFilterId(any_=[deployment_id]))
    return bool(client.read_flow_runs(deployment_filter=of_deployment, flow_run_filter=at_slot, limit=1))


def _schedule(settings: PipelineSettings) -> CronSchedule | None:
    if not settings.schedule:
        return None
    try:
        schedule = CronSchedule(cron=settings.schedule, timezone=settings.timezone)
        cron_slots(schedule, datetime.now(UTC), None)
    except ValueError:
        raise UsageError(
            f"Prefect refuses the schedule {settings.schedule!r} in {settings.timezone}: it is invalid or never due",
            'Write five cron fields, such as "30 2 * * *", or "0 6 * * L5" for each last Friday.',
            "pipeline.yaml",
        ) from None
    return schedule
