"""What a reply says about records beyond its own, in the words that APIs commonly use."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import httpx

from partita.sources.http.client import Reply
from partita.sources.http.loose_signs import loose_sign
from partita.sources.http.pages import Page
from partita.sources.paging_words import LAST, MORE, NEXT, flag, plain

# Keys are matched in their `plain` form.
# These can show that a reply is incomplete, but never that it is the last page.
_CUT_SHORT = re.compile(r"(results?|rows?|records?|numgroups)?limit(reached|exceeded)|(is)?incomplete")
_FINISHED = re.compile(r"(is)?(job|query|results?|response)?complete")
# A search that gave up. The next page does not make up for it, and `false` says nothing of the pages.
_GAVE_UP = re.compile(r"timedout|incomplete(results|search)")
# Unlike `truncated: false` or `done: true`, these can only be about the pages.
_ABOUT_THE_END = re.compile(r"(has)?more.*|hasnext(page)?|(is)?last(page)?|endof(stream|records|results|data)")
_POSITION = re.compile(r"offset|after|cursor")
_OPEN_CURSOR = re.compile(
    r"(after|end|page|paging|pagination)?cursor|(page|paging|pagination)(token|key)|after|bookmark|marker"
    r"|scroll(id|param|token)"
)
_NUMBER_OR_TIME = re.compile(r"[\d:+.TZ -]*")
_RECORD_COUNT = re.compile(
    r"total(count|size|results|records|items|elements|entries|rows|hits|matches)|(odata|records?|results?|rows?)count"
    r"|total(record|result|row|item|entry|element)s?count|itotaldisplayrecords|recordsfiltered"
    r"|num(berof)?(results|records|rows)|recordstotal|numfound|nbhits"
)
_ANY_COUNT = re.compile(r"total|count")
# An `order_total` is an amount, so that form needs the plural.
_COUNT_OF = r"(total|count(of)?|numberof|num|nb)+{noun}(count)?|{noun}((total)?count|(?<=s)total)"
_ENDING = r"(ies|y|es|(?<!s)s|e)"
_LIST = re.compile(r"(list|data|records|results|rows|entries|nodes|edges|^items|^values?)$")
_AMOUNT = re.compile(r"-?\d{1,18}(\.\d{1,18})?")
_PAGE_SIZE = re.compile(r"(page)?limit|(items|results|records|hits)?perpage|pagesize|maxresults|top")
# In a reply, these may count the records that it has.
_ASKED_SIZE = rf"{_PAGE_SIZE.pattern}|size|length|pagelen|take|rows|max(records|items|rows)?"
_PAGE_SIZE_IN_URL = re.compile(rf"{_ASKED_SIZE}|count|sysparmlimit")
_PAGE_SIZE_IN_BODY = re.compile(rf"{_ASKED_SIZE}|first")
# In JSON, or in a GraphQL query within it.
_NUMBER_IN_BODY = re.compile(r'([\w$-]+)"?\s*:\s*"?(\d+)\b')
_PAGE_NUMBER = re.compile(r"p|page(number|num|no|index)?")
_OFFSET = re.compile(r"(page)?offset|skip|start(at|index|position)?")
_PAGE_LINK = re.compile(r"(first|last|self|prev|previous)(page)?(url|uri|href|link)?")
_LINK_IN_HEADER = re.compile(r'<([^>]*)>[^<]*?\brel="?(\w+)')
_REMAINING = re.compile(
    r"remaining(count|records|items|results|rows)?|(records|items|results|rows|num|number)(remaining|left)"
)
_QUOTA = re.compile(r".*(reset|quota|ratelimit|credit|balance|budget).*|used|spent")
# In a summary, items and a size may be those of the records themselves.
_SUMMARY_COUNT = re.compile(r"total(count|results|records|rows)|(records?|results?)count")
_PAGE_COUNT = re.compile(r"(total|num|nb|numberof)?pages|lastpage|pagecount")
_PAGING = re.compile(
    r"meta(data)?|(paging|pagination|page)(info|context|details|meta|metadata)?|pager|pagesize|(results?)?info"
    r"|manifest|(resultset|list)metadata|links?|view|perpage|limit|offset|startat|cursors?"
)
# An object with one of these describes the list, whatever it is called.
_ONLY_IN_PAGING = re.compile(r"(current)?pagesize|currentpage(number)?|(items|results|records)?perpage")
_HEADER_PREFIX = re.compile(r"^x-(wp-|ms-|pagination-)?")
_RANGE = re.compile(r"(bytes)?[\w =]*?(?:\d+-(\d{1,18})|\*)/(\d{1,18})")
_ID = re.compile(r"(^|_)(id|ID)$|I[dD]$")
_LARGEST_AMOUNT = 10**18
_NO_PAGE = ("", "0", "-1", "null", "none", "false")


class _Entry(NamedTuple):
    name: str
    """As it was written."""
    key: str
    value: Any
    is_near: bool
    """Whether it is where a reply describes its list, and not inside some other object."""
    is_about_paging: bool
    parent: str = ""
    """The key of the object that it is in."""


class Signs:
    def __init__(self, reply: Reply, page: Page) -> None:
        self._reply, self._page = reply, page
        self._entries = list(self._walk(page.document, is_near=True, is_about_paging=False))
        for name, value in reply.headers.items():
            key = plain(_HEADER_PREFIX.sub("", name))
            self._entries.append(_Entry(f"{name} header", key, value, True, True, "headers"))
        for link, relation in _LINK_IN_HEADER.findall(reply.headers.get("link", "")):
            if _PAGE_LINK.fullmatch(relation):
                self._entries.append(_Entry(f"Link header's {relation}", relation, link, True, True))
        self._range = _RANGE.fullmatch(reply.headers.get("content-range", ""))

    def promise_of_more(self) -> str | None:
        """The name of what says outright that this page is not the last."""
        if self._range and self._range[2] and int(self._range[2]) + 1 < int(self._range[3]):
            return "Content-Range header"
        if self._reply.status == httpx.codes.PARTIAL_CONTENT and not self._range and self._page.records:
            return "status 206"
        return next((entry.name for entry in self._entries if _says_more(entry) or _is_partial(entry)), None)

    def gap(self) -> str | None:
        """The name of what says that the server could not look through all its records."""
        return next((entry.name for entry in self._entries if _is_gap(entry)), None)

    def is_last_page(self) -> bool:
        """Whether the reply says so outright."""
        ends = (entry for entry in self._entries if entry.is_near and _ABOUT_THE_END.fullmatch(entry.key))
        return any(_says_more(entry) is False for entry in ends) and not self.promise_of_more()

    def next_pages(self) -> dict[str, str]:
        """By the key that seems to name it. A reply that says that it is the last may still give a cursor."""
        found = {"Link header": self._reply.next_link} if self._reply.next_link else {}
        # `done: true` may be about a job, and not about its pages.
        if any(_says_more(entry) is False and entry.is_near and entry.key != "done" for entry in self._entries):
            return found
        for entry in self._entries:
            if (NEXT.fullmatch(entry.key) or self._is_new_position(entry)) and (target := _target(entry.value)):
                found[entry.name] = target
        return found

    def _is_new_position(self, entry: _Entry) -> bool:
        """An `offset` or `cursor` may also repeat the request's, or, among paging keys, mark the page's last record."""
        is_token = isinstance(entry.value, str) and not _NUMBER_OR_TIME.fullmatch(entry.value)
        is_candidate = is_token and entry.is_near and not entry.is_about_paging and _POSITION.fullmatch(entry.key)
        return bool(is_candidate) and entry.value not in self._reply.url.params.values()

    def later_last_page(self, is_first: bool) -> str | None:
        """The name of a link to the last page, if its number or offset is beyond this page's."""
        links = {
            match[1]: (entry.name, _positions(_target(entry.value) or ""))
            for entry in self._entries
            if entry.is_near and (match := _PAGE_LINK.fullmatch(entry.key))
        }
        if "last" not in links or not self._page.records or self.is_last_page():
            return None
        name, last = links["last"]
        own: dict[str, int] = {}
        if is_first:
            own = {key: int(bool(_PAGE_NUMBER.fullmatch(plain(key)))) for key in last} | links.get("first", ("", {}))[1]
        own |= _positions(str(self._reply.url)) | links.get("self", ("", {}))[1]
        return name if any(number > own.get(key, number) for key, number in last.items()) else None

    def has_page_links(self) -> bool:
        """Whether its `Link` header is about pages, so that it would name a next one."""
        return any(entry.name.startswith("Link header's") for entry in self._entries)

    def remaining(self) -> dict[str, int]:
        """What may count the records still to come, and not the requests that a quota has left."""
        if self.shows_all():
            return {}
        quotas = {entry.parent for entry in self._entries if _QUOTA.fullmatch(entry.key)}
        return {
            entry.name: number
            for entry, number in self._numbers()
            if _REMAINING.fullmatch(entry.key) and not (entry.key == "remaining" and entry.parent in quotas)
        }

    def open_cursor(self) -> str | None:
        """The name of a token that may lead on from a first page. On a last page, it may just mark the last record."""
        if not self._page.records or self.shows_all():
            return None
        asked = [*self._reply.url.params.values(), *re.findall(r'"([^"]*)"', self._reply.sent or "")]
        tokens = (each for each in self._entries if each.is_near and isinstance(each.value, str))
        fresh = (each for each in tokens if each.value not in asked and not _NUMBER_OR_TIME.fullmatch(each.value))
        return next((each.name for each in fresh if _OPEN_CURSOR.fullmatch(each.key) and _target(each.value)), None)

    def loose_sign(self, heeds_counts: bool, has_paging: bool) -> str | None:
        if not self._page.records or self.shows_all():
            return None
        sums = (lambda: self._field_sums().values()) if heeds_counts else None
        return loose_sign(self._page, self._reply.headers, sums, has_paging)

    def record_counts(self) -> dict[str, int]:
        found = {"Content-Range header": int(self._range[3])} if self._range and not self._range[1] else {}
        # DataTables also counts the records that the request's filter leaves out.
        is_filtered = any(entry.key == "recordsfiltered" for entry, _ in self._numbers())
        return found | {
            entry.name: number
            for entry, number in self._numbers()
            if (_RECORD_COUNT.fullmatch(entry.key) or self._may_count_records(entry))
            and not (is_filtered and entry.key == "recordstotal")
        }

    def capped_count(self) -> int | None:
        """Where the API stopped counting, as Elasticsearch does at 10,000."""
        capped = (each for each in self._numbers() if isinstance(each[0].value, dict))
        return next((number for entry, number in capped if entry.value["relation"] == "gte"), None)

    def _may_count_records(self, entry: _Entry) -> bool:
        """`totalOrders` counts the records only if they are orders."""
        return bool(_ANY_COUNT.fullmatch(entry.key)) or self._is_named_for_records(entry.key)

    def _is_named_for_records(self, key: str) -> bool:
        return any(re.fullmatch(_COUNT_OF.format(noun=f"{noun}{_ENDING}?"), key) for noun in self._nouns)

    @cached_property
    def _nouns(self) -> set[str]:
        """What the url, the key of the list and the records' first id call the records."""
        segments = [each.partition(".")[0] for each in self._reply.url.path.split("/") if each[:1].isalpha()]
        first = self._page.records[0] if self._page.records and isinstance(self._page.records[0], dict) else {}
        ids = [_ID.sub("", key) for key in first if _ID.search(key)]
        *outer, key = map(plain, self._page.records_path.split("."))
        # Both `orderList` and `orders.data` hold orders.
        names = [*segments[-1:], key, _LIST.sub("", key) or "".join(outer[-1:]), *ids[:1]]
        return {_stem(plain(name)) for name in names} - {""}

    def shows_all(self) -> bool:
        """Whether a first page shows that there is no other."""
        is_last = any(
            entry.is_near and (_says_more(entry) is False or (NEXT.fullmatch(entry.key) and not _target(entry.value)))
            for entry in self._entries
        )
        # A bare `count` is often that of the page.
        totals = [number for name, number in self.record_counts().items() if name.lower() != "count"]
        return is_last or len(self._page.records) in totals or 1 in self.page_counts().values()

    def filled_limit(self) -> str | None:
        """The name of a page size that the records just fill, unless the reply shows that they are all."""
        size = len(self._page.records)
        return next((name for name, text in self._limits() if text == str(size)), None)

    def capped_limit(self) -> str | None:
        """Likewise, of a larger one, if the count of records is as round as a server's own limit."""
        size = len(self._page.records)
        larger = (name for name, text in self._limits() if re.fullmatch(r"\d{1,18}", text) and int(text) > size)
        return next(larger, None) if size % 10 == 0 or size % 25 == 0 else None

    def _limits(self) -> list[tuple[str, str]]:
        if not self._page.records or self.shows_all():
            return []
        limits = [(entry.name, str(number)) for entry, number in self._numbers()]
        limits = [each for each in limits if _PAGE_SIZE.fullmatch(plain(each[0]))]
        limits += [each for each in self._reply.url.params.multi_items() if _PAGE_SIZE_IN_URL.fullmatch(plain(each[0]))]
        in_body = _NUMBER_IN_BODY.findall(self._reply.sent or "")
        return limits + [each for each in in_body if _PAGE_SIZE_IN_BODY.fullmatch(plain(each[0]))]

    def page_counts(self) -> dict[str, int]:
        return {
            entry.name: number
            for entry, number in self._numbers()
            if _PAGE_COUNT.fullmatch(entry.key) and (entry.key, number) != ("pagecount", len(self._page.records))
        }

    def _numbers(self) -> Iterator[tuple[_Entry, int]]:
        for entry in self._entries:
            # Elasticsearch gives a count with its precision.
            value = (
                entry.value.get("value") if isinstance(entry.value, dict) and "relation" in entry.value else entry.value
            )
            if entry.is_near and isinstance(value, int | str) and re.fullmatch(r"\d{1,18}", str(value)):
                yield entry, int(value)

    def sums(self) -> dict[str, Any]:
        """Of each field of the records that a bare `total` or `count` could be the sum of."""
        loose = (entry for entry in self._entries if not entry.is_about_paging)
        is_needed = any(self._may_count_records(entry) or entry.parent == "summary" for entry in loose)
        return self._field_sums() if is_needed else {}

    def _field_sums(self) -> dict[str, Any]:
        sums: dict[str, Any] = {}
        for record in self._page.records:
            for key, value in record.items() if isinstance(record, dict) else ():
                value = Decimal(value) if isinstance(value, str) and _AMOUNT.fullmatch(value) else value
                if type(value) in (int, Decimal) and -_LARGEST_AMOUNT < value < _LARGEST_AMOUNT:
                    sums[key] = sums.get(key, 0) + value
        return {key: total for key, total in sums.items() if not _ID.search(key)}

    def _is_count_in_summary(self, key: str) -> bool:
        is_named = self._is_named_for_records(key) and not _RECORD_COUNT.fullmatch(key)
        return is_named or bool(_SUMMARY_COUNT.fullmatch(key))

    def _describes_page(self, node: Any) -> bool:
        """Not if it holds a list, as another collection with pages of its own does."""
        if not isinstance(node, dict) or any(isinstance(value, list) for value in node.values()):
            return False
        keys = list(map(plain, node))
        # A `start` may as well be a date.
        numbered = (plain(name) for name, value in node.items() if value is None or str(value).isdecimal())
        has_position = any(_OFFSET.fullmatch(key) or _PAGE_NUMBER.fullmatch(key) for key in numbered)
        return any(_ONLY_IN_PAGING.fullmatch(key) or (has_position and _PAGE_SIZE.fullmatch(key)) for key in keys)

    def _walk(self, node: Any, is_near: bool, is_about_paging: bool, parent: str = "") -> Iterator[_Entry]:
        if node is self._page.records:
            return
        if isinstance(node, list):
            # Any other list is data that was sent along.
            for member in node if is_about_paging or self._page.holds_records(node) else ():
                yield from self._walk(member, is_near, is_about_paging)
        elif isinstance(node, dict):
            for relation in ("next", "first", "last", "self"):
                if relation in (node.get("rel"), node.get("relation")):
                    yield _Entry(f"{relation} link", relation, node, is_near, True)
            has_paging_keys = any(_PAGING.fullmatch(plain(name)) and type(node[name]) is int for name in node)
            for name, value in node.items():
                key = plain(name)
                if value is not self._page.records:
                    is_count = parent == "summary" and self._is_count_in_summary(key)
                    yield _Entry(name, key, value, is_near or is_count, is_about_paging or has_paging_keys, parent)
                if isinstance(value, dict | list):
                    is_paging = bool(_PAGING.fullmatch(key.removeprefix("response")))
                    is_paging = is_paging or (is_near and self._describes_page(value))
                    is_inner_near = is_paging or self._page.holds_records(value)
                    yield from self._walk(value, is_inner_near, is_paging, key if is_near else f"{parent}.{key}")


