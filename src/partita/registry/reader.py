"""One pipeline's view of the registry."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, Select, func, select

from partita.core.build import Build, Fingerprint
from partita.core.changeset import Move
from partita.core.checks import CheckResult
from partita.core.delivery import StoredDelivery
from partita.core.errors import UsageError
from partita.core.location import Location
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.snapshot import (
    UNPUBLISHED,
    Head,
    Snapshot,
    TableSnapshot,
)
from partita.pipeline.spec import Definition, Table
from partita.pipeline.versions import version_hash
from partita.planning.rollback import UndoneRun, rejected_periods
from partita.planning.scope import Retry
from partita.registry import rows
from partita.registry.builds import fingerprint_texts
from partita.registry.connection import Database, registry_url
from partita.registry.migrate import upgrade
from partita.registry.rows import BUILD, CODE, DELIVERY, HEAD, PUBLICATION, RUN, VERSION
from partita.registry.snapshots import Heads, read_heads, read_number, read_stamp, read_stored

_CHANGES_ROWS = PUBLICATION.c.action.in_(("published", "withdrawn"))


@contextmanager
def open_registry(location: Location, pipeline: str) -> Iterator["Registry"]:
    database = Database(registry_url(location))
    try:
        upgrade(database)
        yield Registry(database, pipeline, location.branch)
    finally:
        database.close()


class Registry:
    def __init__(self, database: Database, pipeline: str, branch: str | None = None) -> None:
        self.database, self.pipeline = database, pipeline
        self._branch = branch

    def snapshot(self, tables: Mapping[str, Table], as_of: int | None = None, branch_id: str | None = None) -> Snapshot:
        """`as_of` is the publication whose heads it has. `branch_id` adds the deliveries that a branch has fetched."""
        snapshots = {}
        with self.database.reading() as connection:
            stored, labels = read_stored(connection, self.pipeline, as_of, branch_id), self.labels(tables.values())
            for name, spec in tables.items():
                table = stored.tables.get(name, TableSnapshot())
                table = replace(table, version=labels[name], deliveries=table.deliveries.of_periods(spec.has_period))
                snapshots[name] = replace(table, rejected_by=self._rollback_that_rejected(connection, name, table))
        return Snapshot(snapshots, stored.number)

    def other_pipelines(self) -> list["Registry"]:
        """Those that have published in the same database."""
        names: Select[str] = select(HEAD.c.pipeline).where(HEAD.c.pipeline != self.pipeline).distinct()
        with self.database.reading() as connection:
            return [Registry(self.database, name) for name in sorted(connection.scalars(names))]

    def stamp(self) -> str | None:
        """Changes with every write that may change main's snapshot. None until the first."""
        with self.database.reading() as connection:
            return read_stamp(connection, self.pipeline)

    def number(self) -> int:
        """Of the newest publication."""
        with self.database.reading() as connection:
            return read_number(connection, self.pipeline)

    def heads(self, as_of: int | None = None) -> tuple[int, Heads]:
        """Where each partition points, now or after a publication, and that publication's number."""
        with self.database.reading() as connection:
            return self.number() if as_of is None else as_of, read_heads(connection, self.pipeline, as_of)

    def published_periods(self, table: str) -> list[PartitionKey]:
        newest: Select[int] = select(HEAD.c.publication_id).where(HEAD.c.pipeline == self.pipeline)
        query = select(PUBLICATION.c.day).where(PUBLICATION.c.id.in_(newest), PUBLICATION.c.table_name == table)
        with self.database.reading() as connection:
            return list(connection.scalars(query.where(PUBLICATION.c.build_id.is_not(None))))

    def labels(self, tables: Iterable[Table]) -> dict[str, str]:
        """By table, the version of today's code, or the one that it will get when first used."""
        query = select(*VERSION.c["table_name", "digest", "label"]).where(VERSION.c.pipeline == self.pipeline)
        with self.database.reading() as connection:
            known = {(name, digest): label for name, digest, label in connection.execute(query)}
        return {table.name: known.get((table.name, table.digest)) or self._new_label(table) for table in tables}

    def _new_label(self, table: Table) -> str:
        # Another release of the SQL parser may hash the same text differently, so hash the old texts again.
        definitions = self.definitions(table.name)
        same = [label for label, old in definitions.items() if version_hash(old) == table.digest]
        return same[-1] if same else f"v{len(definitions) + 1}"

    def definitions(self, table: str) -> dict[str, Definition]:
        """By version."""
        query = select(*VERSION.c["label", "language", "code", "settings_json"]).order_by(VERSION.c.id)
        with self.database.reading() as connection:
            found = connection.execute(query.where(VERSION.c.pipeline == self.pipeline, VERSION.c.table_name == table))
            return {label: Definition(*definition) for label, *definition in found}

    def find_builds(self, table: str, wanted: Mapping[PartitionKey, Fingerprint]) -> dict[PartitionKey, Build]:
        """For each partition, the newest build with that fingerprint whose files `gc` has not freed."""
        found: dict[int, Build] = {}
        versions = BUILD.c.version.in_({fingerprint.version for fingerprint in wanted.values()})
        with self.database.reading() as connection:
            for batch in rows.in_batches(wanted):
                periods = BUILD.c.day.is_(None) if None in batch else BUILD.c.day.in_(batch)
                inputs = BUILD.c.dated_inputs.in_({fingerprint_texts(wanted[period])[1] for period in batch})
                found |= rows.read_builds(connection, *self._builds_of(table), periods, versions, inputs)
        return {build.period: build for build in found.values() if build.fingerprint == wanted[build.period]}

    def built_periods(self, table: str, version: str) -> set[PartitionKey]:
        """Those in which `find_builds` may find one."""
        query = select(BUILD.c.day).where(*self._builds_of(table), BUILD.c.version == version).distinct()
        with self.database.reading() as connection:
            return set(connection.scalars(query))

    def newest_unpublished(self, partition: Partition, version: str) -> Build | None:
        """The newest build by this version, unless it or a later one has been published."""
        name, period = partition
        published = select(func.coalesce(func.max(PUBLICATION.c.proof_id), 0))
        published = published.filter_by(pipeline=self.pipeline, table_name=name, day=period)
        conditions = BUILD.c.day == period, BUILD.c.version == version, BUILD.c.id > published.scalar_subquery()
        with self.database.reading() as connection:
            return next(reversed(rows.read_builds(connection, *self._builds_of(name), *conditions).values()), None)

    def _builds_of(self, table: str) -> tuple[ColumnElement[bool], ...]:
        return BUILD.c.pipeline == self.pipeline, BUILD.c.table_name == table, ~BUILD.c.collected

    def ever_published(self, table: str) -> list[Build]:
        """Builds that were once published and still have their files, oldest first."""
        ids = select(PUBLICATION.c.build_id).where(
            PUBLICATION.c.pipeline == self.pipeline, PUBLICATION.c.table_name == table
        )
        with self.database.reading() as connection:
            return list(rows.read_builds(connection, BUILD.c.id.in_(ids), ~BUILD.c.collected).values())

    def checks(self, build_ids: Iterable[int], suite: str | None = None) -> dict[int, list[CheckResult]]:
        """Each build's newest verdict by the suite with this digest, or else by any run but another branch's."""
        others = select(RUN.c.run_id).where(RUN.c.pipeline == self.pipeline, RUN.c.branch != (self._branch or ""))
        condition = rows.CHECK.c.run_id.not_in(others) if suite is None else rows.CHECK.c.suite == suite
        with self.database.reading() as connection:
            return rows.read_checks(connection, build_ids, condition)

    def has_delivery(self, table: str, period: PartitionKey) -> bool:
        query = select(DELIVERY.c.id).filter_by(pipeline=self.pipeline, table_name=table, day=period, branch_id=None)
        with self.database.reading() as connection:
            return connection.scalar(query.limit(1)) is not None

    def delivery_history(self, table: str, branch_id: str | None) -> dict[PartitionKey, list[StoredDelivery]]:
        """Each partition's deliveries, oldest first."""
        query = select(*rows.DELIVERY_FIELDS).filter_by(pipeline=self.pipeline, table_name=table)
        history: dict[PartitionKey, list[StoredDelivery]] = {}
        with self.database.reading() as connection:
            for row in connection.execute(query.where(rows.seen_on(branch_id, DELIVERY)).order_by(DELIVERY.c.id)):
                delivery = rows.delivery_of(row)
                history.setdefault(delivery.period, []).append(delivery)
        return history

    def uncaptured_deliveries(self, table: str) -> frozenset[int]:
        """The ids of those that were built while the source had no `capture`."""
        versions = [
            label for label, each in self.definitions(table).items() if "capture" not in json.loads(each.settings)
        ]
        query = select(BUILD.c.delivery_id).filter_by(pipeline=self.pipeline, table_name=table).distinct()
        with self.database.reading() as connection:
            return frozenset(connection.scalars(query.where(BUILD.c.version.in_(versions))) if versions else ())

    def reprocessed_digests(self, table: str) -> set[tuple[PartitionKey, str]]:
        """Those that a `reprocess` has read, on main or any branch."""
        runs = select(RUN.c.run_id).filter_by(pipeline=self.pipeline, command="reprocess")
        query = select(DELIVERY.c.day, DELIVERY.c.digest).filter_by(pipeline=self.pipeline, table_name=table)
        with self.database.reading() as connection:
            return {(row.day, row.digest) for row in connection.execute(query.where(DELIVERY.c.run_id.in_(runs)))}

    def newest_deliveries(self) -> dict[str, StoredDelivery]:
        """For each source that main has fetched."""
        newest = select(func.max(DELIVERY.c.id)).filter_by(pipeline=self.pipeline, branch_id=None)
        query = select(*rows.DELIVERY_FIELDS, DELIVERY.c.table_name)
        query = query.where(DELIVERY.c.id.in_(newest.group_by(DELIVERY.c.table_name).correlate(None)))
        with self.database.reading() as connection:
            return {row.table_name: rows.delivery_of(row) for row in connection.execute(query)}

    def has_runs(self, status: str | None = None) -> bool:
        """On main."""
        query = select(RUN.c.id).filter_by(pipeline=self.pipeline, branch=None)
        query = query.where(RUN.c.status == status) if status else query
        with self.database.reading() as connection:
            return connection.scalar(query.limit(1)) is not None

    def find_run(self, prefix: str) -> tuple[str, str, int]:
        """The id, command and closing publication number of the one run whose id, or flow run's id, starts so."""
        query = select(*RUN.c["run_id", "command", "number"]).order_by(RUN.c.id)
        own_id, flow_run_id = (column.startswith(prefix, autoescape=True) for column in RUN.c["run_id", "flow_run_id"])
        query = query.where(RUN.c.pipeline == self.pipeline, own_id | flow_run_id)
        with self.database.reading() as connection:
            found = {run_id: (run_id, command, number) for run_id, command, number in connection.execute(query)}
        if prefix in found or (prefix and len(found) == 1):
            return found.get(prefix) or next(iter(found.values()))
        cause = f"several runs' ids start with {prefix!r}" if found else f"{self.pipeline} has no run {prefix!r}"
        raise UsageError(cause, "`partita history` lists the runs and their ids.")

    def last_publisher(self) -> str | None:
        """The newest run that changed rows, or that was meant to change code and did."""
        moved_rows = select(PUBLICATION.c.run_id).where(PUBLICATION.c.pipeline == self.pipeline, _CHANGES_ROWS)
        moved_rows = moved_rows.order_by(PUBLICATION.c.id.desc()).limit(1)
        moved_code = RUN.c.run_id.in_(select(CODE.c.run_id)) & RUN.c.command.in_([Command.PUBLISH, Command.ROLLBACK])
        query = select(RUN.c.run_id).where(RUN.c.pipeline == self.pipeline, RUN.c.run_id.in_(moved_rows) | moved_code)
        with self.database.reading() as connection:
            run_id: str | None = connection.scalar(query.order_by(RUN.c.id.desc()).limit(1))
        return run_id

    def unfinished_rollback(self) -> str | None:
        """The id of the last run to publish, if it is a rollback and no run has completed since it began."""
        run_id = self.last_publisher()
        newest_first = (
            select(RUN.c.id).filter_by(pipeline=self.pipeline, branch=None).order_by(RUN.c.id.desc()).limit(1)
        )
        with self.database.reading() as connection:
            rollback = connection.scalar(newest_first.filter_by(run_id=run_id, command=Command.ROLLBACK))
            return (
                run_id
                if (rollback or 0) > (connection.scalar(newest_first.filter_by(status="completed")) or 0)
                else None
            )

    def past_run(self, prefix: str) -> UndoneRun:
        """What a run did to each partition. One that Prefect retried may have published twice."""
        run_id, command, _ = self.find_run(prefix)
        own = PUBLICATION.c.pipeline == self.pipeline
        fields = PUBLICATION.c["id", "previous_id", "table_name", "day"]
        with self.database.reading() as connection:
            query = select(*fields).where(own, PUBLICATION.c.run_id == run_id).order_by(PUBLICATION.c.id)
            spans: dict[Partition, tuple[int | None, int]] = {}
            for id_, previous_id, name, day in connection.execute(query):
                spans[Partition(name, day)] = spans.get(Partition(name, day), (previous_id,))[0], id_
            heads = self._heads_by_id(connection, [each for span in spans.values() for each in span if each])
            later = select(*PUBLICATION.c["table_name", "day", "run_id"]).order_by(PUBLICATION.c.id)
            later = later.where(own, _CHANGES_ROWS, PUBLICATION.c.id >= min(heads, default=0))
            changed_by = {Partition(name, day): changer for name, day, changer in connection.execute(later)}
        moves = [Move(key, heads[first] if first else UNPUBLISHED, heads[last]) for key, (first, last) in spans.items()]
        return UndoneRun(run_id, moves, changed_by, Command(command))

    def _rollback_that_rejected(self, connection: Connection, name: str, table: TableSnapshot) -> str | None:
        if not (periods := rejected_periods(table)):
            return None
        query = select(PUBLICATION.c.run_id).filter_by(pipeline=self.pipeline, table_name=name, day=periods[0])
        run_id: str | None = connection.scalar(query.order_by(PUBLICATION.c.id.desc()).limit(1))
        return None if self._lost_only_its_data(connection, name, table, periods[0]) else run_id

    def _lost_only_its_data(
        self, connection: Connection, name: str, table: TableSnapshot, period: PartitionKey
    ) -> bool:
        """Whether the code was published before the run that first used it, whose data the rollback took back."""
        builds = select(BUILD.c.id).filter_by(pipeline=self.pipeline, table_name=name, version=table.version)
        uses = select(*PUBLICATION.c["run_id", "proof_id"]).filter_by(pipeline=self.pipeline, table_name=name)
        uses = uses.where(PUBLICATION.c.proof_id.in_(builds))
        last = connection.execute(uses.filter_by(day=period).order_by(PUBLICATION.c.id.desc()).limit(1)).first()
        head = table.head(period)
        if head.latest or not (last and head.hold):
            return False
        first_run = connection.scalar(uses.order_by(PUBLICATION.c.id).limit(1))
        brought = select(CODE.c.id).filter_by(pipeline=self.pipeline, table_name=public_name(name), run_id=first_run)
        undone = rows.read_builds_by_id(connection, [last.proof_id])[last.proof_id]
        return undone.fingerprint != head.hold and connection.scalar(brought.limit(1)) is None

    def earlier_try(self, run_id: str) -> tuple[str | None, Retry | None]:
        """What an earlier try of this run set out to undo, and what it published. Prefect's Retry reuses the id."""
        tries = select(RUN.c.undoes).filter_by(pipeline=self.pipeline, run_id=run_id)
        moved = select(*PUBLICATION.c["table_name", "day"]).filter_by(pipeline=self.pipeline, run_id=run_id)
        code = select(CODE.c.id).filter_by(pipeline=self.pipeline, run_id=run_id)
        with self.database.reading() as connection:
            published = frozenset(map(Partition._make, connection.execute(moved)))
            has_published = run_id and (published or connection.scalar(code.limit(1)))
            undoes = connection.scalar(tries.order_by(RUN.c.id).limit(1))
            return undoes, Retry(run_id, published, undoes) if has_published else None

    def is_dry_run(self, run_id: str) -> bool:
        """A run on a branch counts as one."""
        query = select(RUN.c.branch, RUN.c.request_json).filter_by(pipeline=self.pipeline, run_id=run_id)
        with self.database.reading() as connection:
            return any(
                branch or json.loads(request).get("dry_run") for branch, request in connection.execute(query).all()
            )

    def _heads_by_id(self, connection: Connection, ids: list[int]) -> dict[int, Head]:
        query = select(PUBLICATION.c.id, *rows.POINTER_FIELDS)
        pointers = [
            row
            for batch in rows.in_batches(ids)
            for row in connection.execute(query.where(PUBLICATION.c.id.in_(batch)))
        ]
        builds = rows.read_builds_by_id(connection, (each for row in pointers for each in row[1:3]))
        return {row[0]: rows.head_of(row[1:], builds) for row in pointers}
