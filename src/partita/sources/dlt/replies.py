"""Watches what a dlt source gets through `requests`, as dlt takes an error or a first page for the whole answer.

dlt has no hook that reaches a source which is already made, so three public methods are wrapped while it runs."""

import inspect
import json
import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit

from dlt.sources.helpers.rest_client.client import RESTClient
from dlt.sources.helpers.rest_client.detector import find_response_page_data
from requests import HTTPError, PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter

from partita.core.errors import PartitaError, TransientError
from partita.core.redaction import TEXT_MEMBER, redact, remember
from partita.pipeline.settings import SourceSettings
from partita.sources.dlt.last_reply import LastReply, is_json
from partita.sources.dlt.paging import PageCheck, is_record, sent_with
from partita.sources.http.credentials import Credentials, values_in_header
from partita.sources.http.filters import Filters
from partita.sources.http.pages import Page
from partita.sources.remote.urls import shown_url

_SEND, _JSON, _PAGINATE = HTTPAdapter.send, Response.json, RESTClient.paginate
_ASK_LATER = (408, 429)
_UNAUTHORIZED, _FORBIDDEN, _NOT_FOUND = 401, 403, 404
_COMPLAINTS = re.compile(r"(?i)err|exception|fault|message|warning|detail")
_QUERY = re.compile(r"\?[\w.%\[\]$-]+=[^\s'\"`]*")


