"""The runs of `partita serve`: starts each in a warm process, relays it, stops it, and tells Prefect how it died."""

import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from multiprocessing.connection import Connection, wait
from pathlib import Path
from uuid import UUID

import httpx
from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.request import Command
from partita.flows.service import handoff
from partita.flows.service.handoff import Declined, Message, Submission
from partita.flows.service.worker import ScheduledRun
from partita.flows.service.worker_pool import WorkerPool, WorkerProcess
from partita.flows.stops import INTERRUPTED, SUSPENDED, Stop, record_stop, stop_asked_by

_UNFINISHED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
_LOOK_SECONDS = 0.2
_FLUSH_SECONDS = 30
_SUBMISSION_SECONDS = 10
_SERVER_FAULTS = (httpx.HTTPError, ObjectNotFound)


@dataclass(eq=False)
class _Run:
    command: Connection | None = None
    flow_run_id: UUID | None = None
    stop_as: Stop | None = None
    location: Location | None = None
    """A command's. That of a deployment's run is in its parameters."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    step: str = ""
    """The one under way, such as `transform daily_sales`. A process that dies takes its last log lines with it."""
    thread: threading.Thread = field(init=False)
    is_queued_on_main: bool = False
    """It came from a deployment, and takes main's lock."""


class Supervisor:
    def __init__(
        self,
        client: SyncPrefectClient,
        workers: WorkerPool,
        server: dict[str, str],
        identity: str,
        say: Callable[[str], None],
    ) -> None:
        """`identity` marks this service's flow runs, so that its next start can find those that it left behind."""
        self._client, self._workers, self._server, self._identity, self._say = client, workers, server, identity, say
        self._runs: set[_Run] = set()

    @property
    def scheduled_runs(self) -> int:
        return sum(run.is_queued_on_main for run in list(self._runs))

    def has_run(self, flow_run_id: UUID) -> bool:
        return any(run.flow_run_id == flow_run_id for run in list(self._runs))

    def take_command(self, command: Connection) -> None:
        self._start(_Run(command=command), None)

    def take_scheduled(self, command: Command, flow_run_id: UUID, is_on_main: bool) -> None:
        self._start(_Run(flow_run_id=flow_run_id, is_queued_on_main=is_on_main), (command, flow_run_id))

    def stop_cancelled(self) -> None:
        """And the suspended, which Prefect would let finish the task that they are at."""
        runs = {run.flow_run_id: run for run in list(self._runs) if run.flow_run_id}
        if runs:
            for flow_run in self._flow_runs([StateType.CANCELLING, StateType.CANCELLED, StateType.PAUSED], list(runs)):
                runs[flow_run.id].stop_as = runs[flow_run.id].stop_as or stop_asked_by(flow_run.state)

    def settle_abandoned(self) -> None:
        for flow_run in self._flow_runs(_UNFINISHED):
            if flow_run.infrastructure_pid == self._identity:
                stop = Stop("crashed", "partita serve died during the run.")
                self._settle(flow_run.id, _Run(started_at=self._start_of_newest_try(flow_run.id)), stop)

    def _start_of_newest_try(self, flow_run_id: UUID) -> datetime:
        """Its present state may be younger, as when it was cancelled after `serve` had died."""
        states = self._client.read_flow_run_states(flow_run_id)
        starts = [state.timestamp for state in states if state.type in (StateType.PENDING, StateType.RUNNING)]
        return max(starts, default=datetime.now(UTC))

    def stop_all(self) -> None:
        runs = list(self._runs)
        for run in runs:
            run.stop_as = Stop("crashed", "partita serve was stopped during the run.")
        for run in runs:
            run.thread.join()

    def _start(self, run: _Run, work: ScheduledRun | None) -> None:
        run.thread = threading.Thread(target=self._supervise, args=(run, work))
        self._runs.add(run)
        run.thread.start()

    def _supervise(self, run: _Run, scheduled: ScheduledRun | None) -> None:
        try:
            work = scheduled or _read_submission(run)
            if work and not isinstance(work, str):
                self._run_to_end(run, work)
            elif run.command and work == handoff.WHICH_SERVER:
                handoff.send(run.command, Message("server", self._server))
        finally:
            if run.command:
                run.command.close()
            self._runs.discard(run)

    def _run_to_end(self, run: _Run, work: Submission | ScheduledRun) -> None:
        run.location = work.location if isinstance(work, Submission) else None
        worker = self._workers.take()
        handoff.send(worker.channel, work)
        self._mark(run)
        ending = self._relay(run, worker)
        if ending is None:
            worker.end(0 if run.stop_as else _LOOK_SECONDS)
            stop = run.stop_as or Stop("crashed", _death(worker.process.exitcode, run.step))
            # Before the command ends, so that its caller finds `history` up to date.
            self._say_how_it_ended(run, stop)
            ending = Message("error", PartitaError(stop.cause, "`partita history` shows what was published."))
            self._answer(run, ending)
        else:
            self._answer(run, ending)
            worker.end(_FLUSH_SECONDS)
            cause = f"The run's process ended early. {ending.value if ending.kind != 'outcome' else ''}"
            self._say_how_it_ended(run, Stop("crashed", cause))

    def _answer(self, run: _Run, ending: Message) -> None:
        if run.command:
            handoff.send(run.command, ending)
        # Only now, so that getting the next process ready takes nothing from this run.
        self._workers.prepare()

    def _say_how_it_ended(self, run: _Run, stop: Stop) -> None:
        if run.flow_run_id:
            with suppress(*_SERVER_FAULTS):
                self._say(self._settle(run.flow_run_id, run, stop))

    def _relay(self, run: _Run, worker: WorkerProcess) -> Message | None:
        """The run's last message, or None if it died or has to be stopped."""
        while run.stop_as is None:
            ready = wait([worker.channel, *filter(None, [run.command])], _LOOK_SECONDS)
            if worker.channel in ready:
                try:
                    message: Message = worker.channel.recv()
                except (EOFError, OSError):
                    return None
                if message.kind == "declined":
                    return Message("declined", Declined(message.value, self._server))
                if message.kind in handoff.ENDINGS:
                    return message
                if message.kind == "progress":
                    step, done, total = message.value
                    run.step = step if done < total else ""
                if message.kind == "started":
                    run.flow_run_id = UUID(message.value)
                    self._mark(run)
                elif run.command:
                    handoff.send(run.command, message)
            elif ready:
                # A command sends nothing after its submission, so this is the end of its connection.
                run.stop_as = INTERRUPTED
            elif not worker.process.is_alive():
                return None
        return None

    def _mark(self, run: _Run) -> None:
        if run.flow_run_id:
            with suppress(*_SERVER_FAULTS):
                self._client.update_flow_run(run.flow_run_id, infrastructure_pid=self._identity)

    def _settle(self, flow_run_id: UUID, run: _Run, unless_finished: Stop) -> str:
        """Called once the run's process is gone. Returns a line on how it ended."""
        flow_run = self._client.read_flow_run(flow_run_id)
        state, asked = flow_run.state, stop_asked_by(flow_run.state)
        is_unfinished = state is None or state.type in _UNFINISHED
        if stop := asked or (unless_finished if is_unfinished or run.stop_as else None):
            location = run.location or Location(Path(flow_run.parameters["pipeline"]).absolute())
            state = record_stop(location, flow_run_id, run.started_at, stop, self._say)
            # A suspended run keeps the state that the UI gave it, with its time limit.
            if is_unfinished or (asked and not state.is_paused()):
                self._client.set_flow_run_state(flow_run_id, state, force=True)
            self._settle_tasks(flow_run_id, Cancelled(message=stop.cause) if stop is SUSPENDED else stop.state())
        assert state
        headline = (state.message or "").partition("\n")[0]
        return f"{flow_run.name}: {state.name}. {headline}"

    def _settle_tasks(self, flow_run_id: UUID, state: State[None]) -> None:
        for task_run in self._client.read_task_runs(
            flow_run_filter=filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[flow_run_id])),
            task_run_filter=filters.TaskRunFilter(
                state=filters.TaskRunFilterState(type=filters.TaskRunFilterStateType(any_=_UNFINISHED))
            ),
        ):
            self._client.set_task_run_state(task_run.id, state.fresh_copy(), force=True)

    def _flow_runs(self, types: list[StateType], ids: list[UUID] | None = None) -> list[FlowRun]:
        return self._client.read_flow_runs(
            flow_filter=filters.FlowFilter(name=filters.FlowFilterName(like_="partita-")),
            flow_run_filter=filters.FlowRunFilter(
                id=filters.FlowRunFilterId(any_=ids) if ids else None,
                state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=types)),
            ),
        )


def _read_submission(run: _Run) -> Submission | str | None:
    with suppress(EOFError, OSError):
        if run.command and run.command.poll(_SUBMISSION_SECONDS):
            submission: Submission | str = run.command.recv()
            return submission
    return None


def _death(exit_code: int | None, step: str) -> str:
    during = f" during {step}" if step else ""
    if not exit_code or exit_code > 0:
        return f"The run's process ended with status {exit_code}{during}."
    why = "perhaps for lack of memory" if -exit_code == signal.SIGKILL else signal.strsignal(-exit_code)
    return f"The run's process was killed by signal {-exit_code} ({why}){during}."
