"""Works on independent tables side by side.

Each has a thread, but they take turns: a thread gives up its turn only while it waits for its jobs. So the jobs run at
once, and the engine's own code, the registry and the state need no locks.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from typing import TypeVar

from partita.core.build import Build, Failed
from partita.core.checks import Verdict
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.engine.context import Run
from partita.engine.executor import Executor
from partita.engine.log import RunLog
from partita.engine.steps import LoadJob
from partita.jobs import BuildJob, FetchJob, GateJob
from partita.pipeline.spec import Table
from partita.planning.state import State

T = TypeVar("T")
TableWork = Callable[[Table, State, Run], State]
"""Changes that one table, and reads only it and the tables above it."""


def for_each_table(work: TableWork, state: State, run: Run) -> State:
    """The state and the log come out as if the tables had been taken in the pipeline's order."""
    tables, turns = list(state.pipeline.tables.values()), _Turns()
    places = {table.name: place for place, table in enumerate(tables)}
    order = TopologicalSorter({table.name: table.parents for table in tables})
    order.prepare()
    logs = {table.name: RunLog() for table in tables}
    executor = _Waiting(run.executor, turns)
    ready: list[int] = []
    running: dict[Future[State], str] = {}

    def on_thread(table: Table, before: State) -> State:
        with turns.taken():
            return work(table, before, replace(run, executor=executor, log=logs[table.name]))

    threads = ThreadPoolExecutor(run.executor.workers, thread_name_prefix="partita-table")
    try:
        while order.is_active():
            for name in order.get_ready():
                heappush(ready, places[name])
            finished: dict[str, State] = {}
            if ready and len(running) < run.executor.workers:
                table = tables[heappop(ready)]
                # Users' functions may need the main thread, and Ctrl-C reaches only that one.
                if run.executor.workers == 1 or not (ready or running) or _asks_a_server(table):
                    finished[table.name] = on_thread(table, state)
                else:
                    running[threads.submit(copy_context().run, on_thread, table, state)] = table.name
            else:
                finished = {running.pop(each): each.result() for each in wait(running, None, FIRST_COMPLETED).done}
            with turns.taken():
                for name, after in finished.items():
                    state = state.with_table_of(after, name)
                    order.done(name)
    finally:
        turns.end()
        threads.shutdown(wait=False, cancel_futures=True)
    for log in logs.values():
        run.log.extend(log)
    return state


def _asks_a_server(table: Table) -> bool:
    return table.source is not None and not table.source.path


class _Turns:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._has_ended = False

    @contextmanager
    def taken(self) -> Iterator[None]:
        with self._lock:
            self._require_running()
            yield

    def waiting_for(self, call: Callable[[], T]) -> T:
        self._lock.release()
        try:
            result = call()
        finally:
            self._lock.acquire()
        self._require_running()
        return result

    def end(self) -> None:
        """A thread that is still waiting then stops at its next turn, and records nothing more."""
        with self._lock:
            self._has_ended = True

    def _require_running(self) -> None:
        if self._has_ended:
            raise PartitaError("the run has stopped")


class _Waiting:
    """An executor that gives up the thread's turn while it waits."""

    def __init__(self, executor: Executor, turns: _Turns) -> None:
        self._executor, self._turns = executor, turns

    @property
    def workers(self) -> int:
        return self._executor.workers

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]:
        return self._each(self._executor.fetch(jobs))

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Build | Failed]]:
        return self._each(self._executor.build(jobs))

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]:
        return self._each(self._executor.gate(jobs))

    def load(self, job: LoadJob) -> str:
        return self._executor.load(job)

    def chain(self, name: str, work: Callable[[Executor], T]) -> T:
        def in_turn(inner: Executor) -> T:
            with self._turns.taken():
                return work(_Waiting(inner, self._turns))

        return self._turns.waiting_for(lambda: self._executor.chain(name, in_turn))

    def _each(self, answers: Iterator[Sequence[T]]) -> Iterator[Sequence[T]]:
        while (answer := self._turns.waiting_for(lambda: next(answers, None))) is not None:
            yield answer
