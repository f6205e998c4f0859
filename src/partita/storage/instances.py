"""In-memory DuckDB instances: confined to some folders, bounded in memory, and kept for the next job."""

import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb

from partita.core.errors import UsageError
from partita.core.sql import literal
from partita.storage.relations import path_literal

DEFAULT_MEMORY = "1GB"
_MOST_IDLE = 4
_MOST_IDLE_BYTES = 32 * 2**20
_SESSION_SETTINGS = "SET enable_progress_bar = false"
_DROP_EVERYTHING = (
    "ATTACH ':memory:' AS spare; USE spare; DETACH memory; ATTACH ':memory:' AS memory; USE memory; DETACH spare"
)


class _Instance(NamedTuple):
    settings: tuple[object, ...]
    db: duckdb.DuckDBPyConnection
    spill_folder: Path


_idle: list[_Instance] = []
_idle_lock = threading.Lock()


def connect(
    folders: Sequence[Path], spill_folder: Path, timezone: str, threads: int, memory: str = DEFAULT_MEMORY
) -> duckdb.DuckDBPyConnection:
    """A new instance that can reach these folders and nothing else. PARTITA_MEMORY_LIMIT overrides `memory`."""
    # Where other jobs have the other cores, handing each read to a thread costs a tenth of a small build.
    in_line = {"async_threads": 0} if threads == 1 else {}
    db = duckdb.connect(
        config={
            "threads": threads,
            **in_line,
            "temp_directory": str(spill_folder),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
    )
    try:
        db.execute(f"SET memory_limit = {literal(_memory_limit(memory))}")
    except duckdb.Error:
        raise UsageError(f"PARTITA_MEMORY_LIMIT is {_memory_limit()!r}", "Write a size such as 512MB or 4GB.") from None
    allowed = [quote(folder) for folder in folders for quote in (literal, path_literal)]
    db.execute(
        # GLOBAL, or a new cursor would fall back to the host's zone.
        f"SET GLOBAL TimeZone = {literal(timezone)}; SET allowed_directories = [{', '.join(allowed)}];"
        f"{_SESSION_SETTINGS}; SET GLOBAL python_enable_replacements = false; SET enable_external_access = false;"
        "SET allowed_configs = ['enable_progress_bar']; SET lock_configuration = true"
    )
    return db


@contextmanager
def borrow(
    folder: Path, scratch_folder: Path, timezone: str, threads: int, memory: str = DEFAULT_MEMORY
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to an empty instance. Starting one takes 20 ms, longer than most jobs on small tables."""
    settings = folder, timezone, threads, _memory_limit(memory)
    with _idle_lock:
        position = next((position for position, each in enumerate(_idle) if each.settings == settings), None)
        instance = None if position is None else _idle.pop(position)
    if instance is None:
        spill_folder = scratch_folder / f"spill-{uuid.uuid4().hex}"
        instance = _Instance(settings, connect([folder], spill_folder, timezone, threads, memory), spill_folder)
    surplus = [instance]
    try:
        with instance.db.cursor() as db:
            yield db.execute(_SESSION_SETTINGS)
        if _make_reusable(instance):
            with _idle_lock:
                _idle.append(instance)
                surplus = [_idle.pop(0)] if len(_idle) > _MOST_IDLE else []
    finally:
        for each in surplus:
            each.db.close()


def _make_reusable(instance: _Instance) -> bool:
    # DuckDB creates its spill folder only once, and `gc` may delete it.
    if instance.spill_folder.exists():
        return False
    try:
        [(used,)] = instance.db.execute(
            f"{_DROP_EVERYTHING}; SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
        ).fetchall()
    except duckdb.Error:
        return False
    return bool(used <= _MOST_IDLE_BYTES)


def _memory_limit(default: str = DEFAULT_MEMORY) -> str:
    return os.environ.get("PARTITA_MEMORY_LIMIT", default)


def _close_idle() -> None:
    with _idle_lock:
        while _idle:
            _idle.pop().db.close()


# A child would inherit instances without their threads.
os.register_at_fork(before=_close_idle)
