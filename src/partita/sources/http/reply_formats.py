"""A reply as a page of records, be it JSON or a table such as CSV."""

import codecs
import io
import re
from contextlib import suppress
from typing import Any

from partita.core.delivery import Part
from partita.core.errors import PartitaError, TransientError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import texts_of
from partita.sources.formats.reader import read_batches
from partita.sources.http.client import Reply
from partita.sources.http.filters import Filters
from partita.sources.http.pages import Page, json_page

_FORMATS = {"text/csv": "csv", "application/csv": "csv", "text/tab-separated-values": "tsv"}
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")
_CHARSET = re.compile(r'(?i);\s*charset\s*=\s*"?([\w.:-]+)')
_STATED_ENDS = ("Content-Length", "Transfer-Encoding")


def open_page(reply: Reply, source: SourceSettings) -> Page:
    """Raises `ValueError`, whose text completes "the reply ...", if it is not a page of records."""
    format_ = source.format or _format_of(reply, source)
    if format_ == "json":
        # A link to a later page need not repeat the filters.
        asked = Filters(str(reply.url), reply.sent), Filters("?" + (source.url or "").partition("?")[2])
        return json_page(reply.body, source.records, source.encoding, asked)
    # Unlike JSON, a line that is cut off still reads.
    is_cut = not any(name in reply.headers for name in _STATED_ENDS) and not reply.body.endswith((b"\n", b"\r"))
    if is_cut and format_ in ("csv", "tsv") and reply.body:
        raise TransientError("the reply states no length and ends within a line, so it may be cut off", "Run again.")
    is_text = format_ in ("csv", "tsv") and not reply.body.startswith(_PACKED)
    body = _in_utf_8(reply) if is_text and codecs.lookup(source.encoding).name == "utf-8" else reply.body
    try:
        records, lines = _rows(body, format_, source)
    except PartitaError as error:
        raise PartitaError(f"the reply cannot be read as {format_}: {error.cause}", error.remedy) from None
    return Page(records, records, "", body, source.encoding, format_, lines if is_text else None)


def _in_utf_8(reply: Reply) -> bytes:
    """Raw keeps no headers, so their charset is heeded here. Servers misname UTF-8, so a body with any stays."""
    stated = _CHARSET.search(reply.headers.get("Content-Type", ""))
    if stated and not reply.body.isascii() and reply.body.decode(errors="ignore").isascii():
        with suppress(LookupError, UnicodeError):
            charset = codecs.lookup(stated[1]).name
            # As browsers do, since Windows gives this name to text with its euro sign and quotes.
            return reply.body.decode("cp1252" if charset == "iso8859-1" else charset).encode()
    return reply.body


def _format_of(reply: Reply, source: SourceSettings) -> str:
    # An API's errors come as JSON, whatever it calls them.
    if source.records or reply.body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        return "json"
    media_type = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    suffix = reply.url.path.rpartition(".")[2].lower()
    return _FORMATS.get(media_type) or (suffix if suffix in _FORMATS.values() else "json")


def _rows(body: bytes, format_: str, source: SourceSettings) -> tuple[list[dict[str, Any]], range]:
    """Each with its declared values, among which an id may be, and its whole content. Then the table's lines."""
    rows: list[dict[str, Any]] = []
    first, end = 0, len(body) + 1
    for batch in read_batches(io.BytesIO(body), Part("", "", len(body), format_), source):
        if batch.lines and batch.is_footnote:
            end = min(end, batch.lines[0])
        elif batch.lines:
            first = first or batch.lines[0]
            contents = batch.contents().to_pylist()
            for row in batch.faults:
                contents[row] = batch.row_text(row)
            columns = {name: texts_of(values).to_pylist() for name, values in batch.values.items()} | {"": contents}
            rows += (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    # The header is the line above the first row, or else the last line.
    return rows, range(first - 1 if first else min(end - 1, len(body.strip().splitlines())), end)
