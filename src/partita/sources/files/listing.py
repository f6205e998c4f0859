"""The files that a source's `path` matches in each period."""

import errno
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path
from typing import IO, TypeVar

from partita.core.errors import PartitaError, TransientError
from partita.core.period import PartitionKey
from partita.pipeline.environment import secrets_in
from partita.sources.files.patterns import UNCOMMITTED, Matcher, parse
from partita.storage.filesystem import Info, filesystem_of, is_s3, refuse_url

ABSENT = (FileNotFoundError, NotADirectoryError)
_REQUESTS_AT_ONCE = 16
T = TypeVar("T")


class Listing:
    """One walk for all periods. A path with no wildcard is listed whether or not a file is there."""

    def __init__(
        self, template: str, folder: Path, periods: Sequence[PartitionKey], zone: str, lists: bool = False
    ) -> None:
        """`lists` reads each folder in place of trying each period's name, for when few of them will be there."""
        self._zone, self._lists = zone, lists
        self._levels, self._secrets = parse(template), secrets_in(template)
        start = "/".join(level.text if level.is_fixed else "*" for level in self._levels)
        if not is_s3(start):
            refuse_url(start, "a source's path", "Use a local or mounted folder, s3://, or `url` for JSON over HTTP.")
        self._files = filesystem_of(start)
        self._inside = f"{folder.absolute()}/"
        self._matchers: dict[tuple[int, int], tuple[Matcher, Sequence[PartitionKey]]] = {}
        self.paths: dict[PartitionKey, list[str]] = {}
        self.faults: dict[PartitionKey, tuple[str, OSError]] = {}
        """Periods for which a folder could not be listed."""
        self._unreached: set[str] = set()
        self._root = "" if is_s3(start) or start.startswith("/") else self._inside
        self._walk(self._root, 0, periods)
        for paths in self.paths.values():
            if len(paths) > 1:
                paths[:] = sorted(set(paths))

    def location(self, path: str) -> str:
        """For people: relative to the pipeline's folder if inside it, and printable whatever bytes the name has."""
        shown = self.masked(path.removeprefix(self._inside).removeprefix("./"))
        return shown if shown.isascii() else shown.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def masked(self, path: str) -> str:
        """With each secret as its `${NAME}`, which tells files apart as well."""
        for value, reference in self._secrets.items():
            path = path.replace(value, reference)
        return path

    def open(self, path: str) -> IO[bytes]:
        """A seekable stream."""
        stream: IO[bytes] = _ask(self._files.open, path)
        return stream

    def written_at(self, path: str) -> float:
        """In seconds since 1970."""
        return float(_ask(self._files.info, path)["mtime"])

    def has_file(self, path: str) -> bool:
        return not isinstance(self._stamp(path), ABSENT)

    def names_in(self, folder: str) -> list[str]:
        return list(self._entries(folder, ()))

    def stamps(self) -> dict[str, str | OSError | None]:
        """By path, text that changes whenever the file's bytes do, or None if that cannot be promised yet."""
        paths = dict.fromkeys(path for paths in self.paths.values() for path in paths)
        if self._files.local_file:
            return {path: self._stamp(path) for path in paths}
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return dict(zip(paths, pool.map(self._stamp, paths), strict=True))

    def broken_links(self) -> tuple[str, ...]:
        """The locations of the links to nothing on the way to what was looked for."""
        paths = {path.rstrip("/") for path in self._unreached if self._files.local_file}
        links: set[str] = set()
        while paths:
            there = set(filter(os.path.lexists, paths))
            links.update(path for path in there if not os.path.exists(path))
            paths = {os.path.dirname(path) for path in paths - there} - {""}
        return tuple(sorted(map(self.location, links)))

    def absent_folder(self) -> str:
        """The location of the folder that all periods share, if there is none. S3 has no empty folders."""
        fixed = takewhile(lambda level: level.is_fixed, self._levels[:-1])
        folder = self._root + "".join(f"{level.text}/" for level in fixed)
        return self.location(folder.rstrip("/")) if self._files.local_file and not os.path.isdir(folder) else ""

    def _stamp(self, path: str) -> str | OSError | None:
        try:
            return _ask(self._files.ukey, path)
        except OSError as error:
            self._unreached.add(path)
            return error

    def _resolve(self, folder: str) -> str:
        return os.path.join(os.path.realpath(folder), "") if self._files.local_file else folder

    def _walk(self, folder: str, depth: int, periods: Sequence[PartitionKey]) -> None:
        level, is_last = self._levels[depth], depth == len(self._levels) - 1
        if level.is_deep:
            for each in self._folders_from(folder, periods):
                self._walk(each, depth + 1, periods)
            return
        for name, its_periods in self._names(folder, depth, periods, is_last):
            if is_last:
                for period in its_periods:
                    self.paths.setdefault(period, []).append(folder + name)
            else:
                self._walk(f"{folder}{name}/", depth + 1, its_periods)

    def _folders_from(self, top: str, periods: Sequence[PartitionKey]) -> Iterator[str]:
        """Each once, and under its own name if it has one: `latest` may be a link to a folder beside it."""
        start = self._resolve(top)
        waiting, seen = deque([(top, start)]), set[str]()
        while waiting:
            folder, real = waiting.popleft()
            if real in seen:
                continue
            seen.add(real)
            yield folder
            for name, entry in sorted(self._entries(folder, periods).items()):
                if entry["type"] == "directory" and not name.startswith((".", UNCOMMITTED)):
                    path = f"{folder}{name}/"
                    if not entry["islink"]:
                        waiting.appendleft((path, f"{real}{name}/"))
                        continue
                    # A link to a folder above is a loop, and would take in whatever lies beside the source.
                    target = self._resolve(path)
                    if not (start.startswith(target) or real.startswith(target)):
                        waiting.append((path, target))

    def _names(
        self, folder: str, depth: int, periods: Sequence[PartitionKey], is_last: bool
    ) -> Sequence[tuple[str, Sequence[PartitionKey]]]:
        level = self._levels[depth]
        if level.is_fixed:
            return [(level.text, periods)]
        # Below a wildcard there may be many folders, and trying every period in each would be quadratic.
        if not self._lists and not any(each.is_wild for each in self._levels[: depth + 1]):
            by_name: dict[str, list[PartitionKey]] = {}
            for name, period in zip(level.render(periods, self._zone), periods, strict=True):
                by_name.setdefault(name, []).append(period)
            return list(by_name.items())
        key = depth, id(periods)
        if key not in self._matchers:
            # Holding `periods` keeps its id from being reused.
            self._matchers[key] = Matcher(level, periods, self._zone), periods
        matcher, entries = self._matchers[key][0], self._entries(folder, periods)
        if not is_last:
            # A link to a folder that has gone is listed as a file.
            links = [name for name, entry in entries.items() if entry["type"] == "file" and entry.get("islink")]
            self._unreached.update(folder + name for name, _ in matcher.match(links))
        return matcher.match(name for name, entry in entries.items() if (entry["type"] == "file") == is_last)

    def _entries(self, folder: str, periods: Sequence[PartitionKey]) -> dict[str, Info]:
        try:
            return {entry["name"].rpartition("/")[2]: entry for entry in _ask(self._files.ls, folder)}
        except ABSENT:
            self._unreached.add(folder)
            return {}
        except OSError as error:
            self.faults |= dict.fromkeys(periods, (folder, error))
            return {}


def _ask(call: Callable[[str], T], path: str) -> T:
    """A file that cannot be read fails only its own partitions, on S3 as on disk."""
    try:
        return call(path)
    except PartitaError as error:
        raise OSError(errno.EIO if isinstance(error, TransientError) else errno.EACCES, error.cause) from None
