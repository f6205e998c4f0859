"""Files of one period that hold the same rows, in whatever order or format."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partita.core.delivery import Part
from partita.core.period import PartitionKey
from partita.sources.casting.columns import texts_of
from partita.sources.date_column import date_rows, tally_rows
from partita.sources.formats.batches import Batch, labelled
from partita.sources.formats.reader import read_batches
from partita.sources.overlapping_rows import (
    Fields,
    are_exports_of_one_table,
    closest_pairs,
    event_columns,
    overlap,
    restated_pairs,
)
from partita.sources.row_periods import Label
from partita.sources.shared_rows import TELLING_ROWS, Hashes, hashes_of, likely_pairs, share_held
from partita.sources.typed_rows import Typer, mask_of
from partita.sources.writer import PartitionRows
from partita.storage.session import DuckDBSession

_FILES_HELD = 4
_FEW_ROWS = 100


def find_copies(
    rows: Mapping[PartitionKey, Mapping[Part, int]], typer: Typer, splits: bool, session: DuckDBSession
) -> dict[PartitionKey, list[list[str]]]:
    """The locations of each copy and of its original. `rows` says how many each file gave each period, and only
    files that gave as many as another are read again."""
    sums: dict[tuple[str, str, PartitionKey], Counter[Label]] = {}
    copies: dict[PartitionKey, list[list[str]]] = {}
    for period, parts in rows.items():
        named = None if splits else period
        peers, originals = Counter(parts.values()), dict[int, Part]()
        for part in (part for part, count in parts.items() if count and peers[count] > 1):
            if (key := (part.sha256, part.format, named)) not in sums:
                sums[key] = _sums(part, named, typer, splits, session)
            if (original := originals.setdefault(sums[key][_label(period, typer, splits)], part)) != part:
                copies.setdefault(period, []).append([part.location, original.location])
    return copies


def whole_file_judge(typer: Typer, session: DuckDBSession) -> Callable[[Part, Part], bool]:
    """Whether two files that are split into periods export the same records. A period may have too few to tell."""

    def fields(part: Part) -> Fields:
        return Fields(session.db, (texts for _, texts in _texts(part, None, typer, True, session)))

    return cache(lambda one, other: are_exports_of_one_table(fields(one), fields(other)))


def find_contained(
    built: PartitionRows, typer: Typer, splits: bool, session: DuckDBSession, are_exports: Callable[[Part, Part], bool]
) -> list[list[str]]:
    """As `find_copies`, for an export that holds or overlaps another. The period's kept rows show which files may, and
    only those are read again, for their undeclared columns."""
    counts = {part: count for part, count in built.rows_by_part.items() if count}
    if built.error or len(counts) < 2:
        return []
    built.kept.close()

    def kept_hashes(columns: list[str] | None = None) -> list[Hashes]:
        with pq.ParquetFile(built.kept.path) as file:
            kept = [hashes_of(session.db, batch.columns) for batch in file.iter_batches(columns=columns)]
        return np.split(np.concatenate(kept), np.cumsum(list(counts.values()))[:-1])

    parts, files = list(counts), kept_hashes()

    @lru_cache(_FILES_HELD)
    def fields(part: Part) -> Fields:
        label = _label(built.period, typer, splits)
        batches = _texts(part, None if splits else built.period, typer, splits, session)
        return Fields(session.db, (texts.filter(pc.equal(labels, label)) for labels, texts in batches))

    @cache
    def hashes(part: Part) -> Hashes:
        return fields(part).rows

    found: dict[str, list[str]] = {}
    known = {copy for copy, _ in built.copies}
    for outer, inner in ((parts[outer], parts[inner]) for outer, inner in likely_pairs(files)):
        is_named = inner.location in found or known & {outer.location, inner.location}
        if not is_named and (share := share_held(hashes(outer), hashes(inner))):
            found[inner.location] = [f"part of {outer.location}", "most of " * (share < 1) + inner.location]
    for outer, inner in ((parts[outer], parts[inner]) for outer, inner in closest_pairs(files)):
        is_named = (known | found.keys()) & {outer.location, inner.location}
        is_few = splits and counts[outer] < _FEW_ROWS
        if not is_named and (overlap(fields(outer), fields(inner)) or (is_few and are_exports(outer, inner))):
            found[inner.location] = [f"part of {outer.location}", f"part of {inner.location}"]
    events = event_columns(pq.read_schema(built.kept.path))
    for first, second in restated_pairs(kept_hashes(events)) if events else ():
        outer, inner = parts[first], parts[second]
        is_named = (known | found.keys()) & {outer.location, inner.location}
        if not is_named and _has_varied_times(fields(inner)):
            found[inner.location] = [outer.location, f"{inner.location}, going by {', '.join(events)}"]
    return list(found.values())


def _has_varied_times(fields: Fields) -> bool:
    """Two shops may number their orders alike, and date them all at midnight."""
    return any(len(np.unique(fields.columns[name])) >= TELLING_ROWS for name in fields.times)


def _label(period: PartitionKey, typer: Typer, splits: bool) -> Label:
    """The rows of a file that is not split all have one label."""
    return typer.periods.label(period) if period and splits else 0


def _sums(part: Part, named: PartitionKey, typer: Typer, splits: bool, session: DuckDBSession) -> Counter[Label]:
    sums = Counter[Label]()
    for labels, texts in _texts(part, named, typer, splits, session):
        for label, total, _ in tally_rows(session.db, labels, texts):
            sums[label] += total
    return sums


def _texts(
    part: Part, named: PartitionKey, typer: Typer, splits: bool, session: DuckDBSession
) -> Iterator[tuple[Any, Any]]:
    """By batch, the label of each readable row, and a text for its values."""
    with session.store.raw(part.sha256).open("rb") as stream:
        batches = read_batches(stream, part, typer.source, named)
        for batch, labels in _with_labels(batches, typer, splits, part.location):
            if batch.lines and not batch.is_footnote:
                table, unfit = typer.typed(batch)
                declared = labelled([(name, texts_of(table[name].combine_chunks())) for name in table.column_names])
                texts = pc.binary_join_element_wise(declared, batch.undeclared(), "")
                texts = pc.replace_substring_regex(texts, r"\r\n?", "\n")
                is_read = pc.invert(mask_of({**unfit, **batch.faults}, len(texts)))
                yield labels.filter(is_read), texts.filter(is_read)


def _with_labels(batches: Iterator[Batch], typer: Typer, splits: bool, location: str) -> Iterator[tuple[Batch, Any]]:
    if splits:
        return ((batch, labels) for batch, labels, _ in date_rows(batches, typer, location))
    return ((batch, pa.repeat(0, len(batch.lines))) for batch in batches)
