"""Lists inside a record that are paged themselves, as the lines of a Stripe invoice or a GraphQL connection are."""

from collections.abc import Iterator
from typing import Any

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.headers import loose, spellings
from partita.sources.http.pages import Page

_Path = tuple[str, ...]
_MORE = frozenset({"hasmore", "hasnextpage"})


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
    if at and (flag := _flag_of_more(node)):
        yield from (((*at, key), (*at, *flag)) for key, value in node.items() if isinstance(value, list))
    for key, value in node.items():
        yield from _cut_lists(value, (*at, key))


def _flag_of_more(node: dict[str, Any]) -> _Path:
    for key, value in node.items():
        if (value is True and loose(key) in _MORE) or (key == "nextRecordsUrl" and value):
            return (key,)
        if isinstance(value, dict) and loose(key) == "pageinfo" and (inner := _flag_of_more(value)):
            return (key, *inner)
    return ()
