"""Published rows are tested again when what a data test compares them with has changed."""

import pytest

from tests.expectations.test_data_tests import DAYS, TO_CUSTOMERS, Shop, failing
from tests.support.project import failed


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.customers(2, 1)
    shop.write("models/sales.sql", "select orders.id, ref from orders join customers on ref = customers.id")
    shop.configure(models={"sales": {"kind": "partitioned"}})
    shop.deliver(1, "1,1,")
    shop.deliver(2, "2,2,")
    return shop


def test_a_relationship_keeps_failing_in_a_model_that_looks_up_the_other_table(shop):
    shop.declare("sales", ref=[TO_CUSTOMERS])
    shop.run()

    shop.customers(1)
    assert [failing(shop.run(), "sales") for _ in range(2)] == [[2], [2]]
    assert (shop.states()[f"sales/{DAYS[1]}"], shop.ids("sales")) == ("failed", [1, 2])
    shop.customers(1, 2, 3)
    assert (failing(shop.run(), "sales"), shop.states()[f"sales/{DAYS[1]}"]) == ([], "stale:lookup")
    shop.customers(1, 3)
    assert failing(shop.run(), "sales") == [2]
    assert "`partita run`" in shop.accept("sales", DAYS[1])
    assert failing(shop.run(), "sales") == []
    shop.customers(3)
    assert failing(shop.run(), "sales") == [1]
    assert (failed(shop.reprocess()), shop.ids("sales")) == ({}, [])


def test_a_new_test_is_run_on_days_that_lag_behind_a_lookup(shop):
    shop.run()
    shop.customers(1)
    shop.run()

    shop.declare("sales", ref=[TO_CUSTOMERS])

    assert failing(shop.run(), "sales") == [2]


def test_published_rows_are_tested_when_a_blocked_correction_is_taken_back(shop):
    shop.declare(id=["not_null"], ref=[TO_CUSTOMERS])
    shop.run()
    shop.deliver(2, ",1,")
    shop.customers(1)
    shop.run()

    shop.deliver(2, "2,2,")

    assert "relationships_orders_ref" in failed(shop.run())[f"orders/{DAYS[1]}"]


def test_rows_that_stopped_an_atomic_run_pass_again_once_the_other_table_is_restored(shop):
    shop.declare(ref=[TO_CUSTOMERS])
    shop.run()
    shop.customers(1)
    assert [failing(shop.run(atomic=True, select=select)) for select in ([], [], ["customers"])] == [[2], [2], [2]]

    shop.customers(2, 1)

    assert (failing(shop.run()), shop.states()[f"orders/{DAYS[1]}"]) == ([], "current")


def close(shop):
    shop.close(DAYS[1])
    return "closed"


def edit(shop):
    shop.sources["orders"]["columns"]["note"] = "int"
    return "stale:code"


def hold(shop):
    shop.deliver(2, "3,2,")
    shop.run()
    shop.rollback()
    return "held"


@pytest.mark.parametrize("freeze", [close, edit, hold])
def test_a_day_that_no_run_rebuilds_keeps_failing_until_it_passes_or_is_accepted(shop, freeze):
    (shop.folder / "models/sales.sql").unlink()
    shop.configure(models={})
    shop.declare(ref=[TO_CUSTOMERS])
    shop.run()
    state, day = freeze(shop), f"orders/{DAYS[1]}"

    shop.customers(1)
    assert [failing(shop.run()) for _ in range(2)] == [[2], [2]]
    assert (shop.states()[day], shop.query("select id from customers")) == ("failed", [(1,)])
    shop.customers(1, 2)
    assert (failing(shop.run()), shop.states()[day]) == ([], state)
    shop.customers(1, 3)
    assert failing(shop.run()) == [2]
    shop.accept("orders", DAYS[1])
    assert (failing(shop.run()), shop.states()[day], shop.ids()) == ([], state, [1, 2])


@pytest.mark.parametrize("row", ["2,2,", "2,2,changed"])
def test_an_atomic_run_that_is_held_back_heals_nothing(shop, row):
    shop.write("models/sales.sql", "select orders.id, ref, note::int as n from orders left join customers on false")
    shop.declare("sales", ref=[TO_CUSTOMERS])
    shop.run()
    shop.customers(1)
    assert failing(shop.run(), "sales") == [2]

    shop.customers(1, 2)
    shop.deliver(2, row)
    shop.deliver(3, "x,1,")

    assert shop.run(atomic=True)["held_back"]
    assert shop.states()[f"sales/{DAYS[1]}"] == "failed"


def test_a_rollback_counts_restored_rows_against_a_threshold(shop):
    shop.declare(id=[{"not_null": {"error_if": ">1"}}])
    shop.deliver(1, ",1,")
    shop.run()
    shop.deliver(1, "1,1,")
    correction = shop.run()
    shop.deliver(2, ",2,")
    assert failing(shop.run()) == []

    assert failing(shop.rollback(correction["run_id"])) == [1, 2]
    assert failing(shop.run()) == [1, 2]


def test_a_rollback_that_restores_failing_rows_says_so(shop):
    shop.declare(ref=[TO_CUSTOMERS])
    shop.run()
    shop.customers(1)
    shop.run()
    shop.deliver(2, "2,1,")
    assert failing(shop.run()) == []

    assert failing(shop.rollback()) == [2]
    assert (shop.states()[f"orders/{DAYS[1]}"], failing(shop.run())) == ("failed", [2])


@pytest.mark.parametrize("other", ["known", "moves"])
def test_new_rows_are_tested_again_when_the_other_tables_new_builds_are_dropped(tmp_path, other):
    shop = Shop(tmp_path)
    moves = {"path": "moves.csv", "date_column": "day", "columns": {"id": "int", "day": "date", "n": "text"}}
    shop.configure(end=DAYS[1], sources=shop.sources | {"moves": moves}, models={"daily": {"kind": "partitioned"}})
    shop.write("models/daily.sql", "select id, n::int as n from moves")
    shop.write("models/known.sql", "select id from moves where (select count(*) from orders) > 0")
    shop.declare(ref=[{"relationships": {"to": f"ref('{other}')", "field": "id"}}])
    shop.write("moves.csv", f"id,day,n\n1,{DAYS[0]},1\n2,{DAYS[0]},1\n3,{DAYS[1]},1\n")
    shop.deliver(1, "1,1,")
    assert failed(shop.run()) == {}

    shop.write("moves.csv", f"id,day,n\n1,{DAYS[0]},1\n2,{DAYS[1]},1\n3,{DAYS[1]},x\n4,{DAYS[0]},1\n")
    shop.deliver(2, "2,4,")
    outcome = shop.run()

    assert any("rows have moved" in warning for warning in outcome["warnings"])
    assert (shop.query(f"select max(id) from {other}"), shop.ids()) == ([(3,)], [1])
