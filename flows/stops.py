"""A run that was cut off: why, in the registry, and what it had published, in Prefect."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from prefect import State, get_client
from prefect.client.schemas.objects import StateType
from prefect.exceptions import Pause
from prefect.states import Cancelled, Crashed, Suspended

from partita.core.location import Location
from partita.core.redaction import redact
from partita.flows import artifacts
from partita.flows.history import FAULTS, add_missing_artifacts, sync_history
from partita.pipeline.loader import read_settings
from partita.registry.flow_runs import end_stopped_run
from partita.registry.reader import open_registry
from partita.reports.outcome import stopped_summary


class Stop(NamedTuple):
    status: str
    """As `history` shows it: `cancelled`, `suspended` or `crashed`."""
    cause: str

    def state(self, more: str = "") -> State[None]:
        message = f"{self.cause} {more}".strip()
        if self.status == "suspended":
            return Suspended(message=message)
        return Cancelled(message=message) if self.status == "cancelled" else Crashed(message=message)


CANCELLED = Stop("cancelled", "The run was cancelled in Prefect.")
SUSPENDED = Stop("suspended", "The run was suspended in Prefect. Resume starts it again.")
INTERRUPTED = Stop("cancelled", "The command that started the run was stopped.")


def stop_asked_by(state: State[None] | None) -> Stop | None:
    if state and state.type in (StateType.CANCELLING, StateType.CANCELLED):
        return CANCELLED
    return SUSPENDED if state and state.is_paused() and state.name == "Suspended" else None


def stop_behind(signal: BaseException, flow_run_id: UUID) -> Stop:
    """A worker sends SIGTERM both to cancel a run and when it is stopped itself."""
    if isinstance(signal, Pause):
        return SUSPENDED
    if isinstance(signal, KeyboardInterrupt):
        return INTERRUPTED
    try:
        with get_client(sync_client=True) as client:
            asked = stop_asked_by(client.read_flow_run(flow_run_id).state)
    except FAULTS:
        asked = None
    return asked or Stop("crashed", "The run's process was told to stop.")


def record_stop(
    location: Location, flow_run_id: UUID, since: datetime, stop: Stop, warn: Callable[[str], None]
) -> State[None]:
    """Returns the state that agrees with `history`, which for a run that had ended by then is that of its outcome."""
    try:
        with open_registry(location, read_settings(location.folder).name) as registry:
            run = end_stopped_run(registry, str(flow_run_id), since, stop.status, redact(stop.cause))
    except FAULTS as error:
        warn(f"The registry has not recorded why the run stopped: {error}")
        return stop.state()
    sync_history(location, warn, str(flow_run_id))
    if run and run.outcome:
        add_missing_artifacts(run.outcome, flow_run_id)
        return artifacts.state_of(run.outcome)
    return stop.state(stopped_summary(run.published, run.undoes) if run else stopped_summary([]))
