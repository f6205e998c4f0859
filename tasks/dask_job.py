"""A job on its way to a Dask worker, and what the worker does around it."""

import os
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import get_worker

from partita.core.errors import PartitaError
from partita.core.redaction import redact
from partita.jobs import BuildJob, GateJob
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.spec import Table
from partita.tasks.attempts import AttemptResult, JobWork
from partita.tasks.dask_versions import describe_installation, require_same
from partita.tasks.prefect_adapter import flush_in_event_loop
from partita.tasks.retries import with_retries

_FLUSH_TIMEOUT_SECONDS = 5


class DaskWork:
    """The job stays bytes until the worker has proved fit for it, as workers can join at any moment."""

    def __init__(self, work: JobWork, witness: Path | None) -> None:
        """`witness` is a folder that this run has made in a store on disk: whoever sees it shares that store."""
        self.name, self._witness, self._installation = work.name, witness, describe_installation()
        job = replace(work.job, table=_without_access(work.job.table))
        self._packed = pickle.dumps(JobWork(partial(_on_worker, work.step), job, work.summarise))
        self._work: JobWork | None = None

    def attempt(self) -> AttemptResult:
        worker = f"the Dask worker {get_worker().name}"
        try:
            self._check(worker)
        except PartitaError as error:
            return AttemptResult(error=error)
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


def run_plainly(work: DaskWork) -> AttemptResult | Exception:
    """For a run with no Prefect server. A bug is returned, as an exception would pass for a fault of the cluster."""
    try:
        return with_retries(work)
    except Exception:
        return RuntimeError(redact(traceback.format_exc()))


async def hang_up(dask_worker: Any) -> None:
    """Send what Prefect still holds. It would otherwise report every later run to the first server that it met."""
    if not dask_worker.state.executing_count:
        await flush_in_event_loop(_FLUSH_TIMEOUT_SECONDS)


def _without_access(table: Table) -> Table:
    """Builds read kept deliveries, so a password that was written into pipeline.yaml need not travel."""
    if table.source is None:
        return table
    url = "{date}" if names_its_period(table.source.request) else None
    blank: dict[str, Any] = {"database": None, "headers": {}, "body": None, "oauth": None, "url": url}
    return replace(table, source=table.source.model_copy(update=blank))


def _on_worker(step: Callable[[Any], Sequence[Any]], job: BuildJob | GateJob) -> Sequence[Any]:
    worker = get_worker()
    # A lone job is offered the threads of the whole cluster.
    context = replace(job.context, threads=min(job.context.threads, worker.state.nthreads))
    if not context.store.is_remote:
        return step(replace(job, context=context))
    # Copies last as long as their task. Dask clears the folder of a worker that was killed.
    with TemporaryDirectory(prefix="partita-", dir=worker.local_directory) as copies:
        return step(replace(job, context=replace(context, store=replace(context.store, folder=Path(copies)))))
