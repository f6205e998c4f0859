"""The transaction that brings a schema in line with what is published."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from psycopg import errors, sql

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.pipeline.environment import expand
from partita.pipeline.settings import TargetSettings
from partita.storage.session import ExecutionContext, open_session
from partita.targets.catalog import Catalog
from partita.targets.contents import Tables, chosen_tables, counted, reporting_file_faults
from partita.targets.ownership import Mark, require_loadable
from partita.targets.postgres.comments import Comments
from partita.targets.postgres.connection import Database, transaction
from partita.targets.postgres.dependants import View, put_back, take_down
from partita.targets.postgres.dialect import short_name
from partita.targets.postgres.ledger import Found, Ledger, latest_view
from partita.targets.postgres.table_load import TableLoad
from partita.targets.postgres.wanted import Wanted

PATIENCE_SECONDS = 30.0
# New readers queue behind a waiting ALTER. This is also below the second after which a deadlock ends one of them.
_QUEUE_SECONDS = 0.25


class PostgresTarget:
    def __init__(self, settings: TargetSettings, folder: Path, context: ExecutionContext) -> None:
        self.settings, self.context, self.url = settings, context, settings.database or ""

    @property
    def schema(self) -> str:
        return short_name(expand(self.settings.schema_))

    def is_current(self, catalog: Catalog) -> bool:
        try:
            with self._reading(catalog) as ledger:
                return not self._unmet(ledger, catalog) and self._comments(ledger, catalog).are_current
        except PartitaError:
            return False

    def load(self, catalog: Catalog) -> str:
        with self._writing(catalog) as ledger:
            require_loadable(catalog, self._mark(ledger, catalog), f"postgres target {self.schema}")
            loads = [
                TableLoad(ledger, wanted, found, partial(_last_loaded, ledger, catalog, wanted.name))
                for wanted, found in self._unmet(ledger, catalog)
            ]
            with open_session(self.context) as session:
                for load in loads:
                    load.prepare(session)
            _reshape(ledger.db, loads)
            for load in loads:
                load.finish()
            ledger.record_publication(catalog.publication)
            if not (comments := self._comments(ledger, catalog)).are_current:
                comments.update()
                if not loads:
                    return f"updated the comments of schema {self.schema}"
        return _summary(self.schema, loads)

    def mark(self, catalog: Catalog) -> Mark:
        with self._reading(catalog) as ledger:
            return self._mark(ledger, catalog)

    def adopt(self, catalog: Catalog) -> None:
        with self._writing(catalog) as ledger:
            ledger.record_publication(catalog.publication)

    def leftovers(self, catalog: Catalog) -> Tables:
        chosen = set(map(short_name, chosen_tables(catalog, self.settings)))
        full_names = {short_name(table): table for table in catalog.tables}
        with self._reading(catalog) as ledger:
            scan_source = ledger.scan_source(())
        return {
            full_names.get(name, name): ()
            for name, found in scan_source.items()
            if name not in chosen and found.is_ours and found.entry
            if found.entry.digest != Wanted(name, found.entry.mode).digest
        }

    @contextmanager
    def _reading(self, catalog: Catalog) -> Iterator[Ledger]:
        with transaction(self.url, self.schema) as db:
            _wait_at_most(db, 2)
            yield Ledger(db, catalog.pipeline)

    @contextmanager
    def _writing(self, catalog: Catalog) -> Iterator[Ledger]:
        with reporting_file_faults(f"postgres target {self.schema}"), transaction(self.url, self.schema) as db:
            # One loader a schema, whichever pipeline it serves.
            db.run("SELECT pg_advisory_xact_lock({})", int(digest_of(["target", db.schema])[:15], 16))
            db.run("SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = postgres; SET LOCAL DateStyle = ISO")
            # With less, a column of floats that becomes text would lose digits.
            db.run("SET LOCAL extra_float_digits = 1")
            _wait_at_most(db, PATIENCE_SECONDS)
            ledger = Ledger(db, catalog.pipeline)
            ledger.open_for_writing()
            yield ledger

    def _mark(self, ledger: Ledger, catalog: Catalog) -> Mark:
        if publication := ledger.publication():
            return Mark(publication)
        scan_source = ledger.scan_source(map(short_name, catalog.tables))
        return Mark(run_ids={run_id for name, found in scan_source.items() for run_id in ledger.run_ids(name, found)})

    def _comments(self, ledger: Ledger, catalog: Catalog) -> Comments:
        tables = chosen_tables(catalog, self.settings)
        return Comments(ledger, {short_name(table): catalog.descriptions.get(table, {}) for table in tables})

    def _unmet(self, ledger: Ledger, catalog: Catalog) -> list[tuple[Wanted, Found]]:
        mode, wanted = self.settings.mode, {}
        for table, builds in chosen_tables(catalog, self.settings).items():
            earlier = catalog.ever_published(table) if mode == "append" else ()
            wanted[short_name(table)] = Wanted(short_name(table), mode, builds, earlier, catalog.keys.get(table, ()))
        for name, each in wanted.items():
            if each.appends and each.builds and (other := wanted.get(latest_view(name))) and other.builds:
                raise PartitaError(
                    f"with `mode: append`, the view of {name} needs this name too",
                    "Rename one of the two, or leave it out of `tables`.",
                    f"{self.schema}.{other.name}",
                )
        scan_source, removals = ledger.scan_source(wanted), set(map(short_name, catalog.removals))
        for name, found in scan_source.items():
            if name in removals and name not in wanted and found.entry:
                wanted[name] = Wanted(name, found.entry.mode)
        return [(table, scan_source[name]) for name, table in wanted.items() if not table.is_met_by(scan_source[name])]


def _last_loaded(ledger: Ledger, catalog: Catalog, name: str) -> Sequence[Build]:
    table = next(table for table in catalog.tables if short_name(table) == name)
    return catalog.published_at(table, publication.number) if (publication := ledger.publication()) else ()


def _wait_at_most(db: Database, seconds: float) -> None:
    db.run("SET LOCAL lock_timeout = {}", int(seconds * 1000))


def _reshape(db: Database, loads: Sequence[TableLoad]) -> None:
    """All that readers have to wait for, left to the end of the transaction."""
    views = _lock_out_readers(db, loads)
    for load in loads:
        if load.alters:
            load.alter()
    latest = {(db.schema, latest_view(load.wanted.name)): load.latest for load in loads if load.latest}
    put_back(db, (view._replace(select=latest.pop((view.schema, view.name), view.select)) for view in views))
    for load in loads:
        name = latest_view(load.wanted.name)
        if load.replaces_view and (db.schema, name) in latest:
            db.run("CREATE OR REPLACE VIEW {} AS {}", db.name(name), sql.SQL(load.latest))


def _lock_out_readers(db: Database, loads: Sequence[TableLoad]) -> list[View]:
    """Take every lock or none, in short tries, so that a long query keeps this load waiting and nobody else."""
    columns = [column for load in loads for column in load.retyped_columns]
    outgrown = [load.outgrown_view for load in loads if load.outgrown_view]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with db.connection.transaction():
                _wait_at_most(db, _QUEUE_SECONDS)
                for load in loads:
                    if load.replaces_view and load.found.view:
                        # Unlike LOCK, this takes the view alone and not the ledger under it.
                        view = db.name(latest_view(load.wanted.name))
                        db.run("ALTER VIEW {} ALTER _run_id DROP DEFAULT", view)
                views = take_down(db, columns, outgrown)
                for load in loads:
                    if load.alters:
                        db.run("LOCK TABLE {}", load.table)
                _wait_at_most(db, PATIENCE_SECONDS)
                return views
        except errors.LockNotAvailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(_QUEUE_SECONDS)


def _summary(schema: str, loads: Sequence[TableLoad]) -> str:
    if not loads:
        return f"schema {schema} is up to date"
    builds = [build for load in loads for build in load.fresh]
    rows = counted(sum(load.copied for load in loads), "row")
    line = f"loaded {counted(len(builds), 'partition')} ({rows}) into {counted(len(loads), 'table')} of schema {schema}"
    emptied = [
        latest_view(load.wanted.name) if load.wanted.appends else load.wanted.name
        for load in loads
        if not load.wanted.published
    ]
    if unfit := sum(load.unfit for load in loads):
        line += f"; left out {counted(unfit, 'replaced build')} that cannot be copied as published"
    return f"{line}; emptied {', '.join(emptied)}, as nothing is published there" if emptied else line
