"""Files under keys that hold their SHA-256, so that a key never changes its bytes."""

import os
import re
import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.partition import Partition, public_name
from partita.storage.durable import flush, make_folder, move_into_place, sha256_of
from partita.storage.filesystem import Disk, Info, filesystem_of, is_s3, refuse_url, s3_key, stamp_of

AREAS = ("raw", "builds")
_BLOCK_BYTES = 2**20
_HASHING_THREADS = 4
_DOWNLOADS_AT_ONCE = 8
_MOST_WAITING = 8
_KEY = re.compile(r"(?:raw/[0-9a-f]{2}/|builds/[^/]+/[^/]+-)[0-9a-f]{64}(?:\.parquet)?")
_SCRATCH = re.compile(r"tmp[a-z0-9_]{8}|spill-[0-9a-f]{32}")
_RESTORE = "Restore it from a backup, or find what is affected with `partita verify`."

Put = Callable[[Path, str], None]
_proven: dict[str, str] = {}
"""By path, the stamp that a file had when this process wrote it or found it intact."""


class DamagedError(PartitaError):
    """A file of the store is gone, or is not what was written."""


def raw_key(sha256: str) -> str:
    return f"raw/{sha256[:2]}/{sha256}"


def build_key(partition: Partition, sha256: str, suffix: str = "parquet") -> str:
    return f"builds/{public_name(partition.table)}/{partition.period or 'whole'}-{sha256}.{suffix}"


def sha256_in(key: str) -> str:
    return key.removesuffix(".parquet")[-64:]


def explain_damage(key: str) -> DamagedError:
    remedy = "`partita verify` lists what is affected, and how to repair it."
    return DamagedError(f"{key} in the store is gone or has been altered", remedy)


def open_store(location: str, state_folder: Path) -> "Store":
    """A folder, or `s3://BUCKET/PREFIX` with its local cache under `state_folder`. Touches neither."""
    if not is_s3(location):
        refuse_url(location, "the store's location")
        return Store(Path(location).absolute())
    s3_key(location)
    return Store(state_folder.absolute() / "cache" / digest_of([location])[:16], location)


