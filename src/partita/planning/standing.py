"""A partition's state, from comparing what it was made from with today's code and inputs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from partita.partition import Day, Partition
from partita.pipeline.values import Table
from partita.planning.facts import Build, Failure, Head, Recipe, Stage, TableFacts
from partita.planning.overrides import is_settled


class State(StrEnum):
    HELD = "held"
    FAILED = "failed"
    SKIPPED = "skipped"
    WAITING = "waiting"
    MISSING = "missing"
    STALE = "stale"
    UNCHECKED = "unchecked"
    CURRENT = "current"


class Need(StrEnum):
    """Why a partition needs work. The first four are the reasons for `stale`, strongest first."""

    SOURCE = "source"
    UPSTREAM = "upstream"
    CODE = "code"
    LOOKUP = "lookup"
    MISSING = "missing"
    UNCHECKED = "unchecked"


_RANKS = {need: rank for rank, need in enumerate(Need)}


def strongest(one: Need | None, other: Need | None) -> Need | None:
    if one is None or other is None:
        return one or other
    return one if _RANKS[one] <= _RANKS[other] else other


@dataclass(slots=True)
class Sight:
    """What a partition finds when it looks at its delivery or inputs."""

    dated: str = ""
    lookup: str = ""
    inherited: Need | None = None
    waits_for: Partition | None = None
    behind_failure: bool = False
    held: bool = False
    nothing: bool = False
    """There is rightly nothing to build from."""
    undelivered: bool = False
    """A delivery is due and absent."""
    lost: bool = False
    """Published data has vanished from the source, and is kept until that is accepted."""


class Standing(NamedTuple):
    state: State
    reason: Need | None
    """The root cause, if stale."""
    need: Need | None
    """Its own difference from today, whatever its state. Only this leads to work."""
    recipe: Recipe
    """What a build would be made from today."""
    published: Build | None
    ready: bool
    """Nothing but a hold stands in the way of working on it."""
    failure: Failure | None
    sight: Sight

    @property
    def is_empty(self) -> bool:
        return self.state is State.SKIPPED and self.published is None

    @property
    def is_blocked(self) -> bool:
        return self.state is State.FAILED or self.state is State.WAITING

    @property
    def is_failing(self) -> bool:
        return self.state is State.FAILED or (self.state is State.WAITING and self.sight.behind_failure)


def conclude(table: Table, facts: TableFacts, day: Day, sight: Sight) -> Standing:
    recipe = Recipe(facts.version, sight.dated, sight.lookup)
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
        and (need not in (None, Need.UNCHECKED) or (sight.held and not sight.nothing))
    ):
        state = State.HELD
    elif failure:
        state = State.FAILED
    elif given_up or (sight.nothing and published is None):
        state = State.SKIPPED
    elif sight.waits_for and not sight.nothing:
        state = State.WAITING
    elif published is None:
        state = State.MISSING
    elif reason := strongest(None if need is Need.UNCHECKED else need, sight.inherited):
        state = State.STALE
    else:
        state = State.UNCHECKED if need else State.CURRENT
    ready = not given_up and (sight.nothing or not (sight.waits_for or sight.undelivered))
    return Standing(state, reason, need, recipe, published, ready, failure, sight)


def _is_held(table: Table, head: Head, recipe: Recipe) -> bool:
    """A rejected delivery stays rejected whatever becomes of the code that reads it."""
    if head.hold is None or head.hold == recipe:
        return head.hold is not None
    restored = head.proof.recipe.dated if head.proof else ""
    return table.source is not None and restored != head.hold.dated == recipe.dated


def _own_need(table: Table, recipe: Recipe, published: Build | None, suite: str, sight: Sight) -> Need | None:
    if published is None:
        return None if sight.nothing else Need.MISSING
    made_from = published.recipe
    if made_from == recipe:
        return None if suite == table.suite.digest else Need.UNCHECKED
    if made_from.dated != recipe.dated:
        if table.source:
            return Need.SOURCE
        # New code may read other inputs. That alone must not pass for corrected data, which a plain run heals.
        if made_from.version == recipe.version or _shared_input_differs(made_from.dated, recipe.dated):
            return Need.UPSTREAM
    return Need.CODE if made_from.version != recipe.version else Need.LOOKUP


def _shared_input_differs(before: str, now: str) -> bool:
    old, new = (dict(term.partition("=")[::2] for term in terms.split()) for terms in (before, now))
    return any(old[name] != new[name] for name in old.keys() & new.keys())


def _standing_failure(table: Table, facts: TableFacts, day: Day, recipe: Recipe) -> Failure | None:
    failure = facts.failures.get(day)
    if failure is None or failure.recipe != recipe:
        return None
    if failure.stage is Stage.GATE and (is_settled(facts, failure) or failure.suite != table.suite.digest):
        return None
    return failure
