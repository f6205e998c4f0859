"""What the registry holds at one moment, and what a scan of the sources' files found."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from partita.core.build import Build, Fingerprint
from partita.core.delivery import Delivery, StoredDelivery
from partita.core.period import PartitionKey, Period


class Head(NamedTuple):
    """Where the registry points for one partition."""

    build: Build | None
    """The build that wrote the published file. None if nothing is published."""
    latest: Build | None
    """The newest build known to give those rows: `build` itself, or a later one that verified it."""
    suite: str = ""
    """The digest of the suite that it last passed."""
    hold: Fingerprint | None = None
    """What a rollback rejected."""
    also_rejected: tuple[str, ...] = ()
    """The digests of the other deliveries that have been rolled back, and not published since."""

    @property
    def rejected_deliveries(self) -> set[str]:
        """Their digests. There are none if its hold is only on code."""
        restored = self.latest.fingerprint.delivery if self.latest else ""
        return {self.hold.delivery if self.hold else "", *self.also_rejected} - {"", restored}

    def withdrawn(self) -> "Head":
        return Head(None, None, also_rejected=tuple(sorted(self.rejected_deliveries)))

    def succeeded_by(self, build: Build, suite: str) -> "Head":
        """The hold ends. The rejected deliveries stay so."""
        has_same_rows = self.build is not None and self.build.file == build.file
        rejected = self.rejected_deliveries - {build.fingerprint.delivery}
        return Head(self.build if has_same_rows else build, build, suite, None, tuple(sorted(rejected)))


UNPUBLISHED = Head(None, None)


class Stage(StrEnum):
    DELIVERY = "delivery"
    FETCH = "fetch"
    BUILD = "build"
    GATE = "gate"
    REVIEW = "review"
    """A publish that would differ from what was reviewed."""
    LOAD = "load"
    LOSS = "loss"
    """The delivery is what a rolling file has left of the day."""
    HOLD = "hold"
    """The delivery repeats what a rollback rejected."""

    @property
    def is_fault(self) -> bool:
        """The others record why a delivery is withheld, and fail nothing."""
        return self not in (Stage.LOSS, Stage.HOLD)


class Failure(NamedTuple):
    """A partition's last try, which failed."""

    fingerprint: Fingerprint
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
    """An `accept` or a `skip`."""

    kind: OverrideKind
    subject: str
    """Identifies the data that it is about. It does not apply to any other."""


@dataclass(frozen=True)
class Deliveries:
    """One source's stored deliveries, indexed."""

    newest: Mapping[PartitionKey, StoredDelivery] = field(default_factory=dict)
    by_id: Mapping[int, StoredDelivery] = field(default_factory=dict)
    by_digest: Mapping[tuple[PartitionKey, str], StoredDelivery] = field(default_factory=dict)
    """The newest with each digest. Rows can move between files without changing the digest."""

    @cached_property
    def by_period(self) -> Mapping[PartitionKey, Sequence[StoredDelivery]]:
        """Oldest first."""
        found: dict[PartitionKey, list[StoredDelivery]] = defaultdict(list)
        for _, each in sorted(self.by_id.items()):
            found[each.period].append(each)
        return dict(found)

    def plus(self, deliveries: Iterable[StoredDelivery]) -> "Deliveries":
        newest, by_id, by_digest = dict(self.newest), dict(self.by_id), dict(self.by_digest)
        for each in deliveries:
            newest[each.period] = by_id[each.id] = by_digest[each.period, each.digest] = each
        return Deliveries(newest, by_id, by_digest)

    def of_periods(self, has_period: Callable[[Period], bool]) -> "Deliveries":
        """Those from before a change of `every` stay known to their builds, but are nobody's newest."""
        return replace(self, newest={key: each for key, each in self.newest.items() if key is None or has_period(key)})

    def behind(self, build: Build) -> StoredDelivery | None:
        return self.by_id[build.delivery_id] if build.delivery_id else None


@dataclass(frozen=True)
class Scan:
    """What a source's files hold now."""

    deliveries: Mapping[PartitionKey, Delivery] | None = None
    """None if the files were not looked at."""
    error: str = ""
    """Why they could not be looked at. The stored deliveries then stand in for them."""
    rows_outside: Mapping[Period, int] = field(default_factory=dict)
    """How many rows lie in each period that is outside the pipeline's days."""
    after_end: tuple[Period, ...] = ()
    """The periods after the source's own `end` that have files, which no other source reads."""
    unfinished: PartitionKey = None
    """The newest capture, if its file was still being written then and has been finished since."""
    broken_links: tuple[str, ...] = ()
    """The links to nothing that the source's `path` leads through."""
    absent_folder: str = ""
    """The folder that would hold all its files, if there is none."""


@dataclass(frozen=True)
class TableSnapshot:
    version: str = "v1"
    """The label of today's code, or the label that it will get."""
    heads: Mapping[PartitionKey, Head] = field(default_factory=dict)
    failures: Mapping[PartitionKey, Failure] = field(default_factory=dict)
    overrides: Mapping[PartitionKey, frozenset[Override]] = field(default_factory=dict)
    deliveries: Deliveries = Deliveries()
    scan: Scan = Scan()
    rejected_by: str | None = None
    """The id of the rollback that rejected today's code, if there is no earlier code to run instead."""
    rejected_version: str | None = None
    """The folder's version, if a rollback has rejected it and `version` is the published one."""
    closed_through: date | None = None
    late_deliveries: frozenset[int] = frozenset()
    """The ids of those that came while their period was closed."""
    uncaptured: frozenset[int] = frozenset()
    """Of a source with `capture`, the ids of the deliveries from before it was set."""

    @property
    def delivered(self) -> Mapping[PartitionKey, Delivery | StoredDelivery]:
        """What the source holds, as far as is known."""
        return self.deliveries.newest if self.scan.deliveries is None else self.scan.deliveries

    def head(self, period: PartitionKey) -> Head:
        return self.heads.get(period, UNPUBLISHED)

    def published(self) -> dict[PartitionKey, Build]:
        return {period: head.latest for period, head in self.heads.items() if head.latest}

    def published_delivery(self, period: PartitionKey) -> StoredDelivery | None:
        return self.deliveries.behind(build) if (build := self.head(period).latest) else None

    def still_delivers(self, build: Build) -> bool:
        now = self.delivered.get(build.period)
        return now is not None and now.digest == build.fingerprint.delivery

    def has_failing_rows(self, period: PartitionKey) -> bool:
        """Whether the last failure is a check's, on the rows that are published."""
        failure = self.failures.get(period)
        return failure is not None and failure.build is not None and failure.build == self.head(period).latest

    def is_withheld(self, period: PartitionKey, stage: Stage, digest: str) -> bool:
        failure = self.failures.get(period)
        return failure is not None and failure.stage is stage and failure.fingerprint.delivery == digest

    def is_closed(self, period: PartitionKey) -> bool:
        return period is not None and self.closed_through is not None and period.last_day <= self.closed_through

    def has_override(self, period: PartitionKey, kind: OverrideKind, subject: str) -> bool:
        return period in self.overrides and Override(kind, subject) in self.overrides[period]


@dataclass(frozen=True)
class Snapshot:
    tables: Mapping[str, TableSnapshot]
    number: int = 0
    """The number of the newest publication, checked again at commit."""
