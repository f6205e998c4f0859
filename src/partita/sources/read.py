"""Kept deliveries as rows of the declared types."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.build import Build, Failed
from partita.core.delivery import Part
from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.grain import Grain
from partita.core.marks import Mark
from partita.core.period import PartitionKey
from partita.jobs import BuildSpec
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.spec import Table
from partita.sources.casting.notation import Notation
from partita.sources.date_column import date_rows
from partita.sources.duplicate_files import find_contained, find_copies, whole_file_judge
from partita.sources.formats import headers
from partita.sources.formats.batches import Batch, Fault, Presence, blamed_on, quoted
from partita.sources.formats.reader import read_batches
from partita.sources.tallies import missing_page
from partita.sources.typed_rows import Typer, mask_of
from partita.sources.writer import PartitionRows, Sink
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_WAITING_BYTES = 64 * 2**20
# Each period that is read at once may hold two files open.
_PERIODS_AT_ONCE = 366


def read(table: Table, specs: Sequence[BuildSpec], session: DuckDBSession) -> Iterator[Build | Failed]:
    """One result a period, in order. A period with no rows is not an error here."""
    assert table.source is not None
    reader = _Reader(Typer(table.source, session.timezone), session)
    step = _PERIODS_AT_ONCE if reader.splits else 1
    for start in range(0, len(specs), step):
        yield from reader.read(specs[start : start + step])


class _Reader:
    def __init__(self, typer: Typer, session: DuckDBSession) -> None:
        self._typer, self._source, self._session = typer, typer.source, session
        has_row_dates = bool(self._source.date_column) and not self._source.capture
        self.splits = has_row_dates and not names_its_period(self._source.path)
        self._checks_period = has_row_dates and not self.splits
        self._is_reply = bool(self._source.function) or names_its_period(self._source.request)
        empty = Sink(session.new_path(), typer.schema)
        empty.close()
        self._columns = session.columns(f"FROM {scan(empty.path)}")

    def read(self, items: Sequence[BuildSpec]) -> list[Build | Failed]:
        outputs = [
            PartitionRows(item.period, self._typer.schema, self._source.bad_rows, self._session) for item in items
        ]
        # A part that a delivery lists twice, as a capture may, is read twice.
        readers: dict[tuple[Part, int], list[PartitionRows]] = {}
        for item, output in zip(items, outputs, strict=True):
            assert item.delivery is not None
            times: dict[Part, int] = {}
            for part in (part for part in item.delivery.parts if part.format != "seen"):
                times[part] = times.get(part, 0) + 1
                readers.setdefault((part, times[part]), []).append(output)
        order = sorted(readers) if self.splits and self._source.path else readers
        for part, turn in order:
            its_outputs = {output.period: output for output in readers[part, turn] if not output.error}
            if its_outputs:
                self._read_part(part, its_outputs, outputs)
        if self._source.path:
            rows = {output.period: output.rows_by_part for output in outputs if not output.error}
            copies = find_copies(rows, self._typer, self.splits, self._session)
            are_exports = whole_file_judge(self._typer, self._session)
            for output in outputs:
                output.copies = copies.get(output.period, [])
                output.copies += find_contained(output, self._typer, self.splits, self._session, are_exports)
        return [self._finish(output) for output in outputs]

    def _finish(self, output: PartitionRows) -> Build | Failed:
        try:
            if output.kept.rows:
                headers.check_present(output.present.columns, self._source.columns, list(output.header), "")
        except PartitaError as error:
            output.fail(error)
        # Where dates split the files, the last page may hold no row of this period, so the scan checks them.
        if self._source.path and not (self.splits or self._source.paging) and output.pages:
            last = [*output.rows_by_part][-1]
            if incomplete := missing_page(output.pages, last.location):
                output.fail(incomplete)
        # A reply that was asked for one period is read for no other, so its other rows may be in no period at all.
        if self._is_reply and (left_out := output.rows_in_parts - output.kept.rows - output.rejected.rows):
            others = "days" if self._source.every is Grain.HOUR else f"{self._source.every}s"
            output.warnings.append(f"rows of its reply that lie on other {others} were left out: {left_out:,}")
        return output.finish(self._columns)

    def _read_part(
        self, part: Part, outputs: Mapping[PartitionKey, PartitionRows], all_outputs: Sequence[PartitionRows]
    ) -> None:
        count, header, present = 0, dict[str, None](), Presence()
        marks: dict[Mark, str] = {}
        pages = set[str]()
        before = {output: output.kept.rows for output in outputs.values()}
        try:
            with blamed_on(part.location), self._session.store.raw(part.sha256).open("rb") as stream:
                named = None if self.splits else next(iter(outputs))
                batches = read_batches(stream, part, self._source, named, pages)
                batches = _without_footnotes(batches, part.location, outputs)
                noting = (_noting_marks(batch, part.location, marks) for batch in batches)
                for batch in self._share_out(noting, part.location, outputs):
                    count += len(batch.lines)
                    header |= dict.fromkeys(batch.header)
                    for each in (present, *(output.present for output in outputs.values())):
                        each.add(batch)
                    if all(output.error for output in outputs.values()):
                        break
                    _bound_memory([sink for output in all_outputs for sink in (output.kept, output.rejected)])
            for output in outputs.values():
                output.header |= header
                output.rows_by_part[part] = output.kept.rows - before[output]
                output.rows_in_parts += count
                output.pages |= pages or {""}
                output.note(marks)
            # JSON has no header. A file must mention each column; of a reply's pages, one must.
            if header and self._source.path:
                headers.check_present(present.columns, self._source.columns, list(header), part.location)
        except (UsageError, TransientError):
            raise
        except PartitaError as error:
            for output in outputs.values():
                output.fail(error)

    def _share_out(
        self, batches: Iterable[Batch], location: str, outputs: Mapping[PartitionKey, PartitionRows]
    ) -> Iterator[Batch]:
        if not self.splits:
            [output] = outputs.values()
            for batch in batches:
                faults = self._off_period(batch, output.period) if self._checks_period else batch.faults
                table, unfit = self._typer.typed(batch)
                _add(output, table, unfit | dict(faults), range(len(batch.lines)), batch, location)
                yield batch
            return
        for batch, labels, undated in date_rows(batches, self._typer, location):
            self._split(batch, labels, undated, location, outputs)
            if self._is_reply and self._source.every is Grain.HOUR:
                self._discount_other_hours(labels, outputs)
            yield batch

    def _split(
        self,
        batch: Batch,
        labels: Any,
        undated: Mapping[int, Fault],
        location: str,
        outputs: Mapping[PartitionKey, PartitionRows],
    ) -> None:
        periods = self._typer.periods
        open_labels = pa.array([periods.label(key) for key in outputs if key and not outputs[key].error], periods.type)
        wanted = pc.indices_nonzero(pc.is_in(labels, open_labels))
        rows = wanted.take(pc.sort_indices(labels.take(wanted)))
        table, faults = self._typer.typed(batch, rows)
        origins = rows.to_pylist() if faults or undated else ()
        faults |= {position: undated[row] for position, row in enumerate(origins) if row in undated}
        runs, start = pc.run_end_encode(labels.take(rows)), 0
        for label, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            own = (
                {position - start: faults[position] for position in range(start, end) if position in faults}
                if faults
                else {}
            )
            output = outputs[periods.period(label)]
            _add(output, table.slice(start, end - start), own, origins[start:end], batch, location)
            start = end

    def _discount_other_hours(self, labels: Any, outputs: Mapping[PartitionKey, PartitionRows]) -> None:
        """One reply may serve all the hours of a day, so only the rows of other days are worth a warning."""
        counts = pc.value_counts(labels).to_pylist()
        by_hour = Counter({self._typer.periods.period(each["values"]): each["counts"] for each in counts})
        by_day = Counter[date]()
        for hour, count in by_hour.items():
            by_day[hour.first_day] += count
        for hour in filter(None, outputs):
            outputs[hour].rows_in_parts -= by_day[hour.first_day] - by_hour[hour]

    def _off_period(self, batch: Batch, period: PartitionKey) -> dict[int, Fault]:
        assert period is not None
        periods = self._typer.periods
        labels, faults = self._typer.labels(batch, period)
        remedy = f"Correct the row. To file rows under their own {period.grain}s, put * in `path` in place of the date."
        for row in pc.indices_nonzero(pc.not_equal(labels, periods.label(period))).to_pylist():
            own = periods.period(labels[row].as_py())
            faults[row] = Fault(f"{self._source.date_column} lies on {own}, but the file's name says {period}", remedy)
        return faults


def _without_footnotes(
    batches: Iterable[Batch], location: str, outputs: Mapping[PartitionKey, PartitionRows]
) -> Iterator[Batch]:
    for batch in batches:
        if batch.is_footnote:
            [*outputs.values()][-1].warnings.append(
                f"{batch.within(location)}:{batch.lines[0]}: the notes under the table, "
                f"from {quoted(batch.row_text(0))} on, are not read as rows"
            )
        else:
            yield batch


def _noting_marks(batch: Batch, location: str, marks: dict[Mark, str]) -> Batch:
    """Only a column whose values need their file's notation has any."""

    def notation(name: str) -> Notation:
        found = batch.notation(name)
        for sign in found.signs:
            marks.setdefault(Mark(name, sign), batch.within(location))
        return found

    return replace(batch, notation=notation)


def _add(
    output: PartitionRows, table: Any, faults: Mapping[int, Fault], origins: Sequence[int], batch: Batch, location: str
) -> None:
    """`origins` has the batch's index of each row of the table."""
    if faults:
        output.reject(batch, [(origins[position], fault) for position, fault in faults.items()], batch.within(location))
        table = table.filter(pc.invert(mask_of(faults, table.num_rows)))
    if table.num_rows and not output.error:
        output.kept.add(table)


def _bound_memory(sinks: Sequence[Sink]) -> None:
    if sum(sink.waiting_bytes for sink in sinks) > _WAITING_BYTES:
        for sink in sinks:
            sink.flush()
