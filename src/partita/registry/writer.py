"""Every write to the registry, under the writer's lock and behind its fence."""

import os
import socket
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, astuple
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from partita.core.branch import Branch
from partita.core.build import Build
from partita.core.changeset import Changeset, Move
from partita.core.checks import CheckResult
from partita.core.delivery import Delivery, FetchSettings, StoredDelivery, stored_fields
from partita.core.errors import PartitaError
from partita.core.outcome import Outcome
from partita.core.partition import Partition, describe_all
from partita.core.period import PartitionKey, parse_key
from partita.core.redaction import redact, redactor
from partita.core.request import Request
from partita.core.snapshot import Failure, Override, OverrideKind, Snapshot
from partita.core.user import user_name
from partita.pipeline.spec import Table as SpecTable
from partita.planning.closed import RESTATE_REMEDY, closed_moves
from partita.registry import rows
from partita.registry.builds import build_values, fingerprint_texts, to_json
from partita.registry.closures import Closure, closed_through
from partita.registry.code import code_values
from partita.registry.lock import Lock, holding_file, wait_for, writer_lock
from partita.registry.partial import published_as_partial
from partita.registry.reader import Registry
from partita.registry.rows import day_key


class Lineage(NamedTuple):
    """What a build read of one table: the columns of `build_input`."""

    table_name: str
    role: str
    first_day: PartitionKey
    last_day: PartitionKey
    partitions: int
    absent: int
    rows: int
    digest: str
    input_build_id: int | None


@contextmanager
def open_writer(registry: Registry, purpose: str, on_wait: Callable[[str], None]) -> Iterator["Writer"]:
    """Waits for main's lock, and tells `on_wait` for whom."""
    lock = writer_lock(registry.database, registry.pipeline)
    try:
        writer = Writer(registry, lock, purpose, on_wait)
        writer.take_over()
        yield writer
    finally:
        lock.release()


