"""The steps that the engine is handed, and their plain form, which the Prefect tasks wrap."""

import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

from partita.core.errors import PartitaError, UsageError, explain_disk_fault, is_transient
from partita.core.partition import Day
from partita.core.records import Built, Delivery, Failed, Verdict
from partita.jobs import BuildJob, BuildSpec, ExecutionContext, FetchJob, GateJob
from partita.pipeline.settings import TargetSettings
from partita.storage.store import explain_damage, raw_key
from partita.targets.catalog import Catalog

J = TypeVar("J", FetchJob, BuildJob, GateJob)
R = TypeVar("R")


@dataclass(frozen=True)
class LoadJob:
    """Runs where the pipeline's folder and environment are. Unlike other jobs it does not pickle."""

    context: ExecutionContext
    folder: Path
    target: TargetSettings
    catalog: Catalog

    def __str__(self) -> str:
        return f"load {self.target.type} {self.target.path or self.target.schema_}"


# Each step imports its own libraries, so that a command with nothing to do loads none of them.


def fetch(job: FetchJob) -> Sequence[Delivery | Failed]:
    from partita.sources.fetch import fetch_deliveries

    return _isolating(fetch_deliveries, job)


def build(job: BuildJob) -> Sequence[Built | Failed]:
    from partita.engine.build import build_days

    needs = {item.day: _files_read(item) for item in job.days}
    return _with_intact_files(build_days, job, needs)


def gate(job: GateJob) -> Sequence[Verdict | Failed]:
    from partita.expectations.gate import validate_builds

    needs = {item.day: [item.file.key, *(key for seen in item.others for key in seen.keys)] for item in job.days}
    return _with_intact_files(validate_builds, job, needs)


def _files_read(item: BuildSpec) -> list[str]:
    parts = item.delivery.parts if item.delivery else ()
    return [raw_key(part.sha256) for part in parts] + [key for seen in item.inputs for key in seen.keys]


def _with_intact_files(
    step: Callable[[J], Sequence[R | Failed]], job: J, needs: Mapping[Day, Sequence[str]]
) -> Sequence[R | Failed]:
    keys = {key for keys in needs.values() for key in keys}
    damaged = keys.difference(job.context.store.intact(keys))
    results: dict[Day, R | Failed] = {}
    for day, its_keys in needs.items():
        if found := tuple(key for key in its_keys if key in damaged):
            results[day] = Failed(day, str(explain_damage(found[0])), damaged=found)
    if rest := [day for day in needs if day not in results]:
        results |= zip(rest, _isolating(step, narrowed(job, rest)), strict=True)
    return [results[day] for day in needs]


def _isolating(step: Callable[[J], Sequence[R | Failed]], job: J) -> Sequence[R | Failed]:
    """An unforeseen error fails only the partition that causes it, which halving the job finds."""
    try:
        return step(job)
    except (PartitaError, OSError):
        raise
    except Exception as error:
        days = days_of(job)
        if len(days) == 1:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"unexpected {type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
            return [Failed(days[0], f"{cause}\n  This is a fault in partita. Please report it, with the input.")]
    halves = days[: len(days) // 2], days[len(days) // 2 :]
    return [result for half in halves for result in _isolating(step, narrowed(job, half))]


def days_of(job: FetchJob | BuildJob | GateJob) -> Sequence[Day]:
    return job.days if isinstance(job, FetchJob) else [item.day for item in job.days]


def narrowed(job: J, days: Collection[Day]) -> J:
    wanted = set(days)
    if isinstance(job, FetchJob):
        seen = tuple(delivery for delivery in job.seen if delivery.day in wanted)
        return replace(job, days=tuple(day for day in job.days if day in wanted), seen=seen)
    return replace(job, days=tuple(item for item in job.days if item.day in wanted))


def load(job: LoadJob) -> str:
    """Returns one line on what was loaded."""
    from partita.targets.kinds import open_target

    return open_target(job.target, job.folder, job.context).load(job.catalog)


def fail_all(job: FetchJob | BuildJob | GateJob, error: BaseException) -> list[Failed]:
    """What a job yields when it raised a `PartitaError` or `OSError` and will not be tried again."""
    shown = explain_disk_fault(error, str(job.context.store.folder)) if isinstance(error, OSError) else error
    return [Failed(day, str(shown), is_transient(error)) for day in days_of(job)]


def _each(step: Callable[[J], Sequence[R]], jobs: Sequence[J]) -> Iterator[Sequence[R | Failed]]:
    for job in jobs:
        try:
            yield step(job)
        except UsageError:
            raise
        except (PartitaError, OSError) as error:
            yield fail_all(job, error)


class Executor(Protocol):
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

    def chain(self, name: str, work: Callable[["Executor"], None]) -> None:
        """Run `work` here as one step: days of a model that reads itself, each gated before the next is built."""


class LocalExecutor:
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

    def chain(self, name: str, work: Callable[[Executor], None]) -> None:
        work(self)


class Observer:
    """Told how a run is going. This one ignores it."""

    def waiting(self, holder: str) -> None:
        """Another writer holds the pipeline's lock."""

    def progress(self, step: str, done: int, total: int) -> None:
        """`done` of `total` partitions have been through a step, such as `transform daily_sales`."""
