"""What runs jobs side by side, and the pool of this process's threads. `dask.py` has the other."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from partita.core.errors import UsageError
from partita.tasks.attempts import AttemptResult, JobWork, Step, Work

Call = tuple[Step, JobWork]
RunStep = Callable[[Step, Work], AttemptResult]
"""Runs work to its end, retries included, on the calling thread."""


class Pool(Protocol):
    workers: int

    def side_by_side(self, calls: Sequence[Call]) -> Iterator[Sequence[Any]]:
        """Start them all now. Their results come in order."""


class Threads:
    def __init__(self, run_step: RunStep, workers: int) -> None:
        self.workers = workers
        self._run_step = run_step
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="partita")

    def side_by_side(self, calls: Sequence[Call]) -> Iterator[Sequence[Any]]:
        # The context tells a Prefect task which flow run it belongs to.
        futures = [self._threads.submit(copy_context().run, partial(self._run_step, *call)) for call in calls]
        return (future.result().unwrap() for future in futures)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def open_threads(run_step: RunStep) -> AbstractContextManager[Pool]:
    return closing(Threads(run_step, worker_count()))


def worker_count() -> int:
    return whole_number("PARTITA_WORKERS", "how many tasks may run at once, such as 4") or _usable_cores()


def whole_number(variable: str, meaning: str) -> int | None:
    setting = os.environ.get(variable)
    if setting and (not setting.isdecimal() or int(setting) < 1):
        raise UsageError(f"{variable} is {setting!r}", f"Write {meaning}.")
    return int(setting) if setting else None


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
