"""What an earlier scan of one source learned. Losing it costs only time."""

from pathlib import Path
from typing import Any

from partita.storage.cache_file import load_cached, save_cached

_LAYOUT = "6"


class ScanCache:
    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        self.files: dict[str, Any]
        """By path: the stamp, SHA-256, size and XXH3."""
        self.tallies: dict[str, Any]
        """By a digest of a file's hash and the settings that it was read with: what it holds for each period,
        and what its pages say of further ones."""
        self.files, self.tallies = (file and load_cached(file, _LAYOUT)) or ({}, {})
        self.changed = False

    def save(self) -> None:
        if self._file and self.changed:
            save_cached(self._file, _LAYOUT, [self.files, self.tallies])
