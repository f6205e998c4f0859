import pytest
import yaml

from partita.core.errors import PartitaError, UsageError
from partita.core.request import Command
from partita.expectations.gate import warm_up
from partita.pipeline import properties
from partita.pipeline.spec import DataTest, DataTestKind
from tests.support.project import Project, failed

DAYS = [f"2026-01-0{number}" for number in (1, 2, 3)]
TO_CUSTOMERS = {"relationships": {"to": "ref('customers')", "field": "id"}}


class Shop(Project):
    def __init__(self, folder):
        super().__init__(folder)
        orders = {"path": "orders/{date}.csv", "columns": {"id": "int", "ref": "int", "note": "text"}}
        self.sources = {"orders": orders | {"allow_empty": True, "missing": "skip"}}
        self.configure(start=DAYS[0], end=DAYS[-1], targets=[], sources=self.sources)

    def deliver(self, day, *rows):
        lines = (f"{row},," if isinstance(row, int) else row for row in rows)
        self.write(f"orders/{DAYS[day - 1]}.csv", "id,ref,note\n" + "".join(f"{line}\n" for line in lines))

    def customers(self, *ids):
        self.configure(sources=self.sources | {"customers": {"path": "customers.csv", "columns": {"id": "int"}}})
        self.write("customers.csv", "id\n" + "".join(f"{each}\n" for each in ids))

    def declare(self, table="orders", **columns):
        entry = {"name": table, "columns": [{"name": name, "data_tests": tests} for name, tests in columns.items()]}
        self.write(f"models/{table}.yml", yaml.safe_dump({"models": [entry]}))

    def ids(self, table="orders"):
        return [id_ for (id_,) in self.query(f"select id from {table} order by _partition, id")]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def failing(outcome, table="orders"):
    """The numbers of the days that failed."""
    return sorted(int(name[-1]) for name in failed(outcome) if name.startswith(f"{table}/"))


def test_each_generic_test_has_dbts_meaning(shop):
    shop.customers(1, 2)
    shop.deliver(1, "1,1,a", "2,,", ",2,True", ",7,O'Neil")
    shop.deliver(2)
    values = ["a", True, "O''Neil"]
    shop.declare(
        id=["unique", "not_null", {"not_null": {"where": "orders.ref = 1"}}],
        ref=[TO_CUSTOMERS, {"accepted_values": {"values": [1, 2, "3 + 4"], "quote": False}}],
        note=[{"accepted_values": {"values": values}}, {"accepted_values": {"values": values[1:], "severity": "warn"}}],
        **{"coalesce(id, 0)": ["unique"]},
    )

    outcome = shop.run()

    assert [(each["failed"], each["passed"]) for each in outcome["checks"]] == [
        (count, 2 - count) for count in (0, 1, 0, 1, 0, 0, 1, 1)
    ]
    assert failing(outcome) == [1]
    assert "2 of 4 rows failed\n    at orders/2026-01-01.csv:4: id=NULL" in failed(outcome)[f"orders/{DAYS[0]}"]
    assert any("accepted_values_orders_note(note)" in each and "such as a" in each for each in outcome["warnings"])


@pytest.mark.parametrize(("order", "blocked"), [([None], 3), ([1, 2, 3], 3), ([3, 2, 1], 1)])
def test_a_value_in_two_partitions_blocks_the_one_that_comes_later(shop, order, blocked):
    shop.declare(id=["unique"])
    for day, ids in enumerate([(1, 9), (2,), (3, 9)], 1):
        shop.deliver(day, *ids)

    errors = {name: error for day in order for name, error in failed(shop.run(day and DAYS[day - 1])).items()}

    assert list(errors) == [f"orders/{DAYS[blocked - 1]}"]
    assert f"also in {DAYS[3 - blocked]}, such as 9\n    at orders/{DAYS[blocked - 1]}.csv:3" in errors.popitem()[1]
    assert shop.ids().count(9) == 1


def test_a_blocked_partition_is_published_once_the_other_is_corrected(shop):
    shop.declare(id=["unique"])
    shop.deliver(1, 9, 1)
    shop.deliver(2, 9)
    shop.run()
    shop.deliver(1, 1)

    assert failing(shop.run()) == []
    assert shop.ids() == [1, 9]


def test_a_value_stays_with_the_partition_that_has_it_published(shop):
    shop.declare(id=["unique"])
    shop.deliver(1, 1)
    shop.deliver(2, 9)
    shop.run()
    shop.deliver(1, 1, 9)
    shop.deliver(2, 2, 9)

    assert failing(shop.run()) == [1]
    assert shop.ids() == [1, 2, 9]


def test_a_value_moves_only_if_the_partition_that_gives_it_up_is_published(shop):
    shop.declare(id=["unique", "not_null"])
    shop.deliver(1, 1)
    shop.deliver(2, 9, 2)
    shop.run()
    shop.deliver(1, 1, 9)
    shop.deliver(2, 2, ",1,")

    assert failing(shop.run()) == [1, 2]
    shop.deliver(2, 2)
    assert failing(shop.run()) == []
    assert shop.ids() == [1, 9, 2]


