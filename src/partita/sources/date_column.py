"""Sharing out a file's rows among periods by their `date_column`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.sources.formats.batches import Batch, Fault, blamed_on
from partita.sources.formats.json import Pages
from partita.sources.formats.reader import read_batches
from partita.sources.row_periods import Label
from partita.sources.tallies import Tally, deliveries_by_period
from partita.sources.typed_rows import Typer, mask_of
from partita.storage.session import DuckDBSession

_SUMS = """
SELECT label, sum((hash >> 64)::HUGEINT), sum((hash & 18446744073709551615)::HUGEINT), count(*)
FROM (SELECT label, md5_number(content)::UHUGEINT AS hash FROM dated) GROUP BY label
"""


class Dated(NamedTuple):
    batch: Batch
    labels: Any
    faults: dict[int, Fault]
    """The rows with no readable date. Each lies in the period of the nearest dated row above it, or else below."""


def date_rows(batches: Iterable[Batch], typer: Typer, location: str) -> Iterator[Dated]:
    last = None
    for batch in batches:
        labels, faults = typer.labels(batch)
        if batch.is_footnote and last is None:
            continue
        if faults:
            labels = pc.fill_null_forward(labels)
            labels = pc.fill_null_backward(labels) if last is None else labels.fill_null(last)
            if labels.null_count:
                raise _undated(batch, faults, min(faults), location, "")
        last = labels[-1] if len(labels) else last
        yield Dated(batch, labels, faults)


def _undated(batch: Batch, faults: dict[int, Fault], row: int, location: str, more: str) -> PartitaError:
    return PartitaError(faults[row].cause, faults[row].remedy + more, f"{batch.within(location)}:{batch.lines[row]}")


def tally(source: SourceSettings, part: Part, stream: IO[bytes], zone: str, pages: Pages | None = None) -> Tally:
    sums, rows, undated = Counter[Label](), Counter[Label](), Counter[Label]()
    typer = Typer(source, zone)
    with blamed_on(part.location), duckdb.connect(config={"threads": 1}) as db:
        for batch, labels, faults in date_rows(read_batches(stream, part, source, None, pages), typer, part.location):
            # Checked here, as no run may ever build the period that such rows are filed under.
            for row in () if batch.is_footnote else sorted(faults):
                undated[label := labels[row].as_py()] += 1
                if undated[label] > source.bad_rows:
                    more = f" `bad_rows` lets each {source.every} reject {source.bad_rows} such rows."
                    raise _undated(batch, faults, row, part.location, more if source.bad_rows else "")
            for label, total, count in tally_rows(db, labels, _contents(batch)) if batch.lines else ():
                sums[label] += total
                rows[label] += 0 if batch.is_footnote else count
    return {str(typer.periods.period(label)): (total, rows[label]) for label, total in sums.items()}


def tally_rows(db: duckdb.DuckDBPyConnection, labels: Any, contents: Any) -> list[tuple[Label, int, int]]:
    """Each label, with the sum of its rows' hashes and their count."""
    db.register("dated", pa.table({"label": labels, "content": contents}))
    try:
        return [(label, (high << 64) + low, count) for label, high, low, count in db.execute(_SUMS).fetchall()]
    finally:
        db.unregister("dated")


def _contents(batch: Batch) -> Any:
    contents = batch.contents()
    if not batch.faults:
        return contents
    texts = pa.array([batch.row_text(row) for row in sorted(batch.faults)], contents.type)
    return pc.replace_with_mask(contents, mask_of(batch.faults, len(contents)), texts)


def split_by_period(table: Table, parts: Sequence[Part], session: DuckDBSession) -> dict[Period, Delivery]:
    """The delivery of each period that has rows in these parts, which are in raw."""
    assert table.source is not None
    tallies = []
    for part in parts:
        with session.store.raw(part.sha256).open("rb") as stream:
            tallies.append((part, tally(table.source, part, stream, session.timezone)))
    return deliveries_by_period(tallies)
