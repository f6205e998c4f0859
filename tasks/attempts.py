"""What a task is handed and what it hands back.

These are plain classes: Prefect walks every field of a dataclass, tuple or list, several times for each task.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from partita.core.build import Failed
from partita.core.checks import Verdict
from partita.core.errors import PartitaError, UsageError, is_transient
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.engine.steps import LoadJob, fail_all, load
from partita.jobs import BuildJob, FetchJob, GateJob

Job = FetchJob | BuildJob | GateJob


class Step(NamedTuple):
    """The name and description of a kind of task."""

    name: str
    description: str


class AttemptResult:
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

    def attempt(self) -> AttemptResult:
        """Expected failures are in the report; only a bug raises."""


class JobWork:
    """A job over days. A later attempt takes only the days that met a transient error, so bad data is tried once."""

    def __init__(
        self, step: Callable[[Any], Sequence[Any]], job: Job, summarise: Callable[[Sequence[Any]], str]
    ) -> None:
        self.name = str(job)
        self.step, self.job, self.summarise = step, job, summarise
        self._results: dict[PartitionKey, Any] = {}

    def attempt(self) -> AttemptResult:
        job = self.job.only(self._transient_periods()) if self._results else self.job
        try:
            results = self.step(job)
        except UsageError as error:
            return AttemptResult(error=error)
        except (PartitaError, OSError) as error:
            results = fail_all(job, error)
        self._results |= {result.period: result for result in results}
        return self._report()

    def _transient_periods(self) -> set[PartitionKey]:
        return {period for period, result in self._results.items() if isinstance(result, Failed) and result.transient}

    def _report(self) -> AttemptResult:
        report = AttemptResult(list(self._results.values()))
        report.summary = self.summarise([result for result in report.results if not isinstance(result, Failed)])
        report.failures = [
            f"{Partition(self.job.table.public_name, result.period)}: {cause}"
            for result in report.results
            if (cause := _cause(result))
        ]
        report.transient = bool(self._transient_periods())
        return report


class LoadWork:
    def __init__(self, job: LoadJob) -> None:
        self.name, self._job = str(job), job

    def attempt(self) -> AttemptResult:
        try:
            report = AttemptResult()
            report.summary = load(self._job)
        except (PartitaError, OSError) as error:
            report = AttemptResult(error=error if isinstance(error, PartitaError) else PartitaError(str(error)))
            report.transient = is_transient(error)
        return report


def _cause(result: object) -> str:
    if isinstance(result, Failed):
        return result.error
    if isinstance(result, Verdict):
        return "; ".join(str(check) for check in result.results if check.blocks)
    return ""
