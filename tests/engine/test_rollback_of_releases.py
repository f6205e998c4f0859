"""Rolling back a run with other releases before or after it."""

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4


def release(shop, fee):
    shop.write("models/lines.sql", f"select id, amount * rate + {fee} as amount from orders, rates\n")


def run_through(shop, day):
    shop.configure(end=day)
    return shop.run()


def test_two_releases_rolled_back_in_turn_leave_no_day_of_either(new_shop):
    shop = new_shop
    run_through(shop, MAY_2)
    release(shop, 1)
    first = shop.reprocess()["run_id"]
    run_through(shop, MAY_3)
    release(shop, 2)
    second = shop.reprocess()["run_id"]
    run_through(shop, MAY_4)

    shop.rollback(second)
    assert shop.revenues() == [11, 17, 11, 11]
    shop.rollback(first)
    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10], 45)


def test_a_forced_rollback_takes_back_the_later_release_that_it_discards(new_shop):
    shop = new_shop
    run_through(shop, MAY_2)
    release(shop, 1)
    first = shop.reprocess()["run_id"]
    release(shop, 2)
    shop.reprocess()
    run_through(shop, MAY_3)

    shop.rollback(first, force=True)

    assert shop.revenues() == [10, 15, 10]
    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [10, 15, 10, 10])


def test_a_forced_rollback_of_data_keeps_a_later_release(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    release(shop, 1)
    shop.reprocess()

    shop.rollback(bad, force=True)

    assert (shop.revenues(), shop.total()) == ([11, 17, 11], 39)
    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [11, 17, 11, 11])


def test_a_rollback_names_the_days_that_an_earlier_run_built_with_the_rejected_code(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    release(shop, 1)
    run_through(shop, MAY_4)
    shop.reprocess()

    warnings = shop.rollback()["warnings"]

    assert shop.revenues() == [10, 15, 10, 11]
    assert any(each.startswith(f"lines {MAY_4}: still built with v2") for each in warnings)
    shop.reprocess()
    assert shop.revenues() == [10, 15, 10, 10]


def test_a_rollback_says_that_it_leaves_the_code_that_came_with_a_days_data(new_shop):
    shop = new_shop
    run_through(shop, MAY_2)
    release(shop, 1)
    bad = run_through(shop, MAY_3)["run_id"]
    run_through(shop, MAY_4)

    warnings = shop.rollback(bad)["warnings"]

    assert any(each.startswith(f"lines {MAY_4}: still built with v2") for each in warnings)


@pytest.mark.parametrize("table", ["lines", "orders"])
def test_a_rollback_of_data_does_not_reject_a_later_edit_that_gave_the_same_rows(new_shop, table):
    shop = new_shop
    run_through(shop, MAY_3)
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    if table == "lines":
        shop.edit("models/lines.sql", "orders, rates", "orders, rates where id > 0")
    else:
        shop.edit("pipeline.yaml", "id: int", "id: bigint")
    shop.reprocess()

    shop.rollback(bad, force=table == "orders")

    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [10, 15, 10, 10])


def test_a_forced_rollback_of_data_keeps_a_later_restatement_for_a_lookup(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    shop.write("rates.csv", "rate\n2\n")
    shop.run()
    shop.reprocess()

    shop.rollback(bad, force=True)

    assert (shop.revenues(), shop.total()) == ([20, 30, 20, 20], 90)


def test_a_day_that_comes_back_does_not_bring_code_that_has_been_rejected_since(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    release(shop, 1)
    bad = shop.reprocess()["run_id"]
    withdrawal = shop.rollback(run_through(shop, MAY_4)["run_id"])["run_id"]
    shop.rollback(bad)

    shop.rollback(withdrawal)

    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10], 45)


def publish(shop, fee):
    release(shop, fee)
    shop.on("fix").reprocess()
    return shop.publish("fix")["run_id"]


def test_a_release_stays_rejected_when_the_publish_before_it_is_rolled_back(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    first, second = publish(shop, 1), publish(shop, 2)

    shop.rollback(second)
    shop.rollback(first)

    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [10, 15, 10, 10])


def test_a_release_stays_rejected_when_an_earlier_rollback_is_undone(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    release(shop, 1)
    mistake = shop.rollback(shop.reprocess()["run_id"])["run_id"]
    release(shop, 2)
    shop.rollback(shop.reprocess()["run_id"])

    shop.rollback(mistake)

    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [11, 17, 11, 11])


def test_reverting_the_later_of_two_discarded_releases_does_not_let_the_first_in(new_shop):
    shop = new_shop
    run_through(shop, MAY_3)
    release(shop, 1)
    first = shop.reprocess()["run_id"]
    release(shop, 2)
    shop.reprocess()
    shop.rollback(first, force=True)

    release(shop, 1)

    assert (failed(run_through(shop, MAY_4)), shop.revenues()) == ({}, [10, 15, 10, 10])


def test_a_forced_rollback_of_a_release_keeps_a_later_release_upstream(shop):
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount) + 100")
    bad = shop.reprocess()["run_id"]
    release(shop, 1)
    shop.reprocess()

    shop.rollback(bad, force=True)

    assert (shop.revenues(), shop.total()) == ([11, 17, 11, 11], 50)


def test_a_forced_rollback_of_a_release_does_not_bring_back_a_rejected_delivery(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    data = shop.run()["run_id"]
    release(shop, 1)
    code = shop.reprocess()["run_id"]

    shop.rollback(data, force=True)
    shop.rollback(code, force=True)

    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10], 45)


def test_a_release_that_was_reverted_before_its_rollback_leaves_none_of_the_days_since(new_shop):
    shop = new_shop
    run_through(shop, MAY_2)
    before = (shop.folder / "models/lines.sql").read_text()
    release(shop, 1)
    bad = shop.reprocess()["run_id"]
    run_through(shop, MAY_3)
    shop.write("models/lines.sql", before)
    run_through(shop, MAY_4)

    warnings = shop.rollback(bad)["warnings"]

    assert (shop.revenues(), shop.total(), warnings) == ([10, 15, 10, 10], 45, [])


@pytest.mark.parametrize("of_lookup", [False, True])
def test_a_forced_rollback_of_a_release_keeps_a_later_restatement_for_a_lookup(new_shop, of_lookup):
    shop = new_shop
    shop.write("models/fx.sql", "select rate from rates\n")
    shop.edit("models/lines.sql", "rates", "fx")
    shop.run()
    shop.edit(
        f"models/{'fx' if of_lookup else 'lines'}.sql", "rate ", "rate + 5 as rate " if of_lookup else "rate + 5 "
    )
    bad = shop.reprocess()["run_id"]
    shop.write("rates.csv", "rate\n2\n")
    shop.run()
    shop.reprocess()

    shop.rollback(bad, force=True)

    assert (shop.revenues(), shop.total()) == ([20, 30, 20, 20], 90)
    assert (failed(shop.reprocess()), shop.total()) == ({}, 90)
