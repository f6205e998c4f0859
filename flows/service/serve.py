"""`partita serve`: a Prefect server, the pipeline's deployments and schedule, and warm processes for their runs."""

import fcntl
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.redaction import redact
from partita.flows.environment import own_process
from partita.flows.service import handoff

DEFAULT_PORT = 4200
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Stop(BaseException):
    """Raised in the main thread by a signal."""


def serve(folder: Path, port: int | None = None) -> None:
    """Returns on Ctrl-C or SIGTERM, once its runs and its server have ended."""
    folder = folder.resolve()
    with suppress(_Stop), own_process({}), _stopping_on_signals(), ExitStack() as stack:
        try:
            _serve(stack, folder, DEFAULT_PORT if port is None else port)
        finally:
            _ignore_signals()


def _serve(stack: ExitStack, folder: Path, port: int) -> None:
    from partita.pipeline.loader import load_pipeline

    load_pipeline(folder)
    stack.enter_context(_only_service_of(folder))
    from prefect import get_client
    from prefect.settings import get_current_settings

    from partita.flows.service import server as servers

    named = get_current_settings().api.url or ""
    server = None
    if not named or servers.is_ours_to_start(named, port):
        server = stack.enter_context(servers.start_server(port))
        stack.enter_context(servers.using_server(server.client_settings()))
    else:
        servers.check_server()

    from partita.flows.history import sync_history
    from partita.flows.service.scheduler import Scheduler
    from partita.flows.service.supervisor import Supervisor
    from partita.flows.service.worker_pool import WorkerPool

    workers = WorkerPool(folder)
    stack.callback(workers.close)
    if server:
        server.wait_until_ready()
    client = stack.enter_context(get_client(sync_client=True))
    supervisor = Supervisor(client, workers, servers.current_settings(), f"{socket.gethostname()}:{folder}", _say)
    with servers.faults_explained():
        scheduler = Scheduler(client, folder, supervisor, _say)
        supervisor.settle_abandoned()
        description = scheduler.describe()
    # The runs keep Prefect's patience. This process soon asks again anyway, and must be quick to stop.
    stack.enter_context(servers.with_variables({"PREFECT_CLIENT_MAX_RETRIES": "1"}))
    stack.callback(supervisor.stop_all)
    workers.wait_until_ready()
    stack.enter_context(_accepting(folder, supervisor.take_command))
    address = server.address if server else get_current_settings().ui_url or named
    advice = f"\n{server.password.advice}" if server else ""
    _say(f"Ready: {description}. Prefect is at {address}{advice}")
    # In the background, as a long history takes minutes.
    threading.Thread(target=sync_history, args=(Location(folder), _say), daemon=True).start()
    scheduler.run_forever(server.check_alive if server else lambda: None)


def _say(line: str) -> None:
    with suppress(OSError):  # Runs go on when the terminal or the pipe has gone.
        print(redact(line), flush=True)


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    def stop(number: int, frame: FrameType | None) -> None:
        _ignore_signals()
        raise _Stop

    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, handler in before.items():
        if not (number == signal.SIGHUP and handler == signal.SIG_IGN):  # As under nohup.
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut short the stopping of the other processes."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _only_service_of(folder: Path) -> Iterator[None]:
    path = handoff.socket_path(folder).with_suffix(".lock")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if not handoff.is_private(path.parent):
        raise PartitaError(f"{path.parent} is not a folder that only you can open", "Remove it, then try again.")
    with path.open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PartitaError(
                f"partita serve is already running for {folder}, as process {path.read_text()}",
                "Use that one, or stop it first.",
            ) from None
        lock.truncate(0)
        print(os.getpid(), end="", file=lock, flush=True)
        yield


@contextmanager
def _accepting(folder: Path, take: Callable[[Connection], None]) -> Iterator[None]:
    path = handoff.socket_path(folder)
    path.unlink(missing_ok=True)
    closing = threading.Event()

    def accept() -> None:
        while True:
            command, _ = listener.accept()
            if closing.is_set():
                return command.close()
            take(Connection(command.detach()))

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield
        finally:
            closing.set()
            # Closing a socket does not wake a thread that waits on it, but a caller does.
            if caller := handoff.connect(folder):
                thread.join()
                caller.close()
            path.unlink(missing_ok=True)
