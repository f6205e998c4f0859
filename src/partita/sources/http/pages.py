"""One reply of an API, taken apart: its records, and the envelope around them."""

import difflib
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence, Set
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

from partita.core import limits
from partita.core.errors import PartitaError
from partita.sources.http.filters import Filters
from partita.sources.http.masking import masked
from partita.sources.paging_words import plain

ABSENT: Any = object()
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')
_IN_A_LIST = re.compile(r"(^|\.)-?\d+\.")
_FAILURE = re.compile(
    r"(\w+_)?(error|fail|failed|failure|denied)|over_\w+_limit|(?!404)[45]\d\d|invalid_request|\w*not_processed"
)
_NOT_READY = re.compile(r"pending|queued|running|processing|in[ _]?progress")
_ALL_IS_WELL = re.compile(r"0+|20[04]|ok|success(ful)?|false|none|null|no[ _]?errors?\.?")
_MESSAGE_KEYS, _CODE_KEYS = ("errormessage", "errormessages", "errormsg", "errmsg"), ("errorcode", "errcode")
_REASON_KEYS = ("message", "msg", "reason", "detail", "retmsg", "statusmessage", "remark")
_STATUS_KEYS = ("status", "statuscode", "result", "resultcode", "response", "code", "ack")
_NOTHING_FOUND = re.compile(r"(?i)\bno (more |matching )?(record|data|result|item|row)|\b(not|no \w+) found|^404$")
_TURNED_AWAY = re.compile(
    r"(?i)(invalid|expired|missing|bad)[ _](\w+[ _])?(key|token|session|signature|credentials)|unauthori[sz]ed"
    r"|(key|token|session)[ _](is |has )?(expired|invalid)|(access|permission)[ _]denied"
    r"|too[ _]many[ _](requests|visits|calls)|too frequent|over (the|your) \w* ?limit"
    r"|(rate[ _]?limit|quota)[ _](\w+ )?(exceeded|reached)|(internal|server|system|database|runtime)[ _](error|busy)"
    r"|^notok$|^parameter (?!page)\w+ error|forbidden|throttled|timed out|try again"
)
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False, default=lambda number: {"\0": str(number)}).encode


