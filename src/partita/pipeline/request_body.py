"""A source's `body`, as JSON text that still has its dates and `${NAME}`s to be filled in."""

import json
import re
from typing import Any

from partita.core.redaction import VARIABLE
from partita.pipeline.date_fields import FIELD, replace_fields
from partita.pipeline.files import Bare

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


def body_text(value: Any) -> str | None:
    """Text is taken to be JSON already."""
    return (str(value) or None) if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        # YAML reads `from: {date}` as a mapping with the one key `date`.
        if list(value.values()) == [""] and FIELD.fullmatch(field := f"{{{next(iter(value))}}}"):
            return json.dumps(field)
        return "{" + ", ".join(f"{_as_json(str(key))}: {_as_json(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    if isinstance(value, Bare) and _NUMBER.fullmatch(value):
        return str(value)
    if isinstance(value, Bare) and isinstance(typed := value.typed(), bool | None):
        return json.dumps(typed)
    return json.dumps(value, ensure_ascii=False)


def parse_body(template: str) -> Any:
    """With a number for each date and variable, as those may stand outside quotes. Raises `ValueError`."""
    return json.loads(VARIABLE.sub("0", replace_fields(template, lambda _: "0")))