@dataclass(frozen=True)
class Store:
    """Holds no connection, so it pickles."""

    folder: Path
    url: str | None = None
    """If the store is on S3. `folder` then holds copies for DuckDB, any of which may be deleted between runs."""

    @property
    def location(self) -> str:
        return self.url or str(self.folder)

    @property
    def is_remote(self) -> bool:
        return self.url is not None

    @property
    def scratch_folder(self) -> Path:
        return self.folder / "scratch"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder from which `put` is a rename."""
        self.scratch_folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch_folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def clear_scratch(self) -> None:
        """Remove the folders that sessions left there, and nothing of anyone else's."""
        for folder in self.scratch_folder.glob("*"):
            if _SCRATCH.fullmatch(folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    def put(self, written: Path, key: str) -> None:
        """Move a file in from a scratch folder. It is on disk when this returns."""
        with self.putting() as batch:
            batch.put(written, key)

    @contextmanager
    def putting(self) -> Iterator["PutBatch"]:
        """For many files. All are on disk when the block ends."""
        batch = PutBatch(self)
        try:
            yield batch
        finally:
            for folder in batch.folders:
                flush(folder)

    def is_intact(self, *keys: str) -> bool:
        """Whether each file that `local` gives has the SHA-256 in its key. A process hashes an unchanged file once."""
        try:
            self.require_intact(keys)
        except DamagedError:
            return False
        return True

    def intact(self, keys: Collection[str]) -> list[str]:
        unknown = [key for key in keys if self._copy(key) not in _proven]
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:
            found = dict(zip(unknown, pool.map(self.is_intact, unknown), strict=True))
        return [key for key in keys if (found[key] if key in found else self.is_intact(key))]

    def stamp(self, key: str) -> str | None:
        """Text that changes whenever the file that `local` gives is written to, if that can be promised."""
        with suppress(OSError):
            return Disk().ukey(self._copy(key))
        return None

    def require_intact(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self._has_intact_copy(key):
                continue
            if not self.url:
                raise explain_damage(key)
            self._download(key)

    def local(self, key: str) -> str:
        """A path that DuckDB can read. A string, as readers ask for thousands."""
        if self.url and not self.is_local([key]):
            self._download(key)
        return self._copy(key)

    def locals(self, keys: Iterable[str]) -> list[str]:
        keys = list(keys)
        if self.url:
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(pool.map(self.local, set(keys)))
        return [self._copy(key) for key in keys]

    def is_local(self, keys: Iterable[str]) -> bool:
        """Whether the paths that `local` gave for these keys are still good without asking it again."""
        return not self.url or all(os.path.exists(self._copy(key)) for key in keys)

    def trim_cache(self, keep: Collection[str]) -> int:
        """Remove the local copies of all other keys, and return the bytes freed. A local store has no copies."""
        cache = Store(self.folder)
        copies = {key: size for key, size in cache.sizes() if key not in keep} if self.url else {}
        for key in copies:
            cache.delete(key)
        return sum(copies.values())

    def exists(self, key: str) -> bool:
        return bool(filesystem_of(self.location).isfile(self._stored(key)))

    def sha256(self, key: str) -> str | None:
        """The hash of the stored bytes, read anew; None if they are gone."""
        try:
            return filesystem_of(self.location).sha256(self._stored(key))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Every key, with its size in bytes."""
        return ((key, info["size"]) for key, info in self._files())

    def written_at(self) -> Iterator[tuple[str, float]]:
        """Every key, with when it was last written, in epoch seconds."""
        return ((key, info["mtime"]) for key, info in self._files())

    def read_mark(self, name: str) -> str:
        """A short text that, unlike a key, can be replaced. Empty if there is none."""
        try:
            content: bytes = filesystem_of(self.location).cat_file(self._stored(f"marks/{name}"))
        except (FileNotFoundError, NotADirectoryError):
            return ""
        return content.decode(errors="replace")

    def write_mark(self, name: str, text: str) -> None:
        with self.scratch() as scratch:
            (scratch / name).write_text(text)
            self.put(scratch / name, f"marks/{name}")

    def delete(self, key: str) -> None:
        if self.url:
            filesystem_of(self.url).rm_file(self._stored(key))
        (self.folder / key).unlink(missing_ok=True)

    def keep_written(self, written: Path) -> tuple[str, int]:
        """Move a scratch file into raw, and return its SHA-256 and size."""
        sha256, size = sha256_of(written), written.stat().st_size
        self.put(written, raw_key(sha256))
        return sha256, size

    def raw(self, sha256: str) -> Path:
        self.require_intact([raw_key(sha256)])
        return Path(self.local(raw_key(sha256)))

    def _stored(self, key: str) -> str:
        return f"{self.location.rstrip('/')}/{key}"

    def _copy(self, key: str) -> str:
        return f"{self.folder}/{key}"

    def _has_intact_copy(self, key: str) -> bool:
        path = self._copy(key)
        with suppress(FileNotFoundError):
            stamp = stamp_of(os.stat(path))
            if _proven.get(path) == stamp or sha256_of(Path(path)) in key:
                _proven[path] = stamp
                return True
        return False

    def _files(self) -> Iterator[tuple[str, Info]]:
        for area in AREAS:
            for path, info in filesystem_of(self.location).find(self._stored(area), maxdepth=2, detail=True).items():
                key = path.removeprefix(self._stored(""))
                # The folder or prefix may hold other people's files, which `gc` must not take for orphans.
                if _KEY.fullmatch(key):
                    yield key, info

    def _download(self, key: str) -> None:
        with self.scratch() as scratch:
            try:
                with (scratch / "download").open("wb") as file:
                    filesystem_of(self.location).get_file(self._stored(key), file)
            except FileNotFoundError:
                raise DamagedError(f"{key} is gone from the store", _RESTORE, self.location) from None
            if (sha256 := sha256_of(scratch / "download")) not in key:
                raise DamagedError(f"{key} is damaged: its SHA-256 is {sha256}", _RESTORE, self.location)
            move_into_place(scratch / "download", self.folder / key)
            _prove(self._copy(key))


class PutBatch:
    """Flushes each folder once, where `Store.put` would for each file. Threads may share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.folders: set[Path] = set()

    def put(self, written: Path, key: str) -> None:
        store, destination = self._store, self._store.folder / key
        if store.url:
            filesystem_of(store.url).put_file(written, f"{store.url.rstrip('/')}/{key}")
        if destination.parent not in self.folders:
            make_folder(destination.parent.parent)
            destination.parent.mkdir(exist_ok=True)
        flush(written)
        os.replace(written, destination)
        self._note(destination)
        _prove(f"{store.folder}/{key}")

    def has(self, key: str) -> bool:
        """Whether it is intact. Another batch may have put it just now, so this one flushes its name too."""
        if is_intact := self._store.is_intact(key):
            self._note(self._store.folder / key)
        return is_intact

    def keep_raw(self, stream: IO[bytes], scratch: Path, known: Mapping[str, str] | None = None) -> tuple[str, int]:
        """Copy a stream into raw, and return the SHA-256 and size of the very bytes kept.

        `known` gives, by 128-bit XXH3, the SHA-256 of bytes read before. That spares the far slower hash."""
        copy, checksum = scratch / uuid.uuid4().hex, xxh3_128()
        with copy.open("wb") as file:
            while block := stream.read(_BLOCK_BYTES):
                checksum.update(block)
                file.write(block)
            size = file.tell()
        sha256 = (known or {}).get(checksum.hexdigest()) or sha256_of(copy)
        self.put(copy, raw_key(sha256))
        return sha256, size

    def _note(self, file: Path) -> None:
        self.folders |= {file.parent, file.parent.parent}


def _prove(path: str) -> None:
    _proven[path] = stamp_of(os.stat(path))


@contextmanager
def putting_meanwhile(store: Store) -> Iterator[Put]:
    """`Store.put` that waits for the disk while the caller makes its next file. All are on disk when the block ends."""
    waiting: deque[Future[None]] = deque()

    def put(written: Path, key: str) -> None:
        if len(waiting) == _MOST_WAITING:
            waiting.popleft().result()
        waiting.append(pool.submit(batch.put, written, key))

    with store.putting() as batch, ThreadPoolExecutor(1) as pool:
        yield put
        for each in waiting:
            each.result()
