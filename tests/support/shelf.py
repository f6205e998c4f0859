"""A hand-made catalog over real builds, for testing targets without the engine."""

from dataclasses import replace
from itertools import count

import psycopg

from partita.core.build import Build, BuildFile, Fingerprint
from partita.core.partition import Partition
from partita.pipeline.settings import TargetSettings
from partita.storage.durable import sha256_of
from partita.storage.session import ExecutionContext, open_session
from partita.storage.store import Store, build_key
from partita.targets.catalog import Catalog
from partita.targets.kinds import open_target
from tests.support.project import as_period

MAY_1, MAY_2, MAY_3 = "2025-05-01", "2025-05-02", "2025-05-03"


def ids(*numbers):
    return f"SELECT unnest({list(numbers)}::INTEGER[]) AS id"


class Shelf:
    def __init__(self, folder, name="shop", store=None):
        self.folder, self.name = folder, name
        folder.mkdir(parents=True, exist_ok=True)
        self.context = ExecutionContext(store or Store(folder / ".partita" / "store"), "Europe/Rome")
        self.tables, self.history, self.keys, self.checks = {}, {}, {}, {}
        self.suites = {}
        self.descriptions = {}
        self.removals = frozenset()
        self.numbers = count(1)

    def move(self, folder):
        self.folder = self.folder.rename(folder)
        self.context = replace(self.context, store=Store(folder / ".partita" / "store"))

    def publish(self, table, day, select, version="v1", suite="", **facts):
        with open_session(self.context) as bench:
            written = bench.write(select)
            sha256 = sha256_of(written.path)
            key = build_key(Partition(table, as_period(day)), sha256)
            self.context.store.put(written.path, key)
        number = next(self.numbers)
        file = BuildFile(key, sha256, written.rows, written.columns)
        build = Build(
            as_period(day), file, fingerprint=Fingerprint(version), **{"id": number, "run_id": f"run-{number}"} | facts
        )
        self.suites[build.id] = suite
        self.history.setdefault(table, []).append(build)
        return self.restore(table, build)

    def restore(self, table, build):
        self.tables.setdefault(table, {})[build.period] = build
        return build

    def withdraw(self, table, day):
        del self.tables[table][as_period(day)]

    @property
    def catalog(self):
        return Catalog(
            self.name,
            1,
            {table: [builds[day] for day in sorted(builds)] for table, builds in self.tables.items()},
            self.keys,
            self.suites,
            lambda builds: self.checks,
            lambda table: self.history.get(table, []),
            removals=self.removals,
            descriptions=self.descriptions,
        )

    def target(self, **settings):
        return open_target(TargetSettings(**settings), self.folder, self.context)

    def load(self, target):
        """Load, and hold the target to knowing afterwards that it is current."""
        line = target.load(self.catalog)
        assert target.is_current(self.catalog)
        return line


def query(url, sql):
    """Run SQL in PostgreSQL, and return its rows, if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None