class Page:
    def __init__(
        self,
        document: Any,
        records: list[Any],
        records_path: str = "",
        body: bytes = b"",
        encoding: str = "utf-8",
        format_: str = "json",
        table_lines: range | None = None,
    ) -> None:
        """`records` is the very list that lies in `document`. `table_lines` has a CSV reply's header and rows."""
        self.document = document
        self.records = records
        self.records_path = records_path
        self.format = format_
        self._body = body
        self._table_lines = table_lines
        self._encoding = encoding

    def find(self, path: str) -> Any:
        return _descend(self.document, path)[0]

    def misspelling_of(self, path: str) -> str | None:
        """A key with a value that is all but the one that `path` did not find, or that key's path in another place."""
        found, parent, key = _descend(self.document, path)
        if found is not ABSENT:
            return None
        names = {name.lower(): name for name, value in parent.items() if value} if isinstance(parent, dict) else {}
        alike = [names[name] for name in difflib.get_close_matches(key.lower(), names, cutoff=0.85)]
        elsewhere = () if _IN_A_LIST.search(path) else self._paths_to(plain(path.rpartition(".")[2]), self.document)
        return next(iter([*alike, *elsewhere]), None)

    def _paths_to(self, key: str, node: Any) -> Iterator[str]:
        """Those that have a value and lead through no list, so through no record."""
        for name, value in node.items() if isinstance(node, dict) else ():
            if value and isinstance(value, str | int) and plain(name) == key:
                yield name
            yield from (f"{name}.{rest}" for rest in self._paths_to(key, value))

    @cached_property
    def hashes(self) -> list[int]:
        return [int.from_bytes(hashlib.sha256(_canonical(record).encode()).digest()) for record in self.records]

    @cached_property
    def fingerprint(self) -> int:
        """A sum over the records, so that pages add up to the same however the records fall on them."""
        return sum(self.hashes)

    def holds_records(self, node: Any) -> bool:
        return any(value is self.records for level in _levels(node) for value in level)

    def values_under(self, keys: Set[str]) -> Iterator[Any]:
        """What a record has, at any depth, under one of these keys in their `plain` form."""
        objects = (node for level in _levels(self.records) for node in level if isinstance(node, dict))
        is_wanted = cache(lambda key: plain(str(key)) in keys)
        return (value for node in objects for key, value in node.items() if is_wanted(key))

    def without_secrets(self, hide: Callable[[str], str], credentials: Set[str]) -> bytes:
        """`hide` is for the envelope. The records lose only the `credentials`."""
        return masked(self._with_safe_envelope(hide), credentials, self._encoding)

    def _with_safe_envelope(self, hide: Callable[[str], str]) -> bytes:
        """The reply's own bytes, but for texts of the envelope that repeat a secret, as a link to the next page may."""
        if self._table_lines is not None:
            lines = list(io.StringIO(self._body.decode(self._encoding), newline=""))
            safe_lines = [line if at in self._table_lines else hide(line) for at, line in enumerate(lines, 1)]
            return self._body if safe_lines == lines else "".join(safe_lines).encode(self._encoding)
        texts = {value for value in self._envelope(self.document) if isinstance(value, str)}
        hidden = {text: safe for text in texts if (safe := hide(text)) != text}
        if hidden:
            # Records are data, and stay as they are.
            for level in _levels(self.records):
                for value in level:
                    if isinstance(value, str):
                        hidden.pop(value, None)
                    for key in value if isinstance(value, dict) else ():
                        hidden.pop(key, None)
            for key in self._keys_to_records(self.document):
                hidden.pop(key, None)
        if not hidden:
            return self._body

        def replace(match: re.Match[str]) -> str:
            text = json.loads(match[1])
            return json.dumps(hidden[text]) + (match[2] or "") if text in hidden else match[0]

        return _STRING.sub(replace, self._body.decode(self._encoding)).encode(self._encoding)

    def _envelope(self, node: Any) -> Iterator[Any]:
        """Each key and plain value outside the records."""
        if not isinstance(node, dict | list):
            yield node
        elif node is not self.records:
            for value in (*node, *node.values()) if isinstance(node, dict) else node:
                yield from self._envelope(value)

    def _keys_to_records(self, node: Any) -> Iterator[str]:
        for key, value in node.items() if isinstance(node, dict) else ():
            if self.holds_records(value):
                yield key
                yield from self._keys_to_records(value)

    def reports_error(self, asked: Sequence[Filters]) -> bool:
        """A `status: failed` that the request asked for is no error, unless a message comes with it."""
        top = self.document
        if not isinstance(top, dict):
            return False
        # Beside records, `meta` may count failed ones, or repeat a filter on their status.
        places = [top, *(each for key, each in top.items() if _is_outcome(key, each) and not self.records)]
        # Beside an error code of 0, the message is free to word its success.
        codes = [str(value) for key, value in top.items() if plain(key) in _CODE_KEYS]
        ignored = _MESSAGE_KEYS if len(codes) == 1 and re.fullmatch("0+", codes[0]) else ()
        return any(_has_error_object(place, bool(self.records)) for place in self._holders(top)[1:]) or any(
            _is_error(plain(key), value, bool(self.records))
            and (not any(each.has(plain(key), value) for each in asked) or any(map(_has_complaint, places)))
            for place in places
            for key, value in place.items()
            if not self.holds_records(value) and plain(key) not in ignored
        )

    def _holders(self, node: Any) -> list[dict[str, Any]]:
        """The objects on the way to the records."""
        if node is self.records or not isinstance(node, dict | list):
            return []
        own, members = ([node], node.values()) if isinstance(node, dict) else ([], node)
        return own + self._holders(next(filter(self.holds_records, members), None))


def _has_error_object(place: dict[str, Any], has_records: bool) -> bool:
    """As a batch of queries has for each. A text there, or a status, may describe the records' parent."""
    error = place.get("error")
    return isinstance(error, dict) and "code" in error and _is_error("error", error, has_records)


def _has_complaint(place: dict[str, Any]) -> bool:
    texts = (str(value).lower() for key, value in place.items() if value and plain(key) in _REASON_KEYS)
    return any(not (_ALL_IS_WELL.fullmatch(text) or _NOTHING_FOUND.search(text)) for text in texts)


