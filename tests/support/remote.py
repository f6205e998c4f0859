"""A pipeline with the one source `feed`, fetched and read without the engine."""

from datetime import date

import pyarrow.parquet as pq

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.jobs import BuildSpec, FetchJob
from partita.pipeline.loader import load_pipeline
from partita.sources.fetch import fetch_deliveries
from partita.sources.read import read
from partita.storage.session import ExecutionContext, open_session
from partita.storage.store import Store
from tests.support.project import as_period

_START = date(2025, 1, 1)


class Feed:
    def __init__(self, project, timezone="UTC", **source):
        project.configure(start=str(_START), timezone=timezone, sources={"feed": source})
        self.folder, self._before = project.folder, project.captures_before
        self.table = load_pipeline(project.folder).tables["feed"]
        self.context = ExecutionContext(Store(project.folder / ".partita" / "store"), timezone)

    def fetch(self, *days, previous=None):
        days = tuple(map(as_period, days))
        captured = (*self._before[previous], previous) if previous else ()
        job = FetchJob(self.context, self.table, self.folder, days, previous=previous, captured=captured, start=_START)
        results = fetch_deliveries(job)
        self._before |= {each: [old for old in captured if old.period != each.period] for each in results}
        assert tuple(result.period for result in results) == days
        return results

    def one(self, day=None, previous=None):
        [result] = self.fetch(day, previous=previous)
        return result

    def read(self, delivery):
        """Its rows in the declared types, ordered by their text; None if nothing was delivered."""
        assert isinstance(delivery, Delivery), delivery.error
        if not delivery.digest:
            return None
        with open_session(self.context) as bench:
            [produced] = read(self.table, [BuildSpec(delivery.period, delivery)], bench)
            assert not isinstance(produced, Failed), produced.error
            self.rejected = produced.rows_dropped
            return sorted((tuple(row.values()) for row in pq.read_table(produced.file.key).to_pylist()), key=repr)

    def ids(self, delivery):
        rows = self.read(delivery)
        return None if rows is None else sorted(row[0] for row in rows)

    def ids_by_day(self, *days):
        return [self.ids(result) for result in self.fetch(*days)]

    def kept(self, delivery):
        """The rows of a delivery's one Parquet part, as raw has them."""
        [part] = delivery.parts
        return pq.read_table(self.context.store.raw(part.sha256)).to_pylist()


def refusal(result, transient=False):
    assert isinstance(result, Failed), result
    assert result.transient == transient, result.error
    return result.error
