"""What a kind of table knows about being built. `extract.py` and `transform.py` have the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.period import PartitionKey
from partita.core.snapshot import Head, Stage, TableSnapshot
from partita.engine.executor import chunks
from partita.engine.log import RunLog
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.status import PartitionStatus
from partita.storage.session import ExecutionContext


class Builder(ABC):
    def __init__(self, table: Table, state: State, context: ExecutionContext) -> None:
        self.table = table
        self.state = state
        self.context = context

    @abstractmethod
    def spec(self, period: PartitionKey, status: PartitionStatus, incremental: bool) -> BuildSpec:
        """Raises `PartitaError` if the partition cannot rightly be built."""

    @abstractmethod
    def spec_to_reproduce(self, build: Build, status: PartitionStatus) -> BuildSpec | None:
        """For a rebuild that should give the published rows again. None if today's code or inputs would not."""

    @abstractmethod
    def complete(self, build: Build, status: PartitionStatus) -> Build:
        """Add what a job does not know, so that the registry can record the build."""

    @property
    def obstacle(self) -> str:
        """Why no job can build the table here, if so. Earlier builds can still be reused."""
        return ""

    def chunks(self, specs: Sequence[BuildSpec], workers: int) -> list[tuple[BuildSpec, ...]]:
        return chunks(specs, workers)

    def explain(self, error: str, status: PartitionStatus) -> str:
        """A job's error, with any remedy that only the state of the pipeline shows."""
        return error

    def report(self, build: Build, log: RunLog) -> None:
        log.warnings += build.warnings

    def built_in_checks(self, builds: Sequence[Build]) -> dict[PartitionKey, list[CheckResult]]:
        """Those that each fails."""
        return {build.period: [] for build in builds}

    def withheld(self, builds: Sequence[Build], scope: Scope) -> dict[PartitionKey, Stage]:
        """The builds that must not replace the published rows, though nothing has failed."""
        return {}

    def refusals(self, heads: Mapping[PartitionKey, Head]) -> dict[PartitionKey, str]:
        """The new heads that must not be published without some other partition, each with the reason."""
        return {}


def new_builds(before: TableSnapshot, heads: Mapping[PartitionKey, Head]) -> dict[PartitionKey, Build]:
    """Leaves out the heads that were only checked or withdrawn."""
    return {key: head.latest for key, head in heads.items() if head.latest and head.latest != before.head(key).latest}
