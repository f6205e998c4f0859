"""What the flows share: each turns its parameters into a request, and hands the engine the tasks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, ParamSpec

from prefect import Flow, State, get_run_logger
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Completed, Failed
from pydantic import Field

from partita.core.diff import without_samples
from partita.core.errors import PartitaError, bugs_redacted
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome
from partita.core.period_keys import Key
from partita.core.redaction import redact
from partita.core.request import Command, Request, parse_select
from partita.core.secret_blocks import blocks
from partita.engine.run import execute
from partita.flows import artifacts
from partita.flows.form_errors import for_the_form
from partita.flows.history import sync_history
from partita.flows.run_names import run_name
from partita.flows.secret_blocks import read_secret_block
from partita.flows.stops import record_stop, stop_behind
from partita.reports.outcome import failure_message
from partita.tasks.executor import open_executor

P = ParamSpec("P")
Selection = str | list[str] | None
_KEY_OF_NO_DAY = r"^\d{4}(-(W\d\d|Q\d|\d\d|\d\d-\d\dT\d\d(:\d\d)?(Z|[+-][\d:]+)?))?$"
PeriodKey = date | Annotated[str, Field(pattern=_KEY_OF_NO_DAY, title="key")] | Annotated[int, Field(title="year")]
"""Pydantic prefers a type that needs no conversion, so midnight's hour stays a key. `-p date=2026` is a number."""

deployed_observer: ContextVar[Observer | None] = ContextVar("deployed_observer", default=None)
"""Set by `serve` around a deployment's run, whose flow can be given nothing but its parameters."""

_CLOCK_SKEW = timedelta(minutes=1)

blocks.read = blocks.read or read_secret_block


class _LoggingObserver(Observer):
    def __init__(self, inner: Observer) -> None:
        self._inner, self._logger = inner, get_run_logger()

    def waiting(self, holder: str) -> None:
        self._logger.info("Waiting for %s, which is writing to this pipeline", holder)
        self._inner.waiting(holder)

    def progress(self, step: str, done: int, total: int) -> None:
        self._inner.progress(step, done, total)


def partita_flow(function: Callable[P, State[Outcome]]) -> Flow[P, State[Outcome]]:
    command = Command(function.__name__)
    return Flow(
        function,
        name=f"partita-{command}",
        description=(function.__doc__ or "").partition("\n")[0],
        flow_run_name=lambda: _name_this_run(command),
        persist_result=False,
    )


def key_of(value: Key | int | None) -> Key | None:
    return str(value) if isinstance(value, int) else value


def trimmed(text: str | None) -> str | None:
    """What is pasted into a form often comes with a space."""
    return (text or "").strip() or None


def perform(pipeline: Path, request: Request, select: Selection = None) -> State[Outcome]:
    # A blank branch, as from an unset shell variable, is refused. Left out, it would mean main.
    branch = request.branch and request.branch.strip()
    request = replace(request, moment=moment_of(current_flow_run(), datetime.now(UTC)), branch=branch)
    try:
        location = Location(pipeline.absolute(), branch=request.branch)
        request = replace(request, select=parse_select(trimmed(select) if isinstance(select, str) else select))
    except PartitaError as error:
        return final_state(for_the_form(error))
    return final_state(execute_in_flow(location, request, deployed_observer.get() or Observer(), is_from_form=True))


def execute_in_flow(
    location: Location, request: Request, observer: Observer, is_from_form: bool = False
) -> Outcome | PartitaError:
    """A refusal is returned, as Prefect would log an exception with its traceback."""
    # A worker sets the variable, which also reaches the subflows of a user's deployed flow.
    is_deployed = bool(current_flow_run().deployment_id or os.environ.get("PREFECT__FLOW_RUN_ID"))
    request = replace(request, is_unattended=is_deployed and request.command is Command.RUN)
    run_id = str(current_flow_run().id)
    result: Outcome | PartitaError
    try:
        with bugs_redacted(), open_executor(as_tasks=True) as executor, _reporting_to_history(location):
            result = redact(execute(location, request, executor, run_id, _LoggingObserver(observer)))
    except PartitaError as error:
        result = error
    result = for_the_form(result) if is_from_form else result
    if isinstance(result, PartitaError):
        get_run_logger().error("%s", result)
    else:
        artifacts.report_to_prefect(result, already_logged=redact(executor.loaded))
    return result


@contextmanager
def _reporting_to_history(location: Location) -> Iterator[None]:
    """Before the tasks under way are waited for, as a worker kills a run that is slow to stop."""
    flow_run_id, since, logger = current_flow_run().id, datetime.now(UTC), get_run_logger()
    try:
        yield
    except Exception:
        # It may have published first. A warning would mostly repeat the error.
        sync_history(location, logger.debug, str(flow_run_id))
        raise
    except BaseException as signal:
        record_stop(location, flow_run_id, since, stop_behind(signal, flow_run_id), logger.warning)
        raise
    sync_history(location, logger.warning, str(flow_run_id))


def final_state(result: Outcome | PartitaError) -> State[Outcome]:
    if isinstance(result, PartitaError):
        return Failed(message=str(result), data=result)
    # Prefect may be set to persist a state's data.
    result, message = without_samples(result), artifacts.state_of(result).message
    if result["failed"]:
        error = PartitaError(failure_message(result["failed"]))
        error.result = result
        return Failed(message=message, data=error)
    return Completed(message=message, data=result)


def moment_of(flow_run: FlowRun, now: datetime) -> datetime:
    """The scheduled time, however late the run starts. A run started early must not take today for complete."""
    scheduled = flow_run.expected_start_time or now
    # The server starts a midnight run by its own clock, which may be ahead of ours.
    latest = now + _CLOCK_SKEW if flow_run.auto_scheduled else now
    return scheduled if scheduled <= latest else now


def current_flow_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


def _name_this_run(command: Command) -> str:
    context = FlowRunContext.get()
    assert context and context.parameters
    moment = moment_of(current_flow_run(), datetime.now(UTC))
    return run_name(command, context.parameters["pipeline"], context.parameters, moment)
