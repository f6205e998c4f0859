"""Spaces that lay a table out, as in `id, city`. A column has them on the sides where its name does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Padding = Mapping[int, tuple[bool, bool]]
"""By position: whether spaces on the left, and on the right, are layout."""
_SPACES = " \t"
_QUOTED = re.compile(r'[ \t]*"((?:[^"]|"")*+)"[ \t]*')


def padding_of(names: Sequence[str]) -> Padding:
    sides = {at: (name[0] in _SPACES, name[-1] in _SPACES) for at, name in enumerate(names) if name.strip()}
    return {position: both for position, both in sides.items() if any(both)}


def unpadded(cells: Sequence[Any], padding: Padding) -> list[Any]:
    columns = list(cells)
    for position, (left, right) in padding.items():
        texts = pc.utf8_ltrim(columns[position], _SPACES) if left else columns[position]
        texts = pc.utf8_rtrim(texts, _SPACES) if right else texts
        columns[position] = pc.if_else(pc.equal(texts, ""), pa.scalar(None, pa.string()), texts)
    return columns


def fields_of(record: str, separator: str) -> list[str]:
    """With their quotes and spaces. A quote may open after spaces."""
    mark, spaces = re.escape(separator), f"[{_SPACES.replace(separator, '')}]*+"
    field = rf'({spaces}"(?:[^"]|"")*+"{spaces}|[^{mark}]*+){mark}'
    return re.findall(field, record.rstrip("\r\n") + separator)


def unpadded_record(record: str, separator: str, padding: Padding) -> list[str] | None:
    """Spaces inside quotes are kept. None if a quoted field has text after it."""
    values = []
    for position, field in enumerate(fields_of(record, separator)):
        left, right = padding.get(position, (False, False))
        text = field.lstrip(_SPACES) if left else field
        if not text.startswith('"'):
            values.append(text.rstrip(_SPACES) if right else text)
        elif quoted := _QUOTED.fullmatch(text):
            values.append(quoted[1].replace('""', '"'))
        else:
            return None
    return values
