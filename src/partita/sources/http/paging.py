"""Walking an API's pages to their end, and refusing whatever only looks like the end."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from urllib.parse import parse_qsl, quote, unquote_plus

import httpx

from partita.core import limits
from partita.core.errors import PartitaError, TransientError
from partita.pipeline.settings import Paging, SourceSettings
from partita.sources.http.client import Client, Refused, Reply, resolve
from partita.sources.http.more_pages import Signs
from partita.sources.http.overlaps import Overlaps
from partita.sources.http.pages import ABSENT, Page

_ONE_PAGE = Paging.model_construct()
_NO_TOTAL = "none"
# Some APIs name the next number after any page, however far past the end.
_EMPTY_NUMBERED_PAGES = 5
_NO_VERDICT = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN, httpx.codes.REQUEST_TIMEOUT)
_CHECK_PAGING = "Check the source's `paging` against the API's manual."


class Walk:
    """The pages behind one URL. Its counts are complete once `pages` is exhausted."""

    def __init__(self, client: Client, source: SourceSettings, home: httpx.URL) -> None:
        self._client, self._source, self._home = client, source, home
        self._paging = source.paging or _ONE_PAGE
        self._total: int | None = None
        self._asked: set[httpx.URL] = set()
        self._fingerprints: set[int] = set()
        self._empty_in_a_row = 0
        self._overlaps = Overlaps()
        self._first_next_pages: dict[str, str] = {}
        self._record_counts: dict[str, list[int]] = {}
        """What the pages seem to give as the count of all records, by key."""
        self._page_counts: dict[str, int] = {}
        self._sums: Counter[str] = Counter()
        self._pages_read = 0
        self._filled_limit: str | None = None
        self.number = 0
        self.records = 0
        self.fingerprint = 0

    def pages(self, may_be_absent: bool) -> Iterator[Page]:
        """Nothing at all if the server has no content for the URL, or, where it `may_be_absent`, does not know it."""
        url: httpx.URL | None = self._numbered(0) if self._paging.page else self._home
        while url is not None:
            self._count_request(url)
            reply = self._client.get(url, self._home)
            if self._is_past_the_end(reply, may_be_absent):
                break
            page = self._open(reply)
            fingerprint = page.fingerprint()
            if page.records and fingerprint in self._fingerprints:
                if self._paging.page and self._is_complete:
                    break
                raise PartitaError("the paging loops: this page repeats an earlier one", _CHECK_PAGING)
            self._count_page(page, fingerprint)
            signs = Signs(reply, page)
            self._note(signs, page)
            yield page
            url = self._next(reply, page, signs)
            if url is None:
                self._check_last_page(signs)
        self._check_total()
        if not self._source.allow_duplicates:
            self._overlaps.check(self._is_count_confirmed)
        if self._paging.page and self._paging.page not in self._home.params and not self._is_complete:
            self._check_page_zero(self._paging.page)
        if self._source.total is None:
            self._check_counts()
        if self._filled_limit and not self._is_complete:
            raise PartitaError(
                f"the reply has as many records as its {self._filled_limit} allows, so there may be more",
                "Set `paging`, or ask for a larger page. If these are all that you want, set `paging: none`.",
            )

    @property
    def _is_count_confirmed(self) -> bool:
        return self._is_complete or any(set(counts) == {self.records} for counts in self._record_counts.values())

    @property
    def _is_complete(self) -> bool:
        return self.records == self._total

    def _count_request(self, url: httpx.URL) -> None:
        if url in self._asked:
            raise PartitaError("the paging loops: the next page is one that was already read", _CHECK_PAGING)
        if self.number >= limits.PAGES:
            raise PartitaError(f"there are more pages than the limit of {limits.PAGES:,}", "Ask for larger pages.")
        if self._empty_in_a_row >= limits.EMPTY_PAGES:
            raise PartitaError(f"the paging loops: {limits.EMPTY_PAGES:,} pages in a row were empty", _CHECK_PAGING)
        self._asked.add(url)
        self.number += 1

    def _is_past_the_end(self, reply: Reply, may_be_absent: bool) -> bool:
        if reply.status == httpx.codes.NO_CONTENT:
            return self.number == 1 or bool(self._paging.page)
        if self.number == 1:
            return may_be_absent and reply.status == httpx.codes.NOT_FOUND
        return bool(self._paging.page) and self._is_complete and httpx.codes.is_client_error(reply.status)

    def _open(self, reply: Reply) -> Page:
        if reply.status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            kind = Refused if reply.status == httpx.codes.UNAUTHORIZED else PartitaError
            raise kind(self._client.describe(reply), "Check the credentials, which go only to the url's own origin.")
        if not httpx.codes.is_success(reply.status):
            may_be_end = self._paging.page and self.number > 1 and self._total is None
            remedy = "If this is how the API ends its pages, set `total`." if may_be_end else "Check the source's url."
            raise PartitaError(self._client.describe(reply), remedy)
        try:
            return Page(reply.body, self._source.records, self._source.encoding)
        except ValueError as error:
            remedy = "If this is a good reply, set `records` to the path of its list." if self.number == 1 else ""
            raise PartitaError(f"the reply {error}{self._client.excerpt(reply)}", remedy) from None

    def _count_page(self, page: Page, fingerprint: int) -> None:
        self._fingerprints.add(fingerprint)
        self._empty_in_a_row = 0 if page.records else self._empty_in_a_row + 1
        self.fingerprint += fingerprint
        self.records += len(page.records)
        self._overlaps.add(page)
        if self._source.total and self._source.total != _NO_TOTAL:
            self._read_total(page, self._source.total)
        if self._total is not None and self.records > self._total:
            self._check_total()

    def _read_total(self, page: Page, path: str) -> None:
        stated = page.find(path)
        # Some APIs count only for the first page, and some count an empty page as 0.
        if self.number > 1 and (stated is ABSENT or stated is None or not page.records):
            return
        if not str(stated).isdecimal():
            raise PartitaError(f"the reply has no count of records at {path}", "Check the source's `total`.")
        if self._total not in (None, int(stated)):
            raise TransientError(
                f"the total went from {self._total:,} to {int(stated):,} between pages, so records may have shifted",
                "Run again when the data is at rest.",
            )
        self._total = int(stated)

    def _check_total(self) -> None:
        if self._total is not None and not self._is_complete:
            cause = f"the API states a total of {self._total:,} records, but served {self.records:,}"
            raise PartitaError(cause, "Check the source's `paging` and `total`, or run again later.")

    def _note(self, signs: Signs, page: Page) -> None:
        if self.number == 1:
            self._first_next_pages = signs.next_pages()
            self._filled_limit = None if self._source.paging else signs.filled_limit()
        if page.records or self.number == 1:
            self._page_counts |= signs.page_counts()
            self._sums.update(signs.sums())
            for name, count in signs.record_counts().items():
                self._record_counts.setdefault(name, []).append(count)
        if page.records or not self._paging.page:
            self._pages_read = self.number

    def _check_last_page(self, signs: Signs) -> None:
        if name := signs.promise_of_more():
            cause = f"the reply's {name} says that there is more, but no next page is known"
            raise PartitaError(cause, _CHECK_PAGING)
        if self._paging.none or (self._is_complete and self._source.paging):
            return
        for name, target in signs.next_pages().items():
            if name == "Link header" and not self._is_next_number(target):
                raise PartitaError("the reply links to a next page, which would be left out", "Set `paging: link`.")
            # What is the same on the first page and the last is about something else, such as the next day.
            is_constant = self.number > 1 and self._first_next_pages.get(name) == target
            if not (self._is_complete or is_constant or self._is_next_number(target)):
                raise PartitaError(
                    f"the reply's {name} seems to name a next page, which would be left out",
                    "Set `paging: {cursor: PATH, param: NAME}` to it. If it is no page, set `total` or `paging: none`.",
                )

    def _check_counts(self) -> None:
        remedy = f"{_CHECK_PAGING} If that number counts something else, set `total: {_NO_TOTAL}`."
        for name, counts in self._record_counts.items():
            # A `total` may be an amount.
            if counts[-1] > self.records and counts[-1] not in self._sums.values():
                cause = f"the reply's {name} seems to count {counts[-1]:,} records, but {self.records:,} were served"
                raise PartitaError(cause, remedy)
        for name, count in self._page_counts.items():
            if count > max(self._pages_read, 1):
                cause = f"the reply's {name} seems to count {count:,} pages, but {self._pages_read:,} were read"
                raise PartitaError(cause, remedy)

    def _check_page_zero(self, name: str) -> None:
        """An API that counts from 1 refuses page 0, leaves it empty, or gives records of its other pages."""
        reply = self._client.get_doubtful(_with_parameter(self._home, name, "0"), self._home)
        if reply is None or not (httpx.codes.is_success(reply.status) or reply.status in _NO_VERDICT):
            return
        remedy = f"Put the first page in the url: {name}=0 if the API counts from 0, or else {name}=1."
        if reply.status in _NO_VERDICT:
            raise PartitaError(f"asked whether there is a page 0, {self._client.describe(reply)}", remedy)
        try:
            page = Page(reply.body, self._source.records, self._source.encoding)
        except ValueError:
            return
        if not self._overlaps.has_all_of(page):
            raise PartitaError("`paging` started at page 1, but page 0 has other records", remedy)

    def _is_next_number(self, target: str) -> bool:
        if not self._paging.page:
            return False
        number = self._numbered(self.number).params[self._paging.page]
        return number == target or (self._paging.page, number) in parse_qsl(target.partition("?")[2])

    def _next(self, reply: Reply, page: Page, signs: Signs) -> httpx.URL | None:
        if self._paging.page:
            is_named = any(map(self._is_next_number, signs.next_pages().values())) and not self._is_complete
            # A short page is not the end: servers cap the size that they are asked for.
            goes_on = page.records or (is_named and self._empty_in_a_row < _EMPTY_NUMBERED_PAGES)
            return self._numbered(self.number) if goes_on else None
        if self._paging.cursor:
            url = self._after_cursor(reply, page, self._paging.cursor)
            return None if url in self._asked and self._is_complete else url
        return resolve(reply.url, reply.next_link) if reply.next_link and self._paging.link else None

    def _numbered(self, pages_read: int) -> httpx.URL:
        name = self._paging.page or ""
        first = self._home.params.get(name, "1")
        if not first.isdecimal():
            raise PartitaError(f"the url's parameter {name} is not a page number", "Remove it, or give the first page.")
        return _with_parameter(self._home, name, str(int(first) + pages_read))

    def _after_cursor(self, reply: Reply, page: Page, path: str) -> httpx.URL | None:
        cursor = page.find(path)
        if self.number == 1 and (key := page.misspelling_of(path)):
            raise PartitaError(f"the reply has no cursor at {path}", f"Did you mean {key}?")
        if cursor is ABSENT or cursor is None or cursor is False or cursor == "":
            return None
        if cursor is True or not isinstance(cursor, str | int | Decimal):
            raise PartitaError(f"the cursor at {path} is neither text nor a number", _CHECK_PAGING)
        if str(cursor).startswith(("http://", "https://")):
            return resolve(reply.url, str(cursor))
        return _with_parameter(self._home, self._paging.param or "", str(cursor))


def _with_parameter(url: httpx.URL, name: str, value: str) -> httpx.URL:
    """The other parameters stay as they were written, which httpx's `copy_set_param` does not promise."""
    others = [pair for pair in url.query.decode().split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
    pair = f"{quote(name, safe='[]$')}={quote(value, safe='', errors='replace')}"
    return url.copy_with(query="&".join([*others, pair]).encode())
