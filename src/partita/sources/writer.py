"""One period's rows, and those rejected, on their way to Parquet."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from partita.core.build import Build, Failed, SourceDetails
from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.core.marks import Mark, find_clash
from partita.core.period import PartitionKey
from partita.core.redaction import redactor
from partita.core.schema import Column, Columns
from partita.sources.formats.batches import Batch, Fault, Presence
from partita.sources.formats.json import Pages
from partita.storage.session import DuckDBSession, ScratchFile

_REJECTED_SCHEMA = pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "row": pa.string()})
_REJECTED_COLUMNS = tuple(Column(name, "BIGINT" if name == "line" else "VARCHAR") for name in _REJECTED_SCHEMA.names)


def _is_stored_as_integer(type_: Any) -> bool:
    is_short_decimal = pa.types.is_decimal(type_) and type_.precision <= 18
    return bool(is_short_decimal or pa.types.is_signed_integer(type_) or pa.types.is_date(type_))


def _may_hold_nan(type_: Any) -> bool:
    return bool(pa.types.is_floating(type_) or pa.types.is_nested(type_))


class Sink:
    """A Parquet file that is opened only once there is something to write."""

    def __init__(self, path: Path, schema: Any) -> None:
        self.path, self._schema = path, schema
        self._waiting: list[Any] = []
        self._writer: Any = None
        self.rows = self.waiting_bytes = 0

    def add(self, table: Any) -> None:
        self._waiting.append(table if table.schema == self._schema else table.cast(self._schema))
        self.rows += table.num_rows
        self.waiting_bytes += table.nbytes

    def flush(self) -> None:
        if self._waiting:
            self._open().write_table(pa.concat_tables(self._waiting).combine_chunks(), row_group_size=2**17)
        self._waiting, self.waiting_bytes = [], 0

    def close(self) -> None:
        self.flush()
        self._open().close()

    def discard(self) -> None:
        self._waiting, self.waiting_bytes = [], 0
        if self._writer is not None:
            self._writer.close()

    def _open(self) -> Any:
        if self._writer is None:
            # A dictionary for numbers more than doubles the time to write, and makes the file no smaller.
            texts = [field.name for field in self._schema if pa.types.is_string(field.type)]
            # Differences make a file less than half the size, and so quicker to hash.
            wholes = [field.name for field in self._schema if _is_stored_as_integer(field.type)]
            # Arrow leaves NaN out of a column's extremes, and DuckDB would then skip filters that it thinks needless.
            bounded = [field.name for field in self._schema if not _may_hold_nan(field.type)]
            self._writer = pq.ParquetWriter(
                self.path,
                self._schema,
                use_dictionary=texts,
                column_encoding=dict.fromkeys(wholes, "DELTA_BINARY_PACKED"),
                write_statistics=bounded,
                store_decimal_as_integer=True,
                store_schema=False,
                write_batch_size=2**14,
            )
        return self._writer


class PartitionRows:
    def __init__(self, period: PartitionKey, schema: Any, bad_rows: int, session: DuckDBSession) -> None:
        self.period, self._bad_rows = period, bad_rows
        self.kept, self.rejected = Sink(session.new_path(), schema), Sink(session.new_path(), _REJECTED_SCHEMA)
        self.header: dict[str, None] = {}
        self.present = Presence()
        self.rows_by_part: dict[Part, int] = {}
        self.pages: Pages = set()
        self.copies: list[list[str]] = []
        self.marks: dict[Mark, str] = {}
        """Each with the first file that had it."""
        self.rows_in_parts = 0
        """Those of other periods included."""
        self.warnings: list[str] = []
        self.error: PartitaError | None = None
        self._first_fault: tuple[Fault, str] | None = None

    def reject(self, batch: Batch, faults: Iterable[tuple[int, Fault]], location: str) -> None:
        """Reject rows, or fail the period if it has more of them than `bad_rows` allows."""
        found = sorted(faults)
        row, fault = found[0]
        self._first_fault = self._first_fault or (fault, f"{location}:{batch.lines[row]}")
        count = self.rejected.rows + len(found)
        if count > self._bad_rows:
            (cause, remedy), where = self._first_fault
            more = f" At least {count:,} rows are unreadable, and `bad_rows` allows {self._bad_rows:,}."
            self.fail(PartitaError(cause, remedy + more * (count > 1), where))
            return
        mask = redactor()
        rows = [(location, batch.lines[row], mask(fault.cause), batch.row_text(row)) for row, fault in found]
        self.rejected.add(pa.table(list(map(list, zip(*rows, strict=True))), schema=_REJECTED_SCHEMA))

    def note(self, marks: Mapping[Mark, str]) -> None:
        for mark, location in marks.items():
            if error := find_clash([mark], self.marks, location):
                self.fail(error)
            self.marks.setdefault(mark, location)

    def fail(self, error: PartitaError) -> None:
        self.error = self.error or error
        self.kept.discard()
        self.rejected.discard()

    def finish(self, columns: Columns) -> Build | Failed:
        if self.error:
            return Failed(self.period, str(self.error))
        self.kept.close()
        rejects = None
        if self.rejected.rows:
            self.rejected.close()
            rejects = ScratchFile(self.rejected.path, self.rejected.rows, _REJECTED_COLUMNS).as_build_file()
        copies = tuple((copy, first) for copy, first in self.copies)
        return Build(
            self.period,
            ScratchFile(self.kept.path, self.kept.rows, columns).as_build_file(),
            rows_in=self.kept.rows + self.rejected.rows,
            rows_dropped=self.rejected.rows,
            source=SourceDetails(rejects, tuple(self.header), copies, tuple(sorted(self.marks))),
            warnings=tuple(self.warnings),
        )
