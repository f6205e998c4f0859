"""Sharing out the rows of one answer among periods by their `date_column`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Batch, Fault
from partita.sources.remote.answers import Rows, delivered_name, without_rows
from partita.sources.remote.staging import joined
from partita.sources.typed_rows import Typer

_VECTOR_ROWS = 2048


def keep_by_period(rows: Rows, source: SourceSettings, periods: Sequence[Period]) -> list[Delivery]:
    """A row with no readable date has no period. As far as `bad_rows` allows, each period is given it, to reject."""
    spool = _Spool(rows, source, periods)
    if spool.first_fault and (spool.undated > source.bad_rows or not any(spool.pieces.keys())):
        raise _undated(spool.first_fault, spool.undated)
    return [
        rows.keep(period, spool.write(period)) if period in spool.pieces else without_rows(source, period)
        for period in periods
    ]


def other_periods(rows: Rows, source: SourceSettings, period: Period) -> set[Period]:
    """The periods besides this one that some row lies in."""
    return _Spool(rows, source, [period]).strays


class _Spool:
    """The rows in one scratch file, as pieces of one period each. DuckDB's PARTITION_BY would hold all in memory."""

    def __init__(self, rows: Rows, source: SourceSettings, periods: Sequence[Period]) -> None:
        assert source.date_column is not None
        self._session, self._path, self._declared = rows.session, rows.session.new_path(".arrow"), source.date_column
        self._column = delivered_name(source, source.date_column, rows.names, rows.location)
        self._typer, self._wanted = Typer(source, rows.session.timezone), set(periods)
        self.pieces: dict[PartitionKey, list[int]] = defaultdict(list)
        self.undated = 0
        self.strays: set[Period] = set()
        self.first_fault: Fault | None = None
        reader = rows.session.db.sql(rows.select).to_arrow_reader(_VECTOR_ROWS)
        with pa.ipc.new_file(self._path, reader.schema) as writer:
            pieces = (piece for batch in joined(reader) for piece in self._cut(batch))
            for number, (period, piece) in enumerate(pieces):
                writer.write_batch(piece)
                self.pieces[period].append(number)

    def write(self, period: Period) -> Path:
        path = self._session.new_path()
        with pa.OSFile(str(self._path)) as file:
            spooled = pa.ipc.open_file(file)
            with pq.ParquetWriter(path, spooled.schema, compression="zstd", write_statistics=False) as writer:
                for batch in joined(map(spooled.get_batch, self.pieces[period] + self.pieces.get(None, []))):
                    writer.write_batch(batch)
        return path

    def _cut(self, batch: pa.RecordBatch) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
        # The reader's own rule, so that it finds every row in the period that the row is filed under.
        labels, faults = self._typer.labels(
            Batch(range(len(batch)), {self._declared: batch[self._column]}, (), str, list, list)
        )
        self.undated += len(faults)
        self.first_fault = self.first_fault or next(iter(faults.values()), None)
        order = pc.sort_indices(labels)
        batch, runs, start = batch.take(order), pc.run_end_encode(labels.take(order)), 0
        for label, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            period = None if label is None else self._typer.periods.period(label)
            if period is None or period in self._wanted:
                yield period, batch.slice(start, end - start)
            else:
                self.strays.add(period)
            start = end


def _undated(fault: Fault, count: int) -> PartitaError:
    more = f"; {count:,} rows have no readable date" if count > 1 else ""
    return PartitaError(
        fault.cause + more,
        f"{fault.remedy} Or leave such rows out with a `query`, or let `bad_rows` reject them.".strip(),
    )
