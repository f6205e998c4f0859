"""Where build and gate tasks run: on this process's threads, or on a Dask cluster."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from prefect.task_runners import ThreadPoolTaskRunner

from partita.core.errors import PartitaError, UsageError
from partita.tasks.attempts import JobWork
from partita.tasks.retries import StepTask, report_of

Call = tuple[StepTask, JobWork]


class Pool(Protocol):
    workers: int

    def side_by_side(self, calls: Sequence[Call]) -> Iterator[Sequence[Any]]:
        """Start them all now. Their results come in order."""


class Threads:
    def __init__(self, runner: ThreadPoolTaskRunner[Any], workers: int) -> None:
        self._runner, self.workers = runner, workers

    def side_by_side(self, calls: Sequence[Call]) -> Iterator[Sequence[Any]]:
        futures = [self._runner.submit(task, {"work": work}) for task, work in calls]
        return map(_results, futures)


@contextmanager
def open_threads() -> Iterator[Pool]:
    workers = whole_number("PARTITA_WORKERS", "how many tasks may run at once, such as 4") or _usable_cores()
    with ThreadPoolTaskRunner[Any](max_workers=workers) as runner:
        yield Threads(runner, workers)


@contextmanager
def open_cluster(address: str) -> Iterator[Pool]:
    try:
        from partita.tasks.dask import Cluster
    except ImportError:
        raise UsageError(
            "PARTITA_DASK_ADDRESS is set, but Dask is not installed",
            "Install partita with its `cluster` extra, or unset the variable.",
        ) from None
    with ExitStack() as stack:
        yield Cluster(address, stack)


def whole_number(variable: str, meaning: str) -> int | None:
    setting = os.environ.get(variable)
    if setting and (not setting.isdecimal() or int(setting) < 1):
        raise UsageError(f"{variable} is {setting!r}", f"Write {meaning}.")
    return int(setting) if setting else None


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _results(future: Any) -> Sequence[Any]:
    try:
        state = future.wrapped_future.result()
    except Exception as error:
        # A task's own faults, bugs too, come back as its state. This is a fault of what carried it.
        raise PartitaError(
            f"Prefect could not run a task: {error!r}",
            "Check the Prefect server, then run this again. Finished builds are reused.",
        ) from error
    return report_of(state).unwrap()
