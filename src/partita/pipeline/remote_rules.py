"""Which settings of a database, API or dlt source make sense together."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from partita.pipeline.date_fields import DATE_FORMS, DAY_LOOKALIKE, FIELD
from partita.pipeline.request_body import parse_body
from partita.pipeline.settings import SourceSettings

# Only a whole value counts, as GraphQL has braces around names too.
_BRACED_VALUE = re.compile(r'"(\{+[^"\s]*\}+)"')


class BrokenRule(NamedTuple):
    key: str
    cause: str
    remedy: str


def broken_rules(source: SourceSettings) -> Iterator[BrokenRule]:
    yield from _check_cursor(source)
    if source.oauth and "authorization" in map(str.lower, source.headers):
        yield BrokenRule("oauth", "both oauth and the Authorization header say who is asking", "Keep one of them.")
    if source.dlt:
        for key, is_none in (
            ("paging", not source.paging or source.paging.none),
            ("total", source.total in (None, "none")),
        ):
            if not is_none:
                yield BrokenRule(
                    key, f"{key} can only be none for a dlt source", "Set the resource's paginator in dlt."
                )
    if source.body is not None:
        yield from _check_body(source, source.body)


def _check_cursor(source: SourceSettings) -> Iterator[BrokenRule]:
    if source.capture == "changes":
        if not source.cursor:
            remedy = "Name a column that grows when a row changes: cursor: updated_at."
            yield BrokenRule("capture", "capture: changes needs a cursor", remedy)
    elif source.has_checksums:
        if source.overlap is not None:
            remedy = "Remove it: a change is noticed however late it commits."
            yield BrokenRule("overlap", "overlap means nothing beside a date_column", remedy)
        if (column := source.columns.get(source.cursor or "")) and column.type == "DATE":
            cause = f"the cursor {source.cursor} is a date, which a row's second edit in one day would not change"
            yield BrokenRule("cursor", cause, "Name a timestamp or a version number.")
    else:
        for key in (key for key in ("cursor", "overlap") if getattr(source, key) is not None):
            remedy = "Add that, or a database's date_column, or remove it. An API's cursor goes under paging."
            yield BrokenRule(key, f"{key} means nothing without capture: changes", remedy)


def _check_body(source: SourceSettings, body: str) -> Iterator[BrokenRule]:
    if source.method == "GET":
        yield BrokenRule("method", "a GET has no body", "Write method: POST, or move the values into the url.")
    try:
        parse_body(body)
    except (ValueError, RecursionError):
        yield BrokenRule("body", "body is not JSON", "Write it as a YAML mapping, which is sent as JSON.")
    for text in _BRACED_VALUE.findall(body):
        if DAY_LOOKALIKE.fullmatch(text) and not FIELD.fullmatch(text):
            yield BrokenRule("body", f"{text} in body is not understood", DATE_FORMS)
