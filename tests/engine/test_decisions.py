import pytest

from partita.core.errors import PartitaError, UsageError
from partita.core.request import Command
from partita.engine.run import check
from tests.support.project import failed, name_of
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE, on


def test_an_accepted_failure_is_published_with_a_warning_until_its_data_changes(shop):
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_1, "1,-5,paid")
    shop.run()

    shop.accept("orders", MAY_1)

    outcome = shop.run()
    assert (outcome["failed"], shop.revenues()[0], shop.unsettled()) == ([], -5, {})
    assert "(accepted)" in outcome["warnings"][0]

    shop.deliver(MAY_1, "1,-6,paid")
    assert list(failed(shop.run())) == [f"orders/{MAY_1}"]


def test_an_accepted_loss_withdraws_the_day_once(shop):
    shop.remove(MAY_2)
    shop.accept("orders", MAY_2)

    assert shop.run()["failed"] == []
    assert (shop.revenues(), shop.total()) == ([10, 10, 10], 30)
    assert shop.unsettled() == dict.fromkeys(on(MAY_2, "orders", "lines", "daily"), "skipped")

    shop.deliver(MAY_2, "1,7,paid")
    shop.run()
    shop.remove(MAY_2)
    shop.run()
    assert shop.total() == 37


def test_a_loss_that_is_undone_before_the_next_run_is_no_longer_accepted(shop):
    shop.remove(MAY_1)
    shop.accept("orders", MAY_1)
    shop.deliver(MAY_1, "1,10,paid")
    shop.run()

    shop.remove(MAY_1)

    assert "vanished" in shop.run()["warnings"][0]
    assert shop.total() == 45


def test_a_day_that_loses_one_of_its_files_keeps_its_rows_until_that_is_accepted(new_shop):
    new_shop.declare_orders(path="orders/{date}*.csv")
    second = new_shop.write(f"orders/{MAY_1}-b.csv", "id,amount,status\n2,1,paid\n")
    new_shop.run()

    second = second.rename(second.with_name(f"{MAY_1}-renamed.csv"))
    assert new_shop.run()["warnings"] == []

    second.unlink()
    assert "vanished" in new_shop.run()["warnings"][0]
    assert new_shop.revenues()[0] == 11

    new_shop.accept("orders", MAY_1)
    new_shop.run()
    assert new_shop.revenues()[0] == 10


def test_skipping_a_failed_day_releases_what_waited_until_its_data_changes(new_shop):
    new_shop.deliver(MAY_2, "1,oops,paid")
    new_shop.run()

    new_shop.skip("orders", MAY_2)

    assert (new_shop.run()["failed"], new_shop.total()) == ([], 30)
    new_shop.deliver(MAY_2, "1,2,paid")
    new_shop.run()
    assert new_shop.total() == 32


def test_skipping_an_absent_last_day_lets_the_run_pass(new_shop):
    new_shop.remove(MAY_4)

    new_shop.skip("orders", MAY_4)

    assert new_shop.run()["failed"] == []


def test_skipping_a_bad_correction_keeps_the_published_rows(shop):
    shop.deliver(MAY_2, "1,oops,paid")
    shop.run()

    shop.skip("orders", MAY_2)

    assert (shop.run()["failed"], shop.total(), shop.unsettled()) == ([], 45, {f"orders/{MAY_2}": "skipped"})


def test_decisions_that_would_mean_nothing_are_refused(shop):
    shop.deliver(MAY_2, "1,oops,paid")
    shop.run()

    with pytest.raises(PartitaError, match="no rows to accept"):
        shop.accept("orders", MAY_2)
    with pytest.raises(PartitaError, match="no failed check or loss"):
        shop.accept("orders", MAY_1)
    with pytest.raises(PartitaError, match="published and current"):
        shop.skip("orders", MAY_1)
    with pytest.raises(UsageError, match="Did you mean orders"):
        shop.skip("ordres", MAY_1)


def test_check_validates_published_days_with_todays_suites_and_rebuilds_nothing(shop):
    shop.expect("lines", {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 6}})
    shop.deliver(MAY_1, "1,99,paid")

    report = check(shop.location, shop.request(Command.CHECK))

    assert (report["passed"], [name_of(each) for each in report["failed"]]) == (False, [f"lines/{MAY_2}"])
    assert shop.revenues() == [10, 15, 10, 10]
    assert (shop.states()[f"lines/{MAY_2}"], shop.states()[f"lines/{MAY_4}"]) == ("failed", "current")


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_failure_downstream_of_an_unpublished_fix_can_be_accepted(shop, dry_run):
    shop.expect(
        "total", {"type": "expect_column_values_to_be_between", "kwargs": {"column": "revenue", "min_value": 45}}
    )
    shop.fix_refunds()
    assert list(failed(shop.reprocess(dry_run=dry_run))) == ["total"]

    assert "`partita reprocess` publishes it" in shop.accept("total")

    assert (shop.reprocess()["failed"], shop.total()) == ([], 40)


