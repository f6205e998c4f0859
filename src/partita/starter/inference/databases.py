"""Drafts of the tables of a database, from a copy of their rows as a run would keep them."""

import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow.parquet as pq
import sqlalchemy as sa
from sqlalchemy.dialects.mysql import BIT
from sqlalchemy.dialects.postgresql import MONEY

from partita.core.build import Failed
from partita.core.errors import PartitaError
from partita.core.observer import Observer
from partita.core.redaction import VARIABLE, remember
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Kind, Table
from partita.sources.database import connections
from partita.sources.database.fetch import fetch_database
from partita.starter.inference.columns import declare_columns
from partita.starter.inference.drafts import DataFile, Draft, listed
from partita.starter.inference.layouts import Field, type_name
from partita.storage.session import ExecutionContext
from partita.storage.store import Store

_PASSWORD = re.compile(
    r"^[^/]*//[^/:]*:(?!\d+/\w*\?)(?P<secret>[^@]+)@"
    r"|[?&;](?:[\w.-]*(?:pass(?:word|wd|phrase)?|pwd|token|secret|(?:api|access|private)_?key)|odbc_connect)=(?P<key>[^&]+)",
    re.IGNORECASE,
)
_TIMEOUT_SECONDS = 60
_PARTITIONS = """
SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE relispartition
"""
_CHILDREN = """
SELECT nspname, relname, inhparent::regclass::text FROM pg_inherits
JOIN pg_class ON pg_class.oid = inhrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE NOT relispartition
"""
_STATED: dict[type, list[str]] = {
    sa.Boolean: ["boolean"],
    sa.Uuid: ["uuid"],
    sa.JSON: ["json"],
    sa.ARRAY: ["json"],
    sa.Time: ["time"],
    sa.Date: ["date"],
    sa.DateTime: ["timestamp", "timestamptz"],
    sa.LargeBinary: ["blob"],
    MONEY: ["decimal(19,2)", "decimal(21,4)"],
    BIT: ["bigint", "decimal(20,0)"],
}


class _Reflected(NamedTuple):
    schema: str | None
    name: str
    types: dict[str, Any]
    key: list[str]

    @property
    def path(self) -> str:
        names = filter(None, (self.schema, self.name))
        return ".".join('"{}"'.format(name.replace('"', '""')) if re.search('[."]', name) else name for name in names)


def without_passwords(url: str) -> tuple[str, list[str]]:
    """The URL with a `${NAME}` for each, and the names."""
    remember({"database": url})
    names: list[str] = []
    for match in reversed(list(_PASSWORD.finditer(url))):
        group = "secret" if match["secret"] else "key"
        if not VARIABLE.fullmatch(match[group]):
            remember({"password": unquote(match[group])})
            names.append("DATABASE_PASSWORD" + (f"_{len(names) + 1}" if names else ""))
            url = f"{url[: match.start(group)]}${{{names[-1]}}}{url[match.end(group) :]}"
    return url, names


def drafts_of_database(url: str, written_url: str, observer: Observer, skipped: list[str]) -> Iterator[Draft]:
    """A draft's file lasts until the next is asked for."""
    try:
        with connections.connect(url, Path.cwd(), _TIMEOUT_SECONDS) as connection:
            tables = list(_reflect(connection, skipped))
            is_sqlite = connection.dialect.name == "sqlite"
    except sa.exc.StatementError as error:
        raise PartitaError(connections.explain(error).cause, "Check the URL after --from.") from None
    for done, table in enumerate(tables):
        observer.progress("copy the tables", done, len(tables))
        with tempfile.TemporaryDirectory(prefix="partita-init-") as folder:
            store = Store(Path(folder))
            # Unless it is declared as a number, money is copied as the server prints it, and a BIT as bytes.
            amounts = {name: "decimal" for name, type_ in table.types.items() if isinstance(type_, MONEY | BIT)}
            source = SourceSettings.model_validate({"database": url, "table": table.path, "columns": amounts})
            job = FetchJob(
                ExecutionContext(store, "UTC"),
                Table(table.name, Kind.SOURCE, False, source=source),
                Path.cwd(),
                (None,),
            )
            [copy] = fetch_database(job)
            if isinstance(copy, Failed):
                skipped.append(copy.error.splitlines()[0])
                continue
            file = DataFile(store.raw(copy.parts[0].sha256), f"table {table.path}", "parquet")
            draft = Draft(" ".join(filter(None, table[:2])), [file], {"database": written_url, "table": table.path})
            _declare(draft, table, is_sqlite)
            yield draft


def _reflect(connection: sa.Connection, skipped: list[str]) -> Iterator[_Reflected]:
    """Tables, and no views, partitions or heirs, which would hold their rows again."""
    inspector, is_postgres = sa.inspect(connection), connection.dialect.name == "postgresql"
    default = inspector.default_schema_name
    partitions = set(map(tuple, connection.execute(sa.text(_PARTITIONS)))) if is_postgres else set()
    parents = {(row[0], row[1]): row[2] for row in connection.execute(sa.text(_CHILDREN))} if is_postgres else {}
    others = sorted(set(inspector.get_schema_names()) - {default, "information_schema"}) if is_postgres else []
    for schema in (None, *others):
        stored = inspector.get_materialized_view_names(schema) if is_postgres else []
        if views := sorted([*inspector.get_view_names(schema), *stored]):
            skipped.append(f"{listed(['.'.join(filter(None, (schema, name))) for name in views])}: a view, not a table")
        for name in sorted(inspector.get_table_names(schema)):
            if parent := parents.get((schema or default, name)):
                skipped.append(f"{'.'.join(filter(None, (schema, name)))}: its rows are in {parent}, which it inherits")
            elif (schema or default, name) not in partitions:
                with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
                    types = {column["name"]: column["type"] for column in inspector.get_columns(name, schema)}
                yield _Reflected(schema, name, types, inspector.get_pk_constraint(name, schema)["constrained_columns"])


def _declare(draft: Draft, table: _Reflected, is_sqlite: bool) -> None:
    schema = pq.read_schema(draft.files[0].path)
    declare_columns(draft, [[Field(name, has_own_points=True) for name in schema.names]])
    for column, copied in zip(draft.columns, schema, strict=True):
        kept, reflected = type_name(copied.type), table.types.get(copied.name)
        column.stated = _stated(reflected) + ([] if kept in ("text", "blob") else [kept])
        if kept.startswith("timestamp") or getattr(reflected, "timezone", False):
            column.stated = [kept] if kept.startswith("timestamp") else column.stated[-1:]
        if not column.stated and not isinstance(reflected, sa.Numeric | sa.Integer | sa.Float):
            # SQLite has no type for dates.
            column.stated, column.is_stated_text = [] if is_sqlite else ["text"], True
    names = dict(zip(schema.names, draft.columns, strict=True))
    if table.key:
        draft.settings["key"] = [names[name].name for name in table.key]


def _stated(reflected: Any) -> list[str]:
    if isinstance(reflected, sa.Numeric) and reflected.precision and reflected.scale is not None:
        is_usual = 0 <= reflected.scale <= reflected.precision <= 38
        return [f"decimal({reflected.precision},{reflected.scale})"] if is_usual else []
    return next(([*types] for kind, types in _STATED.items() if isinstance(reflected, kind)), [])
