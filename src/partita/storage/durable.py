"""Local writes that survive a power cut: flush a temporary file, then rename."""

import fcntl
import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    """Force a file's bytes, or a folder's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            # There fsync stops at the drive's cache. A network share cannot do more.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        flush(folder.parent)


def move_into_place(written: Path, destination: Path) -> None:
    """Both paths must be on one file system."""
    make_folder(destination.parent)
    flush(written)
    os.replace(written, destination)
    flush(destination.parent)
