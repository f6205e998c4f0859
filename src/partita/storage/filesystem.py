"""The disk and S3 behind fsspec's interface. Sources, the store and the Parquet target all go through it.

Paths are absolute, or begin with `s3://`. Absence is `FileNotFoundError`. `sha256` is the one added method."""

import errno
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.network import proxy_for
from partita.storage.durable import make_folder, move_into_place, sha256_of

Info = dict[str, Any]
_SCHEME = "s3://"
_URL_START = re.compile(r"[\w+]+://|md:")  # The latter is MotherDuck's.
_READ_FOR_S3 = re.compile(r"AWS_.*|(?i:(https?|all|no)_proxy)")
_BLOCK_BYTES = 8 * 2**20
# A clock's tick can be this long, so a younger file could change again and keep its stamp.
_SETTLING_NANOSECONDS = 2 * 10**9
_TRANSIENT = (
    *("NETWORK_CONNECTION", "REQUEST_TIMEOUT", "SLOW_DOWN", "THROTTLING", "INTERNAL_FAILURE", "SERVICE_UNAVAILABLE"),
    *("HTTP status 5", "HTTP status 429"),
)
_S3_REMEDY = "Check that the bucket exists, and AWS_ENDPOINT_URL, AWS_REGION and the credentials."


def is_s3(location: str) -> bool:
    return location.startswith(_SCHEME)


def refuse_url(path: str, what: str, remedy: str = "Use a local or mounted folder, or s3://.") -> None:
    """Taken for a path on disk, `gs://lake` would become a folder named `gs:`."""
    if scheme := _URL_START.match(path):
        raise UsageError(f"{what} cannot begin with {scheme[0]}", remedy)


def filesystem_of(location: str) -> "Disk | S3":
    return S3() if is_s3(location) else _DISK


def stamp_of(facts: os.stat_result) -> str:
    return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


class Disk(LocalFileSystem):  # type: ignore[misc]
    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        """Unlike fsspec's, it takes a link to a folder for a folder, and makes no `stat` call for each file."""
        with os.scandir(path) as entries:
            return [_describe(entry) if detail else entry.path for entry in entries]

    def find(self, path: str, maxdepth: int, detail: bool = False) -> Any:
        paths = super().find(path, maxdepth)
        return {each: self.info(each) for each in paths} if detail else paths

    def ukey(self, path: str) -> str | None:
        """Text that changes whenever the file's bytes do, or None if that cannot be promised yet."""
        now = time.time_ns()
        facts = os.stat(path)
        if not stat.S_ISREG(facts.st_mode):
            raise OSError(errno.EINVAL, "it is a folder" if stat.S_ISDIR(facts.st_mode) else "it is not a plain file")
        return stamp_of(facts) if now - facts.st_ctime_ns >= _SETTLING_NANOSECONDS else None

    def sha256(self, path: str) -> str:
        return sha256_of(Path(path))

    def put_file(self, written: Path, path: str) -> None:
        """Readers see the old file or all of the new one, even after a power cut. `written` may be moved."""
        temporary = _temporary(path)
        make_folder(temporary.parent)
        temporary.unlink(missing_ok=True)
        try:
            shutil.move(written, temporary, shutil.copyfile)
            move_into_place(temporary, Path(path))
        finally:
            temporary.unlink(missing_ok=True)

    def rm_file(self, path: str) -> None:
        for each in (Path(path), _temporary(path)):
            each.unlink(missing_ok=True)


_DISK = Disk()


def _describe(entry: os.DirEntry[str]) -> Info:
    # Unlike `is_dir`, `isdir` takes a link that leads to itself for no folder.
    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
    return {"name": entry.path, "type": "directory" if is_folder else "file", "islink": entry.is_symlink()}


def _temporary(path: str) -> Path:
    """Hidden from dataset readers by its first character, and from `*.parquet` by its last."""
    return Path(path).with_name(f".{os.path.basename(path)}.tmp")


