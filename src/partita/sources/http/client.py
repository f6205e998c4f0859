"""One GET at a time: retries, redirects, limits, and which origin may see the credentials."""

import base64
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import monotonic, sleep
from typing import NamedTuple

import httpx

from partita.core import limits
from partita.core.errors import PartitaError, TransientError, UsageError
from partita.sources.remote.urls import Secrets

BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)
_REDIRECTS = 10
_TIMEOUTS_PER_REPLY = 10
_ERROR_BODY_BYTES = 2**16
_DEFAULT_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip, deflate", "User-Agent": "partita"}
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^",<])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|\'?(\w+))', re.IGNORECASE)
_DROPPED = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)

# These libraries log whole URLs and reply headers. Only our own requests are silenced: Prefect uses httpx too.
_silent = ContextVar("silent", default=False)
for _logger in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks"):
    logging.getLogger(_logger).addFilter(lambda record: not _silent.get())


class Reply(NamedTuple):
    url: httpx.URL
    status: int
    body: bytes
    headers: httpx.Headers
    next_link: str | None = None
    location: str | None = None
    retry_after: str | None = None


class Client:
    def __init__(self, session: httpx.Client, headers: Mapping[str, str], secrets: Secrets, timeout: float) -> None:
        self._session, self._secrets, self._timeout = session, secrets, timeout
        self._headers = {name: _header_value(name, value) for name, value in headers.items()}
        self.patient = True
        """Whether to wait and ask again."""

    def get(self, url: httpx.URL, home: httpx.URL) -> Reply:
        """Credentials belong to `home`, the URL that the pipeline names. A 4xx other than 429 is returned."""
        for _ in range(_REDIRECTS + 1):
            reply = self._get_with_retries(self._request(url, home))
            if reply.location is None:
                return reply
            url = resolve(reply.url, reply.location)
        raise PartitaError(f"the server redirected more than {_REDIRECTS} times", "Check the source's url.")

    def get_doubtful(self, url: httpx.URL, home: httpx.URL) -> Reply | None:
        """For a URL that the API may have no answer to, which some say with a 500 every time. That gives None."""
        for _ in range(2):
            reply = self._send(self._request(url, home))
            if reply.status != httpx.codes.INTERNAL_SERVER_ERROR:
                return self.get(url, home) if reply.location or _is_busy(reply) else reply
        return None

    def describe(self, reply: Reply) -> str:
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        return f"the server answered {status}{self.excerpt(reply)}"

    def excerpt(self, reply: Reply) -> str:
        # Hidden before it is cut, as half a secret would not be found.
        text = self._secrets.hide(reply.body[:_ERROR_BODY_BYTES].decode(errors="replace"))
        text = " ".join("".join(char if char.isprintable() else " " for char in text[:200]).split())
        return f": {text}" if text else ""

    def _request(self, url: httpx.URL, home: httpx.URL) -> httpx.Request:
        headers = httpx.Headers(_DEFAULT_HEADERS)
        url = url.copy_with(userinfo=b"")
        if _is_same_origin(url, home):
            if home.userinfo:
                pair = base64.b64encode(f"{home.username}:{home.password}".encode())
                headers["Authorization"] = f"Basic {pair.decode()}"
            headers.update(self._headers)
        elif self._secrets.occur_in(str(url)):
            raise PartitaError(
                f"the server points to another origin, {url.scheme}://{url.netloc.decode()}, "
                "with a link that holds one of the source's secrets",
                "If that origin is the API's own, name it in the source's url.",
            )
        # Not built by the session, whose cookies would go to any port of a host.
        return httpx.Request("GET", url, headers=headers, extensions={"timeout": self._session.timeout.as_dict()})

    def _get_with_retries(self, request: httpx.Request) -> Reply:
        for backoff in BACKOFF_SECONDS if self.patient else ():
            try:
                reply = self._send(request)
            except _DROPPED:
                sleep(backoff)
                continue
            if not _is_busy(reply):
                return reply
            sleep(self._delay(reply, backoff))
        reply = self._send(request)
        if _is_busy(reply):
            kind = Throttled if reply.status == httpx.codes.TOO_MANY_REQUESTS else TransientError
            raise kind(self.describe(reply), "Run again once the server has recovered.")
        return reply

    def _delay(self, reply: Reply, backoff: float) -> float:
        asked = _seconds_until(reply.retry_after) if reply.retry_after else None
        if asked is not None and asked > limits.RETRY_AFTER_SECONDS:
            raise Refused(
                f"{self.describe(reply)}, and asks for a wait of {asked:,.0f} seconds; "
                f"the limit is {limits.RETRY_AFTER_SECONDS}",
                "Run again when that time has passed.",
            )
        return backoff if asked is None else asked

    def _send(self, request: httpx.Request) -> Reply:
        with closing(self._session.send(request, stream=True)) as response:
            return Reply(
                request.url,
                response.status_code,
                self._body(response),
                response.headers,
                _next_link(response),
                response.headers["Location"] if response.has_redirect_location else None,
                response.headers.get("Retry-After"),
            )

    def _body(self, response: httpx.Response) -> bytes:
        packing = response.headers.get("Content-Encoding", "").lower()
        if "," in packing:
            # Each layer can multiply a block a thousandfold before its size can be looked at.
            raise PartitaError("the reply is compressed more than once", "Ask the API's owner for plain gzip.")
        stated = response.headers.get("Content-Length", "")
        _check_size(int(stated) if stated.isdecimal() and response.is_success else 0)
        body, deadline = bytearray(), monotonic() + self._timeout * _TIMEOUTS_PER_REPLY
        for block in response.iter_bytes():
            body += block
            if not response.is_success and len(body) >= _ERROR_BODY_BYTES:
                break
            _check_size(len(body))
            if monotonic() > deadline:
                raise httpx.ReadTimeout("the reply trickles")
        return bytes(body)


