"""What an earlier scan of one source learned. Losing it costs only time."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from partita.core.digest import digest_of

_LAYOUT = "3"


class ScanCache:
    def __init__(self, file: Path | None = None) -> None:
        self._file = file
        saved = _load(file) if file else ""
        self.files: dict[str, Any]
        """By path: the stamp, SHA-256, size and XXH3."""
        self.tallies: dict[str, Any]
        """By a digest of a file's hash and the settings that it was read with: what it holds for each period."""
        self.files, self.tallies = json.loads(saved or "[{}, {}]")
        self.changed = False

    def save(self) -> None:
        if self._file is None or not self.changed:
            return
        text = json.dumps([self.files, self.tallies], separators=(",", ":"))
        temporary = self._file.with_name(f".{uuid.uuid4().hex}")
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_text(f"{digest_of([_LAYOUT, text])}\n{text}")
            os.replace(temporary, self._file)
        except OSError:
            with suppress(OSError):
                temporary.unlink()


def _load(file: Path) -> str:
    """The saved JSON, or nothing if it is absent, damaged or of another layout."""
    try:
        seal, _, text = file.read_text().partition("\n")
    except (OSError, ValueError):
        return ""
    return text if seal == digest_of([_LAYOUT, text]) else ""
