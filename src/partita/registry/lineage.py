"""What past builds were made from, and what became of them."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, select

from partita.core.build import Build
from partita.core.delivery import StoredDelivery
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.registry import rows
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, BUILD_INPUT, DELIVERY, PUBLICATION, RUN, AnyRow
from partita.registry.writer import Lineage


class Origin(NamedTuple):
    """The run that made a build."""

    built_at: datetime
    request_json: str | None
    git_commit: str | None
    collected: bool

    @property
    def was_dry_run(self) -> bool:
        return bool(json.loads(self.request_json or "{}").get("dry_run"))


class Pointer(NamedTuple):
    number: int
    build_id: int | None
    proof_id: int | None
    run_id: str


class TableLog:
    """Every publication of one table."""

    def __init__(self, publications: Iterable[AnyRow]) -> None:
        self.pointers: dict[PartitionKey, list[Pointer]] = defaultdict(list)
        self.first_published: dict[int, int] = {}
        """By build id, the publication's number."""
        for day, *fields in publications:
            self.pointers[day].append(pointer := Pointer._make(fields))
            if pointer.proof_id:
                self.first_published.setdefault(pointer.proof_id, pointer.number)

    def proof_id(self, day: PartitionKey, number: int | None) -> int | None:
        """After that publication, or now."""
        return pointer.proof_id if (pointer := self._pointer(day, number)) else None

    def build_id(self, day: PartitionKey, number: int) -> int | None:
        """Of the build that had written the partition's file, after that publication."""
        return pointer.build_id if (pointer := self._pointer(day, number)) else None

    def _pointer(self, day: PartitionKey, number: int | None) -> Pointer | None:
        pointers = self.pointers.get(day, [])
        end = len(pointers) if number is None else bisect_right(pointers, number, key=lambda pointer: pointer.number)
        return pointers[end - 1] if end else None


class Archive:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._logs: dict[str, TableLog] = {}
        self._builds: dict[int, Build] = {}

    def log(self, table: str) -> TableLog:
        if table not in self._logs:
            query = select(*PUBLICATION.c["day", "number", "build_id", "proof_id", "run_id"]).order_by(PUBLICATION.c.id)
            query = query.where(PUBLICATION.c.pipeline == self._registry.pipeline, PUBLICATION.c.table_name == table)
            with self._registry.database.reading() as connection:
                self._logs[table] = TableLog(connection.execute(query).all())
        return self._logs[table]

    def builds(self, ids: Iterable[int | None]) -> list[Build]:
        wanted = [id_ for id_ in ids if id_]
        if unread := [id_ for id_ in wanted if id_ not in self._builds]:
            with self._registry.database.reading() as connection:
                self._builds |= rows.read_builds_by_id(connection, unread)
        return [self._builds[id_] for id_ in wanted]

    def builds_of(self, partition: Partition) -> list[Build]:
        """Published or not, oldest first."""
        own = BUILD.c.pipeline == self._registry.pipeline, BUILD.c.table_name == partition.table
        with self._registry.database.reading() as connection:
            return list(rows.read_builds(connection, *own, BUILD.c.day == partition.period).values())

    def reads(self, build_ids: Iterable[int]) -> dict[int, list[Lineage]]:
        query = select(BUILD_INPUT.c.build_id, *BUILD_INPUT.c[*Lineage._fields]).order_by(BUILD_INPUT.c.position)
        reads = defaultdict(list)
        for build_id, *fields in self._rows(query, BUILD_INPUT.c.build_id, build_ids):
            reads[build_id].append(Lineage._make(fields))
        return reads

    def origins(self, build_ids: Iterable[int]) -> dict[int, Origin]:
        query = select(BUILD.c.id, BUILD.c.created_at, RUN.c.request_json, RUN.c.git_commit, BUILD.c.collected)
        # Of the tries that share an id, the last to start before the build.
        same_run = (RUN.c.pipeline == BUILD.c.pipeline) & (RUN.c.run_id == BUILD.c.run_id)
        query = query.outerjoin(RUN, same_run & (RUN.c.started_at <= BUILD.c.created_at)).order_by(RUN.c.id)
        return {id_: Origin._make(fields) for id_, *fields in self._rows(query, BUILD.c.id, build_ids)}

    def deliveries(self, ids: Iterable[int]) -> dict[int, tuple[StoredDelivery, datetime]]:
        """With the time of each one's receipt."""
        query = select(*rows.DELIVERY_FIELDS, DELIVERY.c.received_at)
        return {row.id: (rows.delivery_of(row), row.received_at) for row in self._rows(query, DELIVERY.c.id, ids)}

    def _rows(self, query: Select[*tuple[Any, ...]], key: ColumnElement[int], ids: Iterable[int]) -> Iterator[AnyRow]:
        for batch in rows.in_batches(ids):
            with self._registry.database.reading() as connection:
                found = connection.execute(query.where(key.in_(batch))).all()
            yield from found
