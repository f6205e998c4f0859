"""The loop of `partita serve`: follow edits to the pipeline, start the runs that are due, stop the cancelled."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Pending

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.flows import deploying
from partita.flows.service.supervisor import Supervisor
from partita.pipeline.loader import read_settings
from partita.reports.text import count

_POLL_SECONDS = 2
_DEPLOYMENTS_CHECKED_EVERY = timedelta(seconds=10)
_OUTAGE = timedelta(minutes=1)
# A pipeline has one writer, so more would only wait. Those that an outage left late stay in Prefect's queue.
_SCHEDULED_AT_ONCE = 2


class Scheduler:
    def __init__(
        self, client: SyncPrefectClient, folder: Path, supervisor: Supervisor, say: Callable[[str], None]
    ) -> None:
        self._client, self._folder, self._supervisor, self._say = client, folder, supervisor, say
        self._stamp = self._file_stamp()
        self._settings = read_settings(folder)
        self._deployments: dict[Command, UUID] = {}
        self._last_contact = datetime.now(UTC)
        self._last_check = self._last_contact
        self._resume(self._last_contact)

    def describe(self) -> str:
        name, cron, zone = self._settings.name, self._settings.schedule, self._settings.timezone
        deployments = deploying.read_deployments(self._client, self._deployments.values())
        added = sum(
            each.active and each.slug != deploying.OWN_SCHEDULE for one in deployments for each in one.schedules
        )
        schedules = [f'the schedule "{cron}" in {zone}'] if cron else []
        schedules += [f"{count(added, 'schedule')} added in Prefect"] if added else []
        return f"serving {name} on {' and '.join(schedules)}" if schedules else f"serving {name}, with no schedule"

    def run_forever(self, check_server: Callable[[], None]) -> NoReturn:
        in_touch = True
        while True:
            check_server()
            try:
                self._tick()
            except ObjectNotFound:
                pass  # Deleted in the UI since it was listed.
            except httpx.HTTPError as error:
                if in_touch:
                    self._say(f"The Prefect server does not answer, so scheduled runs wait: {error}")
                in_touch = False
            else:
                if not in_touch:
                    self._say("The Prefect server answers again.")
                in_touch = True
            time.sleep(_POLL_SECONDS)

    def _tick(self) -> None:
        if (stamp := self._file_stamp()) != self._stamp:
            self._follow_edit()
            self._stamp = stamp
        now = datetime.now(UTC)
        if now - self._last_contact > _OUTAGE:
            self._resume(now)
        if now - self._last_check > _DEPLOYMENTS_CHECKED_EVERY:
            self._restore_deleted()
            self._last_check = now
        self._supervisor.stop_cancelled()
        self._start_due_runs(now)
        self._last_contact = now

    def _resume(self, now: datetime) -> None:
        """At the start, and after the server was away or this machine slept."""
        self._deployments = deploying.deploy(self._client, self._folder, self._settings)
        deploying.catch_up(self._client, self._deployments[Command.RUN], now)

    def _restore_deleted(self) -> None:
        present = {each.id for each in deploying.read_deployments(self._client, self._deployments.values())}
        if deleted := [command for command, id_ in self._deployments.items() if id_ not in present]:
            self._deployments = deploying.deploy(self._client, self._folder, self._settings)
            for command in deleted:
                name = f"partita-{command}/{self._settings.name}"
                self._say(f"The deployment {name} was deleted in Prefect, and is back. To stop its schedule, pause it.")

    def _start_due_runs(self, now: datetime) -> None:
        commands = {deployment_id: command for command, deployment_id in self._deployments.items()}
        for flow_run in self._client.get_scheduled_flow_runs_for_deployments(list(commands), now, _SCHEDULED_AT_ONCE):
            command = commands[flow_run.deployment_id] if flow_run.deployment_id else None
            # A branch has its own lock, and must not take the place of a run on main.
            is_on_main = command is Command.PUBLISH or not flow_run.parameters.get("branch")
            has_room = not is_on_main or self._supervisor.scheduled_runs < _SCHEDULED_AT_ONCE
            # After a quick Resume or Retry, the process of the try before may not have ended yet.
            if command and has_room and not self._supervisor.has_run(flow_run.id) and self._claim(flow_run.id):
                self._supervisor.take_scheduled(command, flow_run.id, is_on_main)

    def _claim(self, flow_run_id: UUID) -> bool:
        """The server grants a run to one taker only."""
        return self._client.set_flow_run_state(flow_run_id, Pending()).status == SetStateStatus.ACCEPT

    def _file_stamp(self) -> tuple[int, ...]:
        try:
            status = (self._folder / "pipeline.yaml").stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _follow_edit(self) -> None:
        """Each run reads the folder anew. Only the name, the schedule and its zone are kept in Prefect."""
        try:
            old, new = self._settings, read_settings(self._folder)
            if (old.name, old.schedule, old.timezone) == (new.name, new.schedule, new.timezone):
                return
            deployments = deploying.deploy(self._client, self._folder, new)
        except PartitaError as error:
            self._say(f"{error}\n  The schedule stays as it was, and runs fail until this is fixed.")
            return
        for deployment_id in {*self._deployments.values()} - {*deployments.values()}:
            with suppress(ObjectNotFound):
                self._client.delete_deployment(deployment_id)
        self._settings, self._deployments = new, deployments
        self._say(f"Now {self.describe()}.")
