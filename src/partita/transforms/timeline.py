"""Digests of a keyed table by day.

A digest is the XOR of one hash for each row, and one for the columns. So it is blind to order, and a build that
adds days need only hash the rows that come and go.
"""

from collections.abc import Mapping
from datetime import date
from itertools import pairwise

from partita.core.build import Timeline
from partita.core.digest import digest_of
from partita.core.period import Period
from partita.core.schema import Columns
from partita.storage.session import DuckDBSession

Hashes = Mapping[Period, int]


def digest_columns(columns: Columns) -> str:
    return digest_of(map(ascii, map(tuple, columns)))


def combine_by_day(session: DuckDBSession, select: str) -> Hashes:
    """`select` gives a day and a hash."""
    found = session.db.execute(f"SELECT d, bit_xor(h) FROM ({select}) AS hashes(d, h) GROUP BY d").fetchall()
    return {Period(day): combined for day, combined in found}


def as_of_timeline(changes: Hashes, schemas: Timeline, earlier: Timeline = ()) -> Timeline:
    """An entry for each day on which rows or columns change. All `changes` come after the `earlier` timeline."""
    last_day, state = (
        (earlier[-1][0], int(earlier[-1][1], 16)) if earlier else (Period(date.min), int(schemas[0][1], 16))
    )
    steps = dict(changes)
    for (_, before), (day, after) in pairwise(schemas):
        if day > last_day:
            steps[day] = steps.get(day, 0) ^ int(before, 16) ^ int(after, 16)
    entries = list(earlier)
    for day in sorted(day for day, step in steps.items() if step):
        state ^= steps[day]
        entries.append((day, f"{state:032x}"))
    return tuple(entries)


def daily_timeline(changes: Hashes, schema: str, earlier: Timeline, earlier_schema: str) -> Timeline:
    """An entry for each day that has rows. Each day is written with all columns, so they count for every one."""
    rows = {day: int(digest, 16) ^ int(earlier_schema, 16) for day, digest in earlier}
    for day, change in changes.items():
        rows[day] = rows.get(day, 0) ^ change
    return tuple((day, f"{rows[day] ^ int(schema, 16):032x}") for day in sorted(rows) if rows[day])
