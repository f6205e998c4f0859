"""Descriptions as comments. The ledger lists those that partita has set, so that it removes nobody else's."""

from collections.abc import Mapping

from psycopg import sql

from partita.targets.catalog import TABLE
from partita.targets.postgres.dialect import column_name
from partita.targets.postgres.ledger import Found, Ledger, latest_view

_COMMENTS = """
    SELECT c.relname, coalesce(a.attname, ''), d.description FROM pg_description d
    JOIN pg_class c ON c.oid = d.objoid LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, d.objsubid)
    WHERE d.classoid = 'pg_class'::regclass AND c.oid = ANY({}::oid[])
"""


class Comments:
    def __init__(self, ledger: Ledger, descriptions: Mapping[str, Mapping[str, str]]) -> None:
        """`descriptions` has every table of the target, by its name in PostgreSQL."""
        self._ledger = ledger
        self._before = ledger.comments()
        self._after = dict(self._before)
        self._changes: list[tuple[str, str, str, str | None]] = []
        names = [name for name, texts in descriptions.items() if texts or name in self._before]
        for name, found in ledger.scan_source(names).items() if names else ():
            if name in names and found.is_ours:
                self._compare(name, found, descriptions[name])

    def _compare(self, name: str, found: Found, descriptions: Mapping[str, str]) -> None:
        assert found.table
        relations = [("TABLE", name, found.table)]
        if found.view and found.has_its_view and found.view.view_mark:
            relations.append(("VIEW", latest_view(name), found.view))
        rows = self._ledger.db.run(_COMMENTS, [relation.oid for _, _, relation in relations])
        current = {(relation, column): text for relation, column, text in rows}
        texts = {column_name(column).lower(): text for column, text in descriptions.items()}
        wanted = {column: text for column in (TABLE, *found.table.types) if (text := texts.get(column.lower()))}
        ours = self._before.get(name, {})
        for kind, relation_name, relation in relations:
            for column in (TABLE, *relation.types):
                text = current.get((relation_name, column))
                if text != wanted.get(column) and (column in wanted or text == ours.get(column)):
                    self._changes.append((kind, relation_name, column, wanted.get(column)))
        self._after[name] = wanted
        if not wanted:
            del self._after[name]

    @property
    def are_current(self) -> bool:
        return not self._changes and self._after == self._before

    def update(self) -> None:
        db = self._ledger.db
        for kind, relation, column, text in self._changes:
            if column == TABLE:
                db.run("COMMENT ON {} {} IS {}", sql.SQL(kind), db.name(relation), text)
            else:
                db.run("COMMENT ON COLUMN {}.{} IS {}", db.name(relation), sql.Identifier(column), text)
        self._ledger.record_comments(self._after)