def test_a_blocked_build_keeps_no_other_from_having_its_values(shop):
    shop.declare(id=["unique"])
    for day, ids in enumerate([(1,), (1, 9), (9,)], 1):
        shop.deliver(day, *ids)

    assert failing(shop.run()) == [2]


def test_an_accepted_duplicate_is_published_and_a_further_one_is_not(shop):
    shop.declare(id=["unique"])
    for day, ids in enumerate([(1,), (1, 9), (9,)], 1):
        shop.deliver(day, *ids)
    shop.backfill(DAYS[0], DAYS[1])
    shop.accept("orders", DAYS[1])

    assert failing(shop.run()) == [3]
    assert shop.ids() == [1, 1, 9]


def test_a_new_test_checks_published_rows_and_rebuilds_nothing(shop):
    shop.deliver(1, 9)
    shop.deliver(2, 9)
    shop.run()
    shop.declare(id=["unique"])
    assert shop.states()[f"orders/{DAYS[0]}"] == "unchecked"

    outcome = shop.run()

    assert (failing(outcome), outcome["published"], shop.ids()) == ([2], [], [9, 9])
    assert shop.states()[f"orders/{DAYS[0]}"] == "current"


def test_a_rollback_cannot_restore_a_value_that_another_partition_has_gained(shop):
    shop.declare(id=["unique"])
    shop.deliver(1, 9, 1)
    shop.run()
    shop.deliver(1, 1)
    correction = shop.run()
    shop.deliver(2, 9)
    shop.run()

    with pytest.raises(PartitaError, match=f"orders/{DAYS[0]} would fail unique_orders_id"):
        shop.rollback(correction["run_id"])
    shop.rollback()
    shop.rollback(correction["run_id"])
    assert shop.ids() == [1, 9]


def test_a_publish_tests_the_days_that_main_has_gained(shop):
    shop.write("models/sales.sql", "select id from orders")
    shop.configure(models={"sales": {"kind": "partitioned"}})
    shop.declare("sales", id=["unique"])
    shop.deliver(1, 1)
    shop.run()
    shop.write("models/sales.sql", "select id % 10 as id from orders")
    assert not shop.on("fix").execute(Command.REPROCESS)["failed"]
    shop.write("models/sales.sql", "select id from orders")
    shop.deliver(2, 11)
    shop.run()

    assert failing(shop.publish("fix"), "sales") == [2]
    assert shop.ids("sales") == [1, 11]


def test_later_days_of_a_model_that_reads_itself_wait_for_a_blocked_one(shop):
    shop.write("models/total.sql", "select id + coalesce((select id from total), 0) as id from orders")
    shop.configure(models={"total": {"kind": "partitioned", "columns": {"id": "int"}}})
    shop.declare("total", id=["unique"])
    for day, id_ in enumerate([1, 0, 5], 1):
        shop.deliver(day, id_)

    assert failing(shop.run(), "total") == [2]
    assert (shop.ids("total"), shop.states()[f"total/{DAYS[2]}"]) == ([1], "waiting")


def test_a_relationship_is_tested_again_when_the_other_table_changes(shop):
    shop.customers(2, 1)
    shop.declare(ref=[TO_CUSTOMERS])
    shop.deliver(1, "1,1,")
    shop.deliver(2, "2,2,")
    assert failing(shop.run()) == []

    shop.customers(1)
    assert failing(shop.run(select=["customers"])) == [2]
    assert (failing(shop.run()), shop.ids()) == ([2], [1, 2])
    shop.customers(1, 2, 3)
    healing = shop.run()
    assert (failing(healing), shop.states()[f"orders/{DAYS[1]}"]) == ([], "current")
    assert failing(shop.rollback(healing["run_id"])) == [2]


def test_a_relationship_may_name_a_table_that_is_built_from_its_own(shop):
    shop.write("models/customers.sql", "select id from orders where id < 10")
    shop.configure(models={"customers": {"kind": "partitioned"}})
    shop.declare(ref=[TO_CUSTOMERS])
    for day, row in enumerate(["1,1,", "2,7,", "3,1,"], 1):
        shop.deliver(day, row)

    assert failing(shop.run()) == [2]
    assert shop.ids() == shop.ids("customers") == [1, 3]
    shop.deliver(3, "3,1,", "7,,")
    assert failing(shop.run()) == []
    assert shop.ids() == shop.ids("customers") == [1, 2, 3, 7]


def test_a_relationship_may_name_its_own_table(shop):
    shop.declare(ref=[{"relationships": {"to": "ref('orders')", "field": "id"}}])
    shop.deliver(1, "1,2,", "5,,")
    shop.deliver(2, "2,,")
    shop.deliver(3, "3,4,")
    assert failing(shop.run()) == [3]

    shop.deliver(2, "4,,")

    assert failing(shop.run()) == [1]


