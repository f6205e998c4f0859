"""Sharing out a file's rows among days by their `date_column`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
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
from partita.sources.formats.reader import read_batches
from partita.sources.tallies import Tally, deliveries_by_day
from partita.sources.typed_rows import Typer, mask_of
from partita.storage.session import DuckDBSession

_SUMS = """
SELECT day::VARCHAR, sum((hash >> 64)::HUGEINT), sum((hash & 18446744073709551615)::HUGEINT), count(*)
FROM (SELECT day, md5_number(content)::UHUGEINT AS hash FROM dated) GROUP BY day
"""


class Dated(NamedTuple):
    batch: Batch
    days: Any
    faults: dict[int, Fault]
    """The rows with no readable date. Each lies on the day of the nearest dated row above it, or else below."""


def date_rows(batches: Iterable[Batch], typer: Typer, location: str) -> Iterator[Dated]:
    last_day = None
    for batch in batches:
        days, faults = typer.days(batch)
        if batch.is_footnote and last_day is None:
            continue
        if faults:
            days = pc.fill_null_forward(days)
            days = pc.fill_null_backward(days) if last_day is None else days.fill_null(last_day)
            if days.null_count:
                raise _undated(batch, faults, min(faults), location, "")
        last_day = days[-1] if len(days) else last_day
        yield Dated(batch, days, faults)


def _undated(batch: Batch, faults: dict[int, Fault], row: int, location: str, more: str) -> PartitaError:
    return PartitaError(faults[row].cause, faults[row].remedy + more, f"{location}:{batch.lines[row]}")


def tally(source: SourceSettings, part: Part, stream: IO[bytes], zone: str) -> Tally:
    sums, rows, undated = Counter[str](), Counter[str](), Counter[date]()
    with blamed_on(part.location), duckdb.connect(config={"threads": 1}) as db:
        for batch, days, faults in date_rows(read_batches(stream, part, source), Typer(source, zone), part.location):
            # Checked here, as no run may ever build the day that such rows are filed under.
            for row in () if batch.is_footnote else sorted(faults):
                undated[day := days[row].as_py()] += 1
                if undated[day] > source.bad_rows:
                    more = f" `bad_rows` lets a day reject {source.bad_rows} such rows." if source.bad_rows else ""
                    raise _undated(batch, faults, row, part.location, more)
            for text, total, count in tally_rows(db, days, _contents(batch)) if batch.lines else ():
                sums[text] += total
                rows[text] += 0 if batch.is_footnote else count
    return {text: (total, rows[text]) for text, total in sums.items()}


def tally_rows(db: duckdb.DuckDBPyConnection, days: Any, contents: Any) -> list[tuple[str, int, int]]:
    """Each day, with the sum of its rows' hashes and their count."""
    db.register("dated", pa.table({"day": days, "content": contents}))
    try:
        return [(text, (high << 64) + low, count) for text, high, low, count in db.execute(_SUMS).fetchall()]
    finally:
        db.unregister("dated")


def _contents(batch: Batch) -> Any:
    contents = batch.contents()
    if not batch.faults:
        return contents
    texts = pa.array([batch.row_text(row) for row in sorted(batch.faults)], contents.type)
    return pc.replace_with_mask(contents, mask_of(batch.faults, len(contents)), texts)


def split_by_day(table: Table, parts: Sequence[Part], session: DuckDBSession) -> dict[Period, Delivery]:
    """The delivery of each day that has rows in these parts, which are in raw."""
    assert table.source is not None
    tallies = []
    for part in parts:
        with session.store.raw(part.sha256).open("rb") as stream:
            tallies.append((part, tally(table.source, part, stream, session.timezone)))
    return deliveries_by_day(tallies)
