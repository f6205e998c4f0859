"""One table's part in a load. Rows leave by DELETE, never TRUNCATE, so that readers keep their snapshot."""

import uuid
from collections.abc import Callable, Iterable, Sequence

from psycopg import sql

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.core.sql import identifier, literal
from partita.storage.segments import select_unshared, shared_segments
from partita.storage.session import DuckDBSession
from partita.targets.contents import build_digest
from partita.targets.postgres.cascades import refusing_cascades
from partita.targets.postgres.connection import listed
from partita.targets.postgres.copying import copy_builds, copy_rows, find_obstacle
from partita.targets.postgres.latest import published_labels, select_latest
from partita.targets.postgres.ledger import Entry, Found, Ledger, latest_view
from partita.targets.postgres.wanted import Wanted, labelled_columns, lay_out, partition_text

_IS_INDEXED = """
    SELECT EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
                   WHERE indrelid = {}::regclass AND attname = {})
"""
_LACKS_IDENTITY = """
    SELECT relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
        AND EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename) = ({}, c.relname))
    FROM pg_class c WHERE oid = {}::regclass
"""
_UNBOUNDED = ("text", "bytea", "jsonb")


class TableLoad:
    """`prepare` does all that blocks no reader. The caller then locks, and calls `alter` and `finish`."""

    def __init__(
        self, ledger: Ledger, wanted: Wanted, found: Found, last_loaded: Callable[[], Sequence[Build]]
    ) -> None:
        """`last_loaded` reads the table's builds as of the target's last load."""
        self.db, self.ledger, self.wanted, self.found = ledger.db, ledger, wanted, found
        self.table = self.db.name(wanted.name)
        self._refuse_what_is_not_ours()
        self.layout = lay_out(wanted, found, self._holds_values)
        self.alters = found.table is not None and bool(self.layout.added or self.layout.retyped)
        self.latest = select_latest(ledger, wanted, self.layout) if wanted.appends else ""
        entry = found.entry
        trusted = entry and entry.mode == wanted.mode and found.is_intact and self.layout.keeps_rows
        self.loaded = ledger.loaded(wanted.name) if trusted else {}
        self.fresh = [build for slot, build in wanted.builds.items() if self.loaded.get(slot) != build_digest(build)]
        self.upserts = bool(wanted.key and self.fresh and found.table and entry and not wanted.appends)
        self.upserts &= self.layout.keeps_rows
        self.unfit = self.copied = 0
        self.base = self._find_base(last_loaded) if self.upserts and self.loaded and not self.alters else None
        """The build whose rows the table holds, if it shares segments with the new one. Only the rest is loaded."""
        self.staging = sql.Identifier("pg_temp", f"partita_{uuid.uuid4().hex}")
        self.gone = sql.Identifier("pg_temp", f"partita_{uuid.uuid4().hex}")

    def _find_base(self, last_loaded: Callable[[], Sequence[Build]]) -> Build | None:
        [new] = self.fresh
        held = (build for build in last_loaded() if self.loaded == {str(build.period): build_digest(build)})
        return next((old for old in held if old.version == new.version and shared_segments(old.file, new.file)), None)

    def _refuse_what_is_not_ours(self) -> None:
        name, found = self.wanted.name, self.found
        if found.table and not found.is_ours:
            cause = "this pipeline did not create it, so it is left alone"
        elif self.wanted.appends and found.view and not found.view.view_mark:
            name, cause = latest_view(name), "this pipeline did not create it, so it is left alone"
        elif found.table and found.entry and found.entry.mode == "append" and not self.wanted.appends:
            cause = "it holds the history of `mode: append`, which overwriting would erase"
        else:
            return
        remedy = "Rename or drop it, give the target another `schema`, or leave it out of `tables`."
        raise PartitaError(cause, remedy, f"{self.db.schema}.{name}")

    def _holds_values(self, column: str) -> bool:
        return bool(self.db.value("SELECT EXISTS (SELECT FROM {} WHERE {} IS NOT NULL)", self.table, *_names([column])))

    def prepare(self, session: DuckDBSession) -> None:
        if self.base and not session.store.is_intact(*self.base.file.keys):
            self.base = None
        if not self.base:
            self._screen(session)
        if self.found.table is None:
            self.db.run("CREATE TABLE {} ({})", self.table, self._definitions(self.layout.types))
        if self.db.value(_LACKS_IDENTITY, self.db.schema, self.table.as_string()):
            # Logical replication refuses to delete rows that it cannot identify.
            self.db.run("ALTER TABLE {} REPLICA IDENTITY FULL", self.table)
        if self.found.table and not self.upserts:
            with refusing_cascades(self.db, self.table, f"{self.db.schema}.{self.wanted.name}"):
                (self._delete_fresh_builds if self.wanted.appends else self._delete_changed_periods)()
        staged = self.upserts or self.alters
        if staged:
            self.db.run("CREATE TABLE {} ({}) ON COMMIT DROP", self.staging, self._definitions(self.layout.types))
        if self.base:
            self._stage_changes(session, self.base)
        else:
            copy_builds(self.db, session, self.staging if staged else self.table, self.layout, self.fresh)
            self.copied = sum(build.file.rows for build in self.fresh)
        if not self.alters:
            self._settle()

    def _stage_changes(self, session: DuckDBSession, base: Build) -> None:
        """The rows that may be new, and the keys of those that may be gone."""
        [new], store = self.fresh, session.store
        store.require_intact(new.file.keys)
        rows = select_unshared(store, new.file, base.file, new.file.columns)
        [(self.copied,)] = session.db.execute(f"CREATE OR REPLACE TEMP TABLE changed AS {rows}").fetchall()
        if obstacle := find_obstacle(session, self.wanted.name, [new], only="changed"):
            raise obstacle
        labelled = f"SELECT *, {literal(new.version)} AS _version, {literal(new.run_id)} AS _run_id FROM changed"
        copy_rows(self.db, session, self.staging, self.layout, labelled_columns(new), labelled)
        key = tuple(column for column in new.file.columns if column.name.lower() in map(str.lower, self.wanted.key))
        names = ", ".join(identifier(column.name) for column in key)
        gone = f"FROM ({select_unshared(store, base.file, new.file, key)}) ANTI JOIN changed USING ({names})"
        self.db.run("CREATE TABLE {} (LIKE {}) ON COMMIT DROP", self.gone, self.staging)
        copy_rows(self.db, session, self.gone, self.layout, key, gone)

    def _screen(self, session: DuckDBSession) -> None:
        """A replaced build cannot be corrected any more, so it must not stop every later load of the history."""
        published = set(self.wanted.published)
        replaced = [build for build in self.fresh if build not in published]
        unfit = {build for build in replaced if find_obstacle(session, self.wanted.name, [build])}
        self.fresh, self.unfit = [build for build in self.fresh if build not in unfit], len(unfit)
        if obstacle := find_obstacle(session, self.wanted.name, [build for build in self.fresh if build in published]):
            raise obstacle

    def _definitions(self, names: Iterable[str], template: str = "{} {}") -> sql.Composed:
        types = self.layout.types
        return listed(sql.SQL(template).format(sql.Identifier(name), sql.SQL(types[name])) for name in names)

    def _delete_changed_periods(self) -> None:
        builds = self.wanted.builds
        changed = {str(build.period) for build in self.fresh} | (self.loaded.keys() - builds.keys())
        if not self.loaded or str(None) in changed:
            self.db.run("DELETE FROM {}", self.table)
        elif changed:
            values = [partition_text(Period.parse(key)) for key in sorted(changed)]
            self.db.run(
                "DELETE FROM {} WHERE _partition = ANY({}::text[]::{}[])", self.table, values, self._partition_type
            )

    @property
    def _partition_type(self) -> sql.SQL:
        """Before this load alters it."""
        return sql.SQL(self.found.table.types.get("_partition", "date") if self.found.table else "date")

    def _delete_fresh_builds(self) -> None:
        """So that each is there once, whatever the ledger has lost. Builds that the store has lost stay."""
        is_partitioned = self.found.table is not None and "_partition" in self.found.table.types
        for has_period in (True, False) if is_partitioned else (False,):
            if builds := [build for build in self.fresh if bool(build.period) == has_period]:
                without = "_partition IS NULL" if is_partitioned else "true"
                on_period = "_partition = fresh.period" if has_period else without
                self.db.run(
                    "DELETE FROM {} old WHERE EXISTS (SELECT FROM unnest({}::text[]::{}[], {}::text[], {}::text[]) AS "
                    "fresh (period, version, run_id) WHERE {} AND (_version, _run_id) = (fresh.version, fresh.run_id))",
                    self.table,
                    [partition_text(build.period) for build in builds],
                    self._partition_type,
                    [build.version for build in builds],
                    [build.run_id for build in builds],
                    sql.SQL(on_period),
                )

    @property
    def retyped_columns(self) -> list[tuple[int, int]]:
        table = self.found.table
        return [(table.oid, table.positions[name]) for name in self.layout.retyped] if table else []

    @property
    def outgrown_view(self) -> int | None:
        """`TABLE_latest`, if it needs a change other than the new columns that CREATE OR REPLACE allows."""
        view, shown = self.found.view, list(self.layout.shown_types.items())
        return view.oid if self.latest and view and list(view.types.items()) != shown[: len(view.types)] else None

    def alter(self) -> None:
        layout = self.layout
        if layout.retyped:
            self.db.run("ALTER TABLE {} {}", self.table, listed(map(self._retyping, layout.retyped)))
        if layout.added:
            self.db.run("ALTER TABLE {} {}", self.table, self._definitions(layout.added, "ADD {} {}"))
        self._settle()

    def _retyping(self, name: str) -> sql.Composed:
        # A column that still holds values is being widened. Between other types there may be no cast.
        using = "{0}::{1}" if self._holds_values(name) else "NULL"
        return self._definitions([name], "ALTER {0} TYPE {1} USING " + using)

    def _settle(self) -> None:
        if self.upserts:
            self._upsert()
        elif self.alters:
            self.db.run("INSERT INTO {} ({}) TABLE {}", self.table, listed(_names(self.layout.types)), self.staging)
        if not self.found.is_intact:
            self.ledger.watch(self.wanted.name, self.found.table)
        if not self.found.is_intact or self.alters:
            self._index()

    def _upsert(self) -> None:
        db, columns = self.db, listed(_names(self.layout.types))
        key = [self.layout.find(name) for name in self.wanted.key]
        same = listed((sql.SQL("old.{0} = new.{0}").format(name) for name in _names(key)), " AND ")
        values = listed(sql.SQL("{0} = new.{0}").format(name) for name in _names(self.layout.types))
        db.run("ANALYZE {}", self.staging)
        if self.base:
            self._index_key(key)
            db.run("ANALYZE {}", self.gone)
            db.run("DELETE FROM {} old USING {} new WHERE {}", self.table, self.gone, same)
        else:
            db.run("DELETE FROM {} old WHERE NOT EXISTS (SELECT FROM {} new WHERE {})", self.table, self.staging, same)
            # A key is there twice if someone added a row, or if the table had another key before.
            db.run("DELETE FROM {0} old USING {0} new WHERE {1} AND old.ctid > new.ctid", self.table, same)
        db.run("UPDATE {} old SET {} FROM {} new WHERE {}", self.table, values, self.staging, same)
        insert = "INSERT INTO {0} ({1}) SELECT * FROM {2} new WHERE NOT EXISTS (SELECT FROM {0} old WHERE {3})"
        db.run(insert, self.table, columns, self.staging, same)

    def _index_key(self, key: Sequence[str]) -> None:
        """A B-tree refuses long values. A hash index takes any, but only one column."""
        if any(self.db.value(_IS_INDEXED, self.table.as_string(), name) for name in key):
            return
        bounded = [name for name in key if self.layout.types[name] not in _UNBOUNDED]
        method = sql.SQL("btree" if bounded else "hash")
        self.db.run("CREATE INDEX ON {} USING {} ({})", self.table, method, listed(_names(bounded or key[-1:])))

    def _index(self) -> None:
        column = "_partition" if "_partition" in self.layout.types else "_run_id" if self.wanted.appends else None
        if column and not self.db.value(_IS_INDEXED, self.table.as_string(), column):
            self.db.run("CREATE INDEX ON {} ({})", self.table, sql.Identifier(column))

    @property
    def replaces_view(self) -> bool:
        entry = self.found.entry
        is_same = entry and entry.view_digest == digest_of([self.latest]) and self.found.has_its_view
        return bool(self.latest) and not (is_same and self.found.is_intact)

    def finish(self) -> None:
        wanted, view = self.wanted, latest_view(self.wanted.name)
        relations, columns = self.ledger.relations([wanted.name, view]), list(self.layout.types)
        shape = relations[wanted.name].shape(columns)
        mark = relations[view].view_mark if self.latest else ""
        loaded = {slot: build_digest(build) for slot, build in wanted.builds.items()}
        self.ledger.record(
            wanted.name,
            Entry(wanted.mode, wanted.digest, columns, shape, digest_of([self.latest]), mark),
            self.loaded | loaded if wanted.appends else loaded,
            published_labels(wanted) if wanted.appends else [],
        )


def _names(names: Iterable[str]) -> Iterable[sql.Identifier]:
    return map(sql.Identifier, names)
