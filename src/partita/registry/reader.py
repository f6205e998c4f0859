"""One pipeline's view of the registry."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Select, func, select, true, union

from partita.core.errors import UsageError
from partita.core.partition import Day, Partition
from partita.core.records import CheckResult
from partita.pipeline.spec import Definition, Table
from partita.pipeline.versions import fingerprint
from partita.planning.facts import (
    NOTHING,
    Build,
    Failure,
    Fingerprint,
    Head,
    Override,
    OverrideKind,
    Snapshot,
    Stage,
    StoredDelivery,
    TableFacts,
)
from partita.planning.rollback import Move, rejected_days
from partita.registry import rows
from partita.registry.connection import Database, registry_url
from partita.registry.migrate import upgrade
from partita.registry.rows import BUILD, DECISION, DELIVERY, FAILURE, HEAD, PIPELINE, PUBLICATION, RUN, VERSION

Heads = dict[str, dict[Day, Head]]
_CHANGES_ROWS = PUBLICATION.c.action.in_(("published", "withdrawn"))


@contextmanager
def open_registry(state_folder: Path, pipeline: str) -> Iterator["Registry"]:
    database = Database(registry_url(state_folder))
    try:
        upgrade(database)
        yield Registry(database, pipeline)
    finally:
        database.close()


class Registry:
    def __init__(self, database: Database, pipeline: str) -> None:
        self.database, self.pipeline = database, pipeline

    def snapshot(self, tables: Mapping[str, Table]) -> Snapshot:
        facts: dict[str, TableFacts] = defaultdict(TableFacts)
        with self.database.reading() as connection:
            number, heads = self.heads()
            for name, table in tables.items():
                facts[name].heads = heads[name]
                facts[name].version = self.label(table)
                facts[name].rejected_by = self._rollback_that_rejected(connection, table, facts[name])
            self._read_failures(connection, facts)
            query = select(*DELIVERY.c[("table_name", "day", *StoredDelivery._fields)])
            query = query.where(DELIVERY.c.pipeline == self.pipeline).order_by(DELIVERY.c.id)
            for name, day, *fields in connection.execute(query).all():
                facts[name].add_delivery(day, StoredDelivery._make(fields))
            decided = select(*DECISION.c["table_name", "day", "ruling", "subject"])
            decided = decided.where(DECISION.c.pipeline == self.pipeline, DECISION.c.ended_at.is_(None))
            for name, day, ruling, subject in connection.execute(decided):
                facts[name].decisions.setdefault(day, set()).add(Override(OverrideKind(ruling), subject))
        return Snapshot({name: facts[name] for name in tables}, number)

    def number(self) -> int:
        """Of the newest publication."""
        with self.database.reading() as connection:
            return connection.scalar(select(PIPELINE.c.number).where(PIPELINE.c.name == self.pipeline)) or 0

    def heads(self, as_of: int | None = None) -> tuple[int, Heads]:
        """Where each partition points, now or after a publication, and that publication's number."""
        newest: Select[int] = select(HEAD.c.publication_id).where(HEAD.c.pipeline == self.pipeline)
        if as_of is not None:
            newest = select(func.max(PUBLICATION.c.id)).group_by(PUBLICATION.c.table_name, PUBLICATION.c.day)
            newest = newest.where(PUBLICATION.c.pipeline == self.pipeline, PUBLICATION.c.number <= as_of)
        chosen = PUBLICATION.c.id.in_(newest.correlate(None))
        pointed_at = union(*(select(PUBLICATION.c[name]).where(chosen) for name in ("build_id", "proof_id")))
        heads: Heads = defaultdict(dict)
        with self.database.reading() as connection:
            builds = rows.read_builds(connection, BUILD.c.id.in_(pointed_at))
            query = select(PUBLICATION.c.table_name, PUBLICATION.c.day, *rows.POINTER_FIELDS).where(chosen)
            for name, day, *pointer in connection.execute(query).all():
                heads[name][day] = rows.head_of(pointer, builds)
            return self.number() if as_of is None else as_of, heads

    def label(self, table: Table) -> str:
        """The version of today's code, or the one that it will get when first used."""
        query = select(VERSION.c.digest, VERSION.c.label)
        query = query.where(VERSION.c.pipeline == self.pipeline, VERSION.c.table_name == table.name)
        with self.database.reading() as connection:
            labels: dict[str, str] = {row.digest: row.label for row in connection.execute(query)}
        if table.digest in labels:
            return labels[table.digest]
        # Another release of the SQL parser may hash the same text differently, so hash the old texts again.
        definitions = self.definitions(table.name) if labels else {}
        same = [label for label, old in definitions.items() if fingerprint(old) == table.digest]
        return same[-1] if same else f"v{len(definitions) + 1}"

    def definitions(self, table: str) -> dict[str, Definition]:
        """By version."""
        query = select(*VERSION.c["label", "language", "code", "settings_json"]).order_by(VERSION.c.id)
        with self.database.reading() as connection:
            found = connection.execute(query.where(VERSION.c.pipeline == self.pipeline, VERSION.c.table_name == table))
            return {label: Definition(*definition) for label, *definition in found}

    def leftovers(self, table: str, days: Iterable[Day]) -> dict[tuple[Day, Fingerprint], Build]:
        """Builds that still have their files, the newest for each recipe."""
        dated = [day for day in days if day]
        on_days = BUILD.c.day.between(min(dated), max(dated)) if dated else BUILD.c.day.is_(None)
        of_table = BUILD.c.pipeline == self.pipeline, BUILD.c.table_name == table
        published = select(PUBLICATION.c.proof_id).where(
            PUBLICATION.c.pipeline == self.pipeline,
            PUBLICATION.c.table_name == table,
            PUBLICATION.c.day.is_not_distinct_from(BUILD.c.day) if not dated else PUBLICATION.c.day == BUILD.c.day,
            PUBLICATION.c.proof_id >= BUILD.c.id,
        )
        with self.database.reading() as connection:
            found = rows.read_builds(connection, *of_table, on_days, ~BUILD.c.collected, ~published.exists())
        return {(build.day, build.recipe): build for build in found.values()}

    def ever_published(self, table: str) -> list[Build]:
        """Builds that were once published and still have their files, oldest first."""
        ids = select(PUBLICATION.c.build_id).where(
            PUBLICATION.c.pipeline == self.pipeline, PUBLICATION.c.table_name == table
        )
        with self.database.reading() as connection:
            return list(rows.read_builds(connection, BUILD.c.id.in_(ids), ~BUILD.c.collected).values())

    def checks(self, build_ids: Iterable[int]) -> dict[int, list[CheckResult]]:
        """Each build's newest verdict. A head's is that of its proof."""
        with self.database.reading() as connection:
            return rows.read_checks(connection, build_ids)

    def has_delivery(self, table: str, day: Day) -> bool:
        query = select(DELIVERY.c.id).filter_by(pipeline=self.pipeline, table_name=table, day=day)
        with self.database.reading() as connection:
            return connection.scalar(query.limit(1)) is not None

    def has_runs(self, status: str | None = None) -> bool:
        query = select(RUN.c.id).where(RUN.c.pipeline == self.pipeline, RUN.c.status == status if status else true())
        with self.database.reading() as connection:
            return connection.scalar(query.limit(1)) is not None

    def find_run(self, prefix: str) -> tuple[str, str, int]:
        """The id, command and closing publication number of the one run whose id starts like this."""
        query = select(*RUN.c["run_id", "command", "number"]).order_by(RUN.c.id)
        query = query.where(RUN.c.pipeline == self.pipeline, RUN.c.run_id.startswith(prefix, autoescape=True))
        with self.database.reading() as connection:
            found = {run_id: (run_id, command, number) for run_id, command, number in connection.execute(query)}
        if prefix in found or (prefix and len(found) == 1):
            return found.get(prefix) or next(iter(found.values()))
        cause = f"several runs' ids start with {prefix!r}" if found else f"{self.pipeline} has no run {prefix!r}"
        raise UsageError(cause, "`partita history` lists the runs and their ids.")

    def last_publisher(self) -> str | None:
        query = select(PUBLICATION.c.run_id).where(PUBLICATION.c.pipeline == self.pipeline, _CHANGES_ROWS)
        with self.database.reading() as connection:
            run_id: str | None = connection.scalar(query.order_by(PUBLICATION.c.id.desc()).limit(1))
        return run_id

    def moves(self, run_id: str) -> list[Move]:
        """What a run did to each partition. One that Prefect retried may have published twice."""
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
            changed_by = {(name, day): changer for name, day, changer in connection.execute(later)}
        return [
            Move(partition, heads[first] if first else NOTHING, heads[last], changed_by.get(partition, run_id))
            for partition, (first, last) in spans.items()
        ]

    def _rollback_that_rejected(self, connection: Connection, table: Table, facts: TableFacts) -> str | None:
        if not (days := rejected_days(table, facts)):
            return None
        query = select(PUBLICATION.c.run_id).filter_by(pipeline=self.pipeline, table_name=table.name, day=days[0])
        run_id: str | None = connection.scalar(query.order_by(PUBLICATION.c.id.desc()).limit(1))
        return run_id

    def earlier_try(self, run_id: str) -> tuple[str | None, frozenset[Partition]]:
        """What an earlier try of this run set out to undo, and what it published. Prefect's Retry reuses the id."""
        tries = select(RUN.c.undoes).filter_by(pipeline=self.pipeline, run_id=run_id)
        published = select(*PUBLICATION.c["table_name", "day"]).filter_by(pipeline=self.pipeline, run_id=run_id)
        with self.database.reading() as connection:
            return connection.scalar(tries.limit(1)), frozenset(map(Partition._make, connection.execute(published)))

    def is_dry_run(self, run_id: str) -> bool:
        query = select(RUN.c.request_json).filter_by(pipeline=self.pipeline, run_id=run_id)
        with self.database.reading() as connection:
            return bool(json.loads(connection.scalar(query.limit(1)) or "{}").get("dry_run"))

    def _heads_by_id(self, connection: Connection, ids: list[int]) -> dict[int, Head]:
        query = select(PUBLICATION.c.id, *rows.POINTER_FIELDS)
        pointers = [
            row
            for batch in rows.in_batches(ids)
            for row in connection.execute(query.where(PUBLICATION.c.id.in_(batch)))
        ]
        builds = rows.read_builds_by_id(connection, (each for row in pointers for each in row[1:3]))
        return {row[0]: rows.head_of(row[1:], builds) for row in pointers}

    def _read_failures(self, connection: Connection, facts: dict[str, TableFacts]) -> None:
        found = connection.execute(select(FAILURE).where(FAILURE.c.pipeline == self.pipeline)).all()
        builds = rows.read_builds_by_id(connection, (row.build_id for row in found))
        for row in found:
            recipe, build = Fingerprint(*json.loads(row.recipe_json)), builds.get(row.build_id)
            failure = Failure(recipe, Stage(row.stage), row.error, row.command, row.run_id, row.suite, build)
            facts[row.table_name].failures[rows.day_of(row.day_key)] = failure
