"""Rows as delivered, in the one shape that every format is read into."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BATCH_ROWS = 50_000
BATCH_CHARACTERS = 4 * 2**20


class Fault(NamedTuple):
    """Why a row cannot be read."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Batch:
    lines: Sequence[int]
    """For each row, the line of the file that it starts on; in a sheet or a Parquet file, its row number."""
    values: Mapping[str, Any]
    """An Arrow array for each declared column that is there."""
    header: Sequence[str]
    """Every delivered name."""
    row_text: Callable[[int], str]
    contents: Callable[[], Any]
    """An Arrow array with a text for each row, which changes when any of its values does."""
    faults: Mapping[int, Fault] = field(default_factory=dict)
    """Rows that cannot be read as a whole."""


def quoted(text: str, most: int = 80) -> str:
    return json.dumps(text if len(text) <= most else f"{text[:most]}...", ensure_ascii=False)
