"""What a task is handed and what it hands back.

These are plain classes: Prefect walks every field of a dataclass, tuple or list, several times for each task.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from partita.core.errors import PartitaError, UsageError, is_transient
from partita.core.partition import Day, Partition
from partita.core.records import Failed, Verdict
from partita.engine.executor import LoadJob, fail_all, load
from partita.jobs import BuildJob, FetchJob, GateJob

DaysJob = FetchJob | BuildJob | GateJob


class Report:
    """How one attempt went."""

    def __init__(self, results: Sequence[Any] = (), error: PartitaError | None = None) -> None:
        self.results, self.error = results, error
        self.summary = ""
        self.failures = [str(error)] if error else []
        self.transient = False

    def unwrap(self) -> Sequence[Any]:
        if self.error:
            raise self.error
        return self.results


class Work(Protocol):
    name: str

    def attempt(self) -> Report:
        """Expected failures are in the report; only a bug raises."""


class DaysWork:
    """A job over days. A later attempt takes only the days that met a transient fault, so bad data is tried once."""

    def __init__(
        self, step: Callable[[Any], Sequence[Any]], job: DaysJob, summarise: Callable[[Sequence[Any]], str]
    ) -> None:
        self.name = str(job)
        self.step, self.job, self.summarise = step, job, summarise
        self._results: dict[Day, Any] = {}

    def attempt(self) -> Report:
        job = _narrowed(self.job, self._transient_days()) if self._results else self.job
        try:
            results = self.step(job)
        except UsageError as error:
            return Report(error=error)
        except (PartitaError, OSError) as error:
            results = fail_all(job, error)
        self._results |= {result.day: result for result in results}
        return self._report()

    def _transient_days(self) -> set[Day]:
        return {day for day, result in self._results.items() if isinstance(result, Failed) and result.transient}

    def _report(self) -> Report:
        report = Report(list(self._results.values()))
        report.summary = self.summarise([result for result in report.results if not isinstance(result, Failed)])
        report.failures = [
            f"{Partition(self.job.table.shown_name, result.day)}: {cause}"
            for result in report.results
            if (cause := _cause(result))
        ]
        report.transient = bool(self._transient_days())
        return report


class LoadWork:
    def __init__(self, job: LoadJob) -> None:
        self.name, self._job = str(job), job

    def attempt(self) -> Report:
        try:
            report = Report()
            report.summary = load(self._job)
        except (PartitaError, OSError) as error:
            report = Report(error=error if isinstance(error, PartitaError) else PartitaError(str(error)))
            report.transient = is_transient(error)
        return report


def _narrowed(job: DaysJob, days: set[Day]) -> DaysJob:
    if isinstance(job, FetchJob):
        seen = tuple(delivery for delivery in job.seen if delivery.day in days)
        return replace(job, days=tuple(day for day in job.days if day in days), seen=seen)
    kept: Any = tuple(item for item in job.days if item.day in days)
    return replace(job, days=kept)


def _cause(result: object) -> str:
    if isinstance(result, Failed):
        return result.error
    if isinstance(result, Verdict):
        return "; ".join(str(check) for check in result.results if check.blocks)
    return ""
