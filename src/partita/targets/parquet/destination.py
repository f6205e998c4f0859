"""The folder that a Parquet target writes to, on disk or S3. Keys are paths relative to it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from partita.pipeline.environment import expand
from partita.storage.filesystem import filesystem_of, is_s3, s3_key, stamp_of
from partita.targets.contents import local_path
from partita.targets.ownership import is_shared

DATA, MANIFEST = "data.parquet", "_manifest.json"
_PERIOD_FOLDER = re.compile(r"partition_*=[^/]*")
_KEY = re.compile(rf"[^/]+/(?:{_PERIOD_FOLDER.pattern}/)?(?:{re.escape(DATA)}|{re.escape(MANIFEST)})")


class Destination:
    def __init__(self, path: str, pipeline_folder: Path) -> None:
        location = expand(path)
        self._is_remote = is_s3(location)
        self.root = f"s3://{s3_key(location)}" if self._is_remote else str(local_path(path, pipeline_folder))
        self.files = filesystem_of(self.root)
        self.is_shared = self._is_remote or is_shared(Path(self.root), pipeline_folder)

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def tables(self) -> list[str]:
        """The folders at the root. One that is closed to us, such as lost+found, is not ours."""
        entries = self.files.ls(self.root) if self._is_remote or os.path.exists(self.root) else []
        folders = [entry["name"] for entry in entries if entry["type"] == "directory"]
        return [os.path.basename(each) for each in folders if self._is_remote or os.access(each, os.R_OK | os.X_OK)]

    def stamps(self, table: str) -> dict[str, str]:
        """For each data file and manifest of a table, a text that changes when the file does."""
        stamps = {}
        if self._is_remote:
            # One listing, not a request for each file.
            for path, info in self.files.find(self.path(table), maxdepth=2, detail=True).items():
                if _KEY.fullmatch(key := path.removeprefix(self.path(""))):
                    stamps[key] = f"{info['size']} {info['mtime_ns']}"
        elif os.path.isdir(self.path(table)):
            periods = [f"{table}/{name}" for name in os.listdir(self.path(table)) if _PERIOD_FOLDER.fullmatch(name)]
            for key in (f"{folder}/{name}" for folder in (table, *periods) for name in (DATA, MANIFEST)):
                with suppress(FileNotFoundError, NotADirectoryError):
                    stamps[key] = stamp_of(os.stat(self.path(key)))
        return stamps

    def delete(self, key: str) -> None:
        self.files.rm_file(self.path(key))
        # Only an empty folder goes.
        with suppress(OSError):
            for folder in Path(key).parents[:-1]:
                self.files.rmdir(self.path(str(folder)))