def test_thresholds_count_the_whole_table(shop):
    shop.declare(id=[{"not_null": {"config": {"error_if": ">2", "warn_if": ">1"}}}])
    outcomes = []
    for day in (1, 2, 3):
        shop.deliver(day, ",1,")
        outcomes.append(shop.run())

    assert [(len(each["warnings"]), failing(each)) for each in outcomes] == [(0, []), (1, []), (0, [3])]


def test_a_query_blocks_the_partitions_without_which_it_passes(shop, monkeypatch):
    query = "select sum(id) as total from orders having total > (select max(id) from customers)"
    test = DataTest("small", DataTestKind.SQL, query=query)
    monkeypatch.setattr(properties, "read_data_test", lambda *_: test)
    shop.customers(10)
    shop.declare(id=["stands for a test from a manifest"])
    for day, id_ in enumerate([1, 50, 3], 1):
        shop.deliver(day, id_)

    outcome = shop.run()
    assert failing(outcome) == [2]
    assert "it returned 1 row, such as (total=54)" in failed(outcome)[f"orders/{DAYS[1]}"]
    shop.deliver(2, 2)
    assert failing(shop.run()) == []
    shop.customers(5)
    assert failing(shop.run()) == [3]


def test_a_test_of_a_missing_column_is_never_ignored(shop):
    shop.deliver(1, 1)
    shop.write("models/sales.sql", "select id from orders")
    shop.declare("sales", idd=[{"not_null": {"severity": "warn"}}])
    assert "could not run: sales has no column idd" in failed(shop.run())["sales"]

    shop.declare(idd=["not_null"])
    with pytest.raises(UsageError, match="there is no column of orders named idd"):
        shop.run()


def test_a_large_table_is_searched_for_repeats_in_several_passes(shop, monkeypatch):
    warm_up()
    monkeypatch.setattr("partita.expectations.repeats.VALUES_PER_PASS", 2)
    shop.declare(id=["unique"])
    shop.deliver(1, *range(20))
    shop.deliver(2, *range(15, 22))

    for _ in ("both are new", "the first is published"):
        assert "5 of 7 rows failed" in failed(shop.run())[f"orders/{DAYS[1]}"]


def test_an_upserts_key_may_move_between_days(shop):
    shop.sources["orders"]["columns"]["note"] = "date"
    upsert = {"kind": "upsert", "from": "orders", "key": ["id"], "date_column": "note"}
    shop.configure(sources=shop.sources, models={"latest": upsert})
    shop.declare("latest", id=["unique"], ref=[{"unique": {"where": f"_partition >= '{DAYS[0]}'"}}])
    shop.deliver(1, f"1,5,{DAYS[0]}", f"2,6,{DAYS[0]}")
    shop.run()
    shop.deliver(2, f"1,5,{DAYS[1]}")
    assert (failed(shop.run()), shop.ids("latest")) == ({}, [2, 1])

    shop.deliver(3, f"3,6,{DAYS[2]}")

    assert failing(shop.run(), "latest") == [3]


def test_earlier_days_of_a_model_that_reads_itself_are_tested_without_the_days_that_wait(shop):
    shop.write("models/total.sql", "select id, (select count(*) from total) as before from orders")
    shop.configure(models={"total": {"kind": "partitioned", "columns": {"id": "int", "before": "bigint"}}})
    shop.declare("total", id=["unique", "not_null"])
    for day in (1, 2, 3):
        shop.deliver(day, day)
    shop.run()
    for day, row in enumerate([3, ",1,", 4], 1):
        shop.deliver(day, row)

    assert failing(shop.run(), "total") == [1]
    assert shop.ids("total") == [1, 2, 3]


def test_days_before_a_blocked_one_of_a_model_that_reads_itself_have_their_verdicts(shop):
    shop.write("models/total.sql", "select id, (select count(*) from total) as before from orders")
    shop.configure(models={"total": {"kind": "partitioned", "columns": {"id": "int", "before": "bigint"}}})
    shop.declare("total", id=["not_null"], before=[{"accepted_values": {"values": [1], "severity": "warn"}}])
    shop.deliver(1, 1)
    shop.deliver(2, ",1,")

    assert any(f"total/{DAYS[0]}: accepted_values" in each for each in shop.run()["warnings"])


def test_a_check_of_a_branch_keeps_its_builds(shop):
    shop.write("models/customers.sql", "select id from orders")
    shop.configure(models={"customers": {"kind": "partitioned"}})
    shop.deliver(1, "1,7,")
    shop.run()
    shop.write("models/customers.sql", "select id + 1 as id from orders")
    shop.on("fix").reprocess()
    shop.declare(ref=[TO_CUSTOMERS])

    assert failing(shop.on("fix").execute(Command.CHECK)) == [1]
    assert shop.on("fix").ids("customers") == [2]
