"""Holds the pages that dlt has read to the same tests of completeness as those of a `url`."""

import copy
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from dlt.common import jsonpath
from dlt.sources.helpers.rest_client.client import PageData
from dlt.sources.helpers.rest_client.detector import find_all_lists, find_response_page_data
from dlt.sources.helpers.rest_client.paginators import OffsetPaginator, RangePaginator, SinglePagePaginator
from requests import PreparedRequest, Response

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.dlt.records import declared_keys
from partita.sources.formats.headers import loose
from partita.sources.http.client import Reply
from partita.sources.http.completeness import PagesRead
from partita.sources.http.more_pages import Signs
from partita.sources.http.overlaps import trial_steps
from partita.sources.http.pages import Page

_WILDCARD = re.compile(r"\.?\[(?!['\"])|\.\*")
_WORDS_OF_ERRORS = frozenset({"error", "errors", "status", "ok", "success", "message", "code", "type"})
_REMEDY = (
    "Check the resource's `paginator` against the API's manual. "
    "For a false alarm, set `paging: none`, `total: none` or `allow_duplicates: true` on the source."
)


class PageCheck:
    """For one call of `RESTClient.paginate`."""

    def __init__(self, source: SourceSettings, names_paginator: bool, selector: Any) -> None:
        self._source = source
        self._names_paginator = names_paginator
        self._selector = selector
        self._read = PagesRead(source)
        self._last: tuple[Page, Signs, Any] | None = None

    def add(self, data: PageData[Any], document: Any) -> None:
        if not data:
            self._check_is_empty(document)
        page = _page_of(document, list(data))
        is_single = isinstance(data.paginator, SinglePagePaginator)
        if is_single and data == [document] and is_record(document, self._source):
            return
        # dlt steps by its own limit, whatever the server sent.
        is_after_short_page = self._last and len(self._last[0].records) < getattr(data.paginator, "value_step", 0)
        if data and is_after_short_page and isinstance(data.paginator, OffsetPaginator):
            cause = "a page has fewer records than the paginator's limit, so the next offset passes over some"
            raise PartitaError(cause, "Lower its `limit` to what the API serves.")
        signs = Signs(reply_of(data.response), page)
        with _dlt_remedy():
            self._read.check_may_go_on()
            self._read.add(page, signs, is_numbered=isinstance(data.paginator, RangePaginator))
        self._last = page, signs, data.paginator

    def finish(self) -> None:
        if self._last is None:
            return
        page, signs, paginator = self._last
        with _dlt_remedy():
            self._read.check_last_page(signs, lambda _: isinstance(paginator, RangePaginator) and not page.records)
            self._read.check_records()
            self._read.check_counts()
        if not page.records or self._source.paging or signs.shows_all() or self._read.is_count_confirmed:
            return
        if isinstance(paginator, SinglePagePaginator) and not self._names_paginator:
            raise PartitaError(
                "dlt did not detect how the API is paged, and read only its first reply",
                'Give the resource a `paginator`: "single_page" if one reply is all.',
            )
        # With a page that a `response_action` has ignored, the paginator is left expecting more.
        is_capped = getattr(paginator, "current_value", 0) >= (getattr(paginator, "maximum_value", None) or math.inf)
        if (is_capped or paginator.has_next_page) and not signs.is_last_page():
            raise PartitaError("the paging stopped before a page showed that it was the last", _REMEDY)

    def trial_offsets(self) -> Iterator[OffsetPaginator]:
        """Paginators that start a little later, if only they can show that the offsets passed over none."""
        paginator = self._last and self._last[2]
        if not isinstance(paginator, OffsetPaginator) or self._source.paging or self._read.is_count_confirmed:
            return
        for step in trial_steps(paginator.value_step) if self._read.records else ():
            later = copy.copy(paginator)
            later.current_value = later.initial_value = paginator.initial_value + step
            yield later

    def check_trial(self, data: PageData[Any], document: Any) -> bool:
        """Whether it has settled the matter, which the first page over again does not."""
        page = _page_of(document, list(data))
        if not self._read.overlaps.has_all_of(page):
            raise PartitaError(
                "an offset between two pages gives records that no page had, so the paginator passes over some",
                "Lower its `limit` to what the API serves, or use `page_number` if the offset counts pages. "
                "For a false alarm, set `paging: none` on the source.",
            )
        return not self._read.overlaps.starts_as_first(page)

    def _check_is_empty(self, document: Any) -> None:
        """dlt gives no records for a reply that lacks their list, as an error does."""
        if self._selector:
            holder = _WILDCARD.split(str(self._selector))[0] or "$"
            if all(value is None for value in jsonpath.find_values(holder, document)):
                cause = f"the reply has no list of records at {self._selector}"
                raise PartitaError(cause, "If this is a good reply, correct the resource's `data_selector`.")
        elif isinstance(document, dict):
            lists = [members for _, members in find_all_lists(document, result=[])]
            if not lists or any(isinstance(member, dict) for members in lists for member in members):
                cause = "dlt found no records in a reply that is not just an empty list of them"
                raise PartitaError(cause, "If this is a good reply, give the resource a `data_selector`.")


def check_lone_reply(reply: Reply, document: Any, source: SourceSettings, is_only: bool) -> None:
    """For the last reply of a source that does its own paging."""
    _, records = find_response_page_data(document)
    if source.paging or not isinstance(records, list) or is_record(document, source):
        return
    page, read = _page_of(document, records), PagesRead(source)
    signs = Signs(reply, page)
    try:
        read.add(page, signs, is_numbered=False)
        read.check_last_page(signs, lambda _: not records)
        if is_only:
            read.check_counts()
    except PartitaError as error:
        remedy = "Have the resource read every page. If it means to stop there, set `paging: none` on the source."
        raise PartitaError(error.cause, remedy) from None


def is_record(document: Any, source: SourceSettings) -> bool:
    """Whether a reply is one item, whose `status: failed` or `total` says nothing of the reply."""
    keys = {loose(str(key)) for key in document} if isinstance(document, dict) else set()
    # An envelope may share one name with a record, such as `total` or `date`.
    shared = (keys & declared_keys(source)) - _WORDS_OF_ERRORS
    has_id = "id" in keys or any(key.endswith("id") for key in shared)
    return "jsonrpc" not in keys and (has_id or len(shared) > 1)


def _page_of(document: Any, records: list[Any]) -> Page:
    lists = find_all_lists(document, result=[]) if isinstance(document, dict) else [(("",), document)]
    path, own = next(((path, members) for path, members in lists if members == records), (("",), records))
    return Page(document, own, ".".join(map(str, path)))


def reply_of(response: Response) -> Reply:
    headers = httpx.Headers(dict(response.headers), encoding="utf-8")
    link = response.links.get("next", {}).get("url")
    return Reply(httpx.URL(response.url), response.status_code, b"", headers, link, sent=sent_with(response.request))


def sent_with(request: PreparedRequest | None) -> str:
    body = request and request.body
    return body.decode(errors="replace") if isinstance(body, bytes) else str(body or "")


@contextmanager
def _dlt_remedy() -> Iterator[None]:
    try:
        yield
    except PartitaError as error:
        raise PartitaError(error.cause, _REMEDY) from None
