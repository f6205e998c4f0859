"""Run a command's flow in this process, and turn its end back into an outcome or an error."""

import inspect
from dataclasses import asdict
from pathlib import Path
from typing import Any

import httpx
from prefect.events.worker import EventsWorker
from prefect.exceptions import Abort
from prefect.logging.handlers import APILogWorker

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.outcome import Outcome
from partita.core.request import Request
from partita.flows.common import CALLER, Caller, flow_of

_FLUSH_TIMEOUT_SECONDS = 10


def call_flow(location: Location, request: Request, caller: Caller) -> Outcome:
    caller.request = request
    caller.location = location
    token = CALLER.set(caller)
    try:
        state = flow_of(request.command)(**_parameters(location.folder, request), return_state=True)
    except (httpx.HTTPError, Abort) as error:
        if caller.outcome is None:
            raise caller.error or PartitaError(
                f"the Prefect server did not let the run go on: {error}", "Check the server, then run this again."
            ) from None
        caller.outcome["warnings"].append(f"The Prefect server did not record the end of this run: {error}")
    finally:
        CALLER.reset(token)
    if caller.outcome is not None:
        return caller.outcome
    if caller.error is None:
        state.result()  # Raises what a bug raised.
    raise caller.error or PartitaError(f"the run ended as {state.name}: {state.message}")


def flush() -> None:
    """Send the task runs, events and log lines that Prefect still holds."""
    for worker in (EventsWorker.instance(), APILogWorker.instance()):
        drained = worker.drain_all(timeout=_FLUSH_TIMEOUT_SECONDS)
        if isinstance(drained, tuple) and drained[1]:
            # The server is gone. Forget the rest, or exiting would wait through the retries of every event.
            worker.reset_for_fork()


def _parameters(folder: Path, request: Request) -> dict[str, Any]:
    values = asdict(request) | {
        "pipeline": str(folder),
        "date": request.day,
        "run_id": request.undo_run_id,
        "select": list(request.select) or None,
    }
    return {name: values[name] for name in inspect.signature(flow_of(request.command).fn).parameters}
