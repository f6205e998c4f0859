"""The filters of a request, as its reply may repeat them."""

import re
from urllib.parse import parse_qsl, urlsplit

from partita.sources.paging_words import plain

# In JSON, or in a GraphQL query within it.
_VALUE_IN_BODY = re.compile(r'([\w$-]+)"?\s*:\s*\[?\s*\\?"?(\w+)')


class Filters:
    """What a request asks for, which its reply may repeat."""

    def __init__(self, url: str = "", body: str | None = None) -> None:
        parts = urlsplit(url)
        pairs = [*parse_qsl(parts.query), *_VALUE_IN_BODY.findall(body or "")]
        self._pairs = [(plain(name), value.lower()) for name, value in pairs]
        self._folders = [each for each in parts.path.lower().split("/") if each.isalpha()]

    def has(self, key: str, value: object) -> bool:
        """`key` is plain. A request may call `status` `filter[status]`, or ask for `/jobs/failed`."""
        text = str(value).lower()
        is_folder = key == "status" and text in self._folders
        return is_folder or any(name.endswith(key) and asked == text for name, asked in self._pairs)
