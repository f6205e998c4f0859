"""A delivered file of any format, as batches of rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import IO

import duckdb

from partita.core.delivery import Part
from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.formats import archives
from partita.sources.formats.archive_copies import MemberRows
from partita.sources.formats.batches import Batch
from partita.sources.formats.csv import read_delimited
from partita.sources.formats.footnotes import split_footnotes
from partita.sources.formats.grids import Grid
from partita.sources.formats.json import Pages
from partita.sources.formats.json_fields import read_json
from partita.sources.formats.parquet import read_parquet
from partita.sources.formats.suffixes import format_of
from partita.sources.formats.survey import notation_of, only_doubts
from partita.sources.formats.totals import mark_strays


def read_batches(
    stream: IO[bytes], part: Part, source: SourceSettings, named: Period | None = None, pages: Pages | None = None
) -> Iterator[Batch]:
    """Raises `PartitaError` if the file as a whole cannot be read. A file with a header gives at least one batch.
    `named` is the period in the file's name."""
    if part.format not in ("parquet", "xlsx") and archives.is_zip(stream):
        return _read_zip(stream, part, source, named, pages)
    return _read_file(stream, part, source, named, pages)


def _read_file(
    stream: IO[bytes], part: Part, source: SourceSettings, named: Period | None, pages: Pages | None
) -> Iterator[Batch]:
    if part.format in ("parquet", "json", "jsonl"):
        read = read_parquet if part.format == "parquet" else partial(read_json, pages=pages)
        notation = notation_of(lambda: read(stream, part, source), source, named)
        notation = only_doubts(notation, source) if part.format == "parquet" else notation
        return (replace(batch, notation=notation) for batch in read(stream, part, source))
    read_grids = _grids(stream, part, source)
    notation = notation_of(lambda: (grid.batch() for grid in read_grids()), source, named)
    return (grid.batch(notation) for grid in mark_strays(read_grids, source, part.location, notation))


def _grids(stream: IO[bytes], part: Part, source: SourceSettings) -> Callable[[], Iterator[Grid]]:
    if part.format != "xlsx" and source.verbatim:
        return lambda: read_delimited(stream, part, source)
    if part.format != "xlsx":
        return lambda: split_footnotes(read_delimited(stream, part, source), source, part.location)
    from partita.sources.formats.excel import read_sheet

    sheet = read_sheet(stream, part, source)
    return lambda: split_footnotes(iter([sheet] if sheet else []), source, part.location)


def _read_zip(
    stream: IO[bytes], part: Part, source: SourceSettings, named: Period | None, pages: Pages | None
) -> Iterator[Batch]:
    with ExitStack() as stack:
        rows = None
        for name, member, is_alone in archives.members(stream, part.location):
            inner = part._replace(location=f"{part.location}/{name}", format=source.format or format_of(name))
            if not (rows or is_alone):
                rows = MemberRows(source, stack.enter_context(duckdb.connect(config={"threads": 1})))
            for batch in (replace(each, member=name) for each in _read_file(member, inner, source, named, pages)):
                if rows:
                    rows.add(batch)
                yield batch
        if rows:
            rows.refuse_copies(part.location)
