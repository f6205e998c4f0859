"""The steps that the engine is handed, and their plain form, which the Prefect tasks wrap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from partita.catalog import Catalog
from partita.errors import PartitaError, UsageError, explain_disk_fault, is_transient
from partita.jobs import BuildJob, FetchJob, GateJob, Site
from partita.pipeline.settings import TargetSettings
from partita.records import Built, Delivery, Failed, Verdict


@dataclass(frozen=True)
class LoadJob:
    """Runs where the pipeline's folder and environment are. Unlike other jobs it does not pickle."""

    site: Site
    folder: Path
    target: TargetSettings
    catalog: Catalog

    def __str__(self) -> str:
        return f"load {self.target.type} {self.target.path or self.target.schema_}"


# Each step imports its own libraries, so that a command with nothing to do loads none of them.


def fetch(job: FetchJob) -> Sequence[Delivery | Failed]:
    from partita.sources.fetching import fetch_deliveries

    return fetch_deliveries(job)


def build(job: BuildJob) -> Sequence[Built | Failed]:
    from partita.engine.building import build_days

    return build_days(job)


def gate(job: GateJob) -> Sequence[Verdict]:
    from partita.expectations.gate import judge

    return judge(job)


def load(job: LoadJob) -> str:
    """Returns one line on what was loaded."""
    from partita.targets.kinds import open_target

    return open_target(job.target, job.folder, job.site).load(job.catalog)


def fail_all(job: FetchJob | BuildJob | GateJob, error: BaseException) -> list[Failed]:
    """What a job yields when it raised a `PartitaError` or `OSError` and will not be tried again."""
    days = job.days if isinstance(job, FetchJob) else [item.day for item in job.days]
    shown = explain_disk_fault(error, str(job.site.store.folder)) if isinstance(error, OSError) else error
    return [Failed(day, str(shown), is_transient(error)) for day in days]


J = TypeVar("J", FetchJob, BuildJob, GateJob)
R = TypeVar("R")


def _each(step: Callable[[J], Sequence[R]], jobs: Sequence[J]) -> Iterator[Sequence[R | Failed]]:
    for job in jobs:
        try:
            yield step(job)
        except UsageError:
            raise
        except (PartitaError, OSError) as error:
            yield fail_all(job, error)


class Steps(Protocol):
    """Results come in the order of the jobs. An error that outlasts any retries goes to `fail_all`, but for a
    `UsageError` or a bug, which ends the run."""

    @property
    def workers(self) -> int:
        """How many jobs can run at once."""

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]: ...

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Built | Failed]]: ...

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]: ...

    def load(self, job: LoadJob) -> str:
        """Raises `PartitaError` if the target cannot be loaded."""

    def chain(self, name: str, work: Callable[["Steps"], None]) -> None:
        """Run `work` here as one step: days of a model that reads itself, each gated before the next is built."""


class PlainSteps:
    """One job after another in this process, with no retries."""

    workers = 1

    def fetch(self, jobs: Sequence[FetchJob]) -> Iterator[Sequence[Delivery | Failed]]:
        return _each(fetch, jobs)

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Built | Failed]]:
        return _each(build, jobs)

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Verdict | Failed]]:
        return _each(gate, jobs)

    def load(self, job: LoadJob) -> str:
        return load(job)

    def chain(self, name: str, work: Callable[[Steps], None]) -> None:
        work(self)


class Observer:
    """Told how a run is going. This one ignores it."""

    def waiting(self, holder: str) -> None:
        """Another writer holds the pipeline's lock."""

    def progress(self, step: str, done: int, total: int) -> None:
        """`done` of `total` partitions have been through a step, such as `transform daily_sales`."""
