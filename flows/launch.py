"""The one call that commands make. It imports Prefect only if this process has to run a flow itself."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from types import FrameType
from typing import TYPE_CHECKING

from partita.core.location import Location
from partita.core.outcome import Outcome
from partita.core.request import Request
from partita.flows import quieten_prefect
from partita.flows.service import handoff

if TYPE_CHECKING:
    from partita.core.observer import Observer

_ALLOCATIONS_PER_COLLECTION = 100_000
_PATIENCE_SECONDS = 2


def launch(location: Location, request: Request, observer: "Observer") -> Outcome:
    """Returns normally if data failed, with the failures in the outcome. Raises `PartitaError` for a refusal."""
    service = handoff.connect(location.folder)
    if service is None:
        return _work_here(location, request, observer, None)
    with service:
        answer = _hand_over(service, handoff.make_order(location, request), observer)
    if not isinstance(answer, handoff.Declined):
        return answer
    outcome = _work_here(location, request, observer, answer.server)
    outcome["notes"].append(f"This command did not hand its work to partita serve, as {answer.reason}.")
    return outcome


def _hand_over(service: Connection, order: handoff.Order, observer: "Observer") -> Outcome | handoff.Declined:
    handoff.send(service, order)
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


def _work_here(location: Location, request: Request, observer: "Observer", server: dict[str, str] | None) -> Outcome:
    # At Python's default of 700, collecting takes a quarter of the time that these libraries need to load.
    gc.set_threshold(max(_ALLOCATIONS_PER_COLLECTION, gc.get_threshold()[0]))
    from partita.engine.idle import outcome_if_idle

    if (settled := outcome_if_idle(location, request)) is not None:
        return settled
    quieten_prefect()
    # Someone is waiting. By default each request to a server that has gone is retried for a minute.
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_second_interrupt_kills())
        _find_server(stack, server)
        from partita.flows.common import Caller
        from partita.flows.in_process import call_flow, flush

        stack.callback(gc.freeze)  # Spares the interpreter a last collection over all that was loaded.
        stack.callback(flush)
        return call_flow(location, request, Caller(observer))


@contextmanager
def _second_interrupt_kills() -> Iterator[None]:
    """Tasks on threads cannot be interrupted, and may be long. Killing a run is always safe."""
    advice = "Waiting for the running tasks. Ctrl-C again stops them at once, and loses nothing published."
    reminder = threading.Timer(_PATIENCE_SECONDS, print, [advice], {"file": sys.stderr})

    def interrupt(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        reminder.start()
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    if before is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        reminder.cancel()
        signal.signal(signal.SIGINT, before)


def _find_server(stack: ExitStack, served: dict[str, str] | None) -> None:
    from prefect.settings import get_current_settings

    from partita.flows.service import server as servers

    if served:
        stack.enter_context(servers.using_server(served))
    if get_current_settings().api.url:
        servers.check_server()
        return
    server = stack.enter_context(servers.start_server(0, temporary=True))
    stack.enter_context(servers.using_server(server.client_settings()))
    # The server takes seconds to start, on another core.
    from partita.expectations.gate import warm_up
    from partita.flows import in_process  # noqa: F401

    warm_up()
    server.wait_until_ready()
