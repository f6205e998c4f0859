"""One source in a folder, driven through scan, fetch and read with no engine."""

from datetime import date

import duckdb

from partita.core.build import Failed
from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.jobs import BuildSpec, FetchJob
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Kind, Table
from partita.sources.files.fetch import fetch_files
from partita.sources.files.scan import scan_source
from partita.sources.read import read
from partita.storage.relations import scan
from partita.storage.session import ExecutionContext, open_session
from partita.storage.store import Store
from tests.support.project import as_period, day_of

MAY_1, MAY_2, MAY_3 = (date(2025, 5, day) for day in (1, 2, 3))


class Refused(Exception):
    pass


class Feed:
    def __init__(self, root):
        self.folder, self.cache, self.store = root / "pipeline", root / "cache", Store(root / "store")
        self.zone = "UTC"

    @property
    def context(self):
        return ExecutionContext(self.store, self.zone)

    def declare(self, path, columns=None, **settings):
        declared = {name: {"type": each} if isinstance(each, str) else each for name, each in (columns or {}).items()}
        for column in declared.values():
            column["type"] = str(duckdb.sqltype(column["type"]))
        source = SourceSettings(path=path, columns=declared or {"id": {"type": "INTEGER"}}, **settings)
        is_partitioned = names_its_period(path) or bool(source.date_column or source.capture)
        self.table = Table("orders", Kind.SOURCE, is_partitioned, source=source)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def scan_source(self, first=MAY_1, last=MAY_3):
        """Deliveries by day."""
        periods = periods_between(first, last, Grain.DAY, "UTC") if self.table.is_partitioned else [None]
        found = scan_source(self.table, self.folder, self.zone, self.cache, periods).deliveries
        return {day_of(period): delivery for period, delivery in found.items()}

    def fetch(self, seen):
        return fetch_files(
            FetchJob(self.context, self.table, self.folder, tuple(map(as_period, seen)), tuple(seen.values()))
        )

    def load(self, first=MAY_1, last=MAY_3):
        """Each day's rows, or its error. `produced` and `rejected` then hold the rest."""
        days = [BuildSpec(delivery.period, delivery) for delivery in self.fetch(self.scan_source(first, last))]
        with open_session(self.context) as bench:

            def rows(file):
                assert bench.columns(f"FROM {scan(file.key)}") == file.columns
                return bench.db.sql(f"FROM {scan(file.key)}").fetchall()

            self.produced = {day_of(result.period): result for result in read(self.table, days, bench)}
            good = {day: result for day, result in self.produced.items() if not isinstance(result, Failed)}
            self.rejected = {day: rows(result.source.rejects) for day, result in good.items() if result.source.rejects}
            return {day: rows(each.file) if day in good else each.error for day, each in self.produced.items()}

    def rows(self, name, content, columns=None, **settings):
        """The rows of one file as an unpartitioned table. Raises `Refused` with the message if it fails."""
        self.write(name, content)
        self.declare(name, columns, **settings)
        result = self.load()[None]
        if isinstance(result, str):
            raise Refused(result)
        return result


def column(feed, type_, *texts, **settings):
    content = "id;x\n" + "".join(f"{number};{text}\n" for number, text in enumerate(texts))
    return [value for (value,) in feed.rows("a.csv", content, {"x": type_}, **settings)]
