"""Read-only connections to a source's database, and what its errors mean."""

import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from partita.core.errors import PartitaError, TransientError
from partita.core.redaction import splits_password
from partita.pipeline.environment import expand_url
from partita.pipeline.settings import SourceSettings
from partita.sources.database.queries import Statement
from partita.sources.remote.staging import PRINTED, Fetch, check_names

# By the OIDs of PostgreSQL's catalog.
_POSTGRES_TYPES = {16: "BOOLEAN", 17: "BLOB", 1082: "DATE", 1114: "TIMESTAMP", 1184: "TIMESTAMPTZ"}
_POSTGRES_TYPES |= dict.fromkeys((20, 21, 23), "BIGINT") | dict.fromkeys((700, 701), "DOUBLE")
_POSTGRES_TYPES |= dict.fromkeys((114, 3802), PRINTED)
_NUMERIC = 1700
_HOLDS_SNAPSHOT = "holds_snapshot"
# Lost connection, rollback by the server, lack of resources, lock time-out, shutdown or statement time-out.
_TRANSIENT_STATES = ("08", "40", "53", "55P03", "57")
# A failure to connect carries no SQLSTATE.
_TURNED_AWAY = re.compile(r"authenticat|password|does not exist|pg_hba|denied|not permitted|invalid|certificate")
# At these limits the server cuts an answer or a value short, with no error. MySQL's default for the second is 1,024.
_MYSQL_UNCUT = f"SET SESSION sql_select_limit = {2**64 - 1}, SESSION group_concat_max_len = {2**30}"


class Answer(NamedTuple):
    names: Sequence[str]
    types: dict[str, str]
    """DuckDB's types, for the columns whose type the database vouches for."""
    fetch: Fetch
    codes: dict[str, Any]
    """The driver's own types."""
    description: Sequence[Any]


@contextmanager
def connect(template: str, folder: Path, timeout_seconds: float) -> Iterator[sa.Connection]:
    engine = _create_engine(_parse(template), folder, timeout_seconds)
    try:
        with engine.connect() as connection:
            if engine.dialect.name == "postgresql":
                _load_as_text(connection.connection.driver_connection)
            elif engine.dialect.name in ("mysql", "mariadb"):
                connection.execute(sa.text(_MYSQL_UNCUT))
            yield connection
    finally:
        engine.dispose()


@contextmanager
def run(connection: sa.Connection, statement: Statement, timezone: str, source: SourceSettings) -> Iterator[Answer]:
    """In a transaction of its own, unless it is within `one_snapshot`. It is never committed."""
    is_postgres = connection.dialect.name == "postgresql"
    try:
        if is_postgres:
            _prepare_postgres(connection, timezone, source)
        streaming = {"stream_results": True, "max_row_buffer": 1}
        with connection.execute(sa.text(statement.sql), statement.values, execution_options=streaming) as result:
            # In a subquery, SQLite calls the second `id` `id:1`.
            keys = list(result.keys()) if result.returns_rows else []
            names = [base if (base := re.sub(r":\d+$", "", name)) in keys else name for name in keys]
            check_names(names)
            described = result.cursor.description
            codes = {name: column[1] for name, column in zip(names, described, strict=True)}
            yield Answer(names, _postgres_types(described) if is_postgres else {}, result.fetchmany, codes, described)
    finally:
        if connection.invalidated or not connection.info.get(_HOLDS_SNAPSHOT):
            connection.rollback()


