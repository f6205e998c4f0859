"""Decides where a request runs. It imports Prefect only if there is a server to report to."""

import os
import uuid
from contextlib import ExitStack, nullcontext
from multiprocessing.connection import Connection

from partita.core.errors import UsageError, bugs_redacted
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome
from partita.core.request import Request
from partita.flows.environment import is_inside_flow, may_have_server, prefect_imported
from partita.flows.service import handoff


def launch(location: Location, request: Request, observer: Observer) -> Outcome:
    """Returns normally if data failed, with the failures in the outcome. Raises `PartitaError` for a refusal."""
    if is_inside_flow():
        from partita.flows.in_process import call_flow

        return call_flow(location, request, observer)
    service = handoff.connect(location.folder)
    if service is None:
        return _run_here(location, request, observer, None)
    with service:
        answer = _hand_over(service, handoff.make_submission(location, request), observer)
    if not isinstance(answer, handoff.Declined):
        return answer
    outcome = _run_here(location, request, observer, answer.server)
    outcome["notes"].append(f"This command did not hand its work to partita serve, as {answer.reason}.")
    return outcome


def _hand_over(service: Connection, submission: handoff.Submission, observer: Observer) -> Outcome | handoff.Declined:
    handoff.send(service, submission)
    while True:
        match handoff.receive(service):
            case ("waiting", holder):
                observer.waiting(holder)
            case ("progress", (step, done, total)):
                observer.progress(step, done, total)
            case ("outcome" | "declined", value):
                answer: Outcome | handoff.Declined = value
                return answer
            case ("error", error):
                raise error
            case ("bug", trace):
                raise RuntimeError(f"the run met a bug in partita serve:\n{trace}")


def _run_here(location: Location, request: Request, observer: Observer, server: dict[str, str] | None) -> Outcome:
    """`server` holds the variables that point at the Prefect server of `partita serve`."""
    from partita.engine.idle import outcome_if_idle

    if (outcome := outcome_if_idle(location, request)) is not None:
        return outcome
    if server or may_have_server():
        with prefect_imported():
            from prefect.settings import get_current_settings

            if server or get_current_settings().api.url:
                return _run_on_server(location, request, observer, server)
    return _run_without_server(location, request, observer)


def _run_on_server(location: Location, request: Request, observer: Observer, server: dict[str, str] | None) -> Outcome:
    """With no variables in `server`, it is the one in Prefect's settings."""
    from partita.flows.in_process import call_flow
    from partita.flows.service.server import check_server, using_server
    from partita.tasks.prefect_adapter import flush

    with using_server(server) if server else nullcontext():
        check_server()
        try:
            return call_flow(location, request, observer)
        finally:
            flush()


def _run_without_server(location: Location, request: Request, observer: Observer) -> Outcome:
    """`history.py` gives the run a flow run once there is a server."""
    from partita.engine.run import execute
    from partita.tasks.executor import open_executor

    with ExitStack() as stack:
        uses_run_logger = _uses_run_logger(location)
        if uses_run_logger or os.environ.get("PARTITA_DASK_ADDRESS"):
            stack.enter_context(prefect_imported())
        if uses_run_logger:
            from prefect.logging import disable_run_logger

            stack.enter_context(disable_run_logger())
        with bugs_redacted(), open_executor(as_tasks=False) as executor:
            return execute(location, request, executor, str(uuid.uuid4()), observer)


def _uses_run_logger(location: Location) -> bool:
    """Outside a flow, Prefect's `get_run_logger` raises, and would fail the model that calls it."""
    from partita.pipeline.loader import load_pipeline

    try:
        codes = [table.python for table in load_pipeline(location.folder).tables.values() if table.python]
    except UsageError:
        return True  # The published code may run instead.
    return any("get_run_logger" in module.text for code in codes for module in code.modules.values())
