"""One writer per pipeline, by a lock that dies with its process."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout
from sqlalchemy import text

from partita.core.errors import PartitaError, TransientError
from partita.registry.connection import Database

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 0.25
"""Long enough for the holder to have said who it is."""


class Lock(Protocol):
    def try_to_take(self) -> bool: ...

    def is_held(self) -> bool:
        """Whether it has been ours without a break since it was taken."""

    def release(self) -> None: ...


def writer_lock(database: Database, pipeline: str) -> Lock:
    digest = hashlib.sha256(pipeline.encode()).digest()
    if database.is_sqlite:
        return _LockFile(Path(f"{database.url.database}.{digest[:4].hex()}.lock"))
    return _AdvisoryLock(database, int.from_bytes(digest[:8], signed=True))


def wait_for(lock: Lock, on_wait: Callable[[], None]) -> None:
    tell_at: float | None = time.monotonic() + _PATIENCE_SECONDS
    while not lock.try_to_take():
        if tell_at and time.monotonic() > tell_at:
            on_wait()
            tell_at = None
        time.sleep(_POLL_SECONDS)


@contextmanager
def holding_file(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    lock = _LockFile(path)
    wait_for(lock, on_wait)
    try:
        yield
    finally:
        lock.release()


class _LockFile:
    def __init__(self, path: Path) -> None:
        self._lock = FileLock(path, thread_local=False)

    def try_to_take(self) -> bool:
        with suppress(Timeout):
            self._lock.acquire(blocking=False)
        return self.is_held()

    def is_held(self) -> bool:
        return self._lock.is_locked

    def release(self) -> None:
        self._lock.release()


class _AdvisoryLock:
    """It ends with the connection. The next statement but one connects again, and does not have it."""

    def __init__(self, database: Database, key: int) -> None:
        self._database, self._key = database, key

    def try_to_take(self) -> bool:
        return self._ask("SELECT pg_try_advisory_lock(:key)")

    def is_held(self) -> bool:
        try:
            return self._ask("SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
        except TransientError:
            return False

    def release(self) -> None:
        with suppress(PartitaError):
            if self.is_held():
                self._ask("SELECT pg_advisory_unlock(:key)")

    def _ask(self, sql: str) -> bool:
        with self._database.writing() as connection:
            return bool(connection.scalar(text(sql), {"key": self._key}))