class S3(AbstractFileSystem):  # type: ignore[misc]
    """Over pyarrow's client, with credentials from AWS's usual chain. A failure is a `PartitaError`.

    fsspec's `ArrowFSWrapper` will not do: it takes an outage for absence, and gives no ETag. An instance serves one
    scan or load, because it remembers an outage: waiting out a timeout for each of a thousand days would take hours."""

    protocol = "s3"
    cachable = False
    local_file = False

    def __init__(self) -> None:
        super().__init__()
        self._outage: str | None = None
        self._buckets: dict[str, bool] = {}

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        if not (found := self._select(path, recursive=False)):
            self._require_bucket(path)
        return found if detail else [each["name"] for each in found]

    def find(self, path: str, maxdepth: int, detail: bool = False) -> Any:
        deepest = path.rstrip("/").count("/") + maxdepth
        files = (each for each in self._select(path, recursive=True) if each["type"] == "file")
        found = {each["name"]: each for each in files if each["name"].count("/") <= deepest}
        return found if detail else sorted(found)

    def exists(self, path: str) -> bool:
        with self._reaching(path) as (client, key):
            return bool(client.get_file_info(key).type.name != "NotFound")

    def isfile(self, path: str) -> bool:
        with self._reaching(path) as (client, key):
            return bool(client.get_file_info(key).is_file)

    def ukey(self, path: str) -> str:
        with self._reading(path) as file:
            return f"{file.metadata()['ETag'].decode()} {file.size()}"

    def sha256(self, path: str) -> str:
        digest = hashlib.sha256()
        with self._reading(path) as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
        return digest.hexdigest()

    def get_file(self, path: str, into: IO[bytes]) -> None:
        with self._reading(path) as file:
            shutil.copyfileobj(file, into, _BLOCK_BYTES)

    def _open(self, path: str, mode: str, **_: Any) -> IO[bytes]:
        """A local copy, so that a reader's seeks cost no requests."""
        assert mode == "rb"
        with ExitStack() as on_failure:
            copy = on_failure.enter_context(tempfile.TemporaryFile())
            self.get_file(_SCHEME + path, copy)
            copy.seek(0)
            on_failure.pop_all()
        return copy

    def put_file(self, written: Path, path: str) -> None:
        """Readers see the old object or all of the new one."""
        import pyarrow

        # One write of the mapped file: closing commits what was written, even after an error between two writes.
        with pyarrow.memory_map(str(written)) as mapped:
            content = mapped.read_buffer()
            with self._reaching(path) as (client, key), client.open_output_stream(key, compression=None) as stream:
                stream.write(content)

    def rm_file(self, path: str) -> None:
        with suppress(FileNotFoundError), self._reaching(path) as (client, key):
            client.delete_file(key)

    def _select(self, path: str, recursive: bool) -> list[Info]:
        from pyarrow.fs import FileSelector

        with self._reaching(path) as (client, key):
            found = client.get_file_info(FileSelector(key, allow_not_found=True, recursive=recursive))
        return [
            {"name": _SCHEME + each.path, "type": "file" if each.is_file else "directory", "islink": False}
            | ({"size": each.size, "mtime": each.mtime_ns / 1e9, "mtime_ns": each.mtime_ns} if each.is_file else {})
            for each in found
        ]

    @contextmanager
    def _reading(self, path: str) -> Iterator[Any]:
        try:
            with self._reaching(path) as (client, key), client.open_input_file(key) as file:
                yield file
        except FileNotFoundError:
            self._require_bucket(path)
            raise

    def _require_bucket(self, path: str) -> None:
        """A missing bucket looks like one with no such object."""
        bucket = s3_key(path).partition("/")[0]
        if bucket not in self._buckets:
            try:
                self._buckets[bucket] = self.exists(_SCHEME + bucket)
            except TransientError:
                raise
            except PartitaError:  # Credentials for some objects may not allow the question.
                self._buckets[bucket] = True
        if not self._buckets[bucket]:
            raise PartitaError(f"there is no bucket {bucket}", _S3_REMEDY, path) from None

    @contextmanager
    def _reaching(self, path: str) -> Iterator[tuple[Any, str]]:
        if self._outage:
            raise TransientError(self._outage, _S3_REMEDY, path)
        variables = tuple(item for item in sorted(os.environ.items()) if _READ_FOR_S3.fullmatch(item[0]))
        key = s3_key(path)
        try:
            yield _client(os.getpid(), variables), key
        except (OSError, ValueError) as error:
            # A missing object, or a failure of the local disk.
            if isinstance(error, OSError) and error.errno:
                raise
            if any(sign in str(error) for sign in _TRANSIENT):
                self._outage = str(error)
                raise TransientError(str(error), _S3_REMEDY, path) from None
            raise PartitaError(str(error), _S3_REMEDY, path) from None


def s3_key(url: str) -> str:
    """`BUCKET/KEY`, as pyarrow takes it."""
    key = url.removeprefix(_SCHEME).rstrip("/")
    if not all(key.split("/")):
        raise UsageError(f"{url} is not an S3 location", "Write s3://BUCKET/PREFIX.")
    return key


@lru_cache(maxsize=4)
def _client(pid: int, variables: tuple[tuple[str, str], ...]) -> Any:
    """One for each process and environment. `from_uri` would ask Amazon for the region, whatever the endpoint."""
    from pyarrow import fs

    aws = dict(variables)
    region = aws.get("AWS_REGION") or aws.get("AWS_DEFAULT_REGION") or None
    endpoint = aws.get("AWS_ENDPOINT_URL_S3") or aws.get("AWS_ENDPOINT_URL") or None
    return fs.S3FileSystem(
        region=region,
        endpoint_override=endpoint,
        proxy_options=proxy_for(endpoint or f"s3.{region or 'us-east-1'}.amazonaws.com"),
        connect_timeout=10,
        request_timeout=60,
        # A small object then takes one request, not the three of a multipart upload.
        allow_delayed_open=True,
        background_writes=False,
    )
