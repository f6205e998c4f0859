"""The four things that a task does: fetch, build, gate and load.

Each imports its own libraries, so that a command with nothing to do loads none of them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from partita.core.build import Build, Failed
from partita.core.checks import Verdict
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, explain_bug, explain_disk_fault, is_transient
from partita.core.period import PartitionKey
from partita.jobs import BuildJob, BuildSpec, FetchJob, GateJob
from partita.pipeline.settings import TargetSettings
from partita.pipeline.spec import Table
from partita.storage.session import ExecutionContext
from partita.storage.store import explain_damage, raw_key
from partita.targets.catalog import Catalog

J = TypeVar("J", FetchJob, BuildJob, GateJob)
R = TypeVar("R")


@dataclass(frozen=True)
class LoadJob:
    """Runs where the pipeline's folder and environment are. Unlike other jobs it cannot be pickled."""

    context: ExecutionContext
    folder: Path
    target: TargetSettings
    catalog: Catalog

    def __str__(self) -> str:
        return f"load {self.target}"


def fetch(job: FetchJob) -> Sequence[Delivery | Failed]:
    from partita.sources.fetch import fetch_deliveries

    return _isolating_bugs(fetch_deliveries, job)


def build(job: BuildJob) -> Sequence[Build | Failed]:
    from partita.engine.build_job import run_build_job

    return _with_intact_files(run_build_job, job, {spec.period: _files_read(spec) for spec in job.specs})


def prepare_gates(tables: Collection[Table]) -> None:
    """Imports Great Expectations while the run fetches and builds, unless the pipeline's own code may be doing so."""
    modules = (module for table in tables if table.python for module in table.python.modules.values())
    if any(table.suite.digest for table in tables) and not any("great_expectations" in each.text for each in modules):
        from partita.expectations.adapter import warm_up_meanwhile

        warm_up_meanwhile()


def gate(job: GateJob) -> Sequence[Verdict | Failed]:
    from partita.expectations.gate import validate_builds

    files = {
        spec.period: [key for each in (spec.file, *spec.others, spec.replaced) if each for key in each.keys]
        for spec in job.specs
    }
    return _with_intact_files(validate_builds, job, files)


def load(job: LoadJob) -> str:
    """Returns one line on what was loaded."""
    from partita.targets.kinds import open_target

    return open_target(job.target, job.folder, job.context).load(job.catalog)


def fail_all(job: FetchJob | BuildJob | GateJob, error: BaseException) -> list[Failed]:
    """What a job yields when it has raised a `PartitaError` or `OSError` and will not be tried again."""
    shown = explain_disk_fault(error, str(job.context.store.folder)) if isinstance(error, OSError) else error
    return [Failed(period, str(shown), is_transient(error)) for period in job.periods]


def _files_read(spec: BuildSpec) -> list[str]:
    parts = spec.delivery.parts if spec.delivery else ()
    return [raw_key(part.sha256) for part in parts] + [key for each in spec.inputs for key in each.keys]


def _with_intact_files(
    step: Callable[[J], Sequence[R]], job: J, files: Mapping[PartitionKey, Sequence[str]]
) -> Sequence[R | Failed]:
    keys = {key for keys in files.values() for key in keys}
    damaged = keys.difference(job.context.store.intact(keys))
    results: dict[PartitionKey, R | Failed] = {}
    for period, its_keys in files.items():
        if found := tuple(key for key in its_keys if key in damaged):
            results[period] = Failed(period, str(explain_damage(found[0])), damaged=found)
    if rest := [period for period in files if period not in results]:
        results |= zip(rest, _isolating_bugs(step, job.only(set(rest))), strict=True)
    return [results[period] for period in files]


def _isolating_bugs(step: Callable[[J], Sequence[R]], job: J) -> Sequence[R | Failed]:
    """An unforeseen error fails only the partition that causes it, which halving the job finds."""
    try:
        return step(job)
    except (PartitaError, OSError):
        raise
    except Exception as error:
        if len(job.periods) == 1:
            return [Failed(job.periods[0], str(explain_bug(error)))]
    middle = len(job.periods) // 2
    halves = job.periods[:middle], job.periods[middle:]
    return [result for half in halves for result in _isolating_bugs(step, job.only(set(half)))]
