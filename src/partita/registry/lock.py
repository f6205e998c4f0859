"""One writer per pipeline, by a lock that dies with its process."""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import text

from partita.core.errors import PartitaError, TransientError
from partita.registry.connection import Database

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 0.25
"""Long enough for the holder to have said who it is."""
_IS_HELD = """
    SELECT count(*) > 0 FROM pg_locks
    WHERE locktype = 'advisory' AND pid = pg_backend_pid() AND (classid::bigint << 32 | objid::bigint) = :key
"""


class Lock(Protocol):
    def try_to_take(self) -> bool: ...

    def is_held(self) -> bool:
        """Whether it has been ours without a break since it was taken."""

    def release(self) -> None: ...


def writer_lock(database: Database, pipeline: str, branch: str | None = None) -> Lock:
    return _lock(database, f"{pipeline} branch {branch}" if branch else pipeline, shared=False)


def store_lock(database: Database, pipeline: str, shared: bool) -> Lock:
    """Runs on branches share it. Whoever deletes files of the store needs it alone, besides main's lock."""
    return _lock(database, f"{pipeline} store", shared)


def _lock(database: Database, name: str, shared: bool) -> Lock:
    digest = hashlib.sha256(name.encode()).digest()
    if database.is_sqlite:
        return _LockFile(Path(f"{database.url.database}.{digest[:4].hex()}.lock"), shared)
    return _AdvisoryLock(database, int.from_bytes(digest[:8], signed=True), shared)


def wait_for(lock: Lock, on_wait: Callable[[], None]) -> None:
    tell_at: float | None = time.monotonic() + _PATIENCE_SECONDS
    while not lock.try_to_take():
        if tell_at and time.monotonic() > tell_at:
            on_wait()
            tell_at = None
        time.sleep(_POLL_SECONDS)


@contextmanager
def holding(lock: Lock, on_wait: Callable[[], None]) -> Iterator[None]:
    try:
        wait_for(lock, on_wait)
        yield
    finally:
        lock.release()


def holding_file(path: Path, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
    return holding(_LockFile(path, shared=False), on_wait)


class _LockFile:
    def __init__(self, path: Path, shared: bool) -> None:
        self._path = path
        self._mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        self._descriptor: int | None = None

    def try_to_take(self) -> bool:
        if self._descriptor is None:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(descriptor, self._mode | fcntl.LOCK_NB)
                self._descriptor = descriptor
            except BlockingIOError:
                os.close(descriptor)
        return self.is_held()

    def is_held(self) -> bool:
        return self._descriptor is not None

    def release(self) -> None:
        if self._descriptor is not None:
            # Closing alone would leave it with a child that a user's code has forked.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None


class _AdvisoryLock:
    """It ends with the connection. The next statement but one connects again, and does not have it."""

    def __init__(self, database: Database, key: int, shared: bool) -> None:
        self._database = database
        self._key = key
        self._suffix = "_shared" if shared else ""

    def try_to_take(self) -> bool:
        return self._ask(f"SELECT pg_try_advisory_lock{self._suffix}(:key)")

    def is_held(self) -> bool:
        try:
            return self._ask(_IS_HELD)
        except TransientError:
            return False

    def release(self) -> None:
        with suppress(PartitaError):
            if self.is_held():
                self._ask(f"SELECT pg_advisory_unlock{self._suffix}(:key)")

    def _ask(self, sql: str) -> bool:
        with self._database.writing() as connection:
            return bool(connection.scalar(text(sql), {"key": self._key}))
