"""Small values that the steps, the planner and the registry pass between them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from partita.core.partition import Day
from partita.core.schema import Columns


def digest_of(texts: Iterable[str]) -> str:
    """A short, stable digest of texts that hold no line break."""
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]


class Part(NamedTuple):
    """One file or reply of a delivery. Its bytes are in the store under `sha256`."""

    location: str
    """Where it came from, for people. Never holds a secret."""
    sha256: str
    size: int
    format: str


@dataclass(frozen=True)
class Delivery:
    day: Day
    digest: str
    """Changes when the day's delivered data does, whatever columns are declared. Empty: nothing was delivered."""
    parts: tuple[Part, ...] = ()
    cursor: str | None = None
    """The highest cursor captured so far, for `capture: changes`."""
    checksums: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Its files' SHA-256, by the XXH3 that a survey took of the same bytes. It is not stored."""


class BuildFile(NamedTuple):
    key: str
    sha256: str
    rows: int
    columns: Columns


Timeline = tuple[tuple[date, str], ...]
"""Sorted days with a digest each. For a keyed table, a digest of the table as it stood from that day on;
for the hidden whole of a dated upsert, a digest of that day's rows."""


@dataclass(frozen=True)
class Built:
    day: Day
    file: BuildFile
    rows_in: int
    rows_dropped: int
    seconds: float
    companion: BuildFile | None = None
    """A source's rows set aside, or an upsert's earlier winners."""
    timeline: Timeline = ()
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON. Known keys: `delivered_columns`, `changes_applied`, `changes_skipped`, `warnings`."""


@dataclass(frozen=True)
class Failed:
    day: Day
    error: str
    transient: bool = False
    damaged: tuple[str, ...] = ()
    """The keys of the store's files that it could not use."""


UNABLE = "could not run"
"""How `observed` starts for a check that gave no verdict."""


@dataclass(frozen=True)
class CheckResult:
    check: str
    column: str | None
    severity: str
    passed: bool
    blocks: bool
    """Not passed, and either critical or unable to run."""
    rows: int
    """How many rows the partition had."""
    expected: str
    observed: str
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        subject = f"{self.check}({self.column})" if self.column else self.check
        expected = f"expected {self.expected}; " if self.expected else ""
        examples = f", such as {', '.join(self.examples)}" if self.examples else ""
        return f"{subject}: {expected}{self.observed}{examples}"


@dataclass(frozen=True)
class Verdict:
    day: Day
    results: tuple[CheckResult, ...]
