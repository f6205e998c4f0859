"""Who runs a run's jobs: Prefect's tasks, or this process."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import ceil
from typing import Protocol, TypeVar

from partita.core.build import Build, Failed
from partita.core.checks import Verdict
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, UsageError
from partita.engine import steps
from partita.jobs import BuildJob, FetchJob, GateJob

J = TypeVar("J", FetchJob, BuildJob, GateJob)
T = TypeVar("T")

BUILDS_PER_JOB = 92
"""A task costs more than one partition's work, and a crash loses the jobs that are under way."""
LIGHT_WORK_PER_JOB = 366
"""The same for copying files and for gates, which cost a fraction of a build."""
_FEWEST_PER_JOB = 4


class Executor(Protocol):
    """Results come in the order of the jobs. An error that outlasts any retries fails the job's partitions. A
    `UsageError` or a bug ends the run."""

    @property
    def workers(self) -> int:
        """How many jobs can run at once."""

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]: ...

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Build | Failed]]: ...

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]: ...

    def load(self, job: steps.LoadJob) -> str:
        """Raises `PartitaError` if the target cannot be loaded."""

    def chain(self, name: str, work: Callable[["Executor"], T]) -> T:
        """Run `work` as one task, with an executor of its own. It is for many small jobs that depend on each other."""


class LocalExecutor:
    """One job after another in this process, with no retries."""

    workers = 1

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]:
        return _each(steps.fetch, jobs)

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Build | Failed]]:
        return _each(steps.build, jobs)

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]:
        return _each(steps.gate, jobs)

    def load(self, job: steps.LoadJob) -> str:
        return steps.load(job)

    def chain(self, name: str, work: Callable[[Executor], T]) -> T:
        return work(self)


def _each(step: Callable[[J], Sequence[T]], jobs: Sequence[J]) -> Iterator[Sequence[T | Failed]]:
    for job in jobs:
        try:
            yield step(job)
        except UsageError:
            raise
        except (PartitaError, OSError) as error:
            yield steps.fail_all(job, error)


def chunks(items: Sequence[T], workers: int, most: int = BUILDS_PER_JOB) -> list[tuple[T, ...]]:
    """Even chunks, as many for each worker."""
    rounds = ceil(len(items) / most / workers)
    count = min(rounds * workers, ceil(len(items) / _FEWEST_PER_JOB))
    edges = [len(items) * position // count for position in range(count + 1)] if items else []
    return [tuple(items[start:end]) for start, end in pairwise(edges)]


def threads_per_job(jobs: int, workers: int) -> int:
    """A lone job may use every core. Side by side, one thread each is faster."""
    return workers if jobs == 1 else 1
