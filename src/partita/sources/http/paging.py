"""Walking an API's pages to their end, and refusing whatever only looks like the end."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

import httpx

from partita.core.errors import PartitaError, TransientError
from partita.pipeline.settings import Paging, SourceSettings
from partita.sources.http.client import Client, Refused, Reply, resolve
from partita.sources.http.completeness import CHECK_PAGING, PagesRead
from partita.sources.http.inner_pages import check_inner_pages
from partita.sources.http.more_pages import Signs
from partita.sources.http.overlaps import trial_steps
from partita.sources.http.pages import ABSENT, Page
from partita.sources.http.queries import Query
from partita.sources.http.reply_formats import open_page

_ONE_PAGE = Paging.model_construct()
# Some APIs name the next number after any page, however far past the end.
_EMPTY_NUMBERED_PAGES = 5
_NO_VERDICT = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
_RELATIVE_LINK = re.compile(r"[\w./-]*\?[^=&?]+=.*")
_MAY_BE_THE_END = ("0", "-1")
_FROM_THE_END = re.compile(r"(^|\.)-\d+\.")


class Walk:
    """The pages behind one query. The counts in `read` are complete once `pages` is exhausted."""

    def __init__(self, client: Client, source: SourceSettings, home: Query) -> None:
        self._client = client
        self._source = source
        self._home = home
        self._paging = source.paging or _ONE_PAGE
        self._counter = self._paging.page or self._paging.offset or ""
        """The parameter that counts pages or records, if there is one."""
        self._asked: set[Query] = set()
        self.number = 0
        """That of the page last asked for."""
        self._first_page_size = 0
        self._is_scroll = False
        """Whether the server keeps the place, so that one cursor gives page after page."""
        self._has_lost_reply = False
        self._is_at_rest = False
        self._has_shared_cursors = False
        self.read = PagesRead(source)

    def pages(self, may_be_absent: bool, is_doubtful: bool = False) -> Iterator[Page]:
        """Nothing at all if the server has no content for the URL, or, where it `may_be_absent`, does not know it."""
        query: Query | None = self._numbered() if self._counter else self._home
        while query is not None:
            if query in self._asked and not self._is_scroll:
                raise PartitaError("the paging loops: the next page is one that was already read", CHECK_PAGING)
            self.read.check_may_go_on()
            self._asked.add(query)
            self.number += 1
            lost = self._client.lost_replies
            reply = (self._client.ask_doubtful if is_doubtful else self._client.ask)(query, self._home.url)
            self._has_lost_reply |= self.number > 1 and self._client.lost_replies > lost
            if reply is None:
                raise PartitaError("the server has no answer")
            if self._is_past_the_end(reply, may_be_absent):
                break
            page = self._open(reply)
            if self._counter and self.read.is_complete and self.read.repeats(page):
                break
            check_inner_pages(page, self._source)
            signs = Signs(reply, page)
            self.read.add(page, signs, is_numbered=bool(self._counter))
            self._first_page_size = self._first_page_size or len(page.records)
            self._has_shared_cursors |= _has_shared_cursors(page, self._paging.cursor or "")
            yield page
            query = self._next(query, reply, page, signs)
            if query is None:
                self.read.check_last_page(signs, partial(self._is_known_empty, page))
                self._check_lone_full_page(page, signs)
        self._check_scroll_is_whole()
        self.read.check_records()
        self._check_cursor_is_unique()
        if self._paging.page and self._home.parameter(self._counter) is None and not self.read.is_complete:
            self._check_page_zero()
        if self._paging.offset and self._first_page_size > 1 and not self.read.is_count_confirmed:
            self._check_counts_records()
        self.read.check_counts()

    def _is_past_the_end(self, reply: Reply, may_be_absent: bool) -> bool:
        if reply.status == httpx.codes.NO_CONTENT:
            return self.number == 1 or bool(self._counter)
        if self.number == 1:
            return may_be_absent and reply.status == httpx.codes.NOT_FOUND
        return bool(self._counter) and self.read.is_complete and httpx.codes.is_client_error(reply.status)

    def _open(self, reply: Reply) -> Page:
        if reply.status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            kind = Refused if reply.status == httpx.codes.UNAUTHORIZED else PartitaError
            raise kind(self._client.describe(reply), "Check the credentials, which go only to the url's own origin.")
        if not httpx.codes.is_success(reply.status):
            may_be_end = self._counter and self.number > 1 and self.read.total is None
            remedy = "If this is how the API ends its pages, set `total`." if may_be_end else "Check the source's url."
            raise PartitaError(self._client.describe(reply), remedy)
        if reply.status == httpx.codes.ACCEPTED:
            raise TransientError(self._client.describe(reply), "Run again once it has finished preparing the records.")
        try:
            return open_page(reply, self._source)
        except ValueError as error:
            remedy = "If this is a good reply, set `records` to the path of its list, or `format: csv`."
            cause = f"the reply {error}{self._client.excerpt(reply)}"
            raise PartitaError(cause, remedy if self.number == 1 else "") from None

    def _check_lone_full_page(self, page: Page, signs: Signs) -> None:
        """It is all if the API would have named a next page. A smaller page shows whether it does."""
        filled, path = self.read.filled_limit, self._paging.cursor
        name = filled or (signs.capped_limit() if self.number == 1 else None)
        is_silent = page.find(path) is ABSENT if path else self._paging.link and not signs.has_page_links()
        if not (name and is_silent) or self.read.is_count_confirmed:
            return
        size, is_cut = len(page.records) // 2, False
        if answer := self._try(self._home.with_size(name, size or 2)):
            reply, other = answer
            is_named = other.find(path) not in (ABSENT, None, "") if path else bool(reply.next_link)
            if is_named if size else len(other.records) == 1:
                return
            is_cut = len(other.records) == size
        # A count that is merely round needs the proof that the API cuts a list without a word.
        if filled or is_cut:
            sign = f"cursor at {path}" if path else "Link header"
            count = f"as many records as its {name} allows" if filled else f"just {len(page.records):,} records"
            raise PartitaError(
                f"the reply has {count}, and the API sends no {sign}, so there may be more",
                f"{CHECK_PAGING} If these are all that you want, set `paging: none`.",
            )

    def _try(self, query: Query) -> tuple[Reply, Page] | None:
        reply = self._client.ask_doubtful(query, self._home.url)
        if reply is None or not httpx.codes.is_success(reply.status):
            return None
        try:
            return reply, open_page(reply, self._source)
        except ValueError:
            return None

    def _check_scroll_is_whole(self) -> None:
        if self._is_scroll and self._has_lost_reply and not self.read.is_count_confirmed:
            raise TransientError(
                "a page was asked for again, and the server may have moved on, as its cursor stays the same",
                "Run again.",
            )

    def _check_cursor_is_unique(self) -> None:
        """The page after a value leaves out the records with that value that the page before had no room for."""
        is_paged = self.read.records > self._first_page_size
        is_trusted = self.read.is_count_confirmed or self._source.allow_duplicates
        if self._has_shared_cursors and is_paged and not is_trusted:
            raise PartitaError(
                f"records share a value of the cursor {self._paging.cursor}, so some may be lost between two pages",
                "Page by a unique key, or set `total`. If no page splits such records, set `allow_duplicates: true`.",
            )

    def _check_page_zero(self) -> None:
        """An API that counts from 1 refuses page 0, leaves it empty, or gives records of its other pages."""
        name = self._counter
        remedy = f"Put the first page in the url: {name}=0 if the API counts from 0, or else {name}=1."
        page = self._trial_page(0, "whether there is a page 0", remedy)
        if page is not None and not self.read.overlaps.has_all_of(page):
            raise PartitaError("`paging` started at page 1, but page 0 has other records", remedy)

    def _check_counts_records(self) -> None:
        """Some APIs call a page's number an offset. Stepping by records would pass over whole pages of theirs."""
        name = self._counter
        remedy = f"If {name} counts pages, write `paging: {{page: {name}}}`. If not, set `total`."
        for offset in (self._first_number + step for step in trial_steps(self._first_page_size)):
            page = self._trial_page(offset, f"for {name}={offset}", remedy)
            if page is not None and not self.read.overlaps.has_all_of(page):
                raise PartitaError(f"{name}={offset} gives records that no page had", remedy)
            if page is None or not self.read.overlaps.starts_as_first(page):
                return

    def _trial_page(self, number: int, question: str, remedy: str) -> Page | None:
        reply = self._client.ask_doubtful(self._home.with_parameter(self._counter, number), self._home.url)
        if reply is not None and reply.status in _NO_VERDICT:
            raise PartitaError(f"asked {question}, {self._client.describe(reply)}", remedy)
        if reply is None or not httpx.codes.is_success(reply.status):
            return None
        try:
            return open_page(reply, self._source)
        except ValueError:
            return None

    def _next(self, asked: Query, reply: Reply, page: Page, signs: Signs) -> Query | None:
        if self._counter:
            is_named = any(map(self._is_next_number, signs.next_pages().values())) and not self.read.is_complete
            is_gap = self._paging.page and is_named and self.read.empty_in_a_row < _EMPTY_NUMBERED_PAGES
            # A short page is not the end: servers cap the size that they are asked for.
            return self._numbered() if page.records or is_gap else None
        if self._paging.cursor:
            query = None if signs.is_last_page() else self._after_cursor(reply, page, self._paging.cursor)
            # Solr and CloudWatch end with an empty page that gives its own cursor back.
            self._is_at_rest = query == asked and not page.records
            self._is_scroll |= query == asked and bool(page.records) and self.number > 1
            return None if self._is_at_rest or (query in self._asked and self.read.is_complete) else query
        return self._follow(reply, reply.next_link) if reply.next_link and self._paging.link else None

    def _follow(self, reply: Reply, link: str) -> Query:
        return self._home._replace(url=resolve(reply.url, link))

    @property
    def _first_number(self) -> int:
        first = self._home.parameter(self._counter)
        if first is None:
            return 1 if self._paging.page else 0
        if not first.isdecimal():
            raise PartitaError(f"the parameter {self._counter} is not a number", "Remove it, or give the first page's.")
        return int(first)

    @property
    def _next_number(self) -> int:
        return self._first_number + (self.read.number if self._paging.page else self.read.records)

    def _numbered(self) -> Query:
        return self._home.with_parameter(self._counter, self._next_number)

    def _is_known_empty(self, page: Page, target: str) -> bool:
        return self._is_next_number(target) or (
            self._is_at_rest and target == str(page.find(self._paging.cursor or ""))
        )

    def _is_next_number(self, target: str) -> bool:
        if not self._counter:
            return False
        number = str(self._next_number)
        return number == target or (self._counter, number) in parse_qsl(target.partition("?")[2])

    def _after_cursor(self, reply: Reply, page: Page, path: str) -> Query | None:
        cursor, name = page.find(path), self._paging.param
        if self.number == 1 and (key := page.misspelling_of(path)):
            raise PartitaError(f"the reply has no cursor at {path}", f"Did you mean {key}?")
        if cursor is ABSENT or cursor is None or cursor is False or cursor == "":
            if page.format != "json" or (page.records and _FROM_THE_END.search(path)):
                raise PartitaError(f"the reply has no cursor at {path}", CHECK_PAGING)
            return None
        if name and self._home.takes_in_body(name) and isinstance(cursor, list | dict):
            return self._home.with_parameter(name, cursor) if cursor else None
        if cursor is True or not isinstance(cursor, str | int | Decimal):
            raise PartitaError(f"the cursor at {path} is neither text nor a number", CHECK_PAGING)
        if _is_link(str(cursor), reply.url) or (name is None and re.search("[/?]", str(cursor))):
            return self._follow(reply, str(cursor))
        if str(cursor) in _MAY_BE_THE_END and not (name and self._leads_on(self._home.with_parameter(name, cursor))):
            return None
        if name is None:
            remedy = "Name the parameter that takes it: `paging: {cursor: PATH, param: NAME}`."
            raise PartitaError(f"the cursor at {path} is not a URL", remedy)
        return self._home.with_parameter(name, cursor)

    def _leads_on(self, query: Query) -> bool:
        """Many APIs end with a cursor of 0, and take it for the start. To others it is an offset or an id."""
        reply = self._client.ask(query, self._home.url)
        is_refused = httpx.codes.is_client_error(reply.status) and reply.status not in _NO_VERDICT
        if is_refused or reply.status == httpx.codes.NO_CONTENT:
            return False
        return not self.read.overlaps.has_all_of(self._open(reply))


def _has_shared_cursors(page: Page, path: str) -> bool:
    """For a cursor that is a field of the last record."""
    before, mark, field = f".{path}".partition(".-1.")
    if not mark or (page.find(before[1:]) if before else page.document) is not page.records:
        return False
    values = [repr(page.find(f"{before}.{place}.{field}"[1:])) for place in range(len(page.records))]
    known = [value for value in values if value not in (repr(ABSENT), repr(None))]
    return len(set(known)) < len(known)


def _is_link(cursor: str, url: httpx.URL) -> bool:
    """A token in base64 may start with a slash too, but not with the API's own folder."""
    folder = url.path.split("/")[1]
    is_in_folder = folder and cursor.startswith(f"/{folder}/")
    return bool(cursor.startswith(("http://", "https://")) or is_in_folder or _RELATIVE_LINK.fullmatch(cursor))
