"""A DuckDB file that someone has open for writing when a load replaces it. What they write later goes to the old
file, so that keeps a name until they close it."""

import fcntl
import os
import uuid
from contextlib import suppress
from pathlib import Path


def keep_if_held(path: Path) -> None:
    # Not every file system has links.
    with suppress(OSError):
        if _is_held(path):
            os.link(path, path.with_name(f"{_prefix(path)}{uuid.uuid4().hex[:8]}"))


def released(path: Path) -> list[Path]:
    """The files that were kept, and that their writers have closed."""
    kept = (each for each in path.parent.glob(".*.held-*") if each.name.startswith(_prefix(path)))
    return sorted(each for each in kept if not _is_held(each))


def _prefix(path: Path) -> str:
    return f".{path.name}.held-"


def _is_held(path: Path) -> bool:
    if (own := _own_writer(path)) is not None:
        # A process never meets its own lock, and loses it by closing any other handle of the file. Others go by it.
        with suppress(OSError):
            fcntl.lockf(own, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
    return False


def _own_writer(path: Path) -> int | None:
    """A descriptor by which this process can write to it, as that of a Python caller's connection."""
    facts = path.stat()
    with suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
                if is_writable and os.path.samestat(os.fstat(descriptor), facts):
                    return descriptor
    return None
