"""Parquet files, and the replies of databases and functions, which are kept as Parquet."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import texts_of
from partita.sources.casting.json_text import encode
from partita.sources.formats import batches, headers
from partita.sources.formats.batches import Batch, labelled
from partita.sources.formats.grids import contents_of
from partita.sources.formats.json_columns import JsonColumns
from partita.sources.formats.range_index import declared_index

Fields = Mapping[str, tuple[int, ...]]
"""For each declared column that is there: the index of a delivered column, then of each field inside it."""
_Place = tuple[str, tuple[int, ...], Any]
"""A dotted name, its indices and its type."""


def read_parquet(stream: IO[bytes], part: Part, source: SourceSettings) -> Iterator[Batch]:
    try:
        # As nanoseconds, Spark's 9999-12-31 would wrap around.
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", buffer_size=2**20, pre_buffer=False)
        schema = file.schema_arrow
        headers.check_width(len(schema), part.location)
        index = declared_index(file, [name for name, _, _ in _places(schema, "", ())], source.columns)
        schema = schema.append(pa.field(index.name, pa.int64())) if index else schema
        in_json = JsonColumns(schema, source, [name for name, _, _ in _places(schema, "", ())], part.location)
        own = {name: column for name, column in source.columns.items() if name not in in_json.declared}
        source = source.model_copy(update={"columns": own})
        dead_ends = _dead_ends(schema, source, part.location)
        fields = _find_fields(schema, source, part.location) if own else {}
        instants = _instants(file, schema, fields, source)
        no_rows = pa.RecordBatch.from_pylist([], schema)
        yield in_json.added_to(_batch(no_rows, 1, fields, {}), no_rows)
        first = 1
        for rows in file.iter_batches(_rows_at_once(file.metadata), use_threads=False):
            rows.validate(full=True)
            rows = index.added_to(rows, first - 1) if index else rows
            for indices, refusal in dead_ends.items():
                if _column_at(rows, indices).null_count < rows.num_rows:
                    raise refusal
            yield in_json.added_to(_batch(rows, first, fields, instants), rows)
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
    places = list(_places(schema, "", ()))
    found = headers.bind([name for name, _, _ in places], source.columns, location)
    fields = {name: places[position][1] for name, position in found.items()}
    for name, indices in fields.items():
        if _is_period(schema.field(indices[0])):
            cause = f"{name} is a pandas period, which is stored as a count of periods since 1970"
            raise PartitaError(cause, "Write it with `.astype(str)` or `.dt.to_timestamp()`.", location)
    return fields


def _is_period(field: Any) -> bool:
    """Arrow knows the type only once pandas has registered it."""
    stated = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return str(getattr(field.type, "extension_name", stated)) == "pandas.period"


def _places(members: Any, prefix: str, indices: tuple[int, ...]) -> Iterator[_Place]:
    for index, member in enumerate(members):
        yield prefix + member.name, (*indices, index), member.type
        if pa.types.is_struct(member.type):
            yield from _places(member.type, f"{prefix}{member.name}.", (*indices, index))


def _dead_ends(schema: Any, source: SourceSettings, location: str) -> dict[tuple[int, ...], PartitaError]:
    """Columns that a path cannot enter. A plain one is harmless while it is null, as it may be an absent struct."""
    places, errors = list(_places(schema, "", ())), {}
    for position, path in headers.blocked_paths([name for name, _, _ in places], source.columns).items():
        name, indices, type_ = places[position]
        if not pa.types.is_struct(type_):
            errors[indices] = headers.explain_blocked(name, path, location)
            if pa.types.is_nested(type_):
                raise errors[indices]
    return errors


def _column_at(rows: Any, indices: tuple[int, ...]) -> Any:
    column, *inner = indices
    return pc.struct_field(rows.column(column), inner) if inner else rows.column(column)


def _instants(file: Any, schema: Any, fields: Fields, source: SourceSettings) -> dict[str, Any]:
    """The true type of each column that is declared with a zone. INT96 is in UTC, but Arrow gives it no zone."""
    is_int96 = (file.schema.column(leaf).physical_type == "INT96" for leaf in range(len(file.schema)))
    whole = _zoned(pa.struct(schema), is_int96)
    return {
        name: reduce(lambda type_, index: type_.field(index).type, indices, whole)
        for name, indices in fields.items()
        if "WITH TIME ZONE" in source.columns[name].type
    }


def _zoned(type_: Any, is_int96: Iterator[bool]) -> Any:
    def zoned(field: Any) -> Any:
        return field.with_type(_zoned(field.type, is_int96))

    if pa.types.is_struct(type_):
        return pa.struct(list(map(zoned, type_)))
    if pa.types.is_map(type_):
        return pa.map_(zoned(type_.key_field), zoned(type_.item_field))
    if pa.types.is_nested(type_):
        member = zoned(type_.value_field)
        return type_ if member == type_.value_field else pa.list_(member)
    if isinstance(type_, pa.BaseExtensionType):
        _zoned(type_.storage_type, is_int96)  # Passes over its leaves.
        return type_
    return pa.timestamp(type_.unit, "UTC") if next(is_int96, False) else type_


def _batch(rows: Any, first: int, fields: Fields, instants: Mapping[str, Any]) -> Batch:
    values = {name: _column_at(rows, indices) for name, indices in fields.items()}
    values |= {name: values[name].cast(type_) for name, type_ in instants.items()}
    others = [index for index in range(rows.num_columns) if (index,) not in fields.values()]

    def texts(of: Any) -> list[tuple[str, Any]]:
        return [(name, texts_of(column)) for name, column in zip(of.schema.names, of.columns, strict=True)]

    return Batch(
        range(first, first + rows.num_rows),
        values,
        rows.schema.names,
        lambda index: encode({name: column[0].as_py() for name, column in texts(rows.slice(index, 1))}),
        lambda: contents_of(texts(rows)),
        lambda: labelled(texts(rows.select(others)), rows.num_rows),
    )
