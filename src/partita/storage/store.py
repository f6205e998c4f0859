"""Files under keys that hold their SHA-256, so that a key never changes its bytes."""

import os
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from partita.core.errors import PartitaError
from partita.core.partition import Partition, public_name
from partita.storage.durable import move_into_place, sha256_of

AREAS = ("raw", "builds")
_BLOCK_BYTES = 2**20
_HASHING_THREADS = 4

Put = Callable[[Path, str], None]
_proven: dict[str, tuple[int, ...]] = {}
"""By path, the stamp that a file had when this process wrote it or found it intact."""


class DamagedError(PartitaError):
    """A file of the store is gone, or is not what was written."""


def raw_key(sha256: str) -> str:
    return f"raw/{sha256[:2]}/{sha256}"


def build_key(partition: Partition, sha256: str) -> str:
    return f"builds/{public_name(partition.table)}/{partition.period or 'whole'}-{sha256}.parquet"


def explain_damage(key: str) -> DamagedError:
    remedy = "`partita verify` lists what is affected, and how to repair it."
    return DamagedError(f"{key} in the store is gone or has been altered", remedy)


def _stamp(path: str) -> tuple[int, ...]:
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


@dataclass(frozen=True)
class Store:
    """A store in a local folder."""

    folder: Path

    @property
    def location(self) -> str:
        return str(self.folder)

    @property
    def is_remote(self) -> bool:
        return False

    @property
    def scratch_folder(self) -> Path:
        return self.folder / "scratch"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder from which `put` is a rename."""
        self.scratch_folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.scratch_folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def put(self, written: Path, key: str) -> None:
        """Move a file in from a scratch folder. It is on disk when this returns."""
        move_into_place(written, self.folder / key)
        path = f"{self.folder}/{key}"
        _proven[path] = _stamp(path)

    def is_intact(self, key: str) -> bool:
        """Whether the file that `local` gives has the SHA-256 in its key. A process hashes an unchanged file once."""
        path = f"{self.folder}/{key}"
        try:
            stamp = _stamp(path)
            if _proven.get(path) != stamp and sha256_of(Path(path)) not in key:
                return False
        except FileNotFoundError:
            return False
        _proven[path] = stamp
        return True

    def intact(self, keys: Collection[str]) -> list[str]:
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:
            return list(compress(keys, pool.map(self.is_intact, keys)))

    def require_intact(self, keys: Iterable[str]) -> None:
        for key in keys:
            if not self.is_intact(key):
                raise explain_damage(key)

    def local(self, key: str) -> str:
        """A path that DuckDB can read. A string, as readers ask for thousands."""
        return f"{self.folder}/{key}"

    def locals(self, keys: Iterable[str]) -> list[str]:
        return [self.local(key) for key in keys]

    def is_local(self, keys: Iterable[str]) -> bool:
        """Whether the paths that `local` gave for these keys are still good without asking it again."""
        return True

    def trim_cache(self, keep: Collection[str]) -> int:
        """Remove the local copies of all other keys, and return the bytes freed. A local store has no copies."""
        return 0

    def exists(self, key: str) -> bool:
        return (self.folder / key).is_file()

    def sha256(self, key: str) -> str | None:
        """The hash of the stored bytes, read anew; None if they are gone."""
        return sha256_of(self.folder / key) if self.exists(key) else None

    def sizes(self) -> Iterator[tuple[str, int]]:
        """Every key, with its size in bytes."""
        for area in AREAS:
            for path in (self.folder / area).glob("*/*"):
                yield path.relative_to(self.folder).as_posix(), path.stat().st_size

    def written_at(self) -> Iterator[tuple[str, float]]:
        """Every key, with when it was last written, in epoch seconds."""
        return ((key, (self.folder / key).stat().st_mtime) for key, _ in self.sizes())

    def read_mark(self, name: str) -> str:
        """A short text that, unlike a key, can be replaced. Empty if there is none."""
        path = self.folder / "marks" / name
        return path.read_text(errors="replace") if path.exists() else ""

    def write_mark(self, name: str, text: str) -> None:
        with self.scratch() as scratch:
            (scratch / name).write_text(text)
            self.put(scratch / name, f"marks/{name}")

    def delete(self, key: str) -> None:
        (self.folder / key).unlink(missing_ok=True)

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

    def keep_written(self, written: Path) -> tuple[str, int]:
        """Move a scratch file into raw, and return its SHA-256 and size."""
        sha256, size = sha256_of(written), written.stat().st_size
        self.put(written, raw_key(sha256))
        return sha256, size

    def raw(self, sha256: str) -> Path:
        self.require_intact([raw_key(sha256)])
        return Path(self.local(raw_key(sha256)))


@contextmanager
def putting_meanwhile(store: Store) -> Iterator[Put]:
    """`Store.put` that waits for the disk while the caller makes its next file. All are on disk when the block ends."""
    last: Future[None] | None = None

    def put(written: Path, key: str) -> None:
        nonlocal last
        if last:
            last.result()
        last = pool.submit(store.put, written, key)

    with ThreadPoolExecutor(1) as pool:
        yield put
        if last:
            last.result()
