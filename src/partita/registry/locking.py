"""One writer per pipeline, by a lock that dies with its process."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout
from sqlalchemy import text

from partita.errors import PartitaError
from partita.registry.connection import Database

_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 0.25
"""Long enough for the holder to have said who it is."""


@contextmanager
def writer_lock(database: Database, pipeline: str, on_wait: Callable[[], None]) -> Iterator[None]:
    digest = hashlib.sha256(pipeline.encode()).digest()
    with ExitStack() as release:
        try_lock = _try_file_lock if database.is_sqlite else _try_advisory_lock
        tell_at: float | None = time.monotonic() + _PATIENCE_SECONDS
        while not try_lock(database, digest, release):
            if tell_at and time.monotonic() > tell_at:
                on_wait()
                tell_at = None
            time.sleep(_POLL_SECONDS)
        yield


def _try_file_lock(database: Database, digest: bytes, release: ExitStack) -> bool:
    lock = FileLock(f"{database.url.database}.{digest[:4].hex()}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    release.callback(lock.release)
    return True


def _try_advisory_lock(database: Database, digest: bytes, release: ExitStack) -> bool:
    key = {"key": int.from_bytes(digest[:8], signed=True)}

    def unlock() -> None:
        # If the connection is gone, so is the lock.
        with suppress(PartitaError), database.writing() as connection:
            connection.execute(text("SELECT pg_advisory_unlock(:key)"), key)

    with database.writing() as connection:
        taken = bool(connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), key))
    if taken:
        release.callback(unlock)
    return taken
