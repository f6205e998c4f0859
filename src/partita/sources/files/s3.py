"""Source files under `s3://`."""

import errno
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import IO

from partita.core.errors import PartitaError, TransientError
from partita.sources.files.places import Entry
from partita.storage.bucket import SCHEME, Bucket

_REQUESTS_AT_ONCE = 16


class S3Place:
    """Serves one look at a source."""

    def __init__(self) -> None:
        self._stamps: dict[str, str | OSError] = {}
        self._outage: str | None = None
        self._is_missing = cache(Bucket.is_missing)

    @contextmanager
    def _reaching(self, path: str) -> Iterator[tuple[Bucket, str]]:
        # Waiting out a timeout for each of a thousand days would take hours.
        if self._outage:
            raise OSError(errno.EIO, self._outage)
        bucket, _, key = path.removeprefix(SCHEME).partition("/")
        try:
            yield Bucket(SCHEME + bucket), key
        except TransientError as error:
            self._outage = error.cause
            raise OSError(errno.EIO, error.cause) from None
        except PartitaError as error:
            raise OSError(errno.EACCES, error.cause) from None

    def entries(self, folder: str) -> list[Entry]:
        with self._reaching(folder) as (bucket, key):
            if not (found := bucket.entries(key)):
                self._check_exists(bucket)
            return [Entry(name, is_folder, False) for name, is_folder in found.items()]

    def _check_exists(self, bucket: Bucket) -> None:
        """A missing bucket looks like one with no such object."""
        if self._is_missing(bucket):
            raise PartitaError(f"there is no bucket {bucket.url.removeprefix(SCHEME)}")

    def resolve(self, folder: str) -> str:
        return folder

    def expect(self, paths: Iterable[str]) -> None:
        wanted = list(dict.fromkeys(paths))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            self._stamps = dict(zip(wanted, pool.map(self._ask, wanted), strict=True))

    def _ask(self, path: str) -> str | OSError:
        try:
            with self._reaching(path) as (bucket, key):
                try:
                    return "{} {}".format(*bucket.tag(key))
                except FileNotFoundError:
                    self._check_exists(bucket)
                    raise
        except OSError as error:
            return error

    def stamp(self, path: str) -> str | None:
        stamp = self._stamps.get(path) or self._ask(path)
        if isinstance(stamp, OSError):
            raise stamp
        return stamp

    def open(self, path: str) -> IO[bytes]:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with self._reaching(path) as (bucket, key):
                bucket.read(key, copy)
        except BaseException:
            copy.close()
            raise
        copy.seek(0)
        return copy
