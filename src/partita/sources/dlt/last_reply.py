"""The last JSON reply that a dlt source got by its own paging, or through a vendor's SDK.

An SDK parses the bytes itself, but nearly all of them send through `requests`, `httpx` or `urllib3`."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any
from unittest import mock

import httpx
import urllib3
from requests import Response
from requests.utils import parse_header_links

from partita.pipeline.settings import SourceSettings
from partita.sources.dlt.paging import check_lone_reply, reply_of
from partita.sources.http.client import Reply

_HTTPX_SEND, _URLOPEN = httpx.Client.send, urllib3.HTTPConnectionPool.urlopen


class LastReply:
    def __init__(self) -> None:
        self._read: Callable[[], Reply] | None = None
        self._requests = 0
        # Prefect's own threads use httpx too.
        self._thread = threading.get_ident()

    @contextmanager
    def watched(self) -> Iterator[None]:
        with (
            mock.patch.object(httpx.Client, "send", lambda *args, **keys: self._send(*args, **keys)),
            mock.patch.object(urllib3.HTTPConnectionPool, "urlopen", lambda *args, **keys: self._open(*args, **keys)),
        ):
            yield

    def count(self) -> None:
        self._requests += 1

    def note(self, response: Response) -> None:
        self._read = lambda: reply_of(response)._replace(body=response.content)

    def forget(self) -> None:
        """For a reply that dlt's own paging has read."""
        self._read = None

    def check(self, source: SourceSettings) -> None:
        document = None
        # The bytes of a streamed reply are gone by now.
        with suppress(ValueError, httpx.StreamError, urllib3.exceptions.HTTPError):
            if self._read and httpx.codes.is_success((reply := self._read()).status):
                document = json.loads(reply.body, parse_float=Decimal)
        if isinstance(document, dict | list):
            check_lone_reply(reply, document, source, is_only=self._requests == 1)

    def _is_noted(self, headers: Any) -> bool:
        return threading.get_ident() == self._thread and is_json(headers)

    def _send(self, client: httpx.Client, request: httpx.Request, **options: Any) -> httpx.Response:
        response = _HTTPX_SEND(client, request, **options)
        if self._is_noted(response.headers):
            self.count()
            self._read = lambda: _reply(
                str(request.url), response.status_code, response.content, response.headers, request.content
            )
        return response

    def _open(self, pool: Any, method: str, url: str, body: Any = None, *args: Any, **options: Any) -> Any:
        response = _URLOPEN(pool, method, url, body, *args, **options)
        # `requests` alone has its bytes left undecoded, and its replies come through `note`.
        if options.get("decode_content", True) and self._is_noted(response.headers):
            self.count()
            self._read = lambda: _reply(url, response.status, response.data or b"", response.headers, body)
        return response


def is_json(headers: Any) -> bool:
    return "json" in headers.get("Content-Type", "")


def _reply(url: str, status: int, body: bytes, headers: Any, sent: Any) -> Reply:
    links = parse_header_links(headers.get("Link", ""))
    link = next((each["url"] for each in links if each.get("rel") == "next"), None)
    text = sent.decode(errors="replace") if isinstance(sent, bytes) else str(sent or "")
    return Reply(httpx.URL(url), status, body, httpx.Headers(dict(headers), encoding="utf-8"), link, sent=text)
