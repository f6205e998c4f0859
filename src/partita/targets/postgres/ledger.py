"""The record of what was loaded, kept in the target, and what is really there.

Each pipeline has a ledger of its own, so that roles which share a schema need no rights on each other's tables. A
trigger of the ledger's name marks each table as the pipeline's, and notes in the ledger any write by someone else.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from psycopg import sql
from psycopg.types.json import Jsonb

from partita.targets.catalog import Publication
from partita.targets.postgres.connection import Database
from partita.targets.postgres.dialect import short_name

_PREFIX = "_partita_"
_CREATE = """
    CREATE TABLE {} (
        name text PRIMARY KEY, mode text NOT NULL, digest text NOT NULL, columns text[] NOT NULL, shape text NOT NULL,
        view_digest text NOT NULL, view_mark text NOT NULL, loaded jsonb NOT NULL, published jsonb NOT NULL
    )
"""
_NOTE_WRITE = """
    BEGIN UPDATE {} SET shape = '' WHERE name = TG_TABLE_NAME; RETURN NULL;
    EXCEPTION WHEN undefined_table THEN RETURN NULL; END
"""
# A catalog row's xmin changes whenever the trigger is disabled or the view replaced.
_RELATIONS = """
    SELECT c.relname, c.oid, c.relkind,
        (SELECT json_object_agg(attname, format_type(atttypid, atttypmod) ORDER BY attnum) FROM pg_attribute
         WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        (SELECT json_object_agg(attname, attnum) FROM pg_attribute WHERE attrelid = c.oid),
        (SELECT json_object_agg(tgname, xmin::text) FROM pg_trigger WHERE tgrelid = c.oid AND tgname ^@ {}),
        (SELECT min(r.xmin::text) FROM pg_rewrite r JOIN pg_depend d ON d.objid = r.oid
         WHERE r.ev_class = c.oid AND d.classid = 'pg_rewrite'::regclass AND d.refobjid = to_regclass({}))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = {} AND c.relname = ANY({}::name[])
"""


class Entry(NamedTuple):
    mode: str
    digest: str
    columns: list[str]
    """Those that partita has written, as against any that users added."""
    shape: str
    view_digest: str
    view_mark: str


class Relation(NamedTuple):
    oid: int
    kind: str
    types: dict[str, str]
    positions: dict[str, int]
    triggers: dict[str, str]
    view_mark: str
    """Empty unless it is a view that reads the ledger."""

    def shape(self, columns: Iterable[str]) -> str:
        """Changes when the table is recreated, one of these columns is altered, or the trigger is tampered with."""
        return str([self.oid, self.triggers, [(self.positions.get(name), self.types.get(name)) for name in columns]])


@dataclass(frozen=True)
class Found:
    """What the database has under one table's name."""

    entry: Entry | None
    table: Relation | None
    view: Relation | None
    is_ours: bool

    @property
    def is_intact(self) -> bool:
        return bool(self.entry and self.table and self.entry.shape == self.table.shape(self.entry.columns))

    @property
    def has_its_view(self) -> bool:
        return bool(self.entry and self.view and self.view.view_mark == self.entry.view_mark)


def latest_view(table: str) -> str:
    return short_name(f"{table}_latest")


class Ledger:
    def __init__(self, db: Database, pipeline: str) -> None:
        self.db, self.name = db, short_name(_PREFIX + pipeline)
        self.table = db.name(self.name)

    def exists(self) -> bool:
        return bool(self.db.value("SELECT to_regclass({}) IS NOT NULL", self.table.as_string()))

    def open_for_writing(self) -> None:
        """Create what is missing. IF NOT EXISTS would ask for rights that are not needed when nothing is."""
        db, schema = self.db, sql.Identifier(self.db.schema)
        if not db.value("SELECT to_regnamespace({}) IS NOT NULL", schema.as_string()):
            db.run("CREATE SCHEMA {}", schema)
        if not self.exists():
            db.run(_CREATE, self.table)
        if not db.value("SELECT to_regprocedure({}) IS NOT NULL", f"{self.table.as_string()}()"):
            db.run(
                "CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER "
                "SET search_path = pg_catalog, pg_temp AS {}",
                self.table,
                sql.SQL(_NOTE_WRITE).format(self.table).as_string(),
            )
        # Other writers wait for these rows in the trigger, so none slips between this load's reading and its record.
        db.run("SELECT FROM {} FOR UPDATE", self.table)

    def scan_source(self, names: Iterable[str]) -> dict[str, Found]:
        """These tables, and every other that the ledger knows."""
        select = "SELECT name, mode, digest, columns, shape, view_digest, view_mark FROM {} WHERE name > '' ORDER BY 1"
        entries = {name: Entry(*rest) for name, *rest in (self.db.run(select, self.table) if self.exists() else ())}
        tables = list(dict.fromkeys([*names, *entries]))
        relations = self.relations([*tables, *map(latest_view, tables)])
        found = {}
        for name in tables:
            entry, table = entries.get(name), relations.get(name)
            found[name] = Found(entry, table, relations.get(latest_view(name)), self._owns(table, entry))
        return found

    def relations(self, names: list[str]) -> dict[str, Relation]:
        rows = self.db.run(_RELATIONS, _PREFIX, self.table.as_string(), self.db.schema, names)
        return {
            name: Relation(oid, kind, types or {}, positions or {}, triggers or {}, view_mark or "")
            for name, oid, kind, types, positions, triggers, view_mark in rows
        }

    def _owns(self, table: Relation | None, entry: Entry | None) -> bool:
        if table is None or table.kind not in "rp":
            return False
        if table.triggers:
            return self.name in table.triggers
        # A copy or a restore of the table has lost the trigger, but not the labels.
        return entry is not None and {"_version", "_run_id"} <= table.types.keys()

    def watch(self, name: str, table: Relation | None) -> None:
        trigger, target = sql.Identifier(self.name), self.db.name(name)
        if table is None or self.name not in table.triggers:
            create = "CREATE TRIGGER {} BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON {} EXECUTE FUNCTION {}()"
            self.db.run(create, trigger, target, self.table)
        self.db.run("ALTER TABLE {} ENABLE ALWAYS TRIGGER {}", target, trigger)

    def publication(self) -> Publication | None:
        """The last that was loaded. It is the `digest` of the row that names no table."""
        row = self.db.run("SELECT digest FROM {} WHERE name = ''", self.table).fetchone() if self.exists() else None
        return Publication.parse(row[0]) if row else None

    def record_publication(self, publication: Publication) -> None:
        self.record("", Entry("", str(publication), [], "", "", ""), self.comments(), [])

    def comments(self) -> dict[str, dict[str, str]]:
        """Those that partita has set, by table and column. They are the `loaded` of the row that names no table."""
        row = self.db.run("SELECT loaded FROM {} WHERE name = ''", self.table).fetchone() if self.exists() else None
        return row[0] if row else {}

    def record_comments(self, comments: dict[str, dict[str, str]]) -> None:
        self.db.run("UPDATE {} SET loaded = {} WHERE name = ''", self.table, Jsonb(comments))

    def run_ids(self, name: str, found: Found) -> set[str]:
        """The runs that built the rows that a table serves."""
        if found.entry and found.entry.mode == "append":
            select = "SELECT jsonb_array_elements(published) ->> 'run_id' FROM {} WHERE name = {}"
            return {run_id for (run_id,) in self.db.run(select, self.table, name)}
        if not (found.is_ours and found.table and "_run_id" in found.table.types):
            return set()
        select = "SELECT DISTINCT _run_id FROM {} WHERE _run_id IS NOT NULL"
        return {run_id for (run_id,) in self.db.run(select, self.db.name(name))}

    def loaded(self, name: str) -> dict[str, str]:
        loaded: dict[str, str] = self.db.value("SELECT loaded FROM {} WHERE name = {}", self.table, name)
        return loaded

    def record(
        self, name: str, entry: Entry, loaded: Mapping[str, object], published: list[dict[str, str | None]]
    ) -> None:
        self.db.run(
            "INSERT INTO {} VALUES ({}, {}, {}, {}, {}, {}, {}, {}, {}) ON CONFLICT (name) DO UPDATE SET "
            "(name, mode, digest, columns, shape, view_digest, view_mark, loaded, published) = ROW(excluded.*)",
            self.table,
            name,
            *entry,
            Jsonb(loaded),
            Jsonb(published),
        )
