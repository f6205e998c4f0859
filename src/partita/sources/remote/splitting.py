"""Sharing out the rows of one answer among days by their `date_column`."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from partita.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.pipeline.values import Table
from partita.records import Delivery, Part
from partita.sources.batches import BATCH_ROWS, Batch, Fault
from partita.sources.days import split_by_day
from partita.sources.remote.keeping import Rows, day_without_rows, delivered_name
from partita.sources.rows import Typer
from partita.sqltext import identifier, literal
from partita.storage.relations import scan
from partita.storage.workbench import Workbench

_DAY = "_partita_day"
_UNDATED = "none"
_OPTIONS = f"FORMAT parquet, COMPRESSION zstd, PARTITION_BY ({_DAY})"


def own_rows(table: Table, parts: Sequence[Part], bench: Workbench, days: Sequence[date]) -> list[Delivery]:
    """For replies that are kept whole. The reader takes each day's rows from them."""
    assert table.source is not None
    found = split_by_day(table, parts, bench)
    return [found.get(day) or day_without_rows(table.source, day) for day in days]


def keep_by_day(rows: Rows, source: SourceSettings, days: Sequence[date]) -> list[Delivery]:
    """A row with no readable date has no day. As far as `bad_rows` allows, each day is given it, to set aside."""
    row_days, undated, fault = _date_rows(rows, source)
    if fault and undated > source.bad_rows:
        raise _undated(fault, undated)
    folder = rows.bench.new_path("")
    wanted = ", ".join(literal(str(day)) for day in (*days, _UNDATED))
    dated = f"(SELECT coalesce(day::VARCHAR, '{_UNDATED}') AS {_DAY} FROM {scan(row_days)})"
    rows.bench.db.execute(
        f"COPY (FROM ({rows.select}) POSITIONAL JOIN {dated} WHERE {_DAY} IN ({wanted})) "
        f"TO {literal(folder)} ({_OPTIONS})"
    )
    files = {day: sorted((folder / f"{_DAY}={day}").glob("*")) for day in days}
    if fault and not any(files.values()):
        raise _undated(fault, undated)
    set_aside = sorted((folder / f"{_DAY}={_UNDATED}").glob("*"))
    return [_keep(rows, day, files[day] + set_aside) if files[day] else day_without_rows(source, day) for day in days]


def _keep(rows: Rows, day: date, files: Sequence[Path]) -> Delivery:
    return rows.where_from(f"FROM {scan(*files)}").keep(day, files[0] if len(files) == 1 else None)


def _date_rows(rows: Rows, source: SourceSettings) -> tuple[Path, int, Fault | None]:
    """A file with each row's day, found just as the reader will; how many rows have none, and why the first has not."""
    assert source.date_column is not None
    column = identifier(delivered_name(source, source.date_column, rows.names, rows.location))
    typer, path, undated, first = Typer(source, rows.bench.timezone), rows.bench.new_path(), 0, None
    with pq.ParquetWriter(path, pa.schema({"day": pa.date32()})) as writer:
        for (values,) in rows.bench.db.sql(f"SELECT {column} FROM ({rows.select})").to_arrow_reader(BATCH_ROWS):
            days, faults = typer.days(Batch(range(len(values)), {source.date_column: values}, (), str, list))
            writer.write_table(pa.table({"day": days}))
            undated += len(faults)
            first = first or next(iter(faults.values()), None)
    return path, undated, first


def _undated(fault: Fault, count: int) -> PartitaError:
    more = f"; {count:,} rows have no readable date" if count > 1 else ""
    return PartitaError(
        fault.cause + more,
        f"{fault.remedy} Or leave such rows out with a `query`, or let `bad_rows` set them aside.".strip(),
    )
