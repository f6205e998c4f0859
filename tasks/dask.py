"""Build and gate tasks on a Dask cluster, through prefect-dask."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distributed import KilledWorker
from distributed.client import ClosedClientError
from httpx import HTTPStatusError
from prefect_dask.task_runners import DaskTaskRunner

from partita.core.errors import PartitaError, UsageError
from partita.engine.steps import fail_all
from partita.storage.store import Store
from partita.tasks.attempts import JobWork, Step
from partita.tasks.dask_job import DaskWork, hang_up, run_plainly
from partita.tasks.dask_versions import REMEDY, describe_installation, require_same
from partita.tasks.pools import Call, whole_number
from partita.tasks.prefect_adapter import sending_address_only
from partita.tasks.prefect_tasks import result_of, task_of

_CONNECT_TIMEOUT_SECONDS = 10
_WORKERLESS_SECONDS = 120
_LOOK_SECONDS = 2
_RUN_AGAIN = "then run this again. Finished builds are reused."


class Cluster:
    def __init__(self, address: str, as_tasks: bool, stack: ExitStack) -> None:
        self._as_tasks = as_tasks
        self._address, self._stack = address, stack
        self._patience_seconds = whole_number("PARTITA_DASK_WAIT", "how many seconds to wait for a worker, such as 600")
        self._witnesses: dict[Store, Path] = {}
        # Dask's client logs tracebacks for faults that it also raises.
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
        runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _CONNECT_TIMEOUT_SECONDS})
        self._runner = stack.enter_context(runner)
        self._client = _connect(runner)
        with self._faults_explained():
            self._check_installations()
            # A cluster that scales on demand has no workers until it has tasks.
            self.workers = max(sum(self._client.nthreads().values()), 1)
        # At the start too, as a run that crashed did not.
        self._hang_up_workers()
        stack.callback(self._hang_up_workers)

    def side_by_side(self, calls: Sequence[Call]) -> Iterator[Sequence[Any]]:
        packed = [(step, DaskWork(work, self._witness(work.job.context.store))) for step, work in calls]
        with self._faults_explained(), sending_address_only():
            futures = [self._submit(step, work) for step, work in packed]
        return (self._results(future, work) for future, (_, work) in zip(futures, calls, strict=True))

    def _submit(self, step: Step, work: DaskWork) -> Any:
        if self._as_tasks:
            return self._runner.submit(task_of(step), {"work": work}).wrapped_future
        return self._client.submit(run_plainly, work, pure=False)

    def _check_installations(self) -> None:
        """The scheduler unpickles tasks too. A worker that has just died is no reason to refuse."""
        try:
            found = {"the Dask scheduler": self._client.run_on_scheduler(describe_installation)}
        except ImportError as error:
            found = {"the Dask scheduler": error}
        answers = self._client.run(describe_installation, on_error="return")
        found |= {f"the Dask worker at {address}": answer for address, answer in answers.items()}
        for who, answer in found.items():
            if isinstance(answer, str):
                require_same(who, answer, describe_installation())
            elif not isinstance(answer, OSError):
                raise PartitaError(f"{who} cannot load partita: {answer}", REMEDY)

    def _hang_up_workers(self) -> None:
        """Only Prefect's records depend on this, so no fault of it may hide how the run went."""
        if self._client.status == "running":
            with suppress(Exception):
                self._client.run(hang_up, on_error="ignore")

    def _witness(self, store: Store) -> Path | None:
        if not store.is_remote and store not in self._witnesses:
            self._witnesses[store] = self._stack.enter_context(store.scratch())
        return self._witnesses.get(store)

    def _results(self, future: Any, work: JobWork) -> Sequence[Any]:
        try:
            with self._faults_explained():
                answer = self._wait(future)
        except KilledWorker as error:
            cause = f"each of the {error.allowed_failures + 1} Dask workers that took this task died"
            remedy = "Look in their logs. If they ran out of memory, give them more, or lower PARTITA_MEMORY_LIMIT."
            return fail_all(work.job, PartitaError(cause, remedy))
        if isinstance(answer, Exception):
            raise answer
        return (result_of(answer) if self._as_tasks else answer).unwrap()

    def _wait(self, future: Any) -> Any:
        """Dask would wait for workers for ever, while this run holds the pipeline's lock."""
        patience, last_seen = self._patience_seconds or _WORKERLESS_SECONDS, time.monotonic()
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=_LOOK_SECONDS)
            if self._client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                raise PartitaError(
                    f"the Dask scheduler at {self._address} has had no worker for {patience} s",
                    f"Start one with `dask worker {self._address}` or raise PARTITA_DASK_WAIT, {_RUN_AGAIN}",
                )

    @contextmanager
    def _faults_explained(self) -> Iterator[None]:
        """A task's own faults, bugs too, come back as its state. These are faults of what carries it."""
        try:
            yield
        except (PartitaError, KilledWorker):
            raise
        except Exception as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> PartitaError:
        cause, remedy = f"the Dask cluster at {self._address} lost a task: {error!r}", "Check the workers' logs"
        if isinstance(error, CancelledError | ClosedClientError) or self._client.status != "running":
            cause, remedy = f"the connection to the Dask scheduler at {self._address} was lost", "Check the scheduler"
        elif isinstance(error, HTTPStatusError):
            cause = f"the Prefect server answers a Dask worker with {error.response.status_code}"
            remedy = "Give the workers PREFECT_API_AUTH_STRING or PREFECT_API_KEY"
        elif str(error).startswith("Failed to reach API"):
            cause = f"a Dask worker cannot reach the Prefect server: {error}"
            remedy = "Set PREFECT_API_URL to an address that the workers can reach too"
        return PartitaError(cause, f"{remedy}, {_RUN_AGAIN}")


def _connect(runner: DaskTaskRunner) -> Any:
    address = runner.address or ""
    try:
        # Raises for a port past 65535, which Dask would wrap round to another.
        _ = urlsplit(address if "://" in address else f"//{address}").port
        return runner.client
    except (ValueError, TypeError) as error:
        raise UsageError(f"PARTITA_DASK_ADDRESS is {address!r}: {error}", "Write tcp://HOST:PORT.") from None
    except OSError as error:
        reason = str(error.__cause__ or error).rpartition(">: ")[2]
        raise PartitaError(
            f"the Dask scheduler at {address} cannot be reached: {reason}",
            "Start it, correct PARTITA_DASK_ADDRESS, or unset that to run on this machine.",
        ) from None
