"""A build as a data file: a copy in the table's folder, with the labels and Iceberg's field ids."""

import re
import shutil
import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import pyarrow.parquet
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record
from pyiceberg.types import DecimalType, NestedField, PrimitiveType, StringType
from pyiceberg.utils.datetime import date_to_days, datetime_to_micros

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.storage.relations import PARQUET_OPTIONS, select_published
from partita.storage.session import DuckDBSession
from partita.targets.iceberg.namespace import flush_local
from partita.targets.iceberg.schema import duckdb_type, field_ids

_NAME = re.compile(r"-([0-9a-f]{32})-[0-9a-f]{12}\.parquet$")
_LONGEST_BOUND = 64
_INFINITIES = {"INT32": 2**31 - 1, "INT64": 2**63 - 1}


def content_of(file: DataFile) -> str | None:
    """The digest in the name of a file that partita wrote."""
    return match[1] if (match := _NAME.search(file.file_path)) else None


def write_data_file(
    session: DuckDBSession, table: Table, build: Build, fields: Mapping[str, NestedField], content: str
) -> DataFile:
    """`fields` has the build's columns and labels, by their names in DuckDB."""
    session.store.require_intact(build.file.keys)
    columns = tuple(Column(name, duckdb_type(fields[name].field_type)) for name, _ in build.file.columns)
    names = ", ".join(f"{identifier(name)} AS {identifier(field.name)}" for name, field in fields.items())
    written = session.new_path()
    session.db.execute(
        f"COPY (SELECT {names} FROM ({select_published(session.store, [build], columns)})) TO {literal(written)} "
        f"({PARQUET_OPTIONS}, FIELD_IDS {{{', '.join(map(field_ids, fields.values()))}}})"
    )
    footer = pyarrow.parquet.read_metadata(written)
    metrics = _metrics(
        footer, {field.name: field for field in fields.values()}, Partition(table.name()[-1], build.period)
    )
    label = re.sub(r"[^\w-]", "", str(build.period or "whole"))
    location = table.location_provider().new_data_location(f"{label}-{content}-{uuid.uuid4().hex[:12]}.parquet")
    with written.open("rb") as source, table.io.new_output(location).create(overwrite=True) as copy:
        shutil.copyfileobj(source, copy, 2**20)
    flush_local(location)
    size = written.stat().st_size
    written.unlink()
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=location,
        file_format=FileFormat.PARQUET,
        partition=_partition_of(build),
        record_count=footer.num_rows,
        file_size_in_bytes=size,
        **metrics,
    )


def _partition_of(build: Build) -> Record:
    if build.period is None:
        return Record()
    value = build.period.value
    return Record(datetime_to_micros(value) if isinstance(value, datetime) else date_to_days(value))


def _metrics(footer: Any, fields: Mapping[str, NestedField], partition: Partition) -> dict[str, Any]:
    """By these, readers skip files. pyiceberg's own function would make bounds from only some of the row groups."""
    metrics: dict[str, dict[int, Any]] = {"value_counts": {}, "null_value_counts": {}}
    metrics |= {"lower_bounds": {}, "upper_bounds": {}}
    for position in range(footer.num_columns):
        column = footer.schema.column(position)
        groups = [footer.row_group(number).column(position).statistics for number in range(footer.num_row_groups)]
        if column.logical_type.type in ("DATE", "TIMESTAMP"):
            _refuse_infinity(column, [each for each in groups if each and each.has_min_max], partition)
        field = fields.get(column.path) if column.path == column.name else None
        if field is None or not all(each and each.has_null_count for each in groups):
            continue
        metrics["value_counts"][field.field_id] = footer.num_rows
        metrics["null_value_counts"][field.field_id] = sum(each.null_count for each in groups)
        if bounds := _bounds(field, [each for each in groups if each.num_values]):
            metrics["lower_bounds"][field.field_id], metrics["upper_bounds"][field.field_id] = bounds
    return metrics


def _bounds(field: NestedField, groups: list[Any]) -> tuple[bytes, bytes] | None:
    """None for floats, as a NaN lies outside any bounds."""
    type_ = field.field_type
    if not (groups and isinstance(type_, PrimitiveType)) or not all(each.has_min_max for each in groups):
        return None
    if isinstance(type_, DecimalType):
        return to_bytes(type_, min(each.min for each in groups)), to_bytes(type_, max(each.max for each in groups))
    low, high = min(each.min_raw for each in groups), max(each.max_raw for each in groups)
    if isinstance(type_, StringType):
        return (low, high) if max(len(low), len(high)) <= _LONGEST_BOUND else None
    return (to_bytes(type_, low), to_bytes(type_, high)) if groups[0].physical_type in _INFINITIES else None


def _refuse_infinity(column: Any, groups: list[Any], partition: Partition) -> None:
    if any(max(each.max_raw, -each.min_raw) >= _INFINITIES[column.physical_type] for each in groups):
        raise PartitaError(
            f"the column {column.path} holds infinity, which Iceberg cannot store",
            "Replace it with NULL or a date in a model, and leave the table that has it out of `tables`.",
            str(partition),
        )
