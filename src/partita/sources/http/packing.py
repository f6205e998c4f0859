"""A reply's `Content-Encoding`. httpx takes a broken-off stream for whole, and reads only a gzip's first member."""

import zlib
from collections.abc import Iterable, Iterator

import httpx

from partita.core.errors import TransientError

PACKINGS = ("gzip", "deflate")
_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 2**20


def unpacked(blocks: Iterable[bytes], packing: str) -> Iterator[bytes]:
    """In blocks of bounded size. Anything but another member after the end is padding."""
    stream, waiting = None, b""
    for block in blocks:
        waiting += block
        while waiting:
            if stream is None or stream.eof:
                if len(waiting) < len(_GZIP):
                    break
                if stream and not waiting.startswith(_GZIP):
                    return
                stream = zlib.decompressobj(_window(waiting, packing))
            try:
                yield stream.decompress(waiting, _BLOCK_BYTES)
            except zlib.error as error:
                raise httpx.DecodingError(str(error)) from None
            waiting = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream and not stream.eof:
        yield stream.flush()
    if not stream.eof if stream else waiting:
        raise TransientError(f"the reply's {packing} stream breaks off before its end", "Run again.")


def _window(start: bytes, packing: str) -> int:
    """Some servers send `deflate` without zlib's header."""
    if packing == "gzip":
        return zlib.MAX_WBITS | 16
    has_header = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
