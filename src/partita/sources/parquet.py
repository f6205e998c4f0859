"""Parquet files, and the replies of databases and functions, which are kept as Parquet."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partita.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.records import Part
from partita.sources import batches, headers
from partita.sources.batches import Batch
from partita.sources.casts import texts_of
from partita.sources.grids import contents_of
from partita.sources.jsontext import encode

Fields = Mapping[str, tuple[int, ...]]
"""For each declared column that is there: the index of a delivered column, then of each field inside it."""


def read_parquet(stream: IO[bytes], part: Part, source: SourceSettings) -> Iterator[Batch]:
    try:
        # As nanoseconds, Spark's 9999-12-31 would wrap around.
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", buffer_size=2**20, pre_buffer=False)
        schema = file.schema_arrow
        fields = _find_fields(schema, source, part.location)
        yield _batch(pa.RecordBatch.from_pylist([], schema), 1, fields)
        first = 1
        for rows in file.iter_batches(_rows_at_once(file.metadata), use_threads=False):
            rows.validate(full=True)
            yield _batch(rows, first, fields)
            first += rows.num_rows
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = f"it cannot be read as Parquet: {str(error).splitlines()[0]}"
        raise PartitaError(cause, "Have it delivered again.", part.location) from None


def _rows_at_once(metadata: Any) -> int:
    size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    return int(max(1, min(batches.BATCH_ROWS, 8 * batches.BATCH_CHARACTERS * metadata.num_rows // max(size, 1))))


def _find_fields(schema: Any, source: SourceSettings, location: str) -> Fields:
    headers.check_width(len(schema), location)
    places = list(_places(schema, "", ()))
    found = headers.bind([name for name, _ in places], source.columns, location)
    return {name: places[position][1] for name, position in found.items()}


def _places(members: Any, prefix: str, indices: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    for index, member in enumerate(members):
        yield prefix + member.name, (*indices, index)
        if pa.types.is_struct(member.type):
            yield from _places(member.type, f"{prefix}{member.name}.", (*indices, index))


def _batch(rows: Any, first: int, fields: Fields) -> Batch:
    values = {
        name: pc.struct_field(rows.column(column), inner) if inner else rows.column(column)
        for name, (column, *inner) in fields.items()
    }

    def texts(of: Any) -> list[tuple[str, Any]]:
        return [(name, texts_of(column)) for name, column in zip(of.schema.names, of.columns, strict=True)]

    return Batch(
        range(first, first + rows.num_rows),
        values,
        rows.schema.names,
        lambda index: encode({name: column[0].as_py() for name, column in texts(rows.slice(index, 1))}),
        lambda: contents_of(texts(rows)),
    )
