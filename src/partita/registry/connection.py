"""One connection to the registry, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.location import REGISTRY_VARIABLE, Location
from partita.core.redaction import splits_password
from partita.storage.durable import make_folder

_BUSY_SECONDS = 60
# A writer is idle while it builds. If its machine dies, the server would by default keep its lock for two hours.
_SESSION_SETTINGS = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (VALUES
        ('idle_session_timeout', '0'),
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '6')
    ) AS settings (name, wanted) USING (name)
"""


def registry_url(location: Location) -> URL:
    state_folder = location.state_folder
    if not (text := location.registry_url):
        return URL.create("sqlite", database=str(state_folder / "registry.db"))
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url and splits_password(url.password, url.host, url.database):
        raise UsageError(f"the password in {REGISTRY_VARIABLE} holds an @", "Write it as %40.")
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url and url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return url.set(database=str(state_folder.parent / url.database))
    raise UsageError(
        f"{REGISTRY_VARIABLE} is not a PostgreSQL URL", "Write postgresql://USER:PASSWORD@HOST/DATABASE, or unset it."
    )


class Database:
    """On PostgreSQL the writer's lock belongs to this connection, so a writer that loses one loses both."""

    def __init__(self, url: URL) -> None:
        self.url, self.is_sqlite = url, url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            make_folder(Path(str(url.database)).parent)
        self._engine = _engine(url)
        self._turn = threading.RLock()
        with self._explained():
            self._connection = self._engine.connect()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Every statement sees the same state. It never waits for a writer."""
        with self._transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        # A plain BEGIN would fail, and not wait, on turning from a read into a write.
        with self._transaction("BEGIN IMMEDIATE", None) as connection:
            yield connection

    @contextmanager
    def without_foreign_keys(self) -> Iterator[None]:
        """SQLite alters a table by copying it. The switch has no effect inside a transaction."""
        driver = self._connection.connection.driver_connection
        if self.is_sqlite and driver:
            driver.execute("PRAGMA foreign_keys = OFF")
        try:
            yield
        finally:
            if self.is_sqlite and driver:
                driver.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def _transaction(self, on_sqlite: str, on_postgres: str | None) -> Iterator[Connection]:
        with self._turn:
            if self._connection.in_transaction():
                yield self._connection
                return
            with self._explained(), self._connection.begin():
                if opening := on_sqlite if self.is_sqlite else on_postgres:
                    self._connection.exec_driver_sql(opening)
                yield self._connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            where = self.url.database if self.is_sqlite else f"{self.url.host or 'localhost'}/{self.url.database}"
            if self.is_sqlite:
                remedy = "Check that its disk has space and is writable. If the file is damaged, restore a backup."
            else:
                remedy = f"Check the server and {REGISTRY_VARIABLE}, then run the command again."
            transient = not self.is_sqlite and isinstance(error, OperationalError | InterfaceError)
            kind = TransientError if transient else PartitaError
            raise kind(f"the registry cannot be used: {cause}", remedy, str(where)) from None


@lru_cache(maxsize=8)
def _engine(url: URL) -> Engine:
    """It holds no connection. Keeping it spares compiling each statement again."""
    is_sqlite = url.get_backend_name() == "sqlite"
    if is_sqlite:
        options: dict[str, Any] = {"timeout": _BUSY_SECONDS, "check_same_thread": False, "isolation_level": None}
    else:
        options = {"connect_timeout": 10, "keepalives_idle": 30, "application_name": "partita"}
        options = {name: value for name, value in options.items() if name not in url.query}
        # In a SQL_ASCII database the driver would otherwise give bytes for text.
        options["client_encoding"] = "utf8"
    engine = create_engine(url, poolclass=NullPool, connect_args=options, hide_parameters=True)
    event.listen(engine, "connect", _prepare_sqlite if is_sqlite else _prepare_postgres)
    return engine


def _prepare_postgres(connection: Any, _: object) -> None:
    connection.execute(_SESSION_SETTINGS)
    connection.commit()


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # The first switch to WAL does not wait for other connections.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
