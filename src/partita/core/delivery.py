"""What a source delivered for one partition."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from partita.core.period import PartitionKey

CHECKSUM_MARK = "checksum "
FIRST_CAPTURE = "first capture"
SEEN = "seen"
"""The format of a part that holds no rows. It marks a capture of changes, and may hold a database's own notes."""


class Part(NamedTuple):
    """One file or reply of a delivery. Its bytes are in the store under `sha256`."""

    location: str
    """Where it came from, for people. It never holds a secret."""
    sha256: str
    size: int
    format: str
    asked_for: str = ""
    """In a capture of changes, the period whose answer had these rows, if the source is asked by period."""
    without: tuple[str, ...] = ()
    """In a `SEEN` part, the periods whose captures this one was not compared with."""
    changed_by: tuple[str, ...] = ()
    """In a `SEEN` part, the key by which the capture has a second state of a filed row, if it has one."""

    @property
    def is_from_a_database(self) -> bool:
        """Only such a part holds just its own period's rows, whatever the `date_column`."""
        is_named_so = self.location == "query" or self.location.startswith("table ")
        return is_named_so and self.format == "parquet" and not self.location.endswith(".parquet")


@dataclass(frozen=True)
class Delivery:
    period: PartitionKey
    digest: str
    """Changes when the delivered data does, whatever columns are declared. Empty if nothing was delivered."""
    parts: tuple[Part, ...] = ()
    cursor: str | None = None
    """Beside a `date_column`, `CHECKSUM_MARK` and a checksum of the period's cursors. `FIRST_CAPTURE` for a
    capture of changes that had no other before it."""
    checksums: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Its files' SHA-256, by the XXH3 that a scan took of the same bytes. The registry does not keep these."""
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """For the run that fetched it."""
    row_count: int | None = field(default=None, compare=False)
    """From a database that was asked only for that."""


class FetchSettings(NamedTuple):
    """Digests of the settings under which a delivery was fetched. A rebuild from raw cannot change their effect."""

    cut: str = ""
    """The settings that decided which rows belong to its period."""
    query: str = ""
    """The settings that said what to ask for."""


class StoredDelivery(NamedTuple):
    """A delivery that the registry has recorded."""

    id: int
    period: PartitionKey
    digest: str
    parts_json: str = "[]"
    """Left as text, since planning reads thousands of deliveries and the parts of few."""
    cursor: str | None = None
    early: bool = False
    """Whether it was fetched before its period was over."""
    settings: FetchSettings = FetchSettings()

    @property
    def parts(self) -> tuple[Part, ...]:
        return parse_parts(self.parts_json)

    @property
    def holds_only_changes(self) -> bool:
        return any(part.format == SEEN for part in self.parts)

    @property
    def changed_by(self) -> tuple[str, ...]:
        """The key by which a capture of changes has a second state of a row, if it has one."""
        return next((part.changed_by for part in self.parts if part.changed_by), ())

    def was_captured_without(self, earlier: PartitionKey) -> bool:
        """Whether it has filed the rows of that period's capture of changes again."""
        left_out = (each for part in self.parts for each in part.without)
        return bool(self.digest) and (self.cursor == FIRST_CAPTURE or str(earlier) in left_out)

    def as_delivery(self) -> Delivery:
        return Delivery(self.period, self.digest, self.parts, self.cursor)


def stored_fields(part: Part) -> tuple[object, ...]:
    """Only a capture of changes needs more than the first four."""
    return part if any(part[4:]) else part[:4]


def parse_parts(text: str) -> tuple[Part, ...]:
    return tuple(Part(*part[:5], *map(tuple, part[5:])) for part in json.loads(text))
