"""Which values of a request are credentials so surely that not even records may keep them.

Most values that a request hides, such as an account's id, are data where records repeat them.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from partita.core.redaction import BLOCK_PREFIX, TEXT_MEMBER, VARIABLE, looks_random
from partita.pipeline.environment import expand, expand_url, variable
from partita.pipeline.settings import SourceSettings
from partita.sources.http.pages import Page
from partita.sources.paging_words import plain

# Names are matched in their `plain` form.
_SURE = re.compile(r"(password|passwd|pwd|secret|authorization|(api|access|secret)key|(access|api|auth|refresh)token)$")
_LIKELY = re.compile(rf"(token|key|auth|signature|^sig|appid)$|^{plain(BLOCK_PREFIX)}")
_PARAMETER = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_PASSWORD = re.compile(r"://(?:[^/:@]*:)?([^/@]+):?@")
_REST_OF_ID = re.compile(r"[\w:|#-]*")
_SHORT, _LONG = 8, 16


class Credentials:
    def __init__(self, source: SourceSettings) -> None:
        self._sure: set[str] = set()
        self._likely: set[str] = set()
        self._columns = {
            plain(each.rpartition(".")[2])
            for name, column in source.columns.items()
            for each in (column.path or name, *column.aliases)
        } - {""}
        for name, value in _named_values(source):
            self.add(value, name)

    def add(self, value: str, name: str = "secret") -> None:
        """A word or a number may be in a record by chance, and a short key is often a project's."""
        if _SURE.search(name := plain(name)):
            if looks_random(value, _SHORT) or (len(value) >= _LONG and not value.isdecimal()):
                self._sure.add(value)
        elif _LIKELY.search(name) and looks_random(value, _LONG if name.endswith("key") else _SHORT):
            self._likely.add(value)

    def to_hide_in(self, page: Page) -> set[str]:
        return self._sure | {value for value in self._likely if not self._is_id(value, page)}

    def _is_id(self, value: str, page: Page) -> bool:
        """As a coin's address is: a declared column has it, alone or in a longer id, and in no link or sentence."""
        return any(_REST_OF_ID.fullmatch(text.replace(value, "")) for text in page.texts_under(self._columns, value))


def _named_values(source: SourceSettings) -> Iterator[tuple[str, str]]:
    url, body = source.url or "", source.body or ""
    for template in (url, body, *source.headers.values()):
        yield from ((name, variable(name).strip()) for name in VARIABLE.findall(template))
    filled = expand_url(url)
    yield from ((name, unquote(value)) for name, value in _PARAMETER.findall(filled))
    yield from (("password", unquote(value.rstrip(":"))) for value in _PASSWORD.findall(filled)[:1])
    yield from ((name, expand(value)) for name, value in TEXT_MEMBER.findall(body))
    # Without a scheme such as `Bearer`.
    yield from ((name, expand(value).strip().rpartition(" ")[2]) for name, value in source.headers.items())
