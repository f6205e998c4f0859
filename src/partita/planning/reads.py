"""What a partition finds when it reads some partitions of another table. `dependencies.py` says which."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from partita.core.build import Build, digest_of_builds
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.pipeline.spec import Table
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason, Statuses, Wait, strongest

if TYPE_CHECKING:
    from partita.planning.state import State


class Read(NamedTuple):
    """What one partition finds when it follows one dependency."""

    dependency: "Dependency"
    triggers: Collection[PartitionKey] | None
    """A change to one of these partitions rebuilds the reader. None stands for all of them."""
    builds: Sequence[Build]
    digest: str
    gaps: Sequence[PartitionKey] = ()
    """The partitions that it would read if they were published."""
    waits: Sequence[Wait] = ()
    inherited: RebuildReason | None = None
    is_held: bool = False
    behind_close: RebuildReason | None = None
    is_partial: bool = False
    lacks_inputs: bool = False
    has_rows: bool | None = None
    """False if there is rightly nothing to read. None if this input has no say in whether the reader is empty."""

    @property
    def table(self) -> str:
        return self.dependency.table


Reader = Callable[[PartitionKey], Read]


@dataclass(frozen=True)
class Dependency:
    reader_table: Table
    table: str

    role: ClassVar[str]
    """Its name in the registry and in `explain`."""
    is_lookup: ClassVar[bool] = False
    """Old partitions do not follow a lookup until they are reprocessed."""
    is_own_period: ClassVar[bool] = False
    """It gives the reader's own rows, so its arrival makes the reader due."""
    is_sliced: ClassVar[bool] = False
    passes_on_partial: ClassVar[bool] = False
    """The reader of a partial period is partial too."""

    @property
    def name(self) -> str:
        """Its name in a fingerprint."""
        return self.table

    @property
    def may_have_gaps(self) -> bool:
        """Whether the reader is built although some of these partitions are missing."""
        return False

    def reader(self, state: "State") -> Reader:
        return partial(self.read, state.statuses(self.table))

    def read(self, statuses: Statuses, period: PartitionKey) -> Read:
        raise NotImplementedError

    def must_wait(self, status: PartitionStatus) -> bool:
        return status.published is None or status.is_blocked

    @property
    def takes_short_periods(self) -> bool:
        """Whether the reader goes on with a partial period that lacks an input."""
        return not self.passes_on_partial or self.may_have_gaps or self.reader_table.model.partial

    def digest(self, builds: Sequence[Build]) -> str:
        return digest_of_builds(builds)

    def _read(self, statuses: Statuses, periods: Sequence[PartitionKey]) -> Read:
        builds, gaps, waits = [], [], []
        inherited = behind_close = None
        is_held = is_partial = lacks_inputs = False
        for period in periods:
            status = statuses[period]
            if status.published:
                builds.append(status.published)
            if status.state is PartitionState.CLOSED:
                behind_close = strongest(behind_close, status.reason)
                continue
            if status.state is PartitionState.CURRENT or status.is_empty:
                continue
            if status.published is None:
                gaps.append(period)
            elif self.passes_on_partial:
                is_partial |= status.inputs.is_partial
                lacks_inputs |= status.inputs.lacks_inputs
            if self.must_wait(status) or (status.inputs.lacks_inputs and not self.takes_short_periods):
                waits.append(wait_for(self.table, period, statuses))
            is_held |= status.state is PartitionState.HELD
            inherited = strongest(inherited, status.reason)
        digest = self.digest(builds) if builds else ""
        return Read(
            self, periods, builds, digest, gaps, waits, inherited, is_held, behind_close, is_partial, lacks_inputs
        )


def wait_for(table: str, period: PartitionKey, statuses: Statuses) -> Wait:
    return Wait(Partition(table, period), period in statuses and statuses[period].is_failing)


def first_wait(waits: Sequence[Wait]) -> Wait | None:
    """A failure says more than an absence."""
    return next((wait for wait in waits if wait.is_failing), waits[0]) if waits else None


def later_start(read: Read, period: Period) -> Period | None:
    """Where the history of a table that is read as of the period starts, if that is after it."""
    timeline = read.builds[0].timeline if read.dependency.is_sliced and read.builds else ()
    return timeline[0][0] if timeline and period.last_mark < timeline[0][0].first_mark else None
