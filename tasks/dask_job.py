"""A job on its way to a Dask worker, and what the worker does around it."""

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import get_worker
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from partita.core.errors import PartitaError
from partita.jobs import BuildJob, GateJob
from partita.pipeline.spec import Table
from partita.sources.files.patterns import names_its_day
from partita.tasks.attempts import JobWork, Report
from partita.tasks.dask_versions import describe_installation, require_same

_FLUSH_TIMEOUT_SECONDS = 5


class Parcel:
    """The job stays bytes until the worker has proved fit for it, as workers can join at any moment."""

    def __init__(self, work: JobWork, witness: Path | None) -> None:
        """`witness` is a folder that this run has made in a store on disk: whoever sees it shares that store."""
        self.name, self._witness, self._installation = work.name, witness, describe_installation()
        job = replace(work.job, table=_without_access(work.job.table))
        self._packed = pickle.dumps(JobWork(partial(_on_worker, work.step), job, work.summarise))
        self._work: JobWork | None = None

    def attempt(self) -> Report:
        worker = f"the Dask worker {get_worker().name}"
        try:
            self._check(worker)
        except PartitaError as error:
            return Report(error=error)
        self._work = self._work or pickle.loads(self._packed)
        report = self._work.attempt()
        report.summary += f", on {worker}"
        return report

    def _check(self, worker: str) -> None:
        require_same(worker, describe_installation(), self._installation)
        if self._witness and not os.access(self._witness, os.W_OK):
            raise PartitaError(
                f"{worker} cannot see, or may not write to, the store in {self._witness.parents[1]}",
                "Set PARTITA_STORE to s3://BUCKET/PREFIX, or to a folder that every worker has at the same path "
                "and uses as the same user.",
            )


async def hang_up(dask_worker: Any) -> None:
    """Send what Prefect still holds. It would otherwise report every later run to the first server that it met."""
    if not dask_worker.state.executing_count:
        for service in (EventsWorker, APILogWorker):
            draining: Any = service.drain_all(timeout=_FLUSH_TIMEOUT_SECONDS)
            await draining


def _without_access(table: Table) -> Table:
    """Builds read kept deliveries, so a password that was written into pipeline.yaml need not travel."""
    if table.source is None:
        return table
    url = "{date}" if names_its_day(table.source.url or "") else None
    return replace(table, source=table.source.model_copy(update={"database": None, "headers": {}, "url": url}))


def _on_worker(step: Callable[[Any], Sequence[Any]], job: BuildJob | GateJob) -> Sequence[Any]:
    worker = get_worker()
    # A lone job is offered the threads of the whole cluster.
    context = replace(job.context, threads=min(job.context.threads, worker.state.nthreads))
    if not context.store.is_remote:
        return step(replace(job, context=context))
    # Copies last as long as their task. Dask clears the folder of a worker that was killed.
    with TemporaryDirectory(prefix="partita-", dir=worker.local_directory) as copies:
        return step(replace(job, context=replace(context, store=replace(context.store, folder=Path(copies)))))