class Refused(PartitaError):
    """The server turns this client away, whatever it asks for."""


class Throttled(TransientError):
    """The server still asks for fewer requests after every wait."""


@contextmanager
def open_client(headers: Mapping[str, str], secrets: Secrets, timeout_seconds: float) -> Iterator[Client]:
    token = _silent.set(True)
    try:
        with httpx.Client(timeout=timeout_seconds) as session:
            yield Client(session, headers, secrets, timeout_seconds)
    finally:
        _silent.reset(token)


def resolve(base: httpx.URL | None, link: str) -> httpx.URL:
    try:
        url = base.join(link) if base else httpx.URL(link)
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    if base:
        raise PartitaError("the server points to something that is not an http or https URL", "Check `paging`.")
    raise PartitaError("this is not an http or https URL", "Check the source's url, and the variables in it.")


def _header_value(name: str, value: str) -> str:
    # A secret read from a file often ends in a line break.
    value = value.strip()
    if not ((name + value).isascii() and value.isprintable()):
        cause = f"the header {name} holds a line break or a character outside ASCII"
        raise UsageError(cause, "Check its value, and the variables in it.", "pipeline.yaml")
    return value


def _is_same_origin(url: httpx.URL, home: httpx.URL) -> bool:
    upgraded = (home.scheme, url.scheme, home.port) == ("http", "https", None)
    return (url.host, url.port) == (home.host, home.port) and (url.scheme == home.scheme or upgraded)


def _is_busy(reply: Reply) -> bool:
    return reply.status == httpx.codes.TOO_MANY_REQUESTS or httpx.codes.is_server_error(reply.status)


def _check_size(size: int) -> None:
    if size > limits.REPLY_BYTES:
        raise PartitaError(
            f"the reply is larger than the limit of {limits.REPLY_BYTES:,} bytes", "Ask for smaller pages."
        )


def _seconds_until(retry_after: str) -> float | None:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


def _next_link(response: httpx.Response) -> str | None:
    # httpx's own `links` cuts a URL at a semicolon, and misses `rel="next last"` and `REL=Next`.
    for target, parameters in _LINK.findall(response.headers.get("Link", "")):
        for quoted, bare in _RELATION.findall(parameters):
            if "next" in (quoted or bare).lower().split():
                return str(target).strip()
    return None
