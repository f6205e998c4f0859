"""Kept deliveries as rows of the declared types."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.build import Build, Failed
from partita.core.delivery import Part
from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.period import PartitionKey, Period
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.sources.date_column import date_rows
from partita.sources.duplicate_files import find_contained, find_copies
from partita.sources.files.patterns import names_its_day
from partita.sources.formats import headers
from partita.sources.formats.batches import Batch, Fault, Presence, blamed_on, quoted
from partita.sources.formats.reader import read_batches
from partita.sources.typed_rows import Typer, mask_of
from partita.sources.writer import PartitionRows, Sink
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_WAITING_BYTES = 64 * 2**20
# Each day that is read at once may hold two files open.
_DAYS_AT_ONCE = 366


def read(table: Table, specs: Sequence[BuildSpec], session: DuckDBSession) -> Iterator[Build | Failed]:
    """One result a day, in order. A day with no rows is not an error here."""
    assert table.source is not None
    reader = _Reader(Typer(table.source, session.timezone), session)
    step = _DAYS_AT_ONCE if reader.splits else 1
    for start in range(0, len(specs), step):
        yield from reader.read(specs[start : start + step])


class _Reader:
    def __init__(self, typer: Typer, session: DuckDBSession) -> None:
        self._typer, self._source, self._session = typer, typer.source, session
        has_row_dates = bool(self._source.date_column) and not self._source.capture
        self.splits = has_row_dates and not names_its_day(self._source.path or "")
        self._checks_day = has_row_dates and not self.splits
        empty = Sink(session.new_path(), typer.schema)
        empty.close()
        self._columns = session.columns(f"FROM {scan(empty.path)}")

    def read(self, items: Sequence[BuildSpec]) -> list[Build | Failed]:
        days = [PartitionRows(item.period, self._typer.schema, self._source.bad_rows, self._session) for item in items]
        # A part that a delivery lists twice, as a capture may, is read twice.
        readers: dict[tuple[Part, int], list[PartitionRows]] = {}
        for item, day in zip(items, days, strict=True):
            assert item.delivery is not None
            times: dict[Part, int] = {}
            for part in (part for part in item.delivery.parts if part.format != "seen"):
                times[part] = times.get(part, 0) + 1
                readers.setdefault((part, times[part]), []).append(day)
        order = sorted(readers) if self.splits and self._source.path else readers
        for part, turn in order:
            its_days = {day.period: day for day in readers[part, turn] if not day.error}
            if its_days:
                self._read_part(part, its_days, days)
        if self._source.path:
            rows = {day.period: day.rows_by_part for day in days if not day.error}
            copies = find_copies(rows, self._typer, self.splits, self._session)
            for day in days:
                day.copies = copies.get(day.period, [])
                day.copies += find_contained(day, self._typer, self.splits, self._session)
        return [self._finish(day) for day in days]

    def _finish(self, day: PartitionRows) -> Build | Failed:
        try:
            if day.kept.rows:
                headers.check_present(day.present.columns, self._source.columns, list(day.header), "")
        except PartitaError as error:
            day.fail(error)
        # A reply that was asked for one day is read for no other, so its other rows may be in no day at all.
        if self._source.python or names_its_day(self._source.url or ""):
            left_out = day.rows_in_parts - day.kept.rows - day.rejected.rows
            day.warnings += (
                [f"rows of its reply that lie on other days were left out: {left_out:,}"] if left_out else []
            )
        return day.finish(self._columns)

    def _read_part(
        self, part: Part, days: Mapping[PartitionKey, PartitionRows], all_days: Sequence[PartitionRows]
    ) -> None:
        count, header, present = 0, dict[str, None](), Presence()
        before = {day: day.kept.rows for day in days.values()}
        try:
            with blamed_on(part.location), self._session.store.raw(part.sha256).open("rb") as stream:
                batches = _without_footnotes(read_batches(stream, part, self._source), part.location, days)
                for batch in self._share_out(batches, part.location, days):
                    count += len(batch.lines)
                    header |= dict.fromkeys(batch.header)
                    for each in (present, *(day.present for day in days.values())):
                        each.add(batch)
                    if all(day.error for day in days.values()):
                        break
                    _bound_memory([sink for day in all_days for sink in (day.kept, day.rejected)])
            for day in days.values():
                day.header |= header
                day.rows_by_part[part] = day.kept.rows - before[day]
                day.rows_in_parts += count
            # JSON has no header. A file must mention each column; of a reply's pages, one must.
            if header and self._source.path:
                headers.check_present(present.columns, self._source.columns, list(header), part.location)
        except (UsageError, TransientError):
            raise
        except PartitaError as error:
            for day in days.values():
                day.fail(error)

    def _share_out(
        self, batches: Iterable[Batch], location: str, days: Mapping[PartitionKey, PartitionRows]
    ) -> Iterator[Batch]:
        if not self.splits:
            [day] = days.values()
            for batch in batches:
                faults = self._off_day(batch, day.period) if self._checks_day else batch.faults
                table, unfit = self._typer.typed(batch)
                _add(day, table, unfit | dict(faults), range(len(batch.lines)), batch, location)
                yield batch
            return
        for batch, row_days, undated in date_rows(batches, self._typer, location):
            self._split(batch, row_days, undated, location, days)
            yield batch

    def _split(
        self,
        batch: Batch,
        row_days: Any,
        undated: Mapping[int, Fault],
        location: str,
        days: Mapping[PartitionKey, PartitionRows],
    ) -> None:
        wanted = pc.indices_nonzero(
            pc.is_in(row_days, pa.array([key.first_day for key in days if key and not days[key].error], pa.date32()))
        )
        rows = wanted.take(pc.sort_indices(row_days.take(wanted)))
        table, faults = self._typer.typed(batch, rows)
        origins = rows.to_pylist() if faults or undated else ()
        faults |= {position: undated[row] for position, row in enumerate(origins) if row in undated}
        runs, start = pc.run_end_encode(row_days.take(rows)), 0
        for day, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            own = (
                {position - start: faults[position] for position in range(start, end) if position in faults}
                if faults
                else {}
            )
            _add(days[Period(day)], table.slice(start, end - start), own, origins[start:end], batch, location)
            start = end

    def _off_day(self, batch: Batch, period: PartitionKey) -> dict[int, Fault]:
        day = period and period.first_day
        row_days, faults = self._typer.days(batch)
        remedy = "Correct the row. To file rows under their own days, put * in `path` in place of the date."
        for row in pc.indices_nonzero(pc.not_equal(row_days, day)).to_pylist():
            cause = f"{self._source.date_column} lies on {row_days[row]}, but the file's name says {day}"
            faults[row] = Fault(cause, remedy)
        return faults


def _without_footnotes(
    batches: Iterable[Batch], location: str, days: Mapping[PartitionKey, PartitionRows]
) -> Iterator[Batch]:
    for batch in batches:
        if batch.is_footnote:
            [*days.values()][-1].warnings.append(
                f"{location}:{batch.lines[0]}: the notes under the table, from {quoted(batch.row_text(0))} on, "
                "are not read as rows"
            )
        else:
            yield batch


def _add(
    day: PartitionRows, table: Any, faults: Mapping[int, Fault], origins: Sequence[int], batch: Batch, location: str
) -> None:
    """`origins` has the batch's index of each row of the table."""
    if faults:
        day.reject(batch, [(origins[position], fault) for position, fault in faults.items()], location)
        table = table.filter(pc.invert(mask_of(faults, table.num_rows)))
    if table.num_rows and not day.error:
        day.kept.add(table)


def _bound_memory(sinks: Sequence[Sink]) -> None:
    if sum(sink.waiting_bytes for sink in sinks) > _WAITING_BYTES:
        for sink in sinks:
            sink.flush()
