"""Objects under `s3://BUCKET/PREFIX`, through pyarrow. Credentials come from AWS's usual chain."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from partita.core.errors import PartitaError, TransientError, UsageError

SCHEME = "s3://"
_BLOCK_BYTES = 8 * 2**20
_PASSING = (
    *("NETWORK_CONNECTION", "REQUEST_TIMEOUT", "SLOW_DOWN", "THROTTLING", "INTERNAL_FAILURE", "SERVICE_UNAVAILABLE"),
    *("HTTP status 5", "HTTP status 429"),
)


class Listed(NamedTuple):
    key: str
    size: int
    modified_ns: int


def is_s3(location: str) -> bool:
    return location.startswith(SCHEME)


@lru_cache(maxsize=4)
def _client(pid: int, variables: tuple[tuple[str, str], ...]) -> Any:
    """One for each process and environment. `from_uri` would ask Amazon for the region, whatever the endpoint."""
    from pyarrow import fs

    aws = dict(variables)
    return fs.S3FileSystem(
        region=aws.get("AWS_REGION") or aws.get("AWS_DEFAULT_REGION") or None,
        endpoint_override=aws.get("AWS_ENDPOINT_URL_S3") or aws.get("AWS_ENDPOINT_URL") or None,
        connect_timeout=10,
        request_timeout=60,
        # A small object then takes one request, not the three of a multipart upload.
        allow_delayed_open=True,
        background_writes=False,
    )


@dataclass(frozen=True)
class Bucket:
    """Holds no connection, so it pickles. Keys are relative to `url`."""

    url: str

    def __post_init__(self) -> None:
        if not all(self._path("").split("/")):
            raise UsageError(f"{self.url} is not an S3 location", "Write s3://BUCKET/PREFIX.")

    def _path(self, key: str) -> str:
        return f"{self.url.removeprefix(SCHEME).rstrip('/')}/{key}".rstrip("/")

    @contextmanager
    def _reaching(self, key: str) -> Iterator[Any]:
        """A missing object stays a FileNotFoundError, and a fault of the local disk its own OSError."""
        variables = tuple(item for item in sorted(os.environ.items()) if item[0].startswith("AWS_"))
        try:
            yield _client(os.getpid(), variables)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            cause = str(error)
            kind = TransientError if any(sign in cause for sign in _PASSING) else PartitaError
            remedy = "Check that the bucket exists, and AWS_ENDPOINT_URL, AWS_REGION and the credentials."
            raise kind(cause, remedy, SCHEME + self._path(key)) from None

    def _select(self, folder: str, recursive: bool) -> list[tuple[str, Any]]:
        from pyarrow import fs

        with self._reaching(folder) as s3:
            found = s3.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive))
        return [(info.path.removeprefix(f"{self._path('')}/"), info) for info in found]

    def objects(self, folder: str) -> list[Listed]:
        return [Listed(key, info.size, info.mtime_ns) for key, info in self._select(folder, True) if info.is_file]

    def entries(self, folder: str) -> dict[str, bool]:
        """The names directly in a folder, and whether each is a folder."""
        return {info.base_name: not info.is_file for _, info in self._select(folder, recursive=False)}

    def is_missing(self) -> bool:
        """Whether there is surely nothing at `url`. Credentials for some objects may not allow the question."""
        from pyarrow import fs

        try:
            with self._reaching("") as s3:
                return bool(s3.get_file_info(self._path("")).type == fs.FileType.NotFound)
        except TransientError:
            raise
        except PartitaError:
            return False

    def exists(self, key: str) -> bool:
        with self._reaching(key) as s3:
            return bool(s3.get_file_info(self._path(key)).is_file)

    def tag(self, key: str) -> tuple[str, int]:
        """The ETag and size, which a listing through pyarrow does not give."""
        with self._reaching(key) as s3, s3.open_input_file(self._path(key)) as file:
            return file.metadata()["ETag"].decode(), file.size()

    def read(self, key: str, into: IO[bytes] | None = None) -> str:
        """Read an object through, and return its SHA-256."""
        digest = hashlib.sha256()
        with self._reaching(key) as s3, s3.open_input_file(self._path(key)) as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
                if into:
                    into.write(block)
        return digest.hexdigest()

    def upload(self, source: Path, key: str) -> None:
        """Readers see the old object or all of the new one."""
        import pyarrow

        # One write of the mapped file: closing commits what was written, even after an error between two writes.
        with pyarrow.memory_map(str(source)) as mapped:
            content = mapped.read_buffer()
            with self._reaching(key) as s3, s3.open_output_stream(self._path(key), compression=None) as stream:
                stream.write(content)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._reaching(key) as s3:
            s3.delete_file(self._path(key))
