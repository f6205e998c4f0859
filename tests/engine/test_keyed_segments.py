"""Every command on keyed tables whose builds share files."""

import json
import random
from datetime import UTC, date, datetime, timedelta

import duckdb
import pytest

from partita import Pipeline
from partita.core.request import Command
from partita.maintenance.gc import collect
from partita.maintenance.verify import verify
from partita.workspace.catalog import read_catalog
from tests.support.project import Project, failed

DAYS = [date(2025, 5, 1) + timedelta(n) for n in range(6)]
KEYED = {"from": "feed", "key": "id"}
MODELS = {
    "latest": KEYED | {"kind": "upsert"},
    "dated": KEYED | {"kind": "upsert", "date_column": "placed"},
    "history": KEYED | {"kind": "scd2", "feed": "changes"},
    "facts": "partitioned",
}


class Ledger(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.days = {}
        feed = {"path": "{date}.csv", "missing": "skip", "columns": {"id": "int", "amount": "int", "placed": "date"}}
        self.configure(start=DAYS[0], end=DAYS[-1], sources={"feed": feed}, models=MODELS)
        self.write("models/total.sql", "select sum(amount) as amount, list(id) as ids from latest")
        sums = "(select sum(amount) from latest) as a, (select sum(amount) from history where is_current) as b"
        self.write("models/facts.sql", f"select {sums} from (select count(*) from feed)")

    def deliver(self, day, amounts, **options):
        self.days[day] = amounts
        rows = "".join(f"{id_},{n},{DAYS[n % 2]}\n" for id_, n in amounts.items())
        self.write(f"{day}.csv", f"id,amount,placed\n{rows}")
        return self.run(**options)

    def newest(self, last=DAYS[-1]):
        return {id_: n for day in sorted(self.days) if day <= last for id_, n in self.days[day].items()}

    def versions(self):
        found, held = [], {}
        for day in sorted(self.days):
            found += [(id_, day, n) for id_, n in self.days[day].items() if held.get(id_) != n]
            held |= self.days[day]
        return sorted(found)

    def file(self, table):
        with self.open() as workspace:
            return read_catalog(workspace).tables[table][0].file

    def problems(self):
        with self.open() as workspace:
            return verify(workspace, self.request(Command.CHECK), recompute=True)["problems"]

    def assert_right(self):
        newest, sums = sorted(self.newest().items()), {day: sum(self.newest(day).values()) for day in self.days}
        with duckdb.connect(self.folder / "warehouse.duckdb", read_only=True) as db:
            assert db.sql("select id, amount from latest").fetchall() == newest
            assert db.sql("select id, amount from dated order by id").fetchall() == newest
            assert db.sql("select id, valid_from, amount from history").fetchall() == self.versions()
            assert db.sql("select amount, ids from total").fetchall() == [(sums[max(sums)], sorted(self.newest()))]
            facts = db.sql("select _partition, a, b from facts order by 1").fetchall()
            assert facts == [(day, sums[day], sums[day]) for day in sorted(sums)]


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.deliver(DAYS[0], dict.fromkeys(range(12), 2))
    ledger.deliver(DAYS[1], {3: 5, 20: 1})
    assert all(ledger.file(name).segments for name in ("latest", "history"))
    return ledger


def test_any_order_of_deliveries_and_corrections_equals_a_build_from_scratch(ledger, seed):
    chance = random.Random(seed)
    days = DAYS[2:]
    days.insert(chance.randrange(4), days.pop(chance.randrange(4)))
    days.insert(chance.randrange(4), chance.choice(DAYS[1:4]))
    for day in days:
        amounts = {id_: chance.randint(1, 4) for id_ in chance.sample(range(16), 2)}
        assert failed(ledger.deliver(day, amounts)) == {}
        ledger.assert_right()
    assert ledger.problems() == []


def test_gc_keeps_the_files_that_a_published_build_shares_with_those_that_it_frees(ledger):
    ledger.deliver(DAYS[2], {4: 7})
    ledger.deliver(DAYS[3], {5: 9})
    newest = ledger.file("latest").parts[-1]
    ledger.rollback()
    del ledger.days[DAYS[3]]

    collect(ledger.location, keep_days=0, now=datetime.now(UTC) + timedelta(minutes=1))

    assert not (ledger.folder / ".partita/store" / newest.key).exists()
    ledger.assert_right()
    assert ledger.problems() == []


@pytest.mark.parametrize("place", [0, -1], ids=["the first segment", "a list of removed rows"])
def test_a_damaged_file_is_found_and_feeds_no_build(ledger, place):
    key = ledger.file("latest").keys[place]
    (ledger.folder / ".partita/store" / key).write_bytes(b"PAR1")
    assert ledger.problems()[0]["problem"] == f"its build has been altered: {key}"

    ledger.write("models/count.sql", "select count(*) as n from latest")

    assert failed(ledger.run()) == {}
    ledger.assert_right()
    assert (ledger.query("select n from count"), ledger.problems()) == ([(13,)], [])


def test_a_gate_sees_the_rows_that_remain_in_the_order_of_their_keys(ledger):
    few = {"column": "amount", "max_value": 4, "row_condition": "id == 3", "condition_parser": "pandas"}
    checks = [
        {"type": "expect_column_values_to_be_increasing", "kwargs": {"column": "id", "strictly": True}},
        {"type": "expect_column_values_to_be_between", "kwargs": few},
    ]
    ledger.write("expectations/latest.json", json.dumps({"expectations": checks}))

    error = failed(ledger.deliver(DAYS[2], {1: 9}))["latest"]
    assert "between" in error
    assert "increasing" not in error
    assert "replaced" in failed(ledger.deliver(DAYS[3], {3: 4}))["latest"]
    ledger.accept("latest")
    assert failed(ledger.run()) == {}
    ledger.assert_right()


def test_a_branch_keeps_its_rows_while_main_adds_segments_and_is_then_published(ledger):
    ledger.write("models/count.sql", "select count(*) as n from latest")
    branch = ledger.on("count")
    branch.reprocess()
    (ledger.folder / "models/count.sql").unlink()
    before = sorted(ledger.newest().items())
    ledger.deliver(DAYS[2], {3: 8, 21: 1})
    collect(ledger.location, keep_days=1)
    assert branch.query("select id, amount from latest") == before

    assert failed(ledger.publish("count")) == {}

    ledger.assert_right()
    assert ledger.query("from count select n") == [(14,)]


def test_the_diff_of_a_run_and_a_query_as_of_the_one_before_read_the_segments(ledger):
    first = ledger.deliver(DAYS[2], {4: 6})
    before = sorted(ledger.newest().items())
    second = ledger.deliver(DAYS[3], {3: 8, 21: 1})

    [table] = Pipeline(ledger.folder).diff(second["run_id"], select="latest")["tables"]

    assert (table["added"], table["removed"], table["changed"]) == (1, 0, 1)
    assert ledger.query("select id, amount from latest", as_of=first["run_id"]) == before


def test_a_rebuild_from_scratch_keeps_the_published_segments(ledger):
    before = ledger.file("latest"), ledger.file("history")

    ledger.reprocess(full_refresh=True)

    assert (ledger.file("latest"), ledger.file("history")) == before
    ledger.deliver(DAYS[2], {3: 6})
    ledger.assert_right()


def test_a_branch_is_published_if_its_rows_come_out_the_same_in_other_segments(ledger):
    ledger.deliver(DAYS[2], {4: 7}, select=["feed"])
    ledger.on("fix").reprocess()
    ledger.deliver(DAYS[1], {3: 5, 20: 1, 5: 2}, select=["feed"])

    assert failed(ledger.publish("fix")) == {}
    assert not ledger.file("latest").segments
    ledger.assert_right()
