"""What is asked of an API for one page: a URL, and for a POST its JSON body."""

import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_plus

import httpx

from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.redaction import VARIABLE
from partita.pipeline.date_fields import replace_fields
from partita.pipeline.environment import variable
from partita.sources.casting.json_text import DECODER, encode


class Query(NamedTuple):
    url: httpx.URL
    body: str | None = None
    """None for a GET."""

    def parameter(self, name: str) -> str | None:
        if not self.takes_in_body(name):
            value: str | None = self.url.params.get(name)
            return value
        parent, key = _place(self._document(), name)
        return None if parent.get(key) is None else str(parent[key])

    def with_parameter(self, name: str, value: Any) -> "Query":
        if self.takes_in_body(name):
            parent, key = _place(document := self._document(), name)
            parent[key] = value
            return self._replace(body=encode(document))
        # The other parameters stay as they were written, which httpx's `copy_set_param` does not promise.
        pairs = self.url.query.decode().split("&")
        others = [pair for pair in pairs if pair and unquote_plus(pair.partition("=")[0]) != name]
        pair = f"{quote(name, safe='[]$')}={quote(str(value), safe='', errors='replace')}"
        return self._replace(url=self.url.copy_with(query="&".join([*others, pair]).encode()))

    def with_size(self, name: str, size: int) -> "Query":
        """With another page size, which a body may have at any depth."""
        body, found = re.subn(rf'((?<![\w$-]){re.escape(name)}"?\s*:\s*"?)\d+', rf"\g<1>{size}", self.body or "")
        return self._replace(body=body) if found else self.with_parameter(name, size)

    def takes_in_body(self, name: str) -> bool:
        return (self.body or "").lstrip().startswith("{") and name not in self.url.params

    def _document(self) -> Any:
        try:
            return DECODER.decode(self.body or "")
        except ValueError:
            remedy = "Put quotes around each date and variable in it that is not a number."
            raise PartitaError("the body is not JSON once it is filled in", remedy) from None


def _place(document: dict[str, Any], path: str) -> tuple[dict[str, Any], str]:
    """The object that a dotted path ends in, made if it is absent, and the key there."""
    *steps, key = [path] if path in document else path.split(".")
    for step in steps:
        document = document.setdefault(step, {})
        if not isinstance(document, dict):
            raise PartitaError(f"{step} in the body is not an object, so it cannot hold {path}", "Check `paging`.")
    return document, key


def fill_body(template: str, period: PartitionKey, zone: str, last: PartitionKey = None) -> str:
    if period is not None:
        template = replace_fields(template, lambda field: _escaped(field.render_range(period, last or period, zone)))
    return VARIABLE.sub(lambda match: _escaped(variable(match[1])), template)


def _escaped(text: str) -> str:
    return json.dumps(text)[1:-1]
