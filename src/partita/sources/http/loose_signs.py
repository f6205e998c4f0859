"""Signs of more records in keys that no list could hold, told by the words that they are made of.

They are less sure than those of `more_pages`, so they count only against a lone page, and never end the paging.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import httpx

from partita.sources.http.pages import Page
from partita.sources.paging_words import flag, words

_ABOUT_THE_LIST = re.compile(
    r"(\w+_)?(pagination|paging|paginator)(_\w+)?|meta(_?data)?|results?(_?set)?|page_info|extra|properties"
)
_PAGING_HEADER = re.compile(r"(?i)pagina|paging|next-range|locator|continuation|maxrows|^cb-after$")
_VENDORS_TOTAL = re.compile(
    r"(?i)x-(?!\w*(rate|limit|quota|usage|call|credit|time|request|cost|amount))\w+-(?P<key>total(-(count|results|records|pages))?)"
)
_MORE = re.compile(r"has_more_\w+|more_\w+_(available|exists?)|exceeded_\w*limit")
_LEFT_OUT = re.compile(r"(results?|records|rows|response)_truncated|sum_other_doc_count|x_sparql_maxrows")
_CUT_STATUS = re.compile(r"partial_(data|failure|results?)")
_CUT_WARNING = re.compile(r"(?i)(results?|response|rows|records) (\w+ ){0,2}truncated|^runtime error")
_LEADS_ON = re.compile(
    r"(next|after)_(\w+_)?(token|cursor|mark|link|url|path|index|offset|position|after|range)|skip_token"
    r"|(\w*(query|sforce|next|page|results?)_)?locator|has_next|marker|cb_after|x_ms_continuation_\w+"
)
_ELSEWHERE = re.compile(r"before|prev|older|newer|sync|delta|refresh|poll|day|date|time|week|month|year|report")
_COUNTING = frozenset({"total", "count", "hits", "matched"})
_RECORDS = frozenset(
    {"number", "num", "of", "entries", "record", "records", "item", "items", "results", "rows", "hit", "matches"}
    | {"set", "size", "full", "filter", "estimated", "pagination", "paging", "x"}
)
_PAGES = re.compile(r"total_(number_of_)?pages?(_count)?|max_page|page_total")
_NO_PAGE = ("", "0", "-1", "null", "none", "false")


class _Field(NamedTuple):
    name: str
    key: str
    value: Any
    is_about_paging: bool


def loose_sign(
    page: Page, headers: httpx.Headers, sums: Callable[[], Collection[Any]] | None, has_paging: bool
) -> str | None:
    """The name of what suggests another page. `sums` gives numbers that are no counts. Without it, none is heeded."""
    fields = [*_fields(page.document, page), *_header_fields(headers, page)]
    numbers = [(each, int(each.value)) for each in fields if re.fullmatch(r"\d{1,18}", str(each.value))]
    counts = {each.name: number for each, number in numbers if _counts_records(each)}
    pages = {each.name: number for each, number in numbers if _PAGES.fullmatch(each.key)}
    if sums:
        # A `page_total` may also count or sum this page's records.
        unsure = {each.name for each in fields if each.key == "page_total"}
        own = {len(page.records), *sums()} if unsure else set()
        found = [name for name, number in pages.items() if number > 1 and not (name in unsure and number in own)]
        found += [name for name, number in counts.items() if number > len(page.records) and number not in sums()]
        if found:
            return found[0]
    is_all = len(page.records) in (number for name, number in counts.items() if name != "count") or 1 in pages.values()
    for name, key, value, _ in fields:
        if _says_cut(key, value, len(page.records)):
            return name
        is_target = isinstance(value, str | int) and str(value).lower() not in _NO_PAGE
        leads_on = is_target and _LEADS_ON.fullmatch(key) and not (has_paging or is_all)
        if (leads_on or (_MORE.fullmatch(key) and flag(value))) and not _ELSEWHERE.search(key):
            return name
    return None


def _says_cut(key: str, value: Any, served: int) -> bool:
    if _LEFT_OUT.fullmatch(key):
        return str(value).lower() not in _NO_PAGE
    if key in ("status", "status_code", "ack"):
        return bool(_CUT_STATUS.fullmatch(words(str(value))))
    if key in ("warning", "warnings", "remark"):
        return bool(_CUT_WARNING.search(str(value)))
    if key == "rows_before_limit_at_least":
        return isinstance(value, int) and value > served
    return key == "all_data" and value is False


def _counts_records(field: _Field) -> bool:
    own = set(field.key.split("_"))
    # Elsewhere, what is available may be money.
    others = own - _COUNTING - _RECORDS - ({"available"} if field.is_about_paging else set())
    return bool(own & _COUNTING) and not others


def _fields(node: Any, page: Page, parent: str = "") -> Iterator[_Field]:
    """Those on the way to the records, and in objects beside them that describe the list."""
    # Other statistics and aggregates may be of anything.
    own = f"{words(page.records_path.rpartition('.')[2])}_aggregate"
    if isinstance(node, list) and node is not page.records:
        for member in filter(page.holds_records, node):
            yield from _fields(member, page, parent)
    for name, value in node.items() if isinstance(node, dict) else ():
        key = words(name)
        is_own = key == own or (parent, key) in ((own, "aggregate"), ("extra", "stats"))
        if not isinstance(value, dict | list) or (key == "warnings" and value is not page.records):
            yield _Field(name, key, value, "pagin" in parent)
        elif is_own or _ABOUT_THE_LIST.fullmatch(key) or page.holds_records(value):
            yield from _fields(value, page, key)


def _header_fields(headers: httpx.Headers, page: Page) -> Iterator[_Field]:
    for name, value in headers.items():
        if total := _VENDORS_TOTAL.fullmatch(name):
            yield _Field(f"{name} header", words(total["key"]), value, True)
        elif _PAGING_HEADER.search(name):
            yield _Field(f"{name} header", words(re.sub("(?<=[a-z])(?=record|count)", "_", name)), value, True)
            # ASP.NET APIs put an object there.
            with suppress(ValueError, RecursionError):
                yield from _fields(json.loads(value), page, "pagination")
