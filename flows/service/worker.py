"""The process of one run under `partita serve`. It is forked ahead of need, connects to Prefect, and waits."""

import multiprocessing
import os
import re
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from uuid import UUID

from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.settings import get_current_settings
from prefect.states import Failed

from partita.core.errors import PartitaError
from partita.core.interpreter import tune_interpreter
from partita.core.observer import Observer
from partita.core.redaction import redact, remember
from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from partita.flows.common import deployed_observer
from partita.flows.in_process import call_flow
from partita.flows.parameters import flow_of
from partita.flows.service import handoff
from partita.flows.service.handoff import Message, Submission
from partita.flows.service.server import bypassing_proxies, check_server
from partita.flows.service.warm_up import warm_up
from partita.flows.stops import SUSPENDED
from partita.pipeline.loader import load_pipeline
from partita.pipeline.spec import PipelineSpec
from partita.tasks import TELEMETRY_OFF
from partita.tasks.prefect_adapter import flush, shared_client, start_senders

ScheduledRun = tuple[Command, UUID]

# partita's own settings, and those that Python or a library may have read before the run was forked.
_ALWAYS_READ = re.compile(r"PARTITA_(?!PIPELINE$).*|PG[A-Z]+|AWS_.*|PYTHONPATH|TZ")


class _Relay(Observer):
    def __init__(self, channel: Connection) -> None:
        self._channel = channel

    def waiting(self, holder: str) -> None:
        handoff.send(self._channel, Message("waiting", holder))

    def progress(self, step: str, done: int, total: int) -> None:
        handoff.send(self._channel, Message("progress", (step, done, total)))

    def started(self, run_id: str) -> None:
        handoff.send(self._channel, Message("started", run_id))


def wait_for_run(channel: Connection, folder: Path) -> None:
    os.setpgid(0, 0)  # So that stopping the run also stops what a user's Python code started.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_stop_with_service, daemon=True).start()
    tune_interpreter()
    try:
        if get_current_settings().client.server_version_check_enabled:
            check_server()  # Prefect's own check would raise a bare RuntimeError.
        with shared_client():
            start_senders()
            warm_up(folder)
            handoff.send(channel, Message("ready"))
            work, relay = channel.recv(), _Relay(channel)
            handoff.send(
                channel,
                _run_submitted(work, relay) if isinstance(work, Submission) else _run_scheduled(work, relay),
            )
    except Pause:
        handoff.send(channel, Message("error", PartitaError(SUSPENDED.cause)))
    except PartitaError as error:
        handoff.send(channel, Message("error", error))
    except Exception:
        handoff.send(channel, Message("bug", redact(traceback.format_exc())))
    flush()


def _stop_with_service() -> None:
    service = multiprocessing.parent_process()
    assert service
    service.join()
    os.killpg(0, signal.SIGKILL)


def _run_submitted(submission: Submission, relay: _Relay) -> Message:
    if reason := _reason_to_decline(submission):
        return Message("declined", reason)
    _take_variables(submission)
    remember({"database": submission.location.registry})
    outcome = outcome_if_idle(submission.location, submission.request)
    return Message("outcome", outcome or call_flow(submission.location, submission.request, relay, relay.started))


def _take_variables(submission: Submission) -> None:
    """Users' code and its libraries may read any variable, and must see the command's. Prefect's stay the service's."""
    for name in {*os.environ, *submission.variables}:
        if not name.startswith("PREFECT_") and name not in TELEMETRY_OFF:
            os.environ.pop(name, None)
            os.environ.update({name: submission.variables[name]} if name in submission.variables else {})
    os.environ.update(bypassing_proxies(get_current_settings().api.url or ""))


def _run_scheduled(work: ScheduledRun, relay: _Relay) -> Message:
    command, flow_run_id = work
    deployed_observer.set(relay)
    with shared_client() as context:
        flow, flow_run = flow_of(command), context.client.read_flow_run(flow_run_id)
        # Prefect's server lets an unknown parameter through, and its engine then raises before the run begins.
        known = flow.parameters.properties
        if unknown := [name for name in flow_run.parameters if name not in known]:
            message = f"{flow.name} has no parameter {', '.join(unknown)}. It takes {', '.join(known)}."
            context.client.set_flow_run_state(flow_run_id, Failed(message=message), force=True)
        else:
            run_flow(flow, flow_run, return_type="state")
    return Message("outcome")


def _reason_to_decline(submission: Submission) -> str:
    if submission.installation != handoff.INSTALLATION:
        return "that runs another installation of partita"
    # Relative paths and new files' modes then come out as they would for the command.
    os.chdir(submission.working_folder)
    os.umask(submission.umask)
    ours, theirs = os.environ, submission.variables
    differing = {name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)}
    names = {name for name in differing if _ALWAYS_READ.fullmatch(name)}
    if differing and not names:
        try:
            names = differing & _names_read(load_pipeline(submission.location.folder))
        except PartitaError:
            # The command, with its own variables, either reads the pipeline or reports this itself.
            return "that could not read the pipeline with its own variables"
    return f"they differ in {', '.join(sorted(names))}" if names else ""


def _names_read(pipeline: PipelineSpec) -> set[str]:
    """`${NAME}` in settings, and any quoted name in the user's Python, which may be a key of `os.environ`."""
    texts = [
        module.text for table in pipeline.tables.values() if table.python for module in table.python.modules.values()
    ]
    return {*pipeline.variables, *re.findall(r"""["'$]{?(\w+)""", "\n".join(texts))}
