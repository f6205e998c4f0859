"""Tells a file that was read while it was being written from one that has really changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.files.listing import Listing
from partita.storage.store import Store, raw_key

_LINE_ENDS = b"\r\n"
_BLOCK_BYTES = 2**20


def refuse_cut_copy(part: Part, earlier: Part | None, store: Store) -> PartitaError | None:
    """`earlier` is the file that was kept before it under the same name."""
    if not (earlier and 0 < part.size < earlier.size and store.is_intact(raw_key(earlier.sha256))):
        return None
    with store.raw(earlier.sha256).open("rb") as whole:
        if not _continues_mid_line(whole, part):
            return None
    return PartitaError(
        "it is the earlier delivery cut off in the middle of a line, so it is still being copied",
        "Run again when it is complete. If it is meant to end there, end it with a line break.",
        part.location,
    )


def is_start_of(part: Part, earlier: Part | None, store: Store) -> bool:
    """Whether it is the earlier file's first bytes. If it ends with a line, it may also be a correction."""
    if not (earlier and 0 < part.size < earlier.size and store.is_intact(raw_key(earlier.sha256))):
        return False
    with store.raw(earlier.sha256).open("rb") as whole:
        return _starts_with(whole, part)


def has_been_finished(source: SourceSettings, folder: Path, captured: Iterable[Part], zone: str) -> bool:
    """Whether a captured file stopped in the middle of a line, and has since gone on from there."""
    assert source.path is not None
    listing = Listing(source.path, folder, [None], zone)
    paths = {listing.location(path): path for path in listing.paths.get(None, ())}
    for part in captured:
        if part.size and part.location in paths:
            try:
                with listing.open(paths[part.location]) as whole:
                    if _continues_mid_line(whole, part):
                        return True
            except OSError:
                continue
    return False


def _continues_mid_line(whole: IO[bytes], start: Part) -> bool:
    whole.seek(start.size - 1)
    seam = whole.read(2)
    return len(seam) == 2 and not any(byte in _LINE_ENDS for byte in seam) and _starts_with(whole, start)


def _starts_with(whole: IO[bytes], start: Part) -> bool:
    whole.seek(0)
    digest, left = hashlib.sha256(), start.size
    while left and (block := whole.read(min(left, _BLOCK_BYTES))):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest() == start.sha256
