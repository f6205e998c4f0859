"""Changing a few rows of a large file: a new segment holds the rows that come, and the numbers of those that go.

Segments are immutable and shared between builds. `relations.py` reads them.
"""

import hashlib
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path

from partita.core.build import BuildFile, Segment
from partita.core.partition import Partition
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.storage.durable import sha256_of
from partita.storage.relations import ROW_ID, order_by, scan, select_placed
from partita.storage.session import DuckDBSession, ScratchFile
from partita.storage.store import Store, build_key

_GROWTH = 15
"""A segment is merged with the later ones once they hold this many times its rows. So there are about this many for
each power of 16 in the table's size, and a row is written again once for each."""
_EQUAL_THOUGH_DIFFERENT = ("FLOAT", "DOUBLE", "INTERVAL", "VARIANT")
"""To DuckDB 0.0 equals -0.0, and 30 days a month."""
_CHANGES = "_partita_changes"
_GONE = f"SELECT {ROW_ID} FROM {_CHANGES} WHERE {ROW_ID} IS NOT NULL"
_COME = f"SELECT * EXCLUDE ({ROW_ID}) FROM {_CHANGES} WHERE {ROW_ID} IS NULL"


def amend(
    session: DuckDBSession, old: BuildFile | None, before: str, after: ScratchFile, order: Sequence[str] = ()
) -> BuildFile:
    """`old` with the rows `after` in place of `before`, which selects some of its `select_placed` rows.

    Both have the same columns, and `after` is sorted by `order`. If no row changes, the result is `old` itself, or a
    single file.
    """
    if old is None:
        return after.as_build_file()
    if after.columns != old.columns or after.rows >= 2 * old.rows:
        kept = _select_rest(select_placed(session.store, old, after.columns), before)
        return session.write(f"FROM ({kept} UNION ALL FROM {scan(after.path)}) {order_by(order)}").as_build_file()
    gone, come = _find_changes(session, before, after)
    if not (gone or come):
        return old
    rows = old.rows - gone + come
    first = _first_to_merge(old.parts, come, gone, rows)
    merged = _select_rest(select_placed(session.store, old, first=first), _GONE)
    written = session.write(f"FROM ({merged} UNION ALL {_COME}) {order_by(order)}", old.columns)
    if first == 0:
        return written.as_build_file()
    segment = Segment(str(written.path), written.rows)
    if gone or any(part.removals for part in old.parts[first:]):
        positions = " UNION ALL ".join([_GONE, *_select_removals(session.store, old.parts[first:])])
        end = sum(part.rows for part in old.parts[:first])
        removals = session.write(f"FROM ({positions}) WHERE {ROW_ID} < {end} ORDER BY 1")
        segment = segment._replace(removals=str(removals.path), removed=removals.rows) if removals.rows else segment
    return BuildFile("", "", rows, old.columns, (*old.parts[:first], segment), tuple(order))


def _select_rest(placed: str, leaving: str) -> str:
    return f"SELECT * EXCLUDE ({ROW_ID}) FROM ({placed}) ANTI JOIN ({leaving}) USING ({ROW_ID})"


def _select_removals(store: Store, segments: Sequence[Segment]) -> list[str]:
    return [f"FROM {scan(store.local(each.removals))}" for each in segments if each.removals]


def _find_changes(session: DuckDBSession, before: str, after: ScratchFile) -> tuple[int, int]:
    """Fill `_CHANGES` with the rows that only one side has. Returns how many go, and how many come."""
    values = [identifier(name) for name, _ in after.columns]
    values += [
        f"{identifier(name)}::VARCHAR"
        for name, type_ in after.columns
        if any(word in type_ for word in _EQUAL_THOUGH_DIFFERENT)
    ]
    place, earlier = f"row_number() OVER (alike ORDER BY {ROW_ID} NULLS LAST)", f"count({ROW_ID}) OVER alike"
    session.db.execute(
        f"""CREATE OR REPLACE TEMP TABLE {_CHANGES} AS
        FROM (FROM ({before}) UNION ALL SELECT *, NULL FROM {scan(after.path)})
        WINDOW alike AS (PARTITION BY {", ".join(values)})
        QUALIFY {place} > CASE WHEN {ROW_ID} IS NULL THEN 2 * {earlier} ELSE count(*) OVER alike - {earlier} END"""
    )
    [(gone, changes)] = session.db.execute(f"SELECT count({ROW_ID}), count(*) FROM {_CHANGES}").fetchall()
    return gone, changes - gone


def _first_to_merge(parts: Sequence[Segment], come: int, gone: int, rows: int) -> int:
    """The new segment takes in those from this one on. It takes in all once half of the stored rows are removed."""
    if sum(part.rows for part in parts) + come >= 2 * rows:
        return 0
    first, later = len(parts), come + gone
    for place, part in reversed(list(enumerate(parts))):
        if later >= _GROWTH * (part.rows + part.removed):
            first = place
        later += part.rows + part.removed
    return first


def identify(partition: Partition, file: BuildFile, put: Callable[[Path, str], None]) -> BuildFile:
    """Gives a file that a job has made its key and hash, and calls `put` with each new scratch file and its key."""

    def keep(path: str) -> tuple[str, str]:
        sha256 = sha256_of(Path(path))
        put(Path(path), key := build_key(partition, sha256))
        return key, sha256

    if file.sha256:
        return file
    if not file.segments:
        key, sha256 = keep(file.key)
        return file._replace(key=key, sha256=sha256)
    *shared, new = file.segments
    new = new._replace(key=keep(new.key)[0], removals=new.removals and keep(new.removals)[0])
    file = file._replace(segments=(*shared, new))
    sha256 = hashlib.sha256("\n".join(f"{each.key} {each.removals}" for each in file.segments).encode()).hexdigest()
    return file._replace(key=build_key(partition, sha256, "segments"), sha256=sha256)


def shared_segments(one: BuildFile, other: BuildFile) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one.parts, other.parts, strict=False))))


def select_unshared(store: Store, file: BuildFile, other: BuildFile, columns: Columns) -> str:
    """The rows of `file` that `other` does not read from a segment that they share. It may hold copies of some."""
    shared = shared_segments(file, other)
    selects = [select_placed(store, file, columns, first=shared)]
    if removals := " UNION ALL ".join(_select_removals(store, other.parts[shared:])):
        end = sum(part.rows for part in file.parts[:shared])
        placed = select_placed(store, file, columns)
        selects.append(f"FROM ({placed}) SEMI JOIN (FROM ({removals}) WHERE {ROW_ID} < {end}) USING ({ROW_ID})")
    return f"SELECT * EXCLUDE ({ROW_ID}) FROM ({' UNION ALL '.join(selects)})"
