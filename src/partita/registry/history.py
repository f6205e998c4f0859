"""Past runs and decisions, as plain JSON."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Connection, select

from partita.core.outcome import FailedEntry, PublishedEntry
from partita.core.partition import Entry, Partition, is_public
from partita.core.period import key_text
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, CLOSURE, DECISION, PUBLICATION, RUN, AnyRow, seen_on

_NOT_OPTIONS = ("command", "moment", "is_unattended", "sample_rows")
_OPTION_NAMES = {"day": "date", "undo_run_id": "run_id"}


class PastRun(TypedDict):
    run_id: str
    command: str
    options: dict[str, Any]
    """Those that were set, under the names of the flows' parameters."""
    status: str
    started_at: str
    ended_at: str | None
    seconds: float | None
    git_commit: str | None
    published: list[PublishedEntry]
    verified: int
    warnings: list[str]
    failed: list[FailedEntry]
    error: str | None
    undoes: str | None
    rolled_back_by: str | None
    branch: str | None
    """The branch that it worked on. None for main."""
    user: str | None


class PastClosure(TypedDict):
    action: str
    """`close`, `reopen` or `restate`."""
    day: str
    tables: list[str]
    reason: str
    user: str
    run_id: str | None
    decided_at: str


class PastDecision(Entry):
    decision: str
    reason: str
    decided_at: str
    ended_at: str | None


class History(TypedDict):
    pipeline: str
    runs: list[PastRun]
    decisions: list[PastDecision]
    closures: list[PastClosure]
    more: bool
    """There are older runs."""


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")


def read_history(registry: Registry, limit: int | None = None) -> History:
    """The newest runs, and the decisions made since the oldest of them."""
    query = select(RUN).where(RUN.c.pipeline == registry.pipeline).order_by(RUN.c.id.desc())
    with registry.database.reading() as connection:
        found = connection.execute(query.limit(limit and limit + 1)).all()
        runs, more = found[:limit], len(found) > len(found[:limit])
        changes = _read_changes(connection, registry.pipeline, runs)
        since = [DECISION.c.created_at >= runs[-1].started_at] if more else []
        decisions = read_decisions(registry, None, *since)
        closures = _read_closures(connection, registry.pipeline)
    past, undone = [], dict[str, str]()
    for run in runs:
        # Prefect's retry reuses an id, and starts from the number that the first try left.
        own = [change for change in changes[run.run_id, run.number] if change.created_at >= run.started_at]
        past.append(_past_run(run, own, undone.get(run.run_id)))
        if run.undoes and (own or run.status == "completed") and run.run_id not in undone:
            undone.setdefault(run.undoes, run.run_id)
    return History(pipeline=registry.pipeline, runs=past, decisions=decisions, closures=closures, more=more)


def _read_changes(
    connection: Connection, pipeline: str, runs: Sequence[AnyRow]
) -> defaultdict[tuple[str, int], list[AnyRow]]:
    """From the publications, not the outcomes: a run may have published and then crashed."""
    oldest = min((run.number for run in runs), default=0)
    changes = defaultdict(list)
    for change in _changes(connection, PUBLICATION.c.pipeline == pipeline, PUBLICATION.c.number >= oldest):
        changes[change.run_id, change.number].append(change)
    return changes


def published_by(connection: Connection, run: AnyRow) -> list[PublishedEntry]:
    """`run` is a row of its table."""
    own = (PUBLICATION.c[name] == getattr(run, name) for name in ("pipeline", "run_id", "number"))
    return _published(_changes(connection, *own, PUBLICATION.c.created_at >= run.started_at))


def _changes(connection: Connection, *conditions: ColumnElement[bool]) -> list[AnyRow]:
    fields = PUBLICATION.c["run_id", "number", "table_name", "day", "action", "partial", "created_at"]
    query = select(*fields, BUILD.c.version, BUILD.c.rows_out).outerjoin(BUILD, BUILD.c.id == PUBLICATION.c.build_id)
    found = connection.execute(query.where(*conditions).order_by(PUBLICATION.c.id)).all()
    return [change for change in found if is_public(change.table_name)]


def _published(changes: Sequence[AnyRow]) -> list[PublishedEntry]:
    entries = []
    for _, _, name, period, action, is_partial, _, version, rows in changes:
        if action in ("published", "withdrawn"):
            entry = PublishedEntry(table=name, partition=key_text(period), version=version, rows=rows)
            if is_partial:
                entry["partial"] = True
            entries.append(entry)
    return entries


def _past_run(run: AnyRow, changes: Sequence[AnyRow], rolled_back_by: str | None) -> PastRun:
    outcome, request = json.loads(run.outcome_json or "{}"), json.loads(run.request_json)
    asked = {name: value for name, value in request.items() if value and name not in _NOT_OPTIONS}
    if run.command == "reprocess":
        asked["atomic"] = request["atomic"]
    return PastRun(
        run_id=run.run_id,
        command=run.command,
        options={_OPTION_NAMES.get(name, name): value for name, value in asked.items()},
        status=run.status,
        started_at=timestamp(run.started_at),
        ended_at=run.ended_at and timestamp(run.ended_at),
        seconds=round((run.ended_at - run.started_at).total_seconds(), 3) if run.ended_at else None,
        git_commit=run.git_commit,
        published=_published(changes),
        verified=0 if run.undoes else sum(change.action == "verified" for change in changes),
        warnings=outcome.get("warnings", []),
        failed=outcome.get("failed", []),
        error=run.error,
        undoes=run.undoes,
        rolled_back_by=rolled_back_by,
        branch=run.branch,
        user=run.user_name,
    )


def _read_closures(connection: Connection, pipeline: str) -> list[PastClosure]:
    """Newest first."""
    return [
        PastClosure(
            action=row.action,
            day=row.day.isoformat(),
            tables=json.loads(row.tables_json),
            reason=row.reason,
            user=row.user_name,
            run_id=row.run_id,
            decided_at=timestamp(row.created_at),
        )
        for row in connection.execute(select(CLOSURE).filter_by(pipeline=pipeline).order_by(CLOSURE.c.id.desc()))
    ]


def read_decisions(registry: Registry, branch_id: str | None, *conditions: ColumnElement[bool]) -> list[PastDecision]:
    """Newest first."""
    query = select(DECISION).where(DECISION.c.pipeline == registry.pipeline, seen_on(branch_id, DECISION), *conditions)
    with registry.database.reading() as connection:
        return [
            PastDecision(
                table=row.table_name,
                partition=key_text(row.day),
                decision=row.ruling,
                reason=row.reason,
                decided_at=timestamp(row.created_at),
                ended_at=row.ended_at and timestamp(row.ended_at),
            )
            for row in connection.execute(query.order_by(DECISION.c.id.desc()))
        ]


def decisions_on(registry: Registry, branch_id: str | None, partitions: set[Partition]) -> list[PastDecision]:
    keys = {(table, key_text(day)) for table, day in partitions}
    return [each for each in read_decisions(registry, branch_id) if (each["table"], each["partition"]) in keys]
