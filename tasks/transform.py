"""Build a model's partitions from its inputs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.engine import steps
from partita.engine.executor import Executor, LocalExecutor
from partita.jobs import BuildJob, GateJob
from partita.reports.text import count
from partita.tasks.attempts import AttemptResult, JobWork, Step
from partita.tasks.retries import with_retries

transform = Step("transform", "Build a model's partitions from its inputs.")


def summarise_transform(builds: Sequence[Build]) -> str:
    rows_in, rows_out = sum(built.rows_in for built in builds), sum(built.file.rows for built in builds)
    return f"{count(rows_in, 'row')} in, {rows_out:,} out"


class ChainWork(LocalExecutor):
    """The days of a model that reads itself, as one task: a task for each would cost more than the work.

    The chain records as it goes and cannot start again, so it retries each of its jobs itself.
    """

    def __init__(self, name: str, work: Callable[[Executor], object]) -> None:
        self.name, self._work = name, work
        self._builds: list[Build] = []
        self._failures: list[str] = []

    def attempt(self) -> AttemptResult:
        try:
            result = self._work(self)
        except PartitaError as error:
            return AttemptResult(error=error)
        report = AttemptResult([result])
        report.summary, report.failures = summarise_transform(self._builds), self._failures
        return report

    def build(self, jobs: Sequence[BuildJob]) -> Iterator[Sequence[Any]]:
        return (self._with_retries(steps.build, job) for job in jobs)

    def gate(self, jobs: Sequence[GateJob]) -> Iterator[Sequence[Any]]:
        return (self._with_retries(steps.gate, job) for job in jobs)

    def _with_retries(self, step: Callable[[Any], Sequence[Any]], job: BuildJob | GateJob) -> Sequence[Any]:
        report = with_retries(JobWork(step, job, lambda results: ""))
        self._builds += [result for result in report.results if isinstance(result, Build)]
        self._failures += report.failures
        return report.unwrap()