def test_a_table_that_only_waits_is_not_said_to_have_failed(new_shop):
    new_shop.deliver(MAY_2, "1,oops,paid")

    warnings = new_shop.run()["warnings"]

    assert f"lines {MAY_2}: waiting for orders, which has failed." in warnings
    assert f"daily {MAY_2}: waiting for lines, which waits for something that has failed." in warnings


def test_a_check_that_cannot_run_points_at_its_suite(new_shop):
    new_shop.expect("total", {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "revenu"}})

    [failure] = new_shop.run()["failed"]

    assert failure["error"].endswith("Make the suite or the data test fit total, and run again.")


@pytest.mark.parametrize("days", [MAY_2, "2025-05"])
def test_skipping_a_day_that_a_rollback_withdrew_releases_what_waited(new_shop, days):
    shop = new_shop
    window = {"kind": "partitioned", "lookback": 1, "date_column": "day"}
    shop.configure(models={"lines": "partitioned", "daily": window})
    shop.remove(MAY_2)
    shop.run()
    shop.deliver(MAY_2, "1,1000,paid")
    shop.rollback(shop.run()["run_id"])

    shop.skip("orders", days)
    shop.run()

    assert (shop.revenues(), set(shop.unsettled().values())) == ([10, 10, 20], {"skipped"})
    shop.deliver(MAY_2, '1,1000,"paid"')
    shop.run()
    assert shop.revenues() == [10, 10, 20]
    shop.deliver(MAY_2, "1,7,paid")
    shop.run()
    assert (shop.revenues(), shop.unsettled()) == ([10, 17, 17, 20], {})


def test_deleting_the_file_of_a_skipped_day_leaves_it_skipped(new_shop):
    shop = new_shop
    window = {"kind": "partitioned", "lookback": 1, "date_column": "day"}
    shop.configure(models={"lines": "partitioned", "daily": window})
    shop.deliver(MAY_2, "1,oops,paid")
    shop.run()
    shop.skip("orders", MAY_2)
    shop.run()

    shop.remove(MAY_2)
    shop.run()
    shop.deliver(MAY_3, "1,7,paid")

    assert (shop.run()["warnings"], shop.revenues()) == ([], [10, 7, 17])
    shop.deliver(MAY_2, "1,1,paid")
    shop.run()
    assert (shop.revenues(), shop.unsettled()) == ([10, 11, 8, 17], {})


def test_a_file_that_returns_is_built_though_its_loss_was_skipped_before_it_was_accepted(shop):
    shop.remove(MAY_1)
    shop.skip("orders", MAY_1)
    shop.accept("orders", MAY_1)
    shop.run()
    assert shop.total() == 35

    shop.deliver(MAY_1, "1,10,paid")

    assert (shop.run()["failed"], shop.total()) == ([], 45)


@pytest.mark.parametrize("was_published", [True, False])
def test_rolling_back_an_accepted_day_keeps_the_days_that_waited_for_it_in_a_total(new_shop, was_published):
    shop = new_shop
    shop.write("models/doubled.sql", "select 2 * revenue as revenue from total\n")
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_2, "1,-5,paid")
    if was_published:
        shop.run(MAY_1)
    shop.run()
    shop.accept("orders", MAY_2)

    outcome = shop.rollback(shop.run()["run_id"])

    assert (failed(outcome), shop.total(), shop.query("select revenue from doubled")) == ({}, 30, [(60,)])
    shop.skip("orders", MAY_2)
    shop.run()
    assert set(shop.unsettled().values()) == {"skipped"}


def test_rolling_back_an_accepted_correction_keeps_a_sound_one_that_waited_for_it(new_shop):
    shop = new_shop
    shop.configure(end="2025-05-11", start="2025-05-05")
    shop.configure(models={"lines": "partitioned", "daily": {"kind": "partitioned", "every": "week"}})
    for day in range(5, 12):
        shop.deliver(f"2025-05-{day:02}", "1,10,paid")
    shop.expect("orders", NOT_NEGATIVE)
    shop.run()
    shop.deliver("2025-05-05", "1,-5,paid")
    shop.deliver("2025-05-06", "1,11,paid")
    shop.run()
    shop.accept("orders", "2025-05-05")

    shop.rollback(shop.run()["run_id"])

    assert (shop.revenues(), shop.total()) == ([71], 71)
