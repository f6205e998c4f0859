"""What Prefect has been told of each run. No data depends on it, so it is written without the writer's lock."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, select, update

from partita.core.outcome import Outcome, PublishedEntry
from partita.core.request import Command
from partita.core.snapshot import Stage
from partita.registry.history import published_by
from partita.registry.partial import completed_by
from partita.registry.reader import Registry
from partita.registry.rows import RUN


class RecordedRun(NamedTuple):
    """One try. Prefect's Retry gives another with the same `run_id`."""

    row: int
    run_id: str
    command: str
    status: str
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    branch: str | None
    user_name: str | None
    """None only for a run of 0.1.0."""
    request: dict[str, Any]
    outcome: Outcome | None
    """None if it was cut off."""
    published: list[PublishedEntry]
    completed: list[PublishedEntry]
    """The partial periods that it found whole, with the same rows."""
    undoes: str | None

    @property
    def has_loaded_targets(self) -> bool:
        """Whether every target had all that was published when it ended."""
        if not self.outcome or self.branch or self.outcome["dry_run"]:
            return False
        if self.command == Command.PUBLISH and self.outcome.get("held_back"):
            return False  # Other runs that are held back still load them.
        return all(entry["stage"] != Stage.LOAD for entry in self.outcome["failed"])


def unlinked_runs(
    registry: Registry, commands: Collection[str], limit: int | None, run_id: str | None = None
) -> list[RecordedRun]:
    """The oldest runs that have ended and that Prefect has yet to be told of."""
    conditions = [RUN.c.flow_run_id.is_(None), RUN.c.status != "running", RUN.c.command.in_(commands)]
    return _read(registry, conditions + ([RUN.c.run_id == run_id] if run_id else []), RUN.c.id, limit)


def link_flow_run(registry: Registry, run: RecordedRun, flow_run_id: str) -> None:
    with registry.database.writing() as connection:
        connection.execute(update(RUN).where(RUN.c.id == run.row).values(flow_run_id=flow_run_id))


def runs_not_loaded_before(registry: Registry, run: RecordedRun) -> Iterator[RecordedRun]:
    """Newest first, back to the last that loaded the targets."""
    while earlier := _read(registry, [RUN.c.id < run.row, RUN.c.command != Command.CHECK], RUN.c.id.desc(), 1):
        [run] = earlier
        if run.has_loaded_targets:
            return
        yield run


def end_stopped_run(registry: Registry, run_id: str, since: datetime, status: str, cause: str) -> RecordedRun | None:
    """Says why the try that began after `since` was cut off, unless it ended by itself. None if none began."""
    own = [RUN.c.pipeline == registry.pipeline, RUN.c.run_id == run_id, RUN.c.started_at >= since]
    with registry.database.writing() as connection:
        cut_off = update(RUN).where(*own, RUN.c.outcome_json.is_(None))
        connection.execute(cut_off.values(status=status, error=cause, ended_at=datetime.now(UTC)))
    return next(iter(_read(registry, own, RUN.c.id.desc(), 1)), None)


def _read(
    registry: Registry, conditions: list[ColumnElement[bool]], order: ColumnElement[int], limit: int | None
) -> list[RecordedRun]:
    query = select(RUN).where(RUN.c.pipeline == registry.pipeline, *conditions).order_by(order).limit(limit)
    runs = []
    with registry.database.reading() as connection:
        for row in connection.execute(query).all():
            outcome = json.loads(row.outcome_json or "null")
            runs.append(
                RecordedRun(
                    row=row.id,
                    run_id=row.run_id,
                    command=row.command,
                    status=row.status,
                    started_at=row.started_at,
                    ended_at=row.ended_at,
                    error=row.error,
                    branch=row.branch,
                    user_name=row.user_name,
                    request=json.loads(row.request_json),
                    outcome=outcome,
                    published=outcome["published"] if outcome else published_by(connection, row),
                    completed=completed_by(connection, row),
                    undoes=row.undoes,
                )
            )
    return runs