class Replies:
    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._faults: dict[Hashable, PartitaError] = {}
        """By request. Each stands until the same request succeeds, even if the source's code has caught it."""
        self._last_request: PreparedRequest | None = None
        self._last = LastReply()
        self._hosts = set[str]()
        self.credentials = Credentials(source)
        # `PWD` is a folder.
        self._unsent = {name: value for name, value in os.environ.items() if value and name not in ("PWD", "OLDPWD")}

    @contextmanager
    def watched(self) -> Iterator[None]:
        with (
            self._last.watched(),
            mock.patch.object(HTTPAdapter, "send", lambda *args, **keys: self._send(*args, **keys)),
            mock.patch.object(Response, "json", lambda *args, **keys: self._json(*args, **keys)),
            mock.patch.object(RESTClient, "paginate", lambda *args, **keys: self._paginate(*args, **keys)),
        ):
            yield

    def check(self) -> None:
        """Once the resource has ended."""
        for fault in self._faults.values():
            raise fault
        self._last.check(self._source)

    def is_outage(self, error: BaseException) -> bool:
        response = getattr(error, "response", None)
        return isinstance(response, Response) and _is_busy(response)

    def hide(self, text: str) -> str:
        """Only now are the credentials noted, as there may be a hundred thousand requests."""
        if request := self._last_request:
            body = sent_with(request)
            fields = parse_qsl((request.url or "").partition("?")[2]) + parse_qsl(body)
            remember({**request.headers, **dict(fields), "body": body})
        return _QUERY.sub("", redact(text))

    def _send(self, adapter: HTTPAdapter, request: PreparedRequest, **options: Any) -> Response:
        self._note_credentials(request)
        self._last_request = request
        self._last.count()
        options["timeout"] = self._source.timeout_seconds
        host = urlsplit(request.url or "").netloc
        try:
            response = _SEND(adapter, request, **options)
            if not options.get("stream"):
                _ = response.content  # Its session would read it next, unwatched.
                if is_json(response.headers):
                    self._last.note(response)
        except RequestException as error:
            # A host that has never answered may be one that a library only probes.
            if host in self._hosts:
                cause = f"a request ended in a {type(error).__name__}, and the dlt source went on"
                self._note(request, TransientError, cause)
            raise
        self._hosts.add(host)
        self._faults.pop(_key(request), None)
        # A source may rightly pass over a 403 or a 404 for one of its items, but not over these.
        if _is_busy(response) or response.status_code == _UNAUTHORIZED:
            kind = TransientError if _is_busy(response) else PartitaError
            self._note(request, kind, f"the server answered {response.status_code}, and the dlt source went on")
        return response

    def _note_credentials(self, request: PreparedRequest) -> None:
        """After the first request, a `token` or `key` may be a cursor or a parent's id."""
        url, body = request.url or "", sent_with(request)
        is_form = "urlencoded" in str(request.headers.get("Content-Type"))
        fields = [*parse_qsl(urlsplit(url).query), *(parse_qsl(body) if is_form else TEXT_MEMBER.findall(body))]
        fields += [each for name, value in request.headers.items() for each in values_in_header(name, str(value))]
        for name, value in fields:
            self.credentials.add(value, name, only_if_sure=self._last_request is not None)
        # In a path, or under an ordinary name, only its variable tells a credential.
        sent = "\n".join([unquote(url), *(value for _, value in fields)])
        for name in [name for name, value in self._unsent.items() if value in sent]:
            self.credentials.add(self._unsent.pop(name), name)

    def _json(self, response: Response, **options: Any) -> Any:
        document = _JSON(response, **{"parse_float": _exact} | options)
        self._last.note(response)
        asked = [Filters(response.url or "", sent_with(response.request))]
        page = Page(document, _records_in(document))
        reports_error = page.reports_error(asked) and not is_record(document, self._source)
        if response.status_code != _NOT_FOUND and (reports_error or not response.ok):
            # Hidden before it is cut, as half a secret would not be found.
            excerpt = self.hide(json.dumps(document, default=str))[:200]
            self._note(response.request, PartitaError, f"the reply reports an error: {excerpt}")
        return document

    def _paginate(self, client: RESTClient, *args: Any, **options: Any) -> Iterator[Any]:
        call = inspect.signature(_PAGINATE).bind(client, *args, **options)
        given = call.arguments
        paginator, selector = (given.get(name) or getattr(client, name) for name in ("paginator", "data_selector"))
        check, response = PageCheck(self._source, paginator is not None, selector), None
        try:
            for page in _PAGINATE(client, *args, **options):
                response = page.response
                self._last.forget()
                if fault := self._faults.get(_key(response.request)):
                    raise fault
                check.add(page, _document(response))
                yield page
            check.finish()
            for later in check.trial_offsets():
                given["paginator"] = later
                trial = self._first_page(_PAGINATE(*call.args, **call.kwargs))
                if not trial or check.check_trial(trial, _document(trial.response)):
                    break
        except PartitaError as error:
            where = error.where or (shown_url(response.url) if response is not None else "")
            self._faults[check] = type(error)(error.cause, error.remedy, where)
            raise self._faults[check] from None

    def _first_page(self, pages: Iterator[Any]) -> Any:
        """Of a request that only tests the API, which may refuse it."""
        faults = dict(self._faults)
        try:
            return next(pages, None)
        except HTTPError as error:
            if self.is_outage(error):
                raise
            return None
        finally:
            self._faults = faults
            self._last.forget()

    def _note(self, request: PreparedRequest | None, kind: type[PartitaError], cause: str) -> None:
        remedy = "Check the API and the source's settings, then run again."
        self._faults.setdefault(_key(request), kind(cause, remedy, shown_url((request and request.url) or "")))


def _records_in(document: Any) -> list[Any]:
    """Beside records, a message is seldom an error. dlt would also take a list of errors for them."""
    path, records = find_response_page_data(document) if isinstance(document, dict) else ((), None)
    if not isinstance(records, list) or _COMPLAINTS.search(str(path)):
        return []
    return records if all(isinstance(each, dict) for each in records) else []


def _key(request: PreparedRequest | None) -> Hashable:
    return request and (request.method, request.url, repr(request.body))


def _is_busy(response: Response) -> bool:
    is_rate_limit = response.status_code == _FORBIDDEN and "Retry-After" in response.headers
    return is_rate_limit or response.status_code in _ASK_LATER or response.status_code >= 500


def _document(response: Response) -> Any:
    """A copy that the source's own code has not changed."""
    return _JSON(response, parse_float=_exact)


def _exact(text: str) -> float | Decimal:
    """A float where that keeps every digit, as the source's own arithmetic expects one."""
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)
