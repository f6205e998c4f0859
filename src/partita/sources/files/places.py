"""Where source files lie. Everything that lists or opens one goes through a `Place`."""

import errno
import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from partita.core.errors import UsageError

# A clock's tick can be this long, so a younger file could change again and keep its stamp.
_SETTLING_NANOSECONDS = 2 * 10**9


class Entry(NamedTuple):
    name: str
    is_folder: bool
    is_link: bool


class Place(Protocol):
    """Paths are strings joined by `/`. Faults are `OSError`s, and absence is `FileNotFoundError`."""

    def entries(self, folder: str) -> list[Entry]:
        """What is directly in a folder, whose path ends with `/`."""

    def resolve(self, folder: str) -> str:
        """The same folder by a path with no links, which also ends with `/`."""

    def expect(self, paths: Iterable[str]) -> None:
        """These are about to be stamped, which a distant place can do for many at once."""

    def stamp(self, path: str) -> str | None:
        """Text that changes whenever the file's bytes do, or None if that cannot be promised yet."""

    def open(self, path: str) -> IO[bytes]:
        """A seekable stream."""


class LocalPlace:
    def entries(self, folder: str) -> list[Entry]:
        with os.scandir(folder) as found:
            # Unlike `is_dir`, `isdir` takes a link that leads to itself for no folder.
            return [
                Entry(entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir(), entry.is_symlink())
                for entry in found
            ]

    def resolve(self, folder: str) -> str:
        return os.path.join(os.path.realpath(folder), "")

    def expect(self, paths: Iterable[str]) -> None:
        pass

    def stamp(self, path: str) -> str | None:
        now, facts = time.time_ns(), os.stat(path)
        if not stat.S_ISREG(facts.st_mode):
            raise OSError(errno.EINVAL, "it is a folder" if stat.S_ISDIR(facts.st_mode) else "it is not a plain file")
        if now - facts.st_ctime_ns < _SETTLING_NANOSECONDS:
            return None
        return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")


def locate(start: str, folder: Path) -> tuple[Place, str]:
    """The place of a path that begins with `start`, and what to put before it to make it absolute."""
    scheme, separator, _ = start.partition("://")
    if separator and scheme == "s3":
        from partita.sources.files.s3 import S3Place

        return S3Place(), ""
    if separator and scheme.isalnum():
        raise UsageError(
            f"a source's path cannot begin with {scheme}://",
            "Use a local or mounted folder, s3://, or `url` for JSON over HTTP.",
            "pipeline.yaml",
        )
    return LocalPlace(), "" if start.startswith("/") else f"{folder.absolute()}/"
