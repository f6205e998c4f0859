"""Lists inside a record that are paged themselves, as the lines of a Stripe invoice or a GraphQL connection are."""

import re
from collections.abc import Iterator
from typing import Any

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.headers import loose, spellings
from partita.sources.http.pages import Page
from partita.sources.paging_words import NEXT, plain

_Path = tuple[str, ...]
_MORE = frozenset({"hasmore", "hasnextpage"})
_ODATA_LINK = "@odata.nextLink"
_PAGE_KEYS = frozenset({"data", "items", "results", "records", "value", "values", "entries"})
_PAGE_SIZES = frozenset({"limit", "maxresults", "perpage", "pagesize"})
_URL = re.compile(r"https?://|/")


def check_inner_pages(page: Page, source: SourceSettings) -> None:
    """Only a list that a column holds whole counts, and not if another column has the flag for models to heed."""
    paths = {
        tuple(map(loose, each.split("."))): name
        for name, column in source.columns.items()
        for each in spellings(name, column)
    }
    nested = {path: name for path, name in paths.items() if _is_nested(source.columns[name].type)}
    if page.format != "json" or not nested:
        return
    for listed, flag in (each for record in page.records for each in _cut_lists(record, ())):
        column = next((name for path, name in nested.items() if _loosened(listed)[: len(path)] == path), None)
        if column and _loosened(flag) not in paths:
            raise PartitaError(
                f"a record's {'.'.join(flag)} says that the column {column} has only the start of a list",
                "Ask for more of that list, or read it as a source of its own. "
                f"If its start is enough, also declare a column with `path: {'.'.join(flag)}`.",
            )


def _is_nested(type_: str) -> bool:
    return type_.startswith(("JSON", "STRUCT", "MAP")) or type_.endswith("]")


def _loosened(path: _Path) -> _Path:
    return tuple(map(loose, path))


def _cut_lists(node: Any, at: _Path) -> Iterator[tuple[_Path, _Path]]:
    """The path of each, with that of the flag which says so."""
    if not isinstance(node, dict):
        return
    for key, value in node.items():
        if not isinstance(value, list):
            yield from _cut_lists(value, (*at, str(key)))
        elif node.get(link := f"{key}{_ODATA_LINK}"):
            yield (*at, str(key)), (*at, *link.split("."))
        elif at and (flag := _flag_of_more(node) or _link_to_more(node, key) or _count_of_more(node, key)):
            yield (*at, str(key)), (*at, *flag)


def _flag_of_more(node: dict[str, Any]) -> _Path:
    for key, value in node.items():
        if (value is True and loose(str(key)) in _MORE) or (key == "nextRecordsUrl" and value):
            return (key,)
        if isinstance(value, dict) and loose(str(key)) == "pageinfo" and (inner := _flag_of_more(value)):
            return (key, *inner)
    return ()


def _link_to_more(node: dict[str, Any], listed: str) -> _Path:
    """Beside a list with a name of its own, `next` may lead to the next record."""
    for key, value in node.items() if listed in _PAGE_KEYS else ():
        if isinstance(value, str) and NEXT.fullmatch(plain(str(key))) and _URL.match(value):
            return (key,)
        if key == "paging" and isinstance(value, dict) and (inner := _link_to_more(value, listed)):
            return (key, *inner)
    return ()


def _count_of_more(node: dict[str, Any], listed: str) -> _Path:
    """A total may be an amount, so the list must just fill a page, or be that of a GraphQL connection."""
    size = len(node[listed])
    numbers = {str(key): value for key, value in node.items() if type(value) is int}
    is_full = size and any(number == size and plain(key) in _PAGE_SIZES for key, number in numbers.items())
    names = ("total", "totalcount") if is_full else ("totalcount",) if listed in ("nodes", "edges") else ()
    return next(((key,) for key, number in numbers.items() if number > size and plain(key) in names), ())
