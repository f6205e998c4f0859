"""A partition's status: what it was built from, compared with today's code and inputs."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from partita.core.build import Build, Digests, Fingerprint
from partita.core.delivery import StoredDelivery
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.snapshot import Failure

if TYPE_CHECKING:
    from partita.planning.reads import Read


class PartitionState(StrEnum):
    """The first that fits is the state."""

    CLOSED = "closed"
    HELD = "held"
    FAILED = "failed"
    SKIPPED = "skipped"
    WAITING = "waiting"
    MISSING = "missing"
    STALE = "stale"
    UNCHECKED = "unchecked"
    PARTIAL = "partial"
    CURRENT = "current"


class RebuildReason(StrEnum):
    """Why a partition needs work. The first four are the reasons for `stale`, strongest first."""

    SOURCE = "source"
    UPSTREAM = "upstream"
    CODE = "code"
    LOOKUP = "lookup"
    MISSING = "missing"
    UNCHECKED = "unchecked"


LEFT_FOR_REPROCESS = (RebuildReason.CODE, RebuildReason.LOOKUP)
"""A plain run leaves old partitions alone for these reasons. `reprocess` rebuilds them."""
_RANKS = {reason: rank for rank, reason in enumerate(RebuildReason)}


def strongest(one: RebuildReason | None, other: RebuildReason | None) -> RebuildReason | None:
    if one is None or other is None:
        return one or other
    return one if _RANKS[one] <= _RANKS[other] else other


class Wait(NamedTuple):
    partition: Partition
    is_failing: bool
    """Whether that partition has failed, or waits for one that has."""


class InputState(NamedTuple):
    """What a partition would be built from today: a source's delivery, or a model's reads."""

    delivery_digest: str = ""
    inputs: Digests = ()
    lookups: Digests = ()
    reads: Sequence["Read"] = ()
    inherited: RebuildReason | None = None
    """The strongest reason for which one of its inputs is stale."""
    wait: Wait | None = None
    has_held_input: bool = False
    behind_close: RebuildReason | None = None
    """The strongest reason for which a closed input would be rebuilt if it were open."""
    has_no_data: bool = False
    """There is nothing to build from, and that is no fault: the source may have gaps, or the inputs are skipped."""
    delivery: StoredDelivery | None = None
    """None for a model, or if the delivery has yet to be fetched."""
    is_undelivered: bool = False
    """A delivery is absent, and may not be."""
    is_awaited: bool = False
    """A delivery is absent, and not due yet."""
    is_partial: bool = False
    """More is to come: its period is open, it lacks an input, or it reads a partial period."""
    checked_against: str = ""
    """The digest of what its suite sees of other tables, less the lookups that old periods do not follow."""
    lacks_inputs: bool = False
    """A `partial` model does without inputs that are due. Other models wait for it, as they would for those."""
    has_vanished: bool = False
    """Published data has vanished from the source, and is kept until that is accepted."""


class PartitionStatus(NamedTuple):
    state: PartitionState
    reason: RebuildReason | None
    """If it is stale, the root cause, which may lie upstream. If it is closed, the change that is waiting."""
    own_reason: RebuildReason | None
    """How it differs from a build made today, whatever its state. Only this leads to work."""
    wanted: Fingerprint
    """What a build would be made from today."""
    published: Build | None
    """The newest build that gave the published rows."""
    is_ready: bool
    """Nothing but a hold stands in the way of working on it."""
    failure: Failure | None
    inputs: InputState

    @property
    def is_empty(self) -> bool:
        """Its readers go on without it."""
        return self.published is None and self.state in (PartitionState.SKIPPED, PartitionState.CLOSED)

    @property
    def is_blocked(self) -> bool:
        return self.state is PartitionState.FAILED or self.state is PartitionState.WAITING

    @property
    def is_failing(self) -> bool:
        if self.state is PartitionState.WAITING and self.inputs.wait:
            return self.inputs.wait.is_failing
        return self.state is PartitionState.FAILED

    @property
    def has_frozen_failure(self) -> bool:
        """It is closed or held, so its readers go on, but its published rows fail a check."""
        if self.failure is None or self.published is None or self.failure.build != self.published:
            return False
        return self.state in (PartitionState.CLOSED, PartitionState.HELD)

    @property
    def has_other_delivery(self) -> bool:
        """Whether a build would read another delivery than the published one."""
        return self.wanted.delivery != (self.published.fingerprint.delivery if self.published else "")

    @property
    def can_be_reproduced(self) -> bool:
        """Whether a build today would give the published rows."""
        return self.published is not None and self.published.fingerprint == self.wanted


Statuses = dict[PartitionKey, PartitionStatus]
"""One table's partitions, oldest first."""
