"""Every call into Prefect that its documentation does not promise. The tests of the service pin each."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, cast
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.schedules import CronSchedule
from prefect.context import SettingsContext, SyncClientContext, get_settings_context, refresh_global_settings_context
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from partita.tasks import GENERATED_LOGIN

_SENDERS: tuple[Any, ...] = (EventsWorker, APILogWorker)
"""The background threads that send task runs, events and log lines to the server."""
_FLUSH_TIMEOUT_SECONDS = 10
_TIMES_ROUTE = "/partita/flow_run_times"


def start_senders() -> None:
    for sender in _SENDERS:
        sender.instance()


def flush() -> None:
    """Send all that Prefect still holds, and forget the server. Prefect would report later runs to the first one."""
    senders = [sender.instance() for sender in _SENDERS]
    # On a thread with an event loop, such as a notebook's, Prefect would return a coroutine and not wait.
    with ThreadPoolExecutor(1) as thread:
        for sender in senders:
            drained = thread.submit(sender.drain_all, timeout=_FLUSH_TIMEOUT_SECONDS).result()
            if drained[1]:
                # The server is gone. Forget the rest, or exiting would wait through the retries of every event.
                sender.reset_for_fork()


async def flush_in_event_loop(timeout_seconds: float) -> None:
    for sender in _SENDERS:
        await sender.drain_all(timeout=timeout_seconds)


def reload_settings() -> None:
    """Make every thread see the environment's present values."""
    refresh_global_settings_context()


def shared_client() -> AbstractContextManager[SyncClientContext]:
    """Flows that run within it use its `client`, which is already connected."""
    return SyncClientContext.get_or_create()


def cron_slots(schedule: CronSchedule, start: datetime, end: datetime | None) -> list[datetime]:
    """The times that the server's scheduler would pick. With no end, the first only."""
    from prefect.server.schemas import schedules

    slots = asyncio.run(schedules.CronSchedule(**schedule.model_dump()).get_dates(None, start, end))
    return [datetime.fromtimestamp(slot.timestamp(), UTC) for slot in slots]


def server_application() -> Any:
    """Prefect's server, with one more route behind its password. Its own API takes no time from a client."""
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy import update

    async def set_times(flow_run_id: UUID, start: datetime, end: datetime) -> None:
        database = provide_database_interface()
        change = update(database.FlowRun).where(database.FlowRun.id == flow_run_id)
        async with database.session_context(begin_transaction=True) as session:
            await session.execute(change.values(start_time=start, end_time=end, total_run_time=end - start))

    application: Any = create_app()
    application.api_app.put(_TIMES_ROUTE)(set_times)
    return application


def set_run_times(client: SyncPrefectClient, flow_run_id: UUID, start: datetime, end: datetime) -> None:
    """Does nothing on a server that partita did not start, which lacks the route."""
    times = {"flow_run_id": str(flow_run_id), "start": start.isoformat(), "end": end.isoformat()}
    try:
        client.request("PUT", cast(Any, _TIMES_ROUTE), params=times)
    except httpx.HTTPStatusError as error:
        if not error.response.is_client_error:
            raise


def sending_address_only() -> SettingsContext:
    """Outside it, Prefect sends each Dask task all its settings, passwords and keys too."""
    return _AddressOnly(**dict(get_settings_context()))


class _AddressOnly(SettingsContext):
    def serialize(self, include_secrets: bool = True) -> dict[str, Any]:
        api, secret = {"url": self.settings.api.url}, self.settings.api.auth_string
        # No worker could have been given this one, and it opens nothing but a server on this machine's loopback.
        if secret and secret.get_secret_value().startswith(GENERATED_LOGIN):
            api["auth_string"] = secret.get_secret_value()
        return {"profile": {"name": "partita", "settings": {}}, "settings": {"api": api}}