def _positions(link: str) -> dict[str, int]:
    """The page numbers and offsets in a link's query, or in a path such as `/page/3`."""
    path, _, query = link.partition("?")
    pairs = [*re.findall(r"/(page)/(\d+)/?$", path), *parse_qsl(query)]
    is_position = _PAGE_NUMBER.fullmatch, _OFFSET.fullmatch
    named = ((name, text) for name, text in pairs if any(test(plain(name)) for test in is_position))
    return {name: int(text) for name, text in named if re.fullmatch(r"\d{1,18}", text)}


def _stem(noun: str) -> str:
    return re.sub(f"{_ENDING}$", "", noun)


def _says_more(entry: _Entry) -> bool | None:
    if (value := flag(entry.value)) is None or _GAVE_UP.fullmatch(entry.key):
        return None
    if MORE.fullmatch(entry.key) and (entry.is_near or entry.key.startswith("has")):
        return value
    # `last: 1` is the number of a page.
    is_word = not str(entry.value).isdecimal()
    return not value if is_word and entry.is_near and LAST.fullmatch(entry.key) else None


def _is_gap(entry: _Entry) -> bool:
    # Elasticsearch, Solr and Google Cloud answer 200 with the hits of the shards or regions that are left.
    if (entry.parent, entry.key) in (("shards", "failed"), ("responseheader", "partialresults")):
        return bool(entry.value)
    if entry.is_near and entry.key == "unreachable":
        return isinstance(entry.value, list) and bool(entry.value)
    return bool(entry.is_near and _GAVE_UP.fullmatch(entry.key) and flag(entry.value))


def _is_partial(entry: _Entry) -> bool:
    pattern = {True: _CUT_SHORT, False: _FINISHED, None: None}[flag(entry.value)]
    return bool(entry.is_near and pattern and pattern.fullmatch(entry.key))


def _target(value: Any) -> str | None:
    if isinstance(value, dict):
        links = [value[key] for key in ("href", "url", "uri", "link") if key in value]
        value = links or list(value.values())
    if isinstance(value, list):
        return next(filter(None, map(_target, value)), None)
    return None if str(value).lower() in _NO_PAGE else str(value)
