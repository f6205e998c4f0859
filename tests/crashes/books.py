"""A small pipeline whose right rows are known at every moment, and all the places where a reader finds them."""

import shutil
from collections import defaultdict
from datetime import date, timedelta

import duckdb
import psycopg
from sqlalchemy import select

from partita.core.request import Command
from partita.maintenance.verify import verify
from partita.registry import rows
from tests.crashes.processes import Process
from tests.support.project import Project

FIRST_DAY = date(2025, 5, 1)
PARTITIONED, UNPARTITIONED = ("orders", "lines"), ("latest", "total")
ALL_TARGETS = ("duckdb", "parquet", "postgres")


class Books(Project):
    """orders -> lines -> latest (an upsert) and total. A state is each partition's rows, by "table/day" or "table"."""

    def __init__(self, folder, targets=("duckdb",), warehouse_url=None, days=2):
        super().__init__(folder)
        self.days = [FIRST_DAY + timedelta(n) for n in range(days)]
        self.targets, self.warehouse_url = targets, warehouse_url
        self.files, self.fee, self.processes, self._edits = {}, 0, [], 0
        places = {
            "duckdb": {"path": "warehouse/views.duckdb"},
            "parquet": {"path": "out"},
            "postgres": {"database": warehouse_url},
        }
        self.configure(
            start=self.days[0],
            end=self.days[-1],
            sources={"orders": {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "int"}}},
            models={"lines": {"kind": "partitioned"}, "latest": {"kind": "upsert", "from": "lines", "key": "id"}},
            targets=[{"type": kind, **places[kind]} for kind in targets],
        )
        self.write("models/total.sql", "select count(*) as id, sum(amount)::bigint as amount from lines")
        self.change_code()
        self.deliver()

    def deliver(self, *days):
        """Amounts that no earlier file had. A day has 3 rows, then 4, then 3 again."""
        self._edits += 1
        for day in days or self.days:
            count = 7 - len(self.files.get(day, range(4)))
            self.files[day] = [(day.day + n, 1000 * self._edits + day.day) for n in range(count)]
            self.write(f"orders/{day}.csv", "id,amount\n" + "".join(f"{id_},{n}\n" for id_, n in self.files[day]))

    def change_code(self):
        self.fee = self._edits = self._edits + 1
        self.write("models/lines.sql", f"select id, amount - {self.fee} as amount from orders")

    def start(self, command, *arguments, **options):
        self.processes.append(Process(self.folder, command, *arguments, **options))
        return self.processes[-1]

    def end_processes(self):
        for process in self.processes:
            process.kill()

    def right_state(self):
        """Of today's files and code, worked out without partita."""
        state, lines = {}, []
        for day, orders in sorted(self.files.items()):
            state[f"orders/{day}"] = orders
            state[f"lines/{day}"] = [(id_, amount - self.fee) for id_, amount in orders]
            lines += state[f"lines/{day}"]
        return state | {"latest": sorted(dict(lines).items()), "total": [(len(lines), sum(n for _, n in lines))]}

    def state_of_a_clean_run(self):
        fresh = Project(self.folder.with_name("clean"))
        shutil.copytree(self.folder, fresh.folder, ignore=shutil.ignore_patterns(".partita"), dirs_exist_ok=True)
        fresh.configure(name="clean", targets=[{"type": "duckdb", "path": "clean.duckdb"}])
        assert fresh.run()["failed"] == []
        return _state(fresh.query(_everything()))

    def published(self):
        return _state(self.query(_everything()))

    def in_target(self, kind):
        if kind == "postgres":
            with psycopg.connect(self.warehouse_url) as connection:
                return _state(connection.execute(_everything()).fetchall())
        with duckdb.connect(config={"threads": 1}) as db:
            if kind == "parquet":
                return _state(db.execute(_everything(f"'{self.folder}/out/{{}}/**/*.parquet'")).fetchall())
            db.execute(f"attach '{self.folder}/warehouse/views.duckdb' as views (read_only)")
            return _state(db.execute(_everything("views.{}")).fetchall())

    def assert_old_or_new(self, old, new, at_once=True):
        """Returns what is published. Without `at_once`, each partition is old or new by itself."""
        published = self.published()
        assert published in (old, new) if at_once else _each_is_of(published, old, new), published
        for kind in self.targets:
            found = self.in_target(kind)
            if kind == "parquet":
                assert _each_is_of(found, old, published), found
            else:
                assert found in (old, published), (kind, found)
        return published

    def assert_everywhere(self, state):
        assert self.published() == state
        for kind in self.targets:
            assert self.in_target(kind) == state, kind
        with self.open() as workspace:
            assert verify(workspace, self.request(Command.CHECK), False)["problems"] == []

    def recorded(self, query):
        with self.open() as workspace, workspace.registry.database.reading() as connection:
            return [tuple(row) for row in connection.execute(query)]

    def run_statuses(self):
        return dict(self.recorded(select(rows.RUN.c.run_id, rows.RUN.c.status).where(rows.RUN.c.pipeline == "test")))

    def built_by(self, run_id):
        builds = self.recorded(select(rows.BUILD.c.table_name, rows.BUILD.c.day).where(rows.BUILD.c.run_id == run_id))
        return {f"{table}/{day}" for table, day in builds}


def _each_is_of(state, old, new):
    return all(state.get(name) in (old.get(name), new.get(name)) for name in old | new | state)


def _everything(place="{}"):
    """One statement, so that a reader who saw two states would show it."""
    names = {table: f"'{table}/' || _partition" for table in PARTITIONED} | {
        table: f"'{table}'" for table in UNPARTITIONED
    }
    return " union all ".join(f"select {name}, id, amount from {place.format(table)}" for table, name in names.items())


def _state(found):
    state = defaultdict(list)
    for name, *row in sorted(found):
        state[name].append(tuple(row))
    return dict(state)
