"""The engine's steps, each job with its retries, side by side where it can be."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TypeVar

from partita.core.build import Build, Failed
from partita.core.checks import Verdict
from partita.core.delivery import Delivery
from partita.core.extras import requiring_extra
from partita.engine import steps
from partita.engine.executor import Executor
from partita.jobs import BuildJob, FetchJob, GateJob
from partita.tasks.attempts import AttemptResult, JobWork, LoadWork, Step, Work
from partita.tasks.extract import extract, summarise_checksums, summarise_extract, summarise_fetch
from partita.tasks.gate import gate, summarise_gate
from partita.tasks.load import load
from partita.tasks.pools import Call, Pool, RunStep, open_threads
from partita.tasks.retries import with_retries
from partita.tasks.transform import ChainWork, summarise_transform, transform

T = TypeVar("T")


class TaskExecutor:
    def __init__(self, run_step: RunStep, threads: Pool, builders: Pool) -> None:
        self._run_step = run_step
        self._threads, self._builders = threads, builders
        self.loaded: list[str] = []

    @property
    def workers(self) -> int:
        return self._builders.workers

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]:
        works = [
            JobWork(steps.fetch, job, summarise_checksums if job.only_checksums else summarise_fetch) for job in jobs
        ]
        if all(job.table.source and job.table.source.is_watched for job in jobs):
            return self._threads.side_by_side([(extract, work) for work in works])
        # Databases, APIs and users' functions are asked one job at a time.
        return (self._run_step(extract, work).unwrap() for work in works)

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Build | Failed]]:
        return self._builders.side_by_side([_build_call(job) for job in jobs])

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]:
        return self._builders.side_by_side([(gate, JobWork(steps.gate, job, summarise_gate)) for job in jobs])

    def load(self, job: steps.LoadJob) -> str:
        report = self._run_step(load, LoadWork(job))
        report.unwrap()
        self.loaded.append(report.summary)
        return report.summary

    def chain(self, name: str, work: Callable[[Executor], T]) -> T:
        result: T = self._run_step(transform, ChainWork(name, work)).unwrap()[0]
        return result


@contextmanager
def open_executor(as_tasks: bool) -> Iterator[TaskExecutor]:
    """With `as_tasks`, each job is a task run of the current Prefect flow run."""
    run_step: RunStep = _run_plainly
    if as_tasks:
        from partita.tasks.prefect_tasks import run_as_task

        run_step = run_as_task
    address = os.environ.get("PARTITA_DASK_ADDRESS")
    with (
        open_threads(run_step) as threads,
        _open_cluster(address, as_tasks) if address else nullcontext(threads) as builders,
    ):
        yield TaskExecutor(run_step, threads, builders)


@contextmanager
def _open_cluster(address: str, as_tasks: bool) -> Iterator[Pool]:
    with requiring_extra("cluster", "PARTITA_DASK_ADDRESS"):
        from partita.tasks.dask import Cluster
    with ExitStack() as stack:
        yield Cluster(address, as_tasks, stack)


def _build_call(job: BuildJob) -> Call:
    if job.table.source:
        return extract, JobWork(steps.build, job, summarise_extract)
    return transform, JobWork(steps.build, job, summarise_transform)


def _run_plainly(step: Step, work: Work) -> AttemptResult:
    return with_retries(work)
