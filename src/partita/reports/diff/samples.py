"""Sample rows, as people read them."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from partita.core.diff import Row, Sample, TableDiff
from partita.reports.text import aligned, count

_MOST_COLUMNS = 8
_CELL_WIDTH = 40


def value_text(value: object) -> str:
    """Text is quoted where it could be taken for NULL, or where its ends would not show."""
    if value is None:
        return "NULL"
    if isinstance(value, str) and value and value == value.strip() and value != "NULL" and value[0] != '"':
        return value
    return json.dumps(value, ensure_ascii=False)


def cell_texts(column: str, before: Row | None, after: Row | None, width: int) -> tuple[str, str]:
    """Empty where there is no such row or column. Long values are cut to the part where they start to differ."""
    old, new = (value_text(row[column]) if row and column in row else "" for row in (before, after))
    shared = next((place for place, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)
    start = shared - width // 4 if shared >= width - 1 else 0
    return _excerpt(old, start, width), _excerpt(new, start, width)


def _excerpt(text: str, start: int, width: int) -> str:
    return ("…" if start and text else "") + text[start : start + width] + ("…" if len(text) > start + width else "")


def columns_of(samples: Sequence[Sample]) -> list[str]:
    return list(
        dict.fromkeys(name for each in samples for row in (each["after"], each["before"]) for name in row or ())
    )


def sample_lines(table: TableDiff, in_full: bool = False) -> Iterator[str]:
    """A line with `-` for a row as it was, and one with `+` for a row as it is."""
    if not (samples := table["samples"]):
        return
    every = columns_of(samples)
    key = {name.lower() for name in table["key"]}
    telling = sorted(every, key=lambda name: (name.lower() not in key, name not in table["columns"]))
    columns = every if in_full else [name for name in every if name in telling[:_MOST_COLUMNS]]
    is_partitioned = any(sample["partition"] for sample in samples)
    grid = [["", *["_partition"] * is_partitioned, *columns]]
    for sample in samples:
        cells = [cell_texts(name, sample["before"], sample["after"], _CELL_WIDTH) for name in columns]
        if sample["before"]:
            origin = sample.get("moved_from", sample["partition"]) or ""
            grid.append(["-", *[origin] * is_partitioned, *(old for old, _ in cells)])
        if sample["after"]:
            grid.append(["+", *[sample["partition"] or ""] * is_partitioned, *(new for _, new in cells)])
    yield from aligned(grid)
    rest = table["added"] + table["removed"] + table["changed"] - len(samples)
    left_out = [count(n, f"more {noun}") for n, noun in ((rest, "row"), (len(every) - len(columns), "column")) if n]
    if left_out:
        yield f"   and {', '.join(left_out)}"
