"""A delivered file of any format, as batches of rows."""

from collections.abc import Iterator
from typing import IO

from partita.core.delivery import Part
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Batch
from partita.sources.formats.csv import read_delimited
from partita.sources.formats.footnotes import split_footnotes
from partita.sources.formats.json_fields import read_json
from partita.sources.formats.parquet import read_parquet
from partita.sources.formats.totals import mark_strays


def read_batches(stream: IO[bytes], part: Part, source: SourceSettings) -> Iterator[Batch]:
    """Raises `PartitaError` if the file as a whole cannot be read. A file with a header gives at least one batch."""
    if part.format == "parquet":
        return read_parquet(stream, part, source)
    if part.format in ("json", "jsonl"):
        return read_json(stream, part, source)
    if part.format == "xlsx":
        from partita.sources.formats.excel import read_sheet

        sheet = read_sheet(stream, part, source)
        grids = mark_strays(lambda: split_footnotes(iter([sheet] if sheet else []), source), source, part.location)
    else:
        grids = mark_strays(
            lambda: split_footnotes(read_delimited(stream, part, source), source), source, part.location
        )
    return (grid.batch() for grid in grids)
