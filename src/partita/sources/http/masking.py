"""Taking credentials out of a reply's bytes, whatever they are packed in."""

import gzip
import io
import operator
import zipfile
import zlib
from collections.abc import Set
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from partita.core.errors import PartitaError
from partita.core.redaction import without
from partita.sources.formats.archives import is_zip
from partita.sources.formats.batches import blamed_on

_DEPTH = 3
"""Of files in files. The readers open two."""
_UNREADABLE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)
_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def masked(body: bytes, credentials: Set[str], encoding: str) -> bytes:
    """The same bytes, if they have none of the credentials."""
    with blamed_on(""):
        return _Masker(credentials, encoding).file(body, _DEPTH) if credentials else body


def masked_table(table: Any, credentials: Set[str]) -> Any:
    """The very Arrow table, if it has none of the credentials."""
    return _Masker(credentials, "utf-8").table(table) if credentials else table


class _Masker:
    def __init__(self, credentials: Set[str], encoding: str) -> None:
        self._credentials, self._encoding = credentials, encoding

    def file(self, content: bytes, depth: int) -> bytes:
        if depth and content.startswith(b"\x1f\x8b"):
            safe = self._gzip(content, depth - 1)
        elif depth and is_zip(io.BytesIO(content)):
            safe = self._zip(content, depth - 1)
        elif content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            safe = self._parquet(content)
        else:
            return self._encoded(content)
        if self._shows(safe):
            raise _cannot_be_masked()
        return safe

    def table(self, table: Any) -> Any:
        pairs = [[(chunk, self._array(chunk)) for chunk in column.chunks] for column in table.columns]
        if all(safe is chunk for column in pairs for chunk, safe in column):
            return table
        columns = [
            pa.chunked_array([safe for _, safe in each], type_)
            for each, type_ in zip(pairs, table.schema.types, strict=True)
        ]
        return pa.table(columns, table.schema)

    def _text(self, text: str) -> str:
        return without(self._credentials, text, only_whole=True)

    def _encoded(self, content: bytes) -> bytes:
        """Parquet's texts and a workbook's parts are in UTF-8, whatever the source's `encoding`."""
        for encoding in dict.fromkeys(["utf-8", self._encoding]):
            with suppress(UnicodeError):
                text = content.decode(encoding, "surrogateescape")
                if (safe := self._text(text)) != text:
                    content = safe.encode(encoding, "surrogateescape")
        return content

    def _shows(self, content: bytes) -> bool:
        """Outside what is packed, as in a name or a comment."""
        return self._encoded(content) != content

    def _gzip(self, content: bytes, depth: int) -> bytes:
        try:
            inner = gzip.decompress(content)
        except _UNREADABLE:  # The reader has passed it over, so it is no data.
            return content
        safe = self.file(inner, depth)
        return gzip.compress(safe, mtime=0) if safe != inner or self._shows(content) else content

    def _zip(self, content: bytes, depth: int) -> bytes:
        """A workbook is one too. A member that cannot be opened is no data, and is left out of a new zip."""
        members, is_changed = [], self._shows(content)
        with suppress(*_UNREADABLE), zipfile.ZipFile(io.BytesIO(content)) as archive:
            for entry in archive.infolist():
                with suppress(*_UNREADABLE):
                    inner = archive.read(entry)
                    members.append((entry, safe := self.file(inner, depth)))
                    is_changed |= safe != inner
        if not is_changed:
            return content
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for entry, safe in members:
                archive.writestr(zipfile.ZipInfo(self._text(entry.filename)), safe, zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    def _parquet(self, content: bytes) -> bytes:
        file = pq.ParquetFile(io.BytesIO(content), coerce_int96_timestamp_unit="us")
        table = file.read(use_threads=False)
        if (safe := self.table(table)) is table and not self._shows(content):
            return content
        metadata = {key: self._encoded(value) for key, value in (table.schema.metadata or {}).items()}
        table, written = safe.replace_schema_metadata(metadata), io.BytesIO()
        # INT96 is read as UTC, and other timestamps are not. Arrow writes all of a file's in one way.
        pq.write_table(table, written, compression="zstd", use_deprecated_int96_timestamps=any(_int96_leaves(file)))
        if _int96_leaves(pq.ParquetFile(written)) != _int96_leaves(file):
            raise _cannot_be_masked()
        return written.getvalue()

    def _array(self, array: Any) -> Any:
        """The very array, if it has none."""
        type_ = array.type
        if type_ in _TEXTS:
            values = array.cast(pa.large_binary()).to_pylist()
            if not self._shows(b"\n".join(filter(None, values))):
                return array
            return pa.array([each and self._encoded(each) for each in values], pa.large_binary()).cast(type_)
        inner = _children(array)
        safe = list(map(self._array, inner))
        return array if all(map(operator.is_, safe, inner)) else _with_children(array, safe)


def _children(array: Any) -> list[Any]:
    if isinstance(array, pa.ExtensionArray):
        return [array.storage]
    if pa.types.is_dictionary(array.type):
        return [array.dictionary]
    if pa.types.is_struct(array.type):
        return [array.field(index) for index in range(array.type.num_fields)]
    return [array.values] if pa.types.is_nested(array.type) else []


def _with_children(array: Any, children: list[Any]) -> Any:
    type_ = array.type
    if isinstance(array, pa.ExtensionArray):
        return type_.wrap_array(*children)
    if pa.types.is_dictionary(type_):
        return pa.DictionaryArray.from_arrays(array.indices, *children, ordered=type_.ordered)
    if pa.types.is_struct(type_):
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=array.is_null())
    buffers = array.buffers()[: type_.num_buffers]
    return pa.Array.from_buffers(type_, len(array), buffers, offset=array.offset, children=children)


def _int96_leaves(file: Any) -> list[bool]:
    return [file.schema.column(leaf).physical_type == "INT96" for leaf in range(len(file.schema))]


def _cannot_be_masked() -> PartitaError:
    return PartitaError(
        "the reply repeats a credential of the request, and cannot be kept without it", "Ask the API for CSV or JSON."
    )
