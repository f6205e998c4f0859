"""Where build and gate tasks run: on this process's threads, or on a Dask cluster."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from partita.errors import PartitaError, UsageError

_CONNECT_TIMEOUT_SECONDS = 10


class Pool(NamedTuple):
    runner: TaskRunner[Any]
    workers: int


@contextmanager
def open_threads() -> Iterator[Pool]:
    workers = _local_workers()
    with ThreadPoolTaskRunner[Any](max_workers=workers) as runner:
        yield Pool(runner, workers)


@contextmanager
def open_cluster(address: str) -> Iterator[Pool]:
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise UsageError(
            "PARTITA_DASK_ADDRESS is set, but Dask is not installed",
            "Install partita with its `cluster` extra, or unset the variable.",
        ) from None
    with ExitStack() as stack:
        try:
            runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _CONNECT_TIMEOUT_SECONDS})
            threads = sum(stack.enter_context(runner).client.nthreads().values())
        except (OSError, ValueError) as error:
            raise PartitaError(
                f"the Dask scheduler at {address} cannot be reached: {error}",
                "Start it, or correct PARTITA_DASK_ADDRESS.",
            ) from None
        # A cluster that scales on demand has no workers until it has tasks.
        yield Pool(runner, max(threads, 1))


def _local_workers() -> int:
    setting = os.environ.get("PARTITA_WORKERS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise UsageError(f"PARTITA_WORKERS is {setting!r}", "Write how many tasks may run at once, such as 4.")
    return int(setting)