def _is_outcome(key: str, value: Any) -> bool:
    return isinstance(value, dict) and key.lower().lstrip("_") in ("meta", "metadata", "status", "header", "messages")


def _is_error(key: str, value: Any, has_records: bool) -> bool:
    """`key` is in lower case, without punctuation."""
    text = "" if isinstance(value, dict | list) else str(value).lower()
    if key in ("ok", "success", "succeeded", "issuccess"):
        return text == "false" or (text == "0" and not has_records)
    if key in ("error", "errors", "haserror", "haserrors", "iserror"):
        # With no records, 0 may be the default code of an exception, as in PHP.
        if has_records and isinstance(value, dict) and re.fullmatch("0+|200", str(value.get("code"))):
            return False
        members = value.values() if isinstance(value, dict) else [value]
        return any(each and not _ALL_IS_WELL.fullmatch(str(each).lower()) for each in members)
    # ClickHouse and Pinot have sent 200 and some rows by the time that they fail. A calendar has exceptions too.
    if key in ("exception", "exceptions"):
        return bool(re.search(r"(?<!\bNo)Exception(\b|Message)|errorCode", str(value)))
    if key in _MESSAGE_KEYS + _CODE_KEYS:
        # Some APIs explain the empty page after their last in this way.
        return bool(value) and not (_ALL_IS_WELL.fullmatch(text) or _NOTHING_FOUND.search(str(value)))
    if has_records:
        return key == "status" and text in ("error", "fail", "failed", "failure")
    if key == "status" and _NOT_READY.fullmatch(text):
        return True
    if key in _REASON_KEYS:
        return bool(_TURNED_AWAY.search(text)) and not _NOTHING_FOUND.search(text)
    if key == "fault":
        return isinstance(value, dict) and bool(value)
    return key in _STATUS_KEYS and bool(_FAILURE.fullmatch(text))


def json_page(body: bytes, records_path: str | None, encoding: str, asked: Sequence[Filters]) -> Page:
    """Raises `ValueError`, whose text completes "the reply ...", if the body is not a page of records."""
    document = _parse(body, encoding)
    records, parent, key = _descend(document, records_path) if records_path else (document, None, "")
    # Go and PHP write an empty list as null. With no word of success, it may as well be a query that failed.
    if records is None and isinstance(parent, dict) and isinstance(document, dict) and document.get("success") is True:
        records = parent[key] = []
        body = json.dumps(document, default=str).encode(encoding)
    if not isinstance(records, list):
        raise ValueError(f"has no list of records at {records_path}" if records_path else "is not a list")
    page = Page(document, records, records_path or "", body, encoding)
    if page.reports_error(asked):
        raise ValueError("reports an error")
    return page


def _descend(node: Any, path: str) -> tuple[Any, Any, str]:
    """What is at the path, with the last container reached and the key sought in it."""
    parent, key = None, path
    if isinstance(node, dict) and path in node:
        return node[path], node, path
    for key in path.split("."):
        parent = node
        if isinstance(node, list) and key.removeprefix("-").isdecimal() and -len(node) <= int(key) < len(node):
            node = node[int(key)]
        elif isinstance(node, dict) and key in node:
            node = node[key]
        else:
            return ABSENT, parent, key
    return node, parent, key


def _parse(body: bytes, encoding: str) -> Any:
    try:
        document = json.loads(body.decode(encoding).removeprefix("\ufeff"), parse_float=Decimal)
        too_deep = sum(1 for _ in _levels(document)) > limits.NESTING_DEPTH + 1
    except RecursionError:
        too_deep = True
    except UnicodeError:
        raise ValueError(f"is not in {encoding}") from None
    except (ValueError, ArithmeticError):
        raise ValueError("is not JSON") from None
    if too_deep:
        raise PartitaError(f"the reply nests deeper than the limit of {limits.NESTING_DEPTH} levels")
    return document


def _levels(node: Any) -> Iterator[list[Any]]:
    """The node, then its children, then theirs."""
    level = [node]
    while level:
        yield level
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
