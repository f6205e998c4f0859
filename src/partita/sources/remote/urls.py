"""Filling in a URL, and keeping what its `${NAME}`s stand for out of everything that is stored or shown."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from partita.core.period import PartitionKey
from partita.core.redaction import VARIABLE, redact, remember, without
from partita.pipeline.date_fields import replace_fields
from partita.pipeline.environment import expand, variable
from partita.sources.remote.literals import literal_values

_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
# Where a credential sits inside a longer value: in a URL's query or userinfo, or after `Bearer`.
_INNER_SECRET = re.compile(r"[?&][^=&]*=([^&#]{8,})|://([^/:@]{8,})(?::[^/]*)?@|^\w+ (\S{8,})$")
_SHORTEST_CREDENTIAL = 8
_SHORTEST_HIDDEN_IN_RAW = 12
"""Of a literal value, which is most often no secret."""


def fill_dates(template: str, period: PartitionKey, zone: str, last: PartitionKey = None) -> str:
    """The `+` of an offset is escaped, as a query would read it as a space."""
    if period is None:
        return template
    return replace_fields(template, lambda field: quote(field.render_range(period, last or period, zone), safe="/:,=&"))


def shown_url(template: str) -> str:
    """For people: with its `${NAME}`s unread, and without the userinfo and query, where credentials go."""
    return redact(_USERINFO.sub("", template).partition("?")[0])


class Secrets:
    """What the settings of one HTTP source read from the environment, and what they spell out that may be a token."""

    def __init__(self, url: str, headers: Iterable[str]) -> None:
        headers = list(headers)
        values = [variable(name) for template in (url, *headers) for name in VARIABLE.findall(template)]
        self._inner = {match[match.lastindex or 0] for value in values for match in _INNER_SECRET.finditer(value)}
        self._inner |= {unquote(secret) for secret in self._inner}
        # A variable in the host or path says where to go; one anywhere else may say who is asking.
        private = [*_USERINFO.findall(url), url.partition("?")[2], *headers]
        self._credentials = self._inner | {
            value
            for template in private
            for value in (expand(match[0]) for match in VARIABLE.finditer(template))
            if len(value) >= _SHORTEST_CREDENTIAL or f"={value}" in expand(url)
        }
        self._literals = set(literal_values(private))
        self.added: set[str] = set()

    def add(self, secret: str) -> None:
        """One that the settings do not show, such as a token that was granted."""
        self._credentials.add(secret)
        self.added.add(secret)
        remember({"secret": secret})

    def hide(self, text: str) -> str:
        """Also a credential that neither its name nor its looks give away."""
        return self._hide(text, self._literals)

    def hide_in_raw(self, text: str) -> str:
        return self._hide(text, (each for each in self._literals if len(each) >= _SHORTEST_HIDDEN_IN_RAW))

    def _hide(self, text: str, literals: Iterable[str]) -> str:
        credentials = (secret for secret in self._credentials if len(secret) >= _SHORTEST_CREDENTIAL)
        return without((*credentials, *literals), redact(text))

    def occur_in(self, url: str) -> bool:
        plain = unquote(url)
        return any(
            secret in plain or secret in url
            if len(secret) >= _SHORTEST_CREDENTIAL
            else re.search(f"={re.escape(secret)}(?:&|$)", plain)
            for secret in self._credentials
            if secret
        )
