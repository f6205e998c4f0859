"""The values that are written out in a request. Any may be a token, though it has only letters and a plain name."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from partita.core.redaction import TEXT_MEMBER

_PAIR = re.compile(r"(?:^|[?&;] ?)([^=&;?\s]+)=([^&;#\s]+)")
_ONE_WORD = re.compile(r"(?=.*[A-Za-z]{2})[\w+/.~-]{8,}=*")
_ASKS_FOR_DATA = re.compile(
    r"(?i)(?:^|[\W_])(?:q|query|search|filter|where|fields?|columns?|select|include|expand|embed|sort|order|(?:sort|order|group)?by"
    r"|direction|format|status|state|type|kind|category|view|mode|action|method|function|operationname|resource|entity"
    r"|dataset|table|report|metrics?|dimensions?|hourly|daily|interval|granularity|units?|timezone|tz|locale|version"
    r"|country|region|city)\W*$"
)


def literal_values(templates: Iterable[str]) -> Iterator[str]:
    """Of a query, a JSON body or a cookie, but for those whose name says that they choose the data."""
    for template in templates:
        for name, value in (*_PAIR.findall(template), *TEXT_MEMBER.findall(template)):
            if _ONE_WORD.fullmatch(unquote(value)) and not _ASKS_FOR_DATA.search(name):
                yield value
