"""Where rows of a source's builds stand in the delivered files.

Builds keep no line numbers, so the raw files are read again, as far as the last row that is asked for. Rows are matched
by their values, since a build keeps the published file if a new delivery has the same rows in another order.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from partita.core.build import BuildFile
from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.settings import SourceSettings
from partita.sources.files.listing import Listing
from partita.sources.formats.batches import blamed_on
from partita.sources.formats.reader import read_batches
from partita.sources.typed_rows import Typer
from partita.storage.relations import POSITION, scan_with_positions
from partita.storage.session import DuckDBSession
from partita.storage.store import raw_key


class WantedRows(NamedTuple):
    file: BuildFile
    parts: Sequence[Part]
    positions: Collection[int]
    period: PartitionKey


class _Search:
    """For the rows of one build."""

    def __init__(self, wanted: WantedRows, session: DuckDBSession) -> None:
        self.places: dict[int, str] = {}
        self._seen = Counter[int]()
        rows = f"SELECT {POSITION}, {_hash(wanted.file.columns)} AS hash FROM "
        rows += f"{scan_with_positions(session.store, wanted.file)} LIMIT {max(wanted.positions) + 1}"
        found = session.db.execute(
            f"WITH rows AS ({rows}) SELECT hash, count(*), own.{POSITION} "
            f"FROM (FROM rows WHERE {POSITION} IN ({', '.join(map(str, wanted.positions))})) own "
            f"JOIN rows USING (hash) WHERE rows.{POSITION} <= own.{POSITION} GROUP BY ALL"
        ).fetchall()
        self.pending = {(hash_, copy): position for hash_, copy, position in found}
        """By a row's hash, and its number among the rows that have that hash."""

    def meet(self, hash_: int, place: str) -> None:
        self._seen[hash_] += 1
        if (position := self.pending.pop((hash_, self._seen[hash_]), None)) is not None:
            self.places[position] = place


def find_places(
    source: SourceSettings, folder: Path, wanted: Sequence[WantedRows], session: DuckDBSession
) -> list[dict[int, str]]:
    """For each build, by position. A row that today's settings no longer give, or whose raw file is gone, has none."""
    typer = Typer(source, session.timezone)
    declared = [name.lower() for name in source.columns]
    searches = [_Search(each, session) for each in wanted]
    # One file may hold the rows of many periods.
    readers: dict[tuple[Part, Columns, PartitionKey], dict[_Search, None]] = {}
    splits = source.date_column and not names_its_period(source.path)
    for each, search in zip(wanted, searches, strict=True):
        if [column.name.lower() for column in each.file.columns] == declared:
            for part in (part for part in each.parts if part.format != "seen"):
                readers.setdefault((part, each.file.columns, None if splits else each.period), {})[search] = None
    for (part, columns, named), its_searches in readers.items():
        by_hash: dict[int, list[_Search]] = {}
        for search in its_searches:
            for hash_ in {hash_ for hash_, _ in search.pending}:
                by_hash.setdefault(hash_, []).append(search)
        if not by_hash:
            continue
        with suppress(PartitaError, OSError), _open(source, folder, part, named, session) as stream:
            for hash_, place in _matches(typer, stream, part, named, columns, by_hash, session):
                for search in by_hash[hash_]:
                    search.meet(hash_, place)
                if not any(search.pending for search in its_searches):
                    break
    return [search.places for search in searches]


def _open(source: SourceSettings, folder: Path, part: Part, named: PartitionKey, session: DuckDBSession) -> IO[bytes]:
    """A file that changed only in rows of no partition is no new delivery, and so is not in raw."""
    if source.path and not session.store.exists(raw_key(part.sha256)):
        listing = Listing(source.path, folder, [named if names_its_period(source.path) else None], session.timezone)
        for path in (path for paths in listing.paths.values() for path in paths):
            if listing.location(path) == part.location:
                return listing.open(path)
    return session.store.raw(part.sha256).open("rb")


def _hash(columns: Columns) -> str:
    return f"hash({', '.join(f'TRY_CAST({identifier(name)} AS {type_})::VARCHAR' for name, type_ in columns)})"


def _matches(
    typer: Typer,
    stream: IO[bytes],
    part: Part,
    named: PartitionKey,
    columns: Columns,
    hashes: Collection[int],
    session: DuckDBSession,
) -> Iterator[tuple[int, str]]:
    """The hash and place of each row of the part that has one of these hashes and was not rejected."""
    select = (
        f'FROM (SELECT {POSITION}, {_hash(columns)} AS hash FROM "typed rows") '
        f"WHERE hash IN (SELECT unnest($hashes::UBIGINT[])) ORDER BY {POSITION}"
    )
    records = 0
    with blamed_on(part.location):
        for batch in (batch for batch in read_batches(stream, part, typer.source, named) if not batch.is_footnote):
            located = part._replace(location=batch.within(part.location))
            table, unfit = typer.typed(batch)
            table = table.cast(typer.schema).append_column(POSITION.strip('"'), pa.arange(0, table.num_rows))
            session.db.register("typed rows", table)
            for row, hash_ in session.db.execute(select, {"hashes": list(hashes)}).fetchall():
                if row not in unfit and row not in batch.faults:
                    yield hash_, _place(typer.source, located, batch.lines[row], records + row + 1)
            records += len(batch.lines)


def _place(source: SourceSettings, part: Part, line: int, record: int) -> str:
    if not source.path:
        return f"{part.location}, record {record}"
    # A JSON document may have all its records on one line.
    return f"{part.location}:{line}, record {record}" if part.format == "json" else f"{part.location}:{line}"
