"""What a person or a schedule asks of the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from partita.core.errors import UsageError
from partita.core.period_keys import Key


class Command(StrEnum):
    RUN = "run"
    BACKFILL = "backfill"
    REPROCESS = "reprocess"
    ROLLBACK = "rollback"
    PUBLISH = "publish"
    CHECK = "check"
    """Has no flow: it builds nothing."""


@dataclass(frozen=True)
class Request:
    command: Command
    moment: datetime = field(default_factory=lambda: datetime.now(UTC))
    """Decides which periods are over. A flow passes its scheduled time."""
    day: Key | None = None
    """With `start` and `end`, it covers the periods of every grain that overlap it."""
    start: Key | None = None
    end: Key | None = None
    dates_from: str | None = None
    select: tuple[str, ...] = ()
    atomic: bool = False
    dry_run: bool = False
    full_refresh: bool = False
    undo_run_id: str | None = None
    last: bool = False
    force: bool = False
    sample_rows: int = 0
    """How many rows of each table the diff of a reprocess shows its caller. They are never recorded."""
    is_unattended: bool = False
    """A schedule or a deployment started it, so it runs no draft."""
    branch: str | None = None
    """The branch to work on, or to publish."""
    restate_closed: bool = False
    reason: str | None = None


def parse_select(select: str | Sequence[str] | None) -> tuple[str, ...]:
    """An unset shell variable or an empty list must not widen a command to every table."""
    if select is None:
        return ()
    selectors = (select,) if isinstance(select, str) else tuple(select)
    if not selectors or not all(selector.replace(",", " ").strip() for selector in selectors):
        raise UsageError("it names no table", "Name one, or leave the option out.", "--select")
    return selectors
