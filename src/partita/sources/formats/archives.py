"""The files inside a zip."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple

from partita.core import limits
from partita.core.errors import PartitaError

_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
DOCUMENT = r"read_?me([-_. ][^/]*)?|licen[cs]e(-[a-z]+|\.txt|\.rst|\.rtf)?"
"""A whole name. `licenses.csv` is a table."""
_NOT_DATA = re.compile(rf"(^|/)(\.[^/.]|__MACOSX/|~\$|({DOCUMENT}|thumbs\.db)$)|\.(md|pdf|html?)$", re.I)


def is_zip(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(4) in _MAGIC


class Member(NamedTuple):
    name: str
    stream: IO[bytes]
    is_alone: bool


def members(stream: IO[bytes], location: str) -> Iterator[Member]:
    """All but documents and clutter, by name. One that is no table must fail, or its rows could be lost unseen."""
    try:
        with zipfile.ZipFile(stream) as archive:
            entries = _data_entries(archive, location)
            for entry in entries:
                with archive.open(entry) as member:
                    yield Member(entry.filename, member, len(entries) == 1)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise PartitaError("the zip file is damaged or cut short", "Have it delivered again.", location) from None


def _data_entries(archive: zipfile.ZipFile, location: str) -> list[zipfile.ZipInfo]:
    entries = [each for each in archive.infolist() if not each.is_dir() and not _NOT_DATA.search(each.filename)]
    if any(PurePosixPath(each.filename).name == "[Content_Types].xml" for each in entries):
        raise PartitaError("it is a workbook or a document, not text", "For a workbook, set `format: xlsx`.", location)
    if not entries:
        raise PartitaError("the zip file holds no data file", "Have it delivered again.", location)
    if sum(each.file_size for each in entries) > limits.UNPACKED_BYTES:
        cause = f"it unpacks to more than the limit of {limits.UNPACKED_BYTES // 2**30} GiB"
        raise PartitaError(cause, "Deliver it as several files.", location)
    if any(each.flag_bits & 1 or each.compress_type not in _METHODS for each in entries):
        cause = "the zip file has a password, or is not packed with Deflate"
        raise PartitaError(cause, "Unpack it, and name its files in `path`.", location)
    return sorted(entries, key=lambda each: each.filename)
