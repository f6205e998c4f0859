"""Digests of a keyed table by period.

A digest is the XOR of one hash for each row, and one for the columns. So it is blind to order, and a build that
adds periods need only hash the rows that come and go.
"""

from collections.abc import Mapping
from datetime import date
from itertools import pairwise

from partita.core.build import Timeline
from partita.core.digest import digest_of
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Columns
from partita.storage.periods import fetchable, read_period
from partita.storage.session import DuckDBSession

Hashes = Mapping[Period, int]


def digest_columns(columns: Columns) -> str:
    return digest_of(map(ascii, map(tuple, columns)))


def combine_by_period(session: DuckDBSession, select: str, grain: Grain) -> Hashes:
    """`select` gives the start of a period, and a hash."""
    found = session.db.execute(f"SELECT {fetchable('p', grain)}, bit_xor(h) FROM ({select}) AS hashes(p, h) GROUP BY p")
    hashes: dict[Period, int] = {}
    for start, combined in found.fetchall():
        period = read_period(start, grain, session.timezone)
        hashes[period] = hashes.get(period, 0) ^ combined
    return hashes


def as_of_timeline(changes: Hashes, schemas: Timeline, earlier: Timeline = ()) -> Timeline:
    """An entry for each period in which rows or columns change. All `changes` come after the `earlier` timeline."""
    last, state = (earlier[-1][0], int(earlier[-1][1], 16)) if earlier else (Period(date.min), int(schemas[0][1], 16))
    steps = dict(changes)
    for (_, before), (period, after) in pairwise(schemas):
        if period > last:
            steps[period] = steps.get(period, 0) ^ int(before, 16) ^ int(after, 16)
    entries = list(earlier)
    for period in sorted(period for period, step in steps.items() if step):
        state ^= steps[period]
        entries.append((period, f"{state:032x}"))
    return tuple(entries)


def changes_in(timeline: Timeline, schemas: Timeline) -> dict[Period, int]:
    """The `changes` that `as_of_timeline` would make it from."""
    states = [int(digest, 16) for _, digest in (schemas[0], *timeline)]
    steps = {period: before ^ after for (period, _), (before, after) in zip(timeline, pairwise(states), strict=True)}
    for (_, earlier), (period, later) in pairwise(schemas):
        steps[period] = steps.get(period, 0) ^ int(earlier, 16) ^ int(later, 16)
    return steps


def split_timeline(changes: Hashes, schema: str, earlier: Timeline, earlier_schema: str) -> Timeline:
    """An entry for each period that has rows. Each is written with all columns, so they count for every one."""
    rows = {period: int(digest, 16) ^ int(earlier_schema, 16) for period, digest in earlier}
    for period, change in changes.items():
        rows[period] = rows.get(period, 0) ^ change
    return tuple((period, f"{rows[period] ^ int(schema, 16):032x}") for period in sorted(rows) if rows[period])
