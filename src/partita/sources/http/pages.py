"""One reply of an API, taken apart: its records, and the envelope around them."""

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any

from partita.core import limits
from partita.core.errors import PartitaError

ABSENT: Any = object()
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False, default=lambda number: {"\0": str(number)}).encode


class Page:
    def __init__(
        self,
        document: Any,
        records: list[Any],
        records_key: str = "",
        body: bytes = b"",
        encoding: str = "utf-8",
        format_: str = "json",
    ) -> None:
        """`records` is the very list that lies in `document`."""
        self.document = document
        self.records = records
        self.records_key = records_key
        self.format = format_
        self._body = body
        self._encoding = encoding

    def find(self, path: str) -> Any:
        return _descend(self.document, path)[0]

    def misspelling_of(self, path: str) -> str | None:
        """A key with a value that is all but the one that `path` did not find."""
        found, parent, key = _descend(self.document, path)
        if found is not ABSENT or not isinstance(parent, dict):
            return None
        names = {name.lower(): name for name, value in parent.items() if value}
        return next((names[name] for name in difflib.get_close_matches(key.lower(), names, cutoff=0.85)), None)

    @cached_property
    def hashes(self) -> list[int]:
        return [int.from_bytes(hashlib.sha256(_canonical(record).encode()).digest()) for record in self.records]

    @cached_property
    def fingerprint(self) -> int:
        """A sum over the records, so that pages add up to the same however the records fall on them."""
        return sum(self.hashes)

    def holds_records(self, node: Any) -> bool:
        return any(value is self.records for level in _levels(node) for value in level)

    def without_secrets(self, hide: Callable[[str], str]) -> bytes:
        """The reply's own bytes, but for texts of the envelope that repeat a secret, as a link to the next page may."""
        texts = {value for value in self._envelope(self.document) if isinstance(value, str)}
        hidden = {text: safe for text in texts if (safe := hide(text)) != text}
        if hidden:
            # Records are data, and stay as they are.
            for level in _levels(self.records):
                for value in level:
                    if isinstance(value, str):
                        hidden.pop(value, None)
        if not hidden:
            return self._body

        def replace(match: re.Match[str]) -> str:
            text = json.loads(match[1])
            return json.dumps(hidden[text]) if text in hidden and not match[2] else match[0]

        return _STRING.sub(replace, self._body.decode(self._encoding)).encode(self._encoding)

    def _envelope(self, node: Any) -> Iterator[Any]:
        """Each plain value outside the records."""
        if not isinstance(node, dict | list):
            yield node
        elif node is not self.records:
            for value in node.values() if isinstance(node, dict) else node:
                yield from self._envelope(value)

    def reports_error(self) -> bool:
        top = self.document
        return isinstance(top, dict) and (
            top.get("status") in ("error", "fail", "failed")
            or any(top.get(key) is False for key in ("ok", "success"))
            or any(top.get(key) and not self.holds_records(top[key]) for key in ("error", "errors"))
        )


def json_page(body: bytes, records_path: str | None, encoding: str) -> Page:
    """Raises `ValueError`, whose text completes "the reply ...", if the body is not a page of records."""
    document = _parse(body, encoding)
    records = _descend(document, records_path)[0] if records_path else document
    if not isinstance(records, list):
        raise ValueError(f"has no list of records at {records_path}" if records_path else "is not a list")
    page = Page(document, records, (records_path or "").rpartition(".")[2], body, encoding)
    if page.reports_error():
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
