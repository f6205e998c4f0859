"""A partition's state, from comparing what it was made from with today's code and inputs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from partita.core.partition import Day, Partition
from partita.pipeline.spec import Table
from partita.planning.facts import Build, Failure, Fingerprint, Head, Stage, TableFacts
from partita.planning.overrides import is_settled


class PartitionState(StrEnum):
    HELD = "held"
    FAILED = "failed"
    SKIPPED = "skipped"
    WAITING = "waiting"
    MISSING = "missing"
    STALE = "stale"
    UNCHECKED = "unchecked"
    CURRENT = "current"


class RebuildReason(StrEnum):
    """Why a partition needs work. The first four are the reasons for `stale`, strongest first."""

    SOURCE = "source"
    UPSTREAM = "upstream"
    CODE = "code"
    LOOKUP = "lookup"
    MISSING = "missing"
    UNCHECKED = "unchecked"


_RANKS = {need: rank for rank, need in enumerate(RebuildReason)}


def strongest(one: RebuildReason | None, other: RebuildReason | None) -> RebuildReason | None:
    if one is None or other is None:
        return one or other
    return one if _RANKS[one] <= _RANKS[other] else other


@dataclass(slots=True)
class InputState:
    """What a partition finds when it looks at its delivery or inputs."""

    dated: str = ""
    lookup: str = ""
    inherited: RebuildReason | None = None
    waits_for: Partition | None = None
    behind_failure: bool = False
    held: bool = False
    nothing: bool = False
    """There is rightly nothing to build from."""
    undelivered: bool = False
    """A delivery is due and absent."""
    lost: bool = False
    """Published data has vanished from the source, and is kept until that is accepted."""


class PartitionStatus(NamedTuple):
    state: PartitionState
    reason: RebuildReason | None
    """The root cause, if stale."""
    need: RebuildReason | None
    """Its own difference from today, whatever its state. Only this leads to work."""
    recipe: Fingerprint
    """What a build would be made from today."""
    published: Build | None
    ready: bool
    """Nothing but a hold stands in the way of working on it."""
    failure: Failure | None
    sight: InputState

    @property
    def is_empty(self) -> bool:
        return self.state is PartitionState.SKIPPED and self.published is None

    @property
    def is_blocked(self) -> bool:
        return self.state is PartitionState.FAILED or self.state is PartitionState.WAITING

    @property
    def is_failing(self) -> bool:
        return self.state is PartitionState.FAILED or (
            self.state is PartitionState.WAITING and self.sight.behind_failure
        )


def conclude(table: Table, facts: TableFacts, day: Day, sight: InputState) -> PartitionStatus:
    recipe = Fingerprint(facts.version, sight.dated, sight.lookup)
    head = facts.heads.get(day)
    published = head.proof if head else None
    need = _own_need(table, recipe, published, head.suite if head else "", sight)
    given_up = facts.has_skip(day, recipe)
    failure = None if given_up else _standing_failure(table, facts, day, recipe)
    reason = None
    # Where today's code and inputs would give just what was restored, only an input's hold is left to show.
    if (
        head
        and _is_held(table, head, recipe)
        and (need not in (None, RebuildReason.UNCHECKED) or (sight.held and not sight.nothing))
    ):
        state = PartitionState.HELD
    elif failure:
        state = PartitionState.FAILED
    elif given_up or (sight.nothing and published is None):
        state = PartitionState.SKIPPED
    elif sight.waits_for and not sight.nothing:
        state = PartitionState.WAITING
    elif published is None:
        state = PartitionState.MISSING
    elif reason := strongest(None if need is RebuildReason.UNCHECKED else need, sight.inherited):
        state = PartitionState.STALE
    else:
        state = PartitionState.UNCHECKED if need else PartitionState.CURRENT
    ready = not given_up and (sight.nothing or not (sight.waits_for or sight.undelivered))
    return PartitionStatus(state, reason, need, recipe, published, ready, failure, sight)


def _is_held(table: Table, head: Head, recipe: Fingerprint) -> bool:
    """A rejected delivery stays rejected whatever becomes of the code that reads it."""
    if head.hold is None or head.hold == recipe:
        return head.hold is not None
    restored = head.proof.recipe.dated if head.proof else ""
    return table.source is not None and restored != head.hold.dated == recipe.dated


def _own_need(
    table: Table, recipe: Fingerprint, published: Build | None, suite: str, sight: InputState
) -> RebuildReason | None:
    if published is None:
        return None if sight.nothing else RebuildReason.MISSING
    made_from = published.recipe
    if made_from == recipe:
        return None if suite == table.suite.digest else RebuildReason.UNCHECKED
    if made_from.dated != recipe.dated:
        if table.source:
            return RebuildReason.SOURCE
        # New code may read other inputs. That alone must not pass for corrected data, which a plain run heals.
        if made_from.version == recipe.version or _shared_input_differs(made_from.dated, recipe.dated):
            return RebuildReason.UPSTREAM
    return RebuildReason.CODE if made_from.version != recipe.version else RebuildReason.LOOKUP


def _shared_input_differs(before: str, now: str) -> bool:
    old, new = (dict(term.partition("=")[::2] for term in terms.split()) for terms in (before, now))
    return any(old[name] != new[name] for name in old.keys() & new.keys())


def _standing_failure(table: Table, facts: TableFacts, day: Day, recipe: Fingerprint) -> Failure | None:
    failure = facts.failures.get(day)
    if failure is None or failure.recipe != recipe:
        return None
    if failure.stage is Stage.GATE and (is_settled(facts, failure) or failure.suite != table.suite.digest):
        return None
    return failure