class Writer:
    branch: str | None = None

    def __init__(self, registry: Registry, lock: Lock, purpose: str, on_wait: Callable[[str], None]) -> None:
        self.registry = registry
        self.follows_crash = False
        self._lock = lock
        self._purpose = purpose
        self._on_wait = on_wait
        self._pipeline = registry.pipeline
        self._token = uuid.uuid4().hex
        self._run_id = ""
        self._run_row = 0

    def take_over(self) -> None:
        """Waits for the lock, then fences out every other writer. What was read before may be out of date."""
        own, database = rows.PIPELINE.c.name == self._pipeline, self.registry.database

        def tell() -> None:
            with database.reading() as connection:
                holder = connection.scalar(select(rows.PIPELINE.c.holder).where(own))
            self._on_wait(holder or "another writer")

        wait_for(self._lock, tell)
        claim = {"writer": self._token, "holder": f"{self._purpose} (process {os.getpid()} on {socket.gethostname()})"}
        with database.writing() as connection:
            if not connection.execute(update(rows.PIPELINE).where(own).values(claim)).rowcount:
                connection.execute(insert(rows.PIPELINE).values(name=self._pipeline, number=0, **claim))
            self.follows_crash = self._mark_crashes(connection) > 0 or self._follows_stop(connection)

    def _mark_crashes(self, connection: Connection) -> int:
        unfinished = update(rows.RUN).filter_by(pipeline=self._pipeline, branch=self.branch, status="running")
        return connection.execute(unfinished.where(rows.RUN.c.id != self._run_row).values(status="crashed")).rowcount

    def _follows_stop(self, connection: Connection) -> bool:
        """Whoever kills a run may record that, and leaves the cleaning up to the next writer."""
        newest = (
            select(rows.RUN.c.status).filter_by(pipeline=self._pipeline, branch=None).order_by(rows.RUN.c.id.desc())
        )
        return connection.scalar(newest.limit(1)) in ("cancelled", "suspended", "crashed")

    def holds_lock(self) -> bool:
        return self._lock.is_held()

    def undisturbed(self, store_folder: Path) -> AbstractContextManager[None]:
        """For changes to files and targets, which the fence cannot stop. If the lock goes with its connection
        meanwhile, a successor that sees the same folder still waits for them to end."""
        if self.registry.database.is_sqlite:
            return nullcontext()
        return holding_file(
            store_folder / "writer.lock", lambda: self._on_wait("a writer that has lost its connection")
        )

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Writes within it take effect together, and only if no other writer has taken over."""
        with self._fenced() as connection:
            connection.execute(update(rows.PIPELINE).filter_by(name=self._pipeline).values(stamp=uuid.uuid4().hex))
            yield connection

    @contextmanager
    def _fenced(self) -> Iterator[Connection]:
        """The same, for writes that leave main's snapshot as it is."""
        fence = update(rows.PIPELINE).where(rows.PIPELINE.c.name == self._pipeline)
        fence = fence.where(rows.PIPELINE.c.writer == self._token).values(writer=self._token)
        with self.registry.database.writing() as connection:
            if not connection.execute(fence).rowcount:
                raise PartitaError(
                    "this run lost the writer's lock, and another writer has taken over",
                    "It has written nothing since. Run the command again.",
                )
            yield connection

    def start_run(self, run_id: str, request: Request, git_commit: str | None, undoes: str | None) -> None:
        self._run_id = run_id
        values: dict[str, Any] = {
            "command": request.command,
            "request_json": to_json(redact(asdict(request))),
            "status": "running",
        }
        values |= {"branch": self.branch, "user_name": user_name()}
        with self._fenced() as connection:
            more = {"git_commit": git_commit, "started_at": _now(), "number": self.registry.number(), "undoes": undoes}
            [self._run_row] = self._append(connection, rows.RUN, [values | more | {"run_id": run_id}])

    def end_run(self, outcome: Outcome | None, error: str | None = None, is_cancelled: bool = False) -> None:
        status = "completed" if outcome and not outcome["failed"] else "cancelled" if is_cancelled else "failed"
        values = {"outcome_json": to_json(redact(outcome)) if outcome else None, "error": _storable(redact(error))}
        with self._fenced() as connection:
            own = rows.RUN.c.id == self._run_row
            connection.execute(update(rows.RUN).where(own).values(status=status, ended_at=_now(), **values))

    def add_versions(self, tables: Collection[SpecTable], git_commit: str | None) -> None:
        """Give each new version its label before planning, so that a branch and main never pick the same one."""
        with self._fenced() as connection:
            known = set(
                connection.execute(select(*rows.VERSION.c["table_name", "label"]).filter_by(pipeline=self._pipeline))
            )
            labels, shared = self.registry.labels(tables), {"git_commit": git_commit, "created_at": _now()}
            values = [
                {"table_name": table.name, "label": labels[table.name], "digest": table.digest, **shared}
                | dict(zip(("language", "code", "settings_json"), astuple(table.definition), strict=True))
                for table in tables
                if (table.name, labels[table.name]) not in known
            ]
            self._append(connection, rows.VERSION, values)

    def add_deliveries(
        self,
        table: str,
        settings: FetchSettings,
        deliveries: Sequence[tuple[Delivery, bool]],
        branch_id: str | None = None,
    ) -> list[StoredDelivery]:
        """Each comes with whether it is early. Other data ends the overrides on its partition. No data at all
        leaves a skip."""
        stored = [
            StoredDelivery(
                0, each.period, each.digest, to_json([*map(stored_fields, each.parts)]), each.cursor, early, settings
            )
            for each, early in deliveries
        ]
        shared = {"table_name": table, "run_id": self._run_id, "received_at": _now(), "branch_id": branch_id}
        shared |= settings._asdict()
        fields = ("digest", "parts_json", "cursor", "early")
        values = [shared | {"day": each.period} | {name: getattr(each, name) for name in fields} for each in stored]
        digests = {} if branch_id else {each.period: each.digest for each in stored}
        decision = rows.DECISION.c
        live = select(*decision["id", "day", "ruling", "subject"]).where(decision.ruling != OverrideKind.ACCEPT_BUILD)
        live = live.where(
            decision.pipeline == self._pipeline, decision.table_name == table, decision.ended_at.is_(None)
        )
        with self.transaction() as connection:
            ids = self._append(connection, rows.DELIVERY, values)
            other = (row for row in connection.execute(live) if digests.get(row.day, row.subject) != row.subject)
            if ended := [row.id for row in other if digests[row.day] or row.ruling != OverrideKind.SKIP]:
                connection.execute(update(rows.DECISION).where(decision.id.in_(ended)).values(ended_at=_now()))
        return [row._replace(id=id_) for row, id_ in zip(stored, ids, strict=True)]

    def add_builds(self, table: str, builds: Sequence[tuple[Build, Sequence[Lineage]]]) -> list[Build]:
        """Returns them with their ids. One may have read an earlier one of them, which had the id 0."""
        shared = {"table_name": table, "run_id": self._run_id, "created_at": _now(), "collected": False}
        with self._fenced() as connection:
            ids = self._append(connection, rows.BUILD, [build_values(build) | shared for build, _ in builds])
            own = {build.period: id_ for id_, (build, _) in zip(ids, builds, strict=True)}
            inputs = [
                read._asdict()
                | {"build_id": id_, "position": position}
                | ({"input_build_id": own[read.last_day]} if read.input_build_id == 0 else {})
                for id_, (_, lineage) in zip(ids, builds, strict=True)
                for position, read in enumerate(lineage)
            ]
            _execute_each(connection, insert(rows.BUILD_INPUT), inputs)
        return [build._replace(id=id_, run_id=self._run_id) for id_, (build, _) in zip(ids, builds, strict=True)]

    def add_verdicts(self, suite: str, verdicts: Mapping[int, Sequence[CheckResult]]) -> None:
        """By build id."""
        shared, mask = {"run_id": self._run_id, "suite": suite}, redactor()
        values = [
            shared | {"build_id": build_id, "position": position} | _check_values(result, mask)
            for build_id, results in verdicts.items()
            for position, result in enumerate(results)
        ]
        with self._fenced() as connection:
            _execute_each(connection, insert(rows.CHECK), values)

    def commit(
        self,
        changes: Changeset,
        base: Snapshot,
        restate_reason: str | None = None,
        is_partial: Callable[[Partition], bool] = lambda partition: False,
        whole: Collection[Partition] = (),
    ) -> int | None:
        """Moves every head and records the code and failures, or does nothing. Returns the publication's number, if
        a head moved. Rows of closed periods move only with a `restate_reason`. `whole` are no longer partial."""
        failures, moves = changes.failures(), list(changes.moves(base, also=whole))
        still = published_as_partial(self.registry).difference(whole) if moves else set()
        partial = {key for key, old, new in moves if (key in still if old.build == new.build else is_partial(key))}
        values = [self._key(partition) | _failure_values(each) for partition, each in failures.items() if each]
        with self.transaction() as connection:
            self._delete(connection, rows.FAILURE, failures)
            _execute_each(connection, insert(rows.FAILURE), values)
            made = {"run_id": self._run_id, "created_at": _now()}
            self._append(connection, rows.CODE, [code_values(name, each) | made for name, each in changes.code.items()])
            self._guard_closed(connection, moves, restate_reason)
            return self._publish(connection, moves, partial, base.number) if moves else None

    def _guard_closed(self, connection: Connection, moves: Sequence[Move], restate_reason: str | None) -> None:
        if not (closed := closed_moves(moves, closed_through(connection, self._pipeline))):
            return
        if not restate_reason:
            raise PartitaError(f"it would change closed periods: {describe_all(closed)}", RESTATE_REMEDY)
        last_day = max(partition.period.last_day for partition in closed if partition.period)
        self.add_closure(Closure("restate", last_day, sorted({each.table for each in closed}), restate_reason))

    def add_closure(self, closure: Closure) -> None:
        values = {"action": closure.action, "day": closure.day, "tables_json": to_json(list(closure.tables))}
        values |= {
            "reason": _storable(redact(closure.reason)),
            "user_name": user_name(),
            "run_id": self._run_id or None,
        }
        with self.transaction() as connection:
            self._append(connection, rows.CLOSURE, [values | {"created_at": _now()}])

    def remove_branch(self, branch: Branch, is_published: bool = False) -> None:
        """If it is published, its deliveries and decisions become main's."""
        unchanged = delete(rows.BRANCH).filter_by(pipeline=self._pipeline, id=branch.id, run_id=branch.run_id)
        with self.transaction() as connection:
            if not connection.execute(unchanged).rowcount:
                remedy = f"Nothing was changed. `partita diff {branch.name}` shows it as it is now."
                raise PartitaError(f"the branch {branch.name} was changed or dropped meanwhile", remedy)
            for table in (rows.DELIVERY, rows.DECISION) if is_published else ():
                connection.execute(update(table).filter_by(branch_id=branch.id).values(branch_id=None))

    def _publish(self, connection: Connection, moves: Sequence[Move], partial: set[Partition], planned_at: int) -> int:
        number, pipeline = planned_at + 1, rows.PIPELINE.c
        advance = update(rows.PIPELINE).where(pipeline.name == self._pipeline, pipeline.number == planned_at)
        if not connection.execute(advance.values(number=number)).rowcount:
            raise PartitaError("another run published while this one was building", "Run the command again.")
        partitions = [move.partition for move in moves]
        previous = self._publication_ids(connection, partitions)
        shared = {"number": number, "run_id": self._run_id, "created_at": _now()}
        values = [
            _pointer_values(move)
            | shared
            | {"partial": move.partition in partial, "previous_id": previous.get(move.partition)}
            for move in moves
        ]
        ids = self._append(connection, rows.PUBLICATION, values)
        self._delete(connection, rows.HEAD, (partition for partition in partitions if partition in previous))
        heads = [self._key(partition) | {"publication_id": id_} for partition, id_ in zip(partitions, ids, strict=True)]
        _execute_each(connection, insert(rows.HEAD), heads)
        connection.execute(update(rows.RUN).where(rows.RUN.c.id == self._run_row).values(number=number))
        return number

    def add_override(self, partition: Partition, override: Override, reason: str, branch_id: str | None = None) -> None:
        values = {"table_name": partition.table, "day": partition.period, "reason": _storable(redact(reason))}
        values |= {"ruling": override.kind, "subject": override.subject, "branch_id": branch_id}
        skips = update(rows.DECISION).filter_by(
            pipeline=self._pipeline,
            table_name=partition.table,
            day=partition.period,
            ruling=OverrideKind.SKIP,
            ended_at=None,
        )
        with self.transaction() as connection:
            if override.kind in (OverrideKind.UNSKIP, OverrideKind.ACCEPT_LOSS):
                connection.execute(skips.values(ended_at=_now()))
            self._append(connection, rows.DECISION, [values | {"created_at": _now()}])

    def _publication_ids(self, connection: Connection, partitions: Sequence[Partition]) -> dict[Partition, int]:
        keys, head = {day_key(partition.period) for partition in partitions}, rows.HEAD.c
        query = select(*head["table_name", "day_key", "publication_id"]).where(head.pipeline == self._pipeline)
        found = (
            row for some in rows.in_batches(keys) for row in connection.execute(query.where(head.day_key.in_(some)))
        )
        return {Partition(name, parse_key(key)): id_ for name, key, id_ in found}

    def _key(self, partition: Partition) -> dict[str, Any]:
        return {"pipeline": self._pipeline, "table_name": partition.table, "day_key": day_key(partition.period)}

    def _delete(self, connection: Connection, table: Table, partitions: Iterable[Partition]) -> None:
        statement = delete(table).where(*(column == bindparam(column.name) for column in table.primary_key))
        _execute_each(connection, statement, [self._key(partition) for partition in partitions])

    def _append(self, connection: Connection, table: Table, values: Sequence[Mapping[str, Any]]) -> list[int]:
        """Returns the new ids. A transaction locks the pipeline's row, so they are those above the highest before."""
        if not values:
            return []
        before = connection.scalar(select(table.c.id).order_by(table.c.id.desc()).limit(1)) or 0
        _execute_each(connection, insert(table), [{**row, "pipeline": self._pipeline} for row in values])
        added = connection.execute(select(table.c.id, table.c.pipeline).where(table.c.id > before).order_by(table.c.id))
        return [id_ for id_, pipeline in added if pipeline == self._pipeline]


