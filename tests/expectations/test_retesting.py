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


def test_a_closed_day_that_comes_to_fail_is_reported_and_stays_closed(shop):
    shop.declare(ref=[TO_CUSTOMERS])
    shop.run()
    shop.close(DAYS[1])

    shop.customers(1)

    assert (failing(shop.run()), shop.states()[f"orders/{DAYS[1]}"]) == ([2], "closed")
    assert shop.query("select id from customers") == [(1,)]
