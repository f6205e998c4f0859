"""PostgreSQL changes no type under a view, so views are taken down and put back as they were, in one transaction."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from psycopg import DataError, ProgrammingError, sql

from partita.core.errors import PartitaError
from partita.targets.postgres.connection import Database, listed

# Only plain views: one with data, triggers, rules, defaults or column grants stays, and PostgreSQL then refuses.
_VIEWS = """
    WITH RECURSIVE reads AS (
        SELECT DISTINCT r.ev_class AS view, d.refobjid AS relation, d.refobjsubid AS position
        FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
        WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class
    ), affected AS (
        SELECT view, 1 AS depth FROM reads
        WHERE (relation, position) IN (SELECT * FROM unnest({}::oid[], {}::int[])) OR view = ANY({}::oid[])
        UNION SELECT reads.view, depth + 1 FROM reads JOIN affected ON reads.relation = affected.view WHERE depth < 100
    )
    SELECT c.oid, n.nspname, c.relname, pg_get_viewdef(c.oid), c.reloptions, pg_get_userbyid(c.relowner),
        obj_description(c.oid, 'pg_class'),
        (SELECT json_object_agg(attname, col_description(c.oid, attnum)) FROM pg_attribute
         WHERE attrelid = c.oid AND col_description(c.oid, attnum) IS NOT NULL)
    FROM (SELECT view, max(depth) AS depth FROM affected GROUP BY view) a
    JOIN pg_class c ON c.oid = a.view JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind = 'v' AND c.relpersistence = 'p'
        AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid)
        AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN')
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND (attacl IS NOT NULL OR atthasdef))
    ORDER BY a.depth, c.oid
"""
_GRANTS = """
    SELECT CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) ELSE 'public' END, privilege_type, is_grantable
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = {}::regclass
"""


class View(NamedTuple):
    oid: int
    schema: str
    name: str
    select: str
    options: list[str] | None
    owner: str
    comment: str | None
    column_comments: dict[str, str] | None
    grants: Sequence[tuple[str, str, bool]] = ()

    @property
    def identifier(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


def take_down(db: Database, columns: Sequence[tuple[int, int]], views: Sequence[int]) -> list[View]:
    """Drop these views, those that read these columns (table, position), and all that stand on them."""
    if not columns and not views:
        return []
    tables, positions = [table for table, _ in columns], [position for _, position in columns]
    found = [View(*row) for row in db.run(_VIEWS, tables, positions, list(views)).fetchall()]
    found = [view._replace(grants=_grants(db, view)) for view in found]
    for view in reversed(found):
        db.run("DROP VIEW {}", view.identifier)
    return found


def put_back(db: Database, views: Iterable[View]) -> None:
    for view in views:
        name = view.identifier
        _create(db, view)
        for option in view.options or ():
            key, _, value = option.partition("=")
            db.run("ALTER VIEW {} SET ({} = {})", name, sql.Identifier(key), value)
        db.run("COMMENT ON VIEW {} IS {}", name, view.comment)
        for column, comment in (view.column_comments or {}).items():
            db.run("COMMENT ON COLUMN {}.{} IS {}", name, sql.Identifier(column), comment)
        db.run("ALTER VIEW {} OWNER TO {}", name, sql.Identifier(view.owner))
        # Default privileges may have given the new view more than the old one had.
        db.run("REVOKE ALL ON {} FROM {}", name, listed(sql.Identifier(role) for role, _, _ in _grants(db, view)))
        for role, privilege, passes_on in view.grants:
            option = " WITH GRANT OPTION" if passes_on else ""
            db.run("GRANT {} ON {} TO {}{}", sql.SQL(privilege), name, sql.Identifier(role), sql.SQL(option))


def _create(db: Database, view: View) -> None:
    try:
        db.run("CREATE VIEW {} AS {}", view.identifier, sql.SQL(view.select))
    except (ProgrammingError, DataError) as error:
        cause = f"this view cannot follow a change of a column's type: {error.diag.message_primary}"
        raise PartitaError(cause, "Drop it, run again, and create it anew.", f"{view.schema}.{view.name}") from None


def _grants(db: Database, view: View) -> list[tuple[str, str, bool]]:
    return db.run(_GRANTS, view.identifier.as_string()).fetchall()
