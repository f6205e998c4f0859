"""What the planner is told: the registry's snapshot, and what the sources hold now."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from partita.core.partition import Day
from partita.core.records import BuildFile, Built, Delivery, Part, Timeline
from partita.core.schema import Column
from partita.pipeline.spec import Terms


class Fingerprint(NamedTuple):
    """What a build is made from. Equal recipes give equal rows."""

    version: str
    dated: str
    """A source's delivery as a digest, or a model's dated inputs as `NAME=DIGEST` terms."""
    lookup: str
    """The whole tables that it reads, as such terms."""

    @property
    def inputs(self) -> str:
        return f"{self.dated} | {self.lookup}" if self.lookup else self.dated


class Build(NamedTuple):
    id: int
    day: Day
    recipe: Fingerprint
    file: BuildFile
    run_id: str = ""
    rows_in: int = 0
    rows_dropped: int = 0
    seconds: float = 0.0
    incomplete: bool = False
    """Rows of its day were set aside, here or upstream, so a key's absence proves nothing."""
    delivery_id: int | None = None
    timeline: Timeline = ()
    details: str = "{}"
    """JSON with `notes` and `companion`, left unparsed because planning reads thousands of builds."""

    @property
    def fingerprint(self) -> str:
        """What its readers depend on."""
        return self.file.sha256[:32] + "?" if self.incomplete else self.file.sha256[:32]

    @property
    def notes(self) -> Mapping[str, Any]:
        notes: Mapping[str, Any] = json.loads(self.details).get("notes", {})
        return notes

    @property
    def partial_columns(self) -> Mapping[str, str]:
        """Columns that some of its input days lacked, with those days."""
        return self.notes["partial_columns"] if '"partial_columns"' in self.details else {}

    @property
    def companion(self) -> BuildFile | None:
        if not (saved := json.loads(self.details).get("companion")):
            return None
        key, sha256, rows, columns = saved
        return BuildFile(key, sha256, rows, tuple(Column(*column) for column in columns))

    def as_built(self) -> Built:
        sizes = self.rows_in, self.rows_dropped, self.seconds
        return Built(self.day, self.file, *sizes, self.companion, self.timeline, self.notes)


class Head(NamedTuple):
    """Where the registry points for one partition."""

    build: Build | None
    """The build that wrote the published file; None once withdrawn."""
    proof: Build | None
    """The newest build known to give those same rows: `build` itself, or the one that verified it."""
    suite: str = ""
    """The digest of the suite that it last passed."""
    hold: Fingerprint | None = None


NOTHING = Head(None, None)


class Stage(StrEnum):
    DELIVERY = "delivery"
    FETCH = "fetch"
    BUILD = "build"
    GATE = "gate"
    LOAD = "load"


class Failure(NamedTuple):
    recipe: Fingerprint
    stage: Stage
    error: str
    command: str
    run_id: str = ""
    suite: str = ""
    build: Build | None = None
    """The build that a gate blocked."""


class OverrideKind(StrEnum):
    ACCEPT_BUILD = "accept"
    ACCEPT_LOSS = "accept-loss"
    SKIP = "skip"
    UNSKIP = "unskip"


class Override(NamedTuple):
    ruling: OverrideKind
    subject: str
    """What it is about: a blocked build and its failed checks, or the digest of a delivery or of all inputs."""


class StoredDelivery(NamedTuple):
    """A delivery in the registry."""

    id: int
    digest: str
    parts_json: str = "[]"
    cursor: str | None = None
    early: bool = False
    """Asked for before its day was over."""
    cut: str = ""
    query: str = ""

    @property
    def terms(self) -> Terms:
        return Terms(self.cut, self.query)

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(Part(*part) for part in json.loads(self.parts_json))

    def as_delivery(self, day: Day) -> Delivery:
        return Delivery(day, self.digest, self.parts, self.cursor)


@dataclass
class TableFacts:
    """One table's facts. A run changes its own copy as it goes, so later tables see what it will publish."""

    version: str = "v1"
    """The label of today's code, or the one it will get."""
    heads: dict[Day, Head] = field(default_factory=dict)
    failures: dict[Day, Failure] = field(default_factory=dict)
    decisions: dict[Day, set[Override]] = field(default_factory=dict)
    newest: dict[Day, StoredDelivery] = field(default_factory=dict)
    deliveries: dict[int, StoredDelivery] = field(default_factory=dict)
    last_kept_as: dict[tuple[Day, str], StoredDelivery] = field(default_factory=dict)
    """By day and digest. Rows can move between files without making their day stale."""
    seen: dict[Day, Delivery] | None = None
    """The files that are there now; None if they were not looked at."""
    rejected_by: str | None = None
    """The rollback that rejected today's code."""
    unfinished: Day = None
    """The newest capture, if its file was still being written and has been finished since."""
    damaged: set[Day] = field(default_factory=set)
    """Days whose published file a reader has found damaged."""

    def delivered(self) -> Mapping[Day, Delivery | StoredDelivery]:
        """What the source holds, as far as is known."""
        return self.newest if self.seen is None else self.seen

    def has_skip(self, day: Day, recipe: Fingerprint) -> bool:
        if day not in self.decisions:
            return False
        # In format 1 the subject leaves out the lookups, which the failure that was given up on still has.
        failure = self.failures.get(day)
        made_from = failure.recipe if failure else proof.recipe if (proof := self.proof(day)) else recipe
        is_older = self.has(day, OverrideKind.SKIP, recipe.dated) and made_from.lookup == recipe.lookup
        return is_older or self.has(day, OverrideKind.SKIP, recipe.inputs)

    def add_delivery(self, day: Day, kept: StoredDelivery) -> None:
        self.newest[day] = self.deliveries[kept.id] = self.last_kept_as[day, kept.digest] = kept

    def proof(self, day: Day) -> Build | None:
        head = self.heads.get(day)
        return head.proof if head else None

    def published_days(self) -> list[Day]:
        return [day for day, head in self.heads.items() if head.proof]

    def has(self, day: Day, ruling: OverrideKind, subject: str) -> bool:
        return day in self.decisions and Override(ruling, subject) in self.decisions[day]


@dataclass
class Snapshot:
    tables: dict[str, TableFacts]
    number: int = 0
    """Of the newest publication."""
