"""Runs a request as a flow run in this process."""

from collections.abc import Callable
from dataclasses import asdict
from functools import wraps

import httpx
from prefect import Flow, State
from prefect.exceptions import Abort
from prefect.states import Cancelled

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome
from partita.core.request import Request
from partita.flows.common import current_flow_run, execute_in_flow, final_state
from partita.flows.parameters import flow_of, parameters_of
from partita.flows.run_names import run_name
from partita.flows.stops import INTERRUPTED


def call_flow(
    location: Location, request: Request, observer: Observer, on_start: Callable[[str], None] = lambda run_id: None
) -> Outcome:
    """Prefect is given the parameters only to show them. The location, with its secret, never reaches it."""
    deployed = flow_of(request.command)
    parameters = parameters_of(request.command, location.folder, asdict(request))
    results: list[Outcome | PartitaError] = []
    interruptions: list[KeyboardInterrupt] = []

    @wraps(deployed.fn)
    def body(*args: object, **kwargs: object) -> State[Outcome]:
        on_start(str(current_flow_run().id))
        try:
            results.append(execute_in_flow(location, request, observer))
        except KeyboardInterrupt as interruption:
            # Prefect would call it a crash.
            interruptions.append(interruption)
            return Cancelled(message=INTERRUPTED.cause)
        return final_state(results[0])

    flow = Flow(
        body,
        name=deployed.name,
        version=deployed.version,
        flow_run_name=lambda: run_name(request.command, location.folder, parameters, request.moment),
        validate_parameters=False,
        persist_result=False,
        retries=0,
    )
    try:
        state = flow(**parameters, return_state=True)
    except (httpx.HTTPError, Abort) as error:
        if interruptions:
            raise interruptions[0] from None
        if not results:
            cause = f"the Prefect server did not let the run go on: {error}"
            raise PartitaError(cause, "Check the server, then run this again.") from None
        if not isinstance(results[0], PartitaError):
            results[0]["warnings"].append(f"The Prefect server did not record the end of this run: {error}")
    if interruptions:
        raise interruptions[0]
    if not results:
        state.result()  # Raises what a bug raised.
        raise PartitaError(f"the run ended as {state.name}: {state.message}")
    if isinstance(results[0], PartitaError):
        raise results[0]
    return results[0]
