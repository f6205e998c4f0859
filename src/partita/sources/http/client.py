"""One request at a time: retries, redirects, limits, and which origin may see the credentials."""

import base64
import html
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from time import monotonic, sleep
from typing import NamedTuple

import httpx

from partita.core import limits
from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.network import network_variables_explained
from partita.sources.http.packing import PACKINGS, unpacked
from partita.sources.http.queries import Query
from partita.sources.remote.urls import Secrets

BACKOFF_SECONDS = (0.5, 1.0, 2.0, 4.0)
_REDIRECTS = 10
_TIMEOUTS_PER_REPLY = 10
_ERROR_BODY_BYTES = 2**16
_DEFAULT_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip, deflate", "User-Agent": "partita"}
_WITH_A_SECRET = "with a link that holds one of the source's secrets"
_ASK_LATER = (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.REQUEST_TIMEOUT)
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
    sent: str | None = None
    """The body of its request."""


class Client:
    def __init__(self, session: httpx.Client, headers: Mapping[str, str], secrets: Secrets, timeout: float) -> None:
        self._session, self._secrets, self._timeout = session, secrets, timeout
        self._headers = {name: _header_value(name, value) for name, value in headers.items()}
        self.patient = True
        """Whether to wait and ask again."""
        self.lost_replies = 0
        """Requests that were sent again though the server may have acted on them."""
        self.token: Callable[[bool], str] | None = None
        """Gives the bearer token; a new one if it is passed True."""

    def ask(self, query: Query, home: httpx.URL) -> Reply:
        """Credentials belong to `home`, the URL that the pipeline names. A 4xx that asks for no wait is returned."""
        for _ in range(_REDIRECTS + 1):
            reply = self._send_with_retries(partial(self._send_as_user, query, home))
            if reply.location is None:
                return reply
            # A browser would drop the body after a 301 or 302 too, and with it the day that is asked for.
            body = None if reply.status == httpx.codes.SEE_OTHER else query.body
            query = Query(resolve(reply.url, reply.location), body)
        raise PartitaError(f"the server redirected more than {_REDIRECTS} times", "Check the source's url.")

    def ask_doubtful(self, query: Query, home: httpx.URL) -> Reply | None:
        """For a query that the API may have no answer to, which some say with a 500 every time. That gives None."""
        for _ in range(2):
            reply = self._send_as_user(query, home)
            if reply.status != httpx.codes.INTERNAL_SERVER_ERROR:
                return self.ask(query, home) if reply.location or _is_busy(reply) else reply
        return None

    def post_form(self, url: httpx.URL, form: str, headers: Mapping[str, str]) -> Reply:
        """Without the source's headers, and following no redirect."""
        headers = {**_DEFAULT_HEADERS, "Content-Type": "application/x-www-form-urlencoded", **headers}
        return self._send_with_retries(partial(self._send, Query(url, form), headers))

    def describe(self, reply: Reply) -> str:
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        return f"the server answered {status}{self.excerpt(reply)}"

    def excerpt(self, reply: Reply) -> str:
        # Hidden before it is cut, as half a secret would not be found.
        text = self._secrets.hide(reply.body[:_ERROR_BODY_BYTES].decode(errors="replace"))
        # An error page may spell the `+`, `/` and `=` of a token as entities.
        text = self._secrets.hide(html.unescape(text))
        text = " ".join("".join(char if char.isprintable() else " " for char in text[:200]).split())
        return f": {text}" if text else ""

    def explain(self, error: Exception) -> PartitaError:
        if isinstance(error, httpx.TimeoutException):
            cause = f"no full answer came in time (timeout_seconds is {self._timeout:g})"
            return Unreachable(cause, "Run again later, or raise the source's `timeout_seconds`.")
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Refused(f"the server's certificate is not trusted: {error}", "Name its authority in SSL_CERT_FILE.")
        if isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError | httpx.ProxyError):
            return Unreachable(f"the connection failed: {error}", "Run again once the server answers.")
        if isinstance(error, httpx.DecodingError):
            return PartitaError(f"the reply cannot be unpacked: {error}")
        # The library's own words here would quote the header or the URL.
        return PartitaError("the request cannot be sent", "Check the source's url and headers.")

    def _send_as_user(self, query: Query, home: httpx.URL) -> Reply:
        query = query._replace(url=query.url.copy_with(userinfo=b""))
        headers = httpx.Headers(_DEFAULT_HEADERS | ({"Content-Type": "application/json"} if query.body else {}))
        if not _is_same_origin(query.url, home):
            if query.body or self._secrets.occur_in(str(query.url)):
                how = "and would have the body sent there" if query.body else _WITH_A_SECRET
                raise PartitaError(
                    f"the server points to another origin, {query.url.scheme}://{query.url.netloc.decode()}, {how}",
                    "If that origin is the API's own, name it in the source's url.",
                )
            return self._send(query, headers)
        if home.userinfo:
            pair = base64.b64encode(f"{home.username}:{home.password}".encode())
            headers["Authorization"] = f"Basic {pair.decode()}"
        headers.update(self._headers)
        if self.token is None:
            return self._send(query, headers)
        # A token may end before the time that it came with.
        for renew in (False, True):
            headers["Authorization"] = _header_value("Authorization", f"Bearer {self.token(renew)}")
            reply = self._send(query, headers)
            if reply.status != httpx.codes.UNAUTHORIZED:
                break
        return reply

    def _send_with_retries(self, send: Callable[[], Reply]) -> Reply:
        for backoff in BACKOFF_SECONDS if self.patient else ():
            try:
                reply = send()
            except _DROPPED:
                self.lost_replies += 1
                sleep(backoff)
                continue
            if not _is_busy(reply):
                return reply
            self.lost_replies += httpx.codes.is_server_error(reply.status)
            sleep(self._delay(reply, backoff))
        reply = send()
        if _is_busy(reply):
            is_throttled = reply.status in (httpx.codes.TOO_MANY_REQUESTS, httpx.codes.FORBIDDEN)
            kind = Throttled if is_throttled else TransientError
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

    def _send(self, query: Query, headers: Mapping[str, str]) -> Reply:
        # Not built by the session, whose cookies would go to any port of a host.
        request = httpx.Request(
            "GET" if query.body is None else "POST",
            query.url,
            headers=headers,
            content=query.body,
            extensions={"timeout": self._session.timeout.as_dict()},
        )
        with closing(self._session.send(request, stream=True)) as response:
            return Reply(
                request.url,
                response.status_code,
                self._body(response),
                response.headers,
                _next_link(response),
                response.headers["Location"] if response.has_redirect_location else None,
                response.headers.get("Retry-After"),
                query.body,
            )

    def _body(self, response: httpx.Response) -> bytes:
        packing = response.headers.get("Content-Encoding", "").lower()
        if "," in packing:
            # Each layer can multiply a block a thousandfold before its size can be looked at.
            raise PartitaError("the reply is compressed more than once", "Ask the API's owner for plain gzip.")
        stated = response.headers.get("Content-Length", "")
        _check_size(int(stated) if stated.isdecimal() and response.is_success else 0)
        body, deadline = bytearray(), monotonic() + self._timeout * _TIMEOUTS_PER_REPLY
        is_packed = response.is_success and packing in PACKINGS
        for block in unpacked(response.iter_raw(), packing) if is_packed else response.iter_bytes():
            body += block
            if not response.is_success and len(body) >= _ERROR_BODY_BYTES:
                break
            _check_size(len(body))
            if monotonic() > deadline:
                raise httpx.ReadTimeout("the reply trickles")
        return bytes(body)


class Refused(PartitaError):
    """The server turns this client away, whatever it asks for."""


class Unreachable(TransientError):
    """No answer came."""


class Throttled(TransientError):
    """The server still asks for fewer requests after every wait."""


@contextmanager
def open_client(headers: Mapping[str, str], secrets: Secrets, timeout_seconds: float) -> Iterator[Client]:
    token = _silent.set(True)
    try:
        with network_variables_explained():
            session = httpx.Client(timeout=timeout_seconds)
        with session:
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
    is_rate_limit = reply.status == httpx.codes.FORBIDDEN and reply.retry_after is not None
    return is_rate_limit or reply.status in _ASK_LATER or httpx.codes.is_server_error(reply.status)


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
