"""JSON whose numbers keep their digits."""

import json
from decimal import Decimal
from typing import Any


class Number(str):
    """A JSON number as it was written."""

    __slots__ = ()


class Repeated(dict[str, Any]):
    """An object that has the key `key` more than once."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    repeated, seen = Repeated(members), set()
    for key, _ in pairs:
        if key in seen:
            repeated.key = key
        seen.add(key)
    return repeated


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_object)


def encode(value: Any) -> str:
    if isinstance(value, Number | Decimal):
        return str(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{encode(key)}:{encode(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def as_text(value: Any) -> str | None:
    """A string or a number as it is, and anything else but null as JSON."""
    return value if value is None or isinstance(value, str) else encode(value)
