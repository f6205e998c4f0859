"""Lists, structs and maps of a typed column as JSON text."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from partita.sources.casting import json_text
from partita.sources.casting.numbers import Unfit

OUT_OF_RANGE = Unfit("holds a time outside the years 1 to 9999", "Correct the value.")


def exact_json(values: Any) -> tuple[Any, dict[int, Unfit]]:
    """The texts, and the rows whose text is not their value."""
    texts, lost = [], {}
    for row, value in enumerate(values):
        try:
            texts.append(json_text.as_text(_decoded(value.as_py(maps_as_pydicts="strict"))))
            continue
        except OverflowError:
            lost[row] = OUT_OF_RANGE
        except UnicodeError:
            lost[row] = Unfit("holds bytes that are not UTF-8 text", "Declare them as blob.")
        except KeyError:
            lost[row] = Unfit("has a repeated key", "Remove all but one.")
        texts.append(json_text.as_text(_plain(value)))
    return pa.array(texts, pa.string()), lost


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {_key(_decoded(key)): _decoded(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value


def _key(key: Any) -> Any:
    """JSON's keys are strings."""
    return json_text.encode(key) if isinstance(key, int | float | Decimal) else key


def plain_values(values: Any) -> Iterator[Any]:
    """As Python's own, with a time that Python cannot hold as its count of units."""
    try:
        plain: list[Any] = values.to_pylist(maps_as_pydicts="lossy")
    except OverflowError:
        return map(_plain, values)
    return iter(plain)


def _plain(value: Any) -> Any:
    try:
        return value.as_py(maps_as_pydicts="lossy")
    except OverflowError:
        if pa.types.is_struct(value.type):
            return {name: _plain(member) for name, member in value.items()}
        return list(map(_plain, value.values)) if pa.types.is_nested(value.type) else value.value
