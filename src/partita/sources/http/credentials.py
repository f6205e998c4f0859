"""Which values of a request are credentials so surely that not even records may keep them.

Most values that a request hides, such as an account's id, are data where records repeat them.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from partita.core.errors import PartitaError
from partita.core.redaction import BLOCK_PREFIX, TEXT_MEMBER, VARIABLE, looks_random
from partita.pipeline.environment import expand, expand_url, variable
from partita.pipeline.settings import SourceSettings
from partita.sources.http.pages import Page
from partita.sources.paging_words import plain, words

# Names are matched in their `plain` form.
_SURE = re.compile(r"(password|passwd|pwd|secret|authorization|(api|access|secret)key|(access|api|auth|refresh)token)$")
_LIKELY = re.compile(rf"(token|key|auth|signature|^sig|appid)$|^{plain(BLOCK_PREFIX)}")
# These are matched in a name's `words`.
_VARIANT = re.compile(r"(_(\d+|v_\d+|prod|production|live|staging|dev|test|sandbox))+$")
_SHORT_FORM = re.compile(r"(^|_)(pass|pw|pat|jwt|credentials?|cookie|bearer)$")
_QUALIFIED = re.compile(r"(^|_)(password|secret|api_?key|(access|api|auth)_token)_(?!(\w+_)?(id|name|ur[li]|type)$)")
# Of a field. One such as `account_key` says what it identifies.
_EITHER = re.compile(r"(token|auth|signature|^sig|^key)$")
_PARAMETER = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_MEMBER = re.compile(r'([\w.-]+)="?([^=;,"\s][^;,"\s]*)')
_SESSION = re.compile(r"(?i)sess|(^|[_.-])sid$")
_PASSWORD = re.compile(r"://(?:[^/:@]*:)?([^/@]+):?@")
_REST_OF_ID = re.compile(r"[\w:|#-]*")
_PLACES_IN_LISTS = re.compile(r"(\.\d+)+$")
_NO_PASSWORD = ("", "x", "api_token", "x-oauth-basic")
_SHORT, _LONG = 8, 16


class Credentials:
    def __init__(self, source: SourceSettings) -> None:
        self._sure: set[str] = set()
        self._likely: set[str] = set()
        self._names = set(map(plain, source.columns))
        self._keys = {
            plain(_PLACES_IN_LISTS.sub("", each).rpartition(".")[2])
            for name, column in source.columns.items()
            for each in (column.path or name, *column.aliases)
        } - {""}
        for name, value in _named_values(source):
            self.add(value, name)

    def add(self, value: str, name: str = "secret", only_if_sure: bool = False) -> None:
        """A word or a number may be in a record by chance, and a short key is often a project's."""
        spaced = _VARIANT.sub("", words(name))
        is_likely = _LIKELY.search(plain(spaced)) or _SHORT_FORM.search(spaced) or _QUALIFIED.search(spaced)
        if spaced.endswith("authorization"):
            for part in _basic_parts(value):
                self.add(part)
        if _SURE.search(name := plain(spaced)):
            if looks_random(value, _SHORT) or (len(value) >= _LONG and not value.isdecimal()):
                self._sure.add(value)
        elif is_likely and not only_if_sure and looks_random(value, _LONG if name.endswith("key") else _SHORT):
            self._likely.add(value)

    @property
    def candidates(self) -> set[str]:
        return self._sure | self._likely

    def to_hide_in(self, page: Page) -> set[str]:
        return self._sure | {value for value in self._likely - self._sure if not self._is_id(value, page)}

    def _is_id(self, value: str, page: Page) -> bool:
        """As a coin's address is: a declared column has it, alone or in a longer id, and in no link or sentence."""
        doubtful = None
        # The records of a table are its declared columns, under their own names.
        for column in page.values_under(self._keys if page.format == "json" else self._names):
            for field, text in _texts_with(value, column):
                if not _REST_OF_ID.fullmatch(text.replace(value, "")) or _SURE.search(plain(field)):
                    continue
                if text != value or not _EITHER.search(plain(field)):
                    return True
                doubtful = field
        if doubtful:
            raise PartitaError(
                f"the field {doubtful} in a column repeats a value of the request that may be an id or a credential",
                "If it is an id, also declare a column with the `path` of that field. If it is a credential, "
                "read it from a variable whose name ends in _SECRET.",
            )
        return False


def _basic_parts(value: str) -> list[str]:
    """The secret of a Basic header. An API key goes as the user, with no password or a dummy such as `X`."""
    try:
        user, colon, password = base64.b64decode(value, validate=True).decode().partition(":")
    except ValueError:
        return []
    return [user if password.lower() in _NO_PASSWORD else password] if colon else []


def _texts_with(part: str, node: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """The texts and keys in a column's value that have this part, each with the name of the field that it is in."""
    if isinstance(node, dict):
        for key, member in node.items():
            yield from _texts_with(part, key)
            yield from _texts_with(part, member, str(key))
    elif isinstance(node, list):
        for member in node:
            yield from _texts_with(part, member, field)
    elif isinstance(node, str) and node.lstrip().startswith(("{", "[")):
        # Other formats than JSON give a nested value as its text.
        with suppress(ValueError, RecursionError):
            yield from _texts_with(part, json.loads(node), field)
    elif isinstance(node, str) and part in node:
        yield field, node


def _named_values(source: SourceSettings) -> Iterator[tuple[str, str]]:
    url, body = source.url or "", source.body or ""
    for template in (url, body, *source.headers.values()):
        yield from ((name, variable(name).strip()) for name in VARIABLE.findall(template))
    filled = expand_url(url)
    yield from ((name, unquote(value)) for name, value in _PARAMETER.findall(filled))
    yield from (("password", unquote(value.rstrip(":"))) for value in _PASSWORD.findall(filled)[:1])
    yield from ((name, expand(value)) for name, value in TEXT_MEMBER.findall(body))
    for name, value in source.headers.items():
        yield from values_in_header(name, expand(value))


def values_in_header(name: str, value: str) -> Iterator[tuple[str, str]]:
    """Its value without a scheme such as `Bearer`, and the members of one that has several."""
    yield name, value.strip().rpartition(" ")[2]
    if name.lower() in ("cookie", "authorization"):
        yield from (("cookie" if _SESSION.search(key) else key, text) for key, text in _MEMBER.findall(value))
