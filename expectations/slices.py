"""A large partition's rows in parts that are small enough for pandas, and that fail just where the whole would."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

from partita.expectations.rows import HeldRows

SLICE_ROWS = 250_000


def whole(rows: HeldRows) -> Iterator[HeldRows]:
    yield rows


def by_position(rows: HeldRows) -> Iterator[HeldRows]:
    """For a check that looks at each row alone."""
    if rows.count <= SLICE_ROWS:
        yield rows
        return
    for start in range(0, rows.count, SLICE_ROWS):
        yield rows.where(f"rowid >= {start} AND rowid < {start + SLICE_ROWS}")


def in_sequence(rows: HeldRows) -> Iterator[HeldRows]:
    """For a check of order. Each part starts with the last value before it, which as a first row always passes."""
    if rows.count <= SLICE_ROWS:
        yield rows
        return
    for start in range(0, rows.count, SLICE_ROWS):
        [(last,)] = rows.fetch("max(rowid)", f"WHERE rowid < {start} AND v0 IS NOT NULL")
        own = f"rowid >= {start} AND rowid < {start + SLICE_ROWS}"
        yield rows.where(own) if last is None else rows.where(f"rowid = {last} OR {own}", repeated=1)


def by_value(rows: HeldRows) -> Iterator[HeldRows]:
    """For a check of uniqueness. A value stays in one part, unless it is so frequent that it repeats in each."""
    if rows.count <= SLICE_ROWS:
        yield rows
        return
    parts, hash_ = ceil(rows.count / SLICE_ROWS), f"hash({', '.join(rows.names)})"
    for number in range(parts):
        test = f"{hash_} % {parts} = {number}"
        part = rows.where(test)
        is_skewed = part.count > 2 * SLICE_ROWS
        frequent = part.fetch(f"{hash_}, count(*)", f"GROUP BY 1 HAVING count(*) > {SLICE_ROWS}") if is_skewed else []
        yield rows.where(f"{test} AND {hash_} NOT IN {[each for each, _ in frequent]}") if frequent else part
        for each, count in frequent:
            is_start = f"row_number() OVER () - 1 IN {list(range(0, count - SLICE_ROWS + 1, SLICE_ROWS))}"
            starts = sorted(start for (start,) in rows.fetch("rowid", f"WHERE {hash_} = {each} QUALIFY {is_start}"))
            for start, end in pairwise([*starts, rows.count]):
                yield rows.where(f"{hash_} = {each} AND rowid >= {start} AND rowid < {end}")
