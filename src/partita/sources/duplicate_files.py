"""Files of one day that hold the same rows, in whatever order or format."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.delivery import Part
from partita.core.period import PartitionKey
from partita.sources.casting.columns import texts_of
from partita.sources.date_column import date_rows, tally_rows
from partita.sources.formats.batches import Batch, labelled
from partita.sources.formats.reader import read_batches
from partita.sources.typed_rows import Typer, mask_of
from partita.storage.session import DuckDBSession


def find_copies(
    rows: Mapping[PartitionKey, Mapping[Part, int]], typer: Typer, splits: bool, session: DuckDBSession
) -> dict[PartitionKey, list[list[str]]]:
    """The locations of each copy and of its original. `rows` says how many each file gave each day, and only
    files that gave as many as another are read again."""
    sums: dict[tuple[str, str], Counter[str]] = {}
    copies: dict[PartitionKey, list[list[str]]] = {}
    for period, parts in rows.items():
        peers, originals = Counter(parts.values()), dict[int, Part]()
        for part in (part for part, count in parts.items() if count and peers[count] > 1):
            if (key := (part.sha256, part.format)) not in sums:
                sums[key] = _sums(part, typer, splits, session)
            if (original := originals.setdefault(sums[key][str(period) if splits else ""], part)) != part:
                copies.setdefault(period, []).append([part.location, original.location])
    return copies


def _sums(part: Part, typer: Typer, splits: bool, session: DuckDBSession) -> Counter[str]:
    sums = Counter[str]()
    with session.store.raw(part.sha256).open("rb") as stream:
        for batch, periods in _with_days(read_batches(stream, part, typer.source), typer, splits, part.location):
            if batch.lines and not batch.is_footnote:
                table, unfit = typer.typed(batch)
                declared = labelled([(name, texts_of(table[name].combine_chunks())) for name in table.column_names])
                texts = pc.binary_join_element_wise(declared, batch.undeclared(), "")
                texts = pc.replace_substring_regex(texts, r"\r\n?", "\n")
                is_read = pc.invert(mask_of({**unfit, **batch.faults}, len(texts)))
                for period, total, _ in tally_rows(session.db, periods.filter(is_read), texts.filter(is_read)):
                    sums[period] += total
    return sums


def _with_days(batches: Iterator[Batch], typer: Typer, splits: bool, location: str) -> Iterator[tuple[Batch, Any]]:
    if splits:
        return ((batch, periods) for batch, periods, _ in date_rows(batches, typer, location))
    return ((batch, pa.repeat("", len(batch.lines))) for batch in batches)
