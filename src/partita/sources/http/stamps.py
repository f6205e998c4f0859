"""Fields that tell when or how a record was served, and make replies differ whose records are the same."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from partita.sources.http.overlaps import Hashes, shortened

Fields = Mapping[str, list[str]]
"""By path, the values of a page's records."""

_TIME = re.compile(r"(\d{4})[-/]?(\d\d)[-/]?(\d\d)[T _]\d\d:?\d\d")
_EPOCH = re.compile(r"([12]\d{9})(?:\d{3}){0,3}(?:\.\d+)?")
_LOOKS = re.compile(rf"{_TIME.pattern}|\d:\d\d:\d\d|^{_EPOCH.pattern}$|(?i:[\da-f][\da-f-]{{15}})|^[\w-]{{20,}}$")
# A row of CSV has its whole text under the empty name.
_NAME = re.compile(
    r"^\.$|(?i:stamp|request|req_?id|response|reply|trace|correlation|nonce|serve|generated|fetched|retrieved|exported"
    r"|elapsed|latency|took|(?:batch|export|run|query)_?id)"
)


def fields_of_records(records: Sequence[Any]) -> Fields:
    fields = defaultdict(list)
    for record in records:
        for path, value in _leaves(record):
            fields[path].append(str(value))
    return {path: sorted(values) for path, values in fields.items()}


def differing(one: Fields, other: Fields) -> set[str]:
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def may_differ_only_in_stamps(one: Fields, other: Fields) -> bool:
    """By their looks, which a record's own id and time share."""
    paths = differing(one, other)
    if one.keys() != other.keys() or paths == one.keys():
        return False
    return all(
        len(one[path]) == len(other[path]) and (_NAME.search(path) or _LOOKS.search(one[path][0])) for path in paths
    )


def times_since(fields: Fields, first: date) -> set[str]:
    """The fields that hold only times of that day or later."""
    return {path for path, values in fields.items() if all((_day_in(each) or date.min) >= first for each in values)}


def unstamped(records: Sequence[Any], stamps: Container[str]) -> list[dict[str, Any]]:
    return [{path: value for path, value in _leaves(record) if path not in stamps} for record in records]


def unstamped_hashes(records: Sequence[Any], stamps: Container[str]) -> Hashes:
    return shortened([hash(json.dumps(each, sort_keys=True, default=str)) for each in unstamped(records, stamps)])


def _leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _leaves(value, f"{path}.{key}")
    else:
        yield path, node


def _day_in(text: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if epoch := _EPOCH.fullmatch(text):
            return datetime.fromtimestamp(int(epoch[1]), UTC).date()
        if time := _TIME.search(text):
            return date(*map(int, time.groups()))
        return parsedate_to_datetime(text).date()
    return None
