"""Changes over a snapshot.

A run collects one changeset and commits it. A dry run does not commit it, an atomic run that has failed commits it
without its heads, a forecast makes one up, a rollback commits the inverse of an earlier one, and a branch keeps one
under a name.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from partita.core.code import PublishedCode
from partita.core.delivery import Delivery, StoredDelivery
from partita.core.partition import Partition
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Failure, Head, Snapshot, TableSnapshot


class Move(NamedTuple):
    """One partition's head, before and after a changeset."""

    partition: Partition
    before: Head
    after: Head

    @property
    def action(self) -> str:
        """`published`, `withdrawn`, `verified` (rebuilt with the same rows) or `checked`."""
        if self.after.build != self.before.build:
            return "published" if self.after.build else "withdrawn"
        return "verified" if self.after.latest != self.before.latest else "checked"

    @property
    def changes_rows(self) -> bool:
        return self.after.build != self.before.build


@dataclass(frozen=True)
class TableChanges:
    heads: Mapping[PartitionKey, Head] = field(default_factory=dict)
    failures: Mapping[PartitionKey, Failure | None] = field(default_factory=dict)
    """None clears a failure."""
    fetched: Mapping[PartitionKey, Delivery] = field(default_factory=dict)
    """What a fetch found, which is newer than the scan."""
    stored: tuple[StoredDelivery, ...] = ()
    """The new ones among those. The registry has them already, so they outlast a changeset that is dropped."""

    def __or__(self, later: "TableChanges") -> "TableChanges":
        return TableChanges(
            {**self.heads, **later.heads},
            {**self.failures, **later.failures},
            {**self.fetched, **later.fetched},
            self.stored + later.stored,
        )

    def __bool__(self) -> bool:
        return bool(self.heads or self.failures or self.fetched or self.stored)

    def apply_to(self, table: TableSnapshot) -> TableSnapshot:
        failures = {period: each for period, each in {**table.failures, **self.failures}.items() if each}
        scan = table.scan
        if self.fetched and scan.deliveries is not None:
            scan = replace(scan, deliveries={**scan.deliveries, **self.fetched})
        deliveries = table.deliveries.plus(self.stored) if self.stored else table.deliveries
        return replace(table, heads={**table.heads, **self.heads}, failures=failures, deliveries=deliveries, scan=scan)


_UNCHANGED = TableChanges()


@dataclass(frozen=True)
class Changeset:
    tables: Mapping[str, TableChanges] = field(default_factory=dict)
    code: Mapping[str, PublishedCode] = field(default_factory=dict)
    """By table, what becomes the published code."""

    @classmethod
    def of(cls, table: str, **changes: Any) -> "Changeset":
        """Takes the fields of `TableChanges`."""
        made = TableChanges(**changes)
        return cls({table: made} if made else {})

    def __or__(self, later: "Changeset") -> "Changeset":
        merged = {name: self.table(name) | each for name, each in later.tables.items()}
        return Changeset({**self.tables, **merged}, {**self.code, **later.code})

    def table(self, name: str) -> TableChanges:
        return self.tables.get(name, _UNCHANGED)

    def only(self, tables: Collection[str]) -> "Changeset":
        return Changeset({name: each for name, each in self.tables.items() if name in tables})

    def apply_to(self, snapshot: Snapshot) -> Snapshot:
        changed = {name: each.apply_to(snapshot.tables[name]) for name, each in self.tables.items()}
        return replace(snapshot, tables={**snapshot.tables, **changed})

    def moves(self, base: Snapshot, also: Collection[Partition] = ()) -> Iterator[Move]:
        """The heads that differ from `base`, and those of `also`, in its order of tables."""
        for name, table in base.tables.items():
            named = {period: table.head(period) for each, period in also if each == name}
            heads = {**named, **self.table(name).heads}
            for period in in_order(heads):
                if period in named or heads[period] != table.head(period):
                    yield Move(Partition(name, period), table.head(period), heads[period])

    def failures(self) -> dict[Partition, Failure | None]:
        tables = self.tables.items()
        return {Partition(name, key): failure for name, each in tables for key, failure in each.failures.items()}
