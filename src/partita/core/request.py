"""What a person or a schedule asks of the engine, and what comes of it."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, NotRequired, TypedDict


class Command(StrEnum):
    RUN = "run"
    BACKFILL = "backfill"
    REPROCESS = "reprocess"
    ROLLBACK = "rollback"
    CHECK = "check"
    """Has no flow: it builds nothing."""


@dataclass(frozen=True)
class Request:
    command: Command
    moment: datetime = field(default_factory=lambda: datetime.now(UTC))
    """Decides the last complete day. A flow passes its scheduled time."""
    day: date | None = None
    start: date | None = None
    end: date | None = None
    dates_from: str | None = None
    select: tuple[str, ...] = ()
    atomic: bool = False
    dry_run: bool = False
    full_refresh: bool = False
    undo_run_id: str | None = None
    last: bool = False
    force: bool = False


class Entry(TypedDict):
    table: str
    partition: str | None


class PublishedEntry(Entry):
    version: str | None
    """None if the partition was withdrawn."""
    rows: int | None


class FailedEntry(Entry):
    error: str
    stage: str
    """`delivery`, `fetch`, `build`, `gate` or `load`."""


class DiffEntry(Entry):
    rows_before: int | None
    rows_after: int | None
    sums: dict[str, list[Any]]


class TableChange(TypedDict):
    table: str
    versions_before: list[str]
    version_after: str
    columns_added: list[str]
    columns_removed: list[str]
    columns_retyped: list[str]
    code_diff: str


class CheckSummary(TypedDict):
    table: str
    check: str
    column: str | None
    severity: str
    passed: int
    failed: int
    failures: list[str]
    """The first few, each with its day."""


class Outcome(TypedDict):
    """Plain JSON: `--json` prints it, and the registry keeps it."""

    run_id: str | None
    pipeline: str
    command: str
    dry_run: bool
    published: list[PublishedEntry]
    unchanged: int
    """Partitions covered that needed no work, or were rebuilt with the same rows."""
    verified: int
    """Those of `unchanged` that were rebuilt."""
    warnings: list[str]
    failed: list[FailedEntry]
    notes: list[str]
    checks: list[CheckSummary]
    diff: NotRequired[list[DiffEntry]]
    changes: NotRequired[list[TableChange]]