@contextmanager
def one_snapshot(connection: sa.Connection) -> Iterator[None]:
    """For MySQL and PostgreSQL: the statements within see the same rows, whatever commits meanwhile."""
    connection.rollback()
    connection.execute(sa.text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
    connection.info[_HOLDS_SNAPSHOT] = True
    try:
        yield
    finally:
        if not connection.invalidated:
            connection.info[_HOLDS_SNAPSHOT] = False
        connection.rollback()


def _prepare_postgres(connection: sa.Connection, timezone: str, source: SourceSettings) -> None:
    settings = {
        "transaction_read_only": "on",
        "TimeZone": timezone,
        "DateStyle": "ISO",
        "IntervalStyle": "postgres",
        "extra_float_digits": "3",
        "cursor_tuple_fraction": "1",
        "statement_timeout": str(math.ceil(source.timeout_seconds * 1000)),
        # When off, a query that a policy applies to is an error, and not a shorter answer.
        "row_security": "on" if source.allow_row_security else "off",
    }
    # For this transaction only, as a pooler hands the session on to others.
    connection.execute(sa.select(*(sa.func.set_config(name, value, True) for name, value in settings.items())))


def _postgres_types(description: Sequence[Any]) -> dict[str, str]:
    types = {}
    for column in description:
        if column.type_code in _POSTGRES_TYPES:
            types[column.name] = _POSTGRES_TYPES[column.type_code]
        elif column.type_code == _NUMERIC:
            fits = column.precision and 0 <= column.scale <= column.precision <= 38
            types[column.name] = f"DECIMAL({column.precision},{column.scale})" if fits else PRINTED
    return types


def explain(error: sa.exc.StatementError) -> PartitaError:
    """The driver's own words, without SQLAlchemy's copy of the statement."""
    driver_error = error.orig
    cause = " ".join(str(driver_error).split("\nLINE ")[0].split())
    if isinstance(driver_error, sqlite3.Error):
        transient = getattr(driver_error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    elif state := getattr(driver_error, "sqlstate", None):
        transient = state.startswith(_TRANSIENT_STATES)
    else:
        connecting = isinstance(error, sa.exc.OperationalError) and error.statement is None
        transient = getattr(error, "connection_invalidated", False) or (connecting and not _TURNED_AWAY.search(cause))
    if getattr(getattr(driver_error, "diag", None), "source_function", None) == "check_enable_rls":
        remedy = "Read as a role that sees every row. If the policy is intended, set `allow_row_security: true`."
        return PartitaError(cause, remedy)
    if transient:
        return TransientError(cause, "Run again once the database answers, or raise the source's `timeout_seconds`.")
    return PartitaError(cause, "Check the source's `database`, and its `table` or `query`.")


def _parse(template: str) -> sa.URL:
    try:
        url = sa.make_url(expand_url(template))
    except (sa.exc.ArgumentError, ValueError):
        # The library's message may quote a piece of the password.
        raise PartitaError(
            "`database` is not a database URL", "Write it like postgresql://user:password@host/name or sqlite:///file."
        ) from None
    if splits_password(url.password, url.host, url.database):
        raise PartitaError("the password in `database` holds an @", "Write it as %40.")
    is_postgres = url.get_backend_name() in ("postgres", "postgresql")
    return url.set(drivername="postgresql+psycopg") if is_postgres else url


def _create_engine(url: sa.URL, folder: Path, timeout_seconds: float) -> sa.Engine:
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        path = folder / Path((url.database or "").removeprefix("file:")).expanduser()
        if not path.is_file():
            raise PartitaError(f"there is no SQLite file {path}", "A relative path starts at the pipeline's folder.")
        uri, url = f"{path.absolute().as_uri()}?mode=ro", sa.make_url("sqlite://")
        options["creator"] = lambda: sqlite3.connect(uri, uri=True, timeout=timeout_seconds)
    elif url.get_backend_name() == "postgresql":
        defaults = {"connect_timeout": math.ceil(timeout_seconds), "client_encoding": "utf8", "keepalives_idle": 60}
        options["connect_args"] = {name: value for name, value in defaults.items() if name not in url.query}
        options["use_native_hstore"] = False
    elif url.get_backend_name() in ("mysql", "mariadb"):
        is_oracles = url.drivername.endswith("+mysqlconnector")
        names = ("connection_timeout",) if is_oracles else ("connect_timeout", "read_timeout", "write_timeout")
        options["connect_args"] = {name: math.ceil(timeout_seconds) for name in names if name not in url.query}
    try:
        return sa.create_engine(url, poolclass=sa.NullPool, **options)
    except (sa.exc.NoSuchModuleError, ImportError) as error:
        raise PartitaError(
            f"there is no driver for {url.drivername}: {error}", "Install its SQLAlchemy driver."
        ) from None


def _load_as_text(connection: Any) -> None:
    """Python's types cannot hold `infinity` or an interval's months, and would round a number inside JSON."""
    import psycopg.postgres

    as_text = connection.adapters.get_loader(psycopg.postgres.types["text"].oid, psycopg.pq.Format.TEXT)
    for type_ in psycopg.postgres.types:
        if type_.name not in ("bool", "bytea", "int2", "int4", "int8", "float4", "float8"):
            connection.adapters.register_loader(type_.oid, as_text)