def _execute_each(connection: Connection, statement: Any, values: Sequence[Mapping[str, Any]]) -> None:
    if values:
        connection.execute(statement, values)


def _now() -> datetime:
    return datetime.now(UTC)


def _storable(text: str | None) -> str | None:
    """Messages quote delivered values, and neither database takes every string."""
    return text and text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _check_values(result: CheckResult, mask: Callable[[str], str]) -> dict[str, Any]:
    failing = [[row.position, mask(row.values), mask(row.place)] for row in result.failing_rows]
    return {
        "check_name": _storable(result.check),
        "column_name": _storable(result.column),
        "severity": result.severity,
        "passed": result.passed,
        "blocks": result.blocks,
        "rows": result.rows,
        "expected": _storable(mask(result.expected)),
        "observed": _storable(mask(result.observed)),
        "examples_json": to_json([mask(example) for example in result.examples]),
        "failing_rows_json": to_json(failing) if failing else None,
    }


def _failure_values(failure: Failure) -> dict[str, Any]:
    return {
        "recipe_json": to_json(fingerprint_texts(failure.fingerprint)),
        "stage": failure.stage,
        "error": _storable(redact(failure.error)),
        "command": failure.command,
        "run_id": failure.run_id,
        "suite": failure.suite,
        "build_id": failure.build.id if failure.build else None,
    }


def _pointer_values(move: Move) -> dict[str, Any]:
    build, latest, suite, *_ = move.after
    return {
        "table_name": move.partition.table,
        "day": move.partition.period,
        "action": move.action,
        "build_id": build.id if build else None,
        "proof_id": latest.id if latest else None,
        "suite": suite,
        "hold_json": rows.hold_json(move.after),
    }
