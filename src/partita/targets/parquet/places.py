"""Where the files lie: a local folder or S3. Keys are paths relative to the target's root."""

import io
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from partita.pipeline.environment import expand
from partita.storage.bucket import Bucket, is_s3
from partita.storage.durable import make_folder, move_into_place, sha256_of
from partita.targets.contents import local_path
from partita.targets.ownership import is_shared

DATA, MANIFEST = "data.parquet", "_manifest.json"
DAY_FOLDER = re.compile(r"partition_*=.*")


class Place(Protocol):
    def is_shared(self, pipeline_folder: Path) -> bool: ...

    def tables(self) -> list[str]:
        """The folders at the root."""

    def stamps(self, table: str) -> dict[str, str]:
        """For each data file and manifest of a table, a text that changes when the file does."""

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError."""

    def sha256(self, key: str) -> str: ...

    def put(self, written: Path, key: str) -> None:
        """Readers see the old file or all of the new one. The scratch file may be gone afterwards."""

    def delete(self, key: str) -> None: ...


def open_place(path: str, folder: Path) -> Place:
    location = expand(path)
    return S3Place(Bucket(location)) if is_s3(location) else LocalPlace(local_path(path, folder))


class LocalPlace:
    def __init__(self, root: Path) -> None:
        self.root = root

    def is_shared(self, pipeline_folder: Path) -> bool:
        return is_shared(self.root, pipeline_folder)

    def tables(self) -> list[str]:
        # A folder that is closed to us, such as lost+found, is not ours.
        folders = self.root.iterdir() if self.root.exists() else ()
        return [path.name for path in folders if path.is_dir() and os.access(path, os.R_OK | os.X_OK)]

    def stamps(self, table: str) -> dict[str, str]:
        if not (self.root / table).is_dir():
            return {}
        days = [f"{table}/{name}" for name in os.listdir(self.root / table) if DAY_FOLDER.fullmatch(name)]
        stamps, root = {}, str(self.root)
        for key in (f"{folder}/{name}" for folder in (table, *days) for name in (DATA, MANIFEST)):
            with suppress(FileNotFoundError, NotADirectoryError):
                stat = os.stat(f"{root}/{key}")
                stamps[key] = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        return stamps

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def sha256(self, key: str) -> str:
        return sha256_of(self.root / key)

    def put(self, written: Path, key: str) -> None:
        aside = self._aside(key)
        make_folder(aside.parent)
        aside.unlink(missing_ok=True)
        try:
            shutil.move(written, aside, shutil.copyfile)
            move_into_place(aside, self.root / key)
        finally:
            aside.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        for path in (self.root / key, self._aside(key)):
            path.unlink(missing_ok=True)
        # Only an empty folder goes.
        with suppress(OSError):
            for folder in Path(key).parents[:-1]:
                (self.root / folder).rmdir()

    def _aside(self, key: str) -> Path:
        """Hidden from dataset readers by its first character, and from `*.parquet` by its last."""
        path = self.root / key
        return path.with_name(f".{path.name}.tmp")


class S3Place:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket

    def is_shared(self, pipeline_folder: Path) -> bool:
        return True

    def tables(self) -> list[str]:
        return [name for name, is_folder in self.bucket.entries("").items() if is_folder]

    def stamps(self, table: str) -> dict[str, str]:
        stamps = {}
        for key, size, modified_ns in self.bucket.objects(table):
            _, *between, name = key.split("/")
            if name in (DATA, MANIFEST) and len(between) <= 1 and all(map(DAY_FOLDER.fullmatch, between)):
                stamps[key] = f"{size} {modified_ns}"
        return stamps

    def read(self, key: str) -> bytes:
        content = io.BytesIO()
        self.bucket.read(key, content)
        return content.getvalue()

    def sha256(self, key: str) -> str:
        return self.bucket.read(key)

    def put(self, written: Path, key: str) -> None:
        self.bucket.upload(written, key)

    def delete(self, key: str) -> None:
        self.bucket.delete(key)
