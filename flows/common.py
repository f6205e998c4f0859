"""What the four flows share: each turns its parameters into a request, and hands the engine the tasks."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec

from prefect import Flow, State, get_run_logger
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.states import Completed, Failed

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Outcome
from partita.core.redaction import redact
from partita.core.request import Command, Request
from partita.engine.run import execute
from partita.flows import artifacts
from partita.flows.run_names import run_name
from partita.tasks.executor import open_executor
from partita.tasks.retries import bugs_redacted

P = ParamSpec("P")
Selection = str | list[str] | None

FLOW_COMMANDS = (Command.RUN, Command.BACKFILL, Command.REPROCESS, Command.ROLLBACK)
_CLOCK_SKEW = timedelta(minutes=1)


@dataclass
class Caller:
    """A command that waits for the flow, and holds what cannot pass through Prefect's JSON."""

    observer: Observer
    request: Request | None = None
    location: Location | None = None
    started: Callable[[str], None] = lambda run_id: None
    outcome: Outcome | None = None
    error: PartitaError | None = None


CALLER: ContextVar[Caller] = ContextVar("caller")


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


def flow_of(command: Command) -> Flow[..., Any]:
    flow: Flow[..., Any] = getattr(import_module(f"partita.flows.{command}"), command)
    return flow


def selectors(select: Selection) -> tuple[str, ...]:
    return (select,) if isinstance(select, str) else tuple(select or ())


def perform(pipeline: Path, request: Request) -> State[Outcome]:
    flow_run, caller = _context_run(), CALLER.get(Caller(Observer()))
    caller.started(str(flow_run.id))
    request = caller.request or replace(request, moment=moment_of(flow_run, datetime.now(UTC)))
    try:
        with bugs_redacted(), open_executor() as steps:
            outcome = execute(
                caller.location or Location(pipeline.absolute()),
                request,
                steps,
                str(flow_run.id),
                _LoggingObserver(caller.observer),
            )
    except PartitaError as error:
        # Returned, as an exception would be logged with its traceback.
        caller.error = error
        get_run_logger().error("%s", error)
        return Failed(message=str(error), data=error)
    caller.outcome = outcome = redact(outcome)
    artifacts.tell(outcome, already_logged=redact(steps.loaded))
    if outcome["failed"]:
        message = artifacts.failure_message(outcome)
        return Failed(message=message, data=PartitaError(message))
    return Completed(message=artifacts.summary(outcome), data=outcome)


def moment_of(flow_run: FlowRun, now: datetime) -> datetime:
    """The scheduled time, however late the run starts. A run started early must not take today for complete."""
    scheduled = flow_run.expected_start_time or now
    # The server starts a midnight run by its own clock, which may be ahead of ours.
    latest = now + _CLOCK_SKEW if flow_run.auto_scheduled else now
    return scheduled if scheduled <= latest else now


def _context_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run
    return context.flow_run


def _name_this_run(command: Command) -> str:
    context = FlowRunContext.get()
    assert context and context.parameters
    moment = moment_of(_context_run(), datetime.now(UTC))
    return run_name(command, context.parameters["pipeline"], context.parameters, moment)
