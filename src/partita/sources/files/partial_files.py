"""Tells a file that was read while it was being written from one that has really changed."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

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


class Capture(NamedTuple):
    parts: Sequence[Part]
    earlier: Sequence[Part]
    """Those of the capture before it."""
    next_due: datetime
    """When a file starts to belong to the next capture."""


def has_been_finished(source: SourceSettings, folder: Path, capture: Capture, store: Store, zone: str) -> bool:
    """Whether a captured file was only the start of the one that is there now, which did not just grow since."""
    assert source.path is not None
    listing = Listing(source.path, folder, [None], zone)
    paths = {listing.location(path): path for path in listing.paths.get(None, ())}
    earlier = {part.location: part for part in capture.earlier}
    for part in (part for part in capture.parts if part.size and part.location in paths):
        with suppress(OSError), listing.open(paths[part.location]) as whole:
            if _continues_mid_line(whole, part):
                return True
            if whole.seek(0, os.SEEK_END) > part.size and _starts_with(whole, part):
                is_prompt = listing.written_at(paths[part.location]) < capture.next_due.timestamp()
                if _was_cut_at_line_end(source, store, earlier.get(part.location), part, whole, is_prompt):
                    return True
    return False


def _was_cut_at_line_end(
    source: SourceSettings, store: Store, earlier: Part | None, part: Part, whole: IO[bytes], is_prompt: bool
) -> bool:
    """New keys at a file's end belong to the next capture. Keys that were there before were never gone."""
    if earlier is None:
        return is_prompt
    if earlier.sha256 == part.sha256 or is_start_of(earlier, part, store):
        return False
    from partita.sources.files.returning_keys import returning_keys
    from partita.sources.formats.batches import blamed_on

    # One key, the last, may well be deleted on one day and restored on the next.
    with blamed_on(part.location):
        return returning_keys(source, store, earlier, part, whole) >= (1 if is_prompt else 2)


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
