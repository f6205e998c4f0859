"""JSON files that only save time. One that is absent, damaged or of another layout is as good as empty."""

import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest


def load_cached(file: Path, layout: str) -> Any:
    """None unless it was saved under this very `layout`."""
    try:
        seal, _, content = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(content) if seal == _seal(layout, content) else None


def save_cached(file: Path, layout: str, value: object) -> None:
    content = json.dumps(value, separators=(",", ":")).encode()
    temporary = file.with_name(f".{uuid.uuid4().hex}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(b"%b\n%b" % (_seal(layout, content), content))
        os.replace(temporary, file)
    except OSError:
        with suppress(OSError):
            temporary.unlink()


def _seal(layout: str, content: bytes) -> bytes:
    return xxh3_128_hexdigest(layout.encode() + content).encode()
