"""A store on S3. DuckDB reads local copies, which cannot go stale, as a key never changes its bytes."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from partita.core.digest import digest_of
from partita.storage.bucket import Bucket, Listed
from partita.storage.durable import move_into_place
from partita.storage.store import AREAS, DamagedError, Store

_KEY = re.compile(r"(?:raw/[0-9a-f]{2}/|builds/[^/]+/[^/]+-)(?P<sha256>[0-9a-f]{64})(?:\.parquet)?")
_DOWNLOADS_AT_ONCE = 8
_REMEDY = "Restore it from a backup, or find what is affected with `partita verify`."


@dataclass(frozen=True)
class S3Store(Store):
    """`folder` is the cache. Any file in it may be deleted between runs."""

    bucket: Bucket

    @property
    def location(self) -> str:
        return self.bucket.url

    @property
    def is_remote(self) -> bool:
        return True

    def put(self, written: Path, key: str) -> None:
        self.bucket.upload(written, key)
        super().put(written, key)

    def local(self, key: str) -> str:
        path = super().local(key)
        if not os.path.exists(path):
            self._download(key)
        return path

    def locals(self, keys: Iterable[str]) -> list[str]:
        keys = list(keys)
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            list(threads.map(self._download, {key for key in keys if not self.is_local([key])}))
        return super().locals(keys)

    def _download(self, key: str) -> None:
        with self.scratch() as scratch:
            try:
                with (scratch / "download").open("wb") as file:
                    sha256 = self.bucket.read(key, file)
            except FileNotFoundError:
                raise DamagedError(f"{key} is gone from the store", _REMEDY, self.bucket.url) from None
            if sha256 not in key:
                raise DamagedError(f"{key} is damaged: its SHA-256 is {sha256}", _REMEDY, self.bucket.url)
            move_into_place(scratch / "download", self.folder / key)

    def is_intact(self, key: str) -> bool:
        if super().is_intact(key):
            return True
        try:
            self._download(key)
        except DamagedError:
            return False
        return True

    def is_local(self, keys: Iterable[str]) -> bool:
        return all(os.path.exists(Store.local(self, key)) for key in keys)

    def exists(self, key: str) -> bool:
        return self.bucket.exists(key)

    def sha256(self, key: str) -> str | None:
        try:
            return self.bucket.read(key)
        except FileNotFoundError:
            return None

    def sizes(self) -> Iterator[tuple[str, int]]:
        return ((each.key, each.size) for each in self._objects())

    def written_at(self) -> Iterator[tuple[str, float]]:
        return ((each.key, each.modified_ns / 1e9) for each in self._objects())

    def _objects(self) -> Iterator[Listed]:
        # A prefix may hold other people's objects, which `gc` must not take for orphans.
        return (each for area in AREAS for each in self.bucket.objects(area) if _KEY.fullmatch(each.key))

    def read_mark(self, name: str) -> str:
        content = io.BytesIO()
        with suppress(FileNotFoundError):
            self.bucket.read(f"marks/{name}", content)
        return content.getvalue().decode(errors="replace")

    def delete(self, key: str) -> None:
        self.bucket.delete(key)
        super().delete(key)

    def trim_cache(self, keep: Collection[str]) -> int:
        copies = {key: size for key, size in super().sizes() if key not in keep}
        for key in copies:
            super().delete(key)
        return sum(copies.values())


def cache_folder(state_folder: Path, bucket: Bucket) -> Path:
    return state_folder / "cache" / digest_of([bucket.url])[:16]
