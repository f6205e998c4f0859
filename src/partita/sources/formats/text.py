"""A delivery's bytes as text."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

import numpy as np

from partita.core import limits
from partita.core.errors import PartitaError

_SHORT_TEXT = 10_000
_DOS_END = "\x1a"
"""Ctrl-Z, with which older programs end a file."""
_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    "a tar archive": (257, "ustar"),
    "a 7z archive": (0, "7z\xbc\xaf"),
    "packed with bzip2": (0, "BZh"),
    "packed with xz": (0, "\xfd7zXZ"),
    "packed with Zstandard": (0, "(\xb5/\xfd"),
}
_DAMAGED = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error)


def count_lines(text: str) -> int:
    """How many line ends, of any kind, the text has."""
    if len(text) > _SHORT_TEXT and "\r" not in text:
        # Several times faster than `count`, and lets other threads run.
        return int(np.count_nonzero(np.frombuffer(text.encode(errors="surrogatepass"), np.uint8) == ord("\n")))
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


class Text:
    """Hands out whole lines, with their ends, and knows the number of the next."""

    def __init__(self, file: io.TextIOWrapper, location: str) -> None:
        self._file, self.location, self._size = file, location, 0
        self.line = 1

    def read_line(self) -> str:
        return self._counted(self._rest_of_line("")).rstrip(_DOS_END)

    def read_lines(self, characters: int) -> str:
        """About so many characters, up to the end of a line."""
        text = self._file.read(characters)
        return self._counted(text + self._rest_of_line(text)).rstrip(_DOS_END)

    def is_larger_than(self, most: int) -> bool:
        """In bytes, unpacked, and told without holding them. Call it before reading."""
        stream = cast("IO[bytes]", self._file.buffer)
        stream.seek(most)
        is_larger = bool(stream.read(1))
        stream.seek(0)
        return is_larger

    def peek(self, characters: int) -> str:
        """Its start. Call it before reading."""
        start = self._file.read(characters)
        self._file.seek(0)
        return start.removeprefix("\ufeff")

    def read_all(self) -> str:
        """In lines of any length."""
        whole = ""
        while piece := self._file.read(2**24):
            whole += self._counted(piece)  # Grows in place, where a join would hold it twice.
        return whole.rstrip(_DOS_END)

    def _rest_of_line(self, before: str) -> str:
        rest = self._file.readline(limits.LINE_BYTES + 1)
        if len(rest) + len(before) - max(before.rfind("\n"), before.rfind("\r")) - 1 > limits.LINE_BYTES:
            raise PartitaError(
                f"the line is longer than the limit of {limits.LINE_BYTES // 2**20} MiB",
                "Check that this is the right file, and that its rows end with line breaks.",
                f"{self.location}:{self.line + count_lines(before)}",
            )
        return rest

    def _counted(self, text: str) -> str:
        if not self._size:
            text = text.removeprefix("\ufeff")
        self._size += len(text)
        if self._size > limits.UNPACKED_BYTES:
            raise PartitaError(
                f"it holds more than the limit of {limits.UNPACKED_BYTES // 2**30} GiB of text",
                "Deliver it as several files.",
                self.location,
            )
        self.line += count_lines(text)
        return text


@contextmanager
def open_text(stream: IO[bytes], encoding: str, location: str) -> Iterator[Text]:
    try:
        with _decoded(stream, encoding, "strict") as file:
            yield Text(file, location)
    except UnicodeError:
        _refuse_other_format(stream, location)
        raise not_in_encoding(encoding, f"{location}:{_first_undecodable_line(stream, encoding)}") from None
    except _NotInEncoding:
        _refuse_other_format(stream, location)
        raise
    except _DAMAGED:
        kind = "zip" if isinstance(stream, zipfile.ZipExtFile) else "gzip"
        raise PartitaError(f"the {kind} file is damaged or cut short", "Have it delivered again.", location) from None


@contextmanager
def _decoded(stream: IO[bytes], encoding: str, errors: str) -> Iterator[io.TextIOWrapper]:
    """Reads from the start, and leaves `stream` open and where it was, so that one reading can interrupt another."""
    position = stream.tell()
    stream.seek(0)
    is_packed = stream.read(len(_GZIP)) == _GZIP
    stream.seek(0)
    unpacked = gzip.GzipFile(fileobj=stream, mode="rb") if is_packed else stream
    file = io.TextIOWrapper(unpacked, encoding, errors, newline="")
    try:
        yield file
    finally:
        # A reader that was abandoned gets here after its stream has been closed.
        if not stream.closed:
            file.detach()
            stream.seek(position)


def _refuse_other_format(stream: IO[bytes], location: str) -> None:
    """No `encoding` would read it."""
    with suppress(*_DAMAGED), _decoded(stream, "latin-1", "strict") as file:
        start = file.read(512)
        for kind, (offset, mark) in _OTHER_FORMATS.items():
            if start.startswith(mark, offset):
                remedy = "Deliver it as CSV, JSON, Parquet or xlsx, packed with zip or gzip if at all."
                raise PartitaError(f"the file is {kind}, which partita does not read", remedy, location) from None


def _first_undecodable_line(stream: IO[bytes], encoding: str) -> int:
    line = 1
    with suppress(UnicodeError, *_DAMAGED), _decoded(stream, encoding, "replace") as file:
        while (text := file.readline(limits.LINE_BYTES)) and "\ufffd" not in text:
            line += count_lines(text)
    return line


class _NotInEncoding(PartitaError):
    """A reader raises it too, for text that decodes and holds NULs, as a tar archive does."""


def not_in_encoding(encoding: str, where: str) -> PartitaError:
    return _NotInEncoding(
        f"the file is not {encoding} text",
        "Set `encoding` on the source (such as cp1252 or utf-16), or have the file saved as UTF-8.",
        where,
    )
