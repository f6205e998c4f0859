"""A source's `key` that comes again on another day, as when a correction is sent with the next day's orders."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.maintenance.verify import verify
from partita.workspace.state import read_state
from tests.support.project import failed

COLUMNS = {"order_id": "int", "amount": "int"}


def orders(day):
    return [f"{day * 100 + number},10" for number in range(5)]


def without(order):
    return [row for row in orders(order // 100) if not row.startswith(f"{order},")]


def deliver(project, day, rows=None, name=""):
    return project.write(f"orders/2025-05-{day:02}{name}.csv", "\n".join(["order_id,amount", *(rows or orders(day))]))


def configure(project, **settings):
    source = {"path": "orders/{date}*.csv", "columns": COLUMNS, "key": "order_id", "missing": "skip"}
    project.configure(start="2025-05-01", sources={"orders": source | settings})


def total(project):
    return project.query("select sum(amount) from orders")[0][0]


def problems(project):
    with project.open() as workspace:
        found = verify(workspace, project.request(Command.CHECK), recompute=True)["problems"]
    return {each["partition"]: each["problem"] for each in found}


@pytest.fixture
def shop(project):
    project.now = datetime(2025, 5, 5, 8, tzinfo=UTC)
    configure(project)
    for day in (1, 2, 3):
        deliver(project, day)
    assert failed(project.run()) == {}
    return project


@pytest.mark.parametrize("is_archived", [False, True])
@pytest.mark.parametrize("new", [orders(4), []], ids=["with new orders", "alone"])
def test_a_correction_in_a_later_days_file_is_not_counted_beside_the_order(shop, new, is_archived):
    deliver(shop, 4, ["102,99", *new])
    if is_archived:
        (shop.folder / "orders/2025-05-01.csv").unlink()

    assert "order_id=102 is also in 2025-05-01" in failed(shop.run())["orders/2025-05-04"]
    assert total(shop) == 150


def test_taking_the_order_out_of_the_earlier_file_publishes_both_days(shop):
    deliver(shop, 4, ["102,99", *orders(4)])
    assert failed(shop.run())
    deliver(shop, 1, without(102))

    assert failed(shop.run()) == {}
    assert total(shop) == 289


def test_the_day_that_has_published_a_key_keeps_it_when_an_earlier_day_gains_it(shop):
    deliver(shop, 1, [*orders(1), "302,99"])
    deliver(shop, 3, [*orders(3), "399,1"])

    errors = failed(shop.run())

    assert list(errors) == ["orders/2025-05-01"]
    assert "order_id=302 is also in 2025-05-03" in errors["orders/2025-05-01"]
    assert total(shop) == 151


def test_in_a_first_run_the_earlier_day_has_the_key(project):
    project.now = datetime(2025, 5, 3, 8, tzinfo=UTC)
    configure(project)
    deliver(project, 1)
    deliver(project, 2, ["102,99", *orders(2)])

    assert list(failed(project.backfill("2025-05-01", "2025-05-02"))) == ["orders/2025-05-02"]
    assert total(project) == 50


def test_an_accepted_repeat_is_published_and_verified_and_the_next_still_fails(shop):
    deliver(shop, 4, ["102,99", *orders(4)])
    shop.run()
    shop.accept("orders", "2025-05-04")
    assert failed(shop.run()) == {}
    assert (total(shop), problems(shop)) == (299, {})

    deliver(shop, 3, [*orders(3), "201,5"])

    assert list(failed(shop.run())) == ["orders/2025-05-03"]


@pytest.mark.parametrize("settings", [{"key": ["_partition", "order_id"]}, {"allow_duplicates": True}])
def test_a_key_may_be_declared_to_recur(shop, settings):
    configure(shop, **settings)
    deliver(shop, 4, ["102,99", *orders(4)])

    assert failed(shop.run()) == {}
    assert total(shop) == 299


@pytest.mark.parametrize("days", [[1], [1, 2], [1, 2, 3]])
def test_a_file_that_corrects_most_orders_is_no_list(shop, days):
    deliver(shop, 4, [f"{row}0" for day in days for row in orders(day)] + orders(4))

    assert f"(one of {5 * len(days)} repeated keys)" in failed(shop.run())["orders/2025-05-04"]
    assert total(shop) == 150


@pytest.mark.parametrize(
    "settings",
    [{"path": "orders.csv"}, {"path": "orders.csv", "date_column": "day"}, {}],
    ids=["unpartitioned", "dated rows", "daily file"],
)
def test_a_key_that_is_not_unique_in_one_file_is_published_with_a_warning(project, settings):
    project.now = datetime(2025, 5, 3, 8, tzinfo=UTC)
    configure(project, columns=COLUMNS | {"day": "date"}, **settings)
    rows = "order_id,amount,day\n1,10,2025-05-01\n2,10,2025-05-01\n1,12,2025-05-02\n"
    project.write(settings.get("path", "orders/2025-05-02.csv"), rows)

    outcome = project.run()

    assert (failed(outcome), total(project), problems(project)) == ({}, 32, {})
    assert "order_id=1" in " ".join(outcome["warnings"])


def test_a_files_own_repeat_hides_no_correction(shop):
    deliver(shop, 4, ["1,1", "1,2", "102,99", *orders(4)])

    assert "order_id=102 is also in 2025-05-01" in failed(shop.run())["orders/2025-05-04"]


def test_a_list_whose_key_lacks_the_partition_is_published_with_a_warning(project):
    project.now = datetime(2025, 5, 4, 8, tzinfo=UTC)
    source = {"path": "rates/{date}.csv", "columns": {"currency": "text", "rate": "int"}, "key": "currency"}
    project.configure(start="2025-05-01", sources={"rates": source})
    for day, rows in enumerate(["EUR,1\nGBP,2", "EUR,2\nGBP,3\nCHF,4", "EUR,5\nGBP,6"], 1):
        project.write(f"rates/2025-05-0{day}.csv", f"currency,rate\n{rows}\n")
        outcome = project.run(f"2025-05-0{day}")
        assert failed(outcome) == {}

    assert "`_partition` in the `key`" in " ".join(outcome["warnings"])
    assert project.query("select sum(rate) from rates") == [(23,)]


@pytest.mark.parametrize("kept_by", ["close", "rollback", "date"])
def test_a_day_whose_loss_is_accepted_has_its_keys_until_it_is_withdrawn(shop, kept_by):
    (shop.folder / "orders/2025-05-01.csv").unlink()
    shop.run()
    shop.accept("orders", "2025-05-01")
    if kept_by == "close":
        shop.close("2025-05-02")
    elif kept_by == "rollback":
        shop.run()
        shop.rollback()
    deliver(shop, 4, ["102,99", *orders(4)])

    assert list(failed(shop.run("2025-05-04" if kept_by == "date" else None))) == ["orders/2025-05-04"]
    assert total(shop) == 150


@pytest.mark.parametrize(
    "settings",
    [
        {"columns": COLUMNS | {"order_id": "decimal(12,2)"}},
        {"columns": {"id": {"type": "int", "aliases": ["order_id"]}, "amount": "int"}, "key": "id"},
    ],
    ids=["retyped", "renamed"],
)
def test_days_of_older_code_keep_their_keys(shop, settings):
    configure(shop, **settings)
    deliver(shop, 4, ["102,99", *orders(4)])

    assert "is also in 2025-05-01" in failed(shop.run())["orders/2025-05-04"]


def test_a_day_whose_build_is_damaged_keeps_its_keys(shop):
    with shop.open() as workspace:
        builds = read_state(workspace).table("orders").published()
        Path(workspace.context.store.local(builds[min(builds)].file.key)).unlink()
    deliver(shop, 4, ["102,99", *orders(4)])

    assert "is also in 2025-05-01" in failed(shop.run())["orders/2025-05-04"]


def test_an_order_that_moves_out_of_a_closed_day_is_restated_on_a_branch(shop):
    shop.close("2025-05-02")
    deliver(shop, 1, without(102))
    deliver(shop, 4, ["102,99", *orders(4)])
    assert "which is closed" in failed(shop.run())["orders/2025-05-04"]

    assert failed(shop.on("late").reprocess(atomic=False)) == {}
    assert failed(shop.publish("late", restate_closed=True, reason="a late correction")) == {}
    assert total(shop) == 289


def test_an_accept_covers_no_repeat_that_comes_after_it(shop):
    shop.now += timedelta(1)
    deliver(shop, 5, ["102,99", *orders(5)])
    shop.run()
    shop.accept("orders", "2025-05-05")
    deliver(shop, 4, ["503,1"])

    assert list(failed(shop.run())) == ["orders/2025-05-05"]
    assert total(shop) == 151


@pytest.fixture
def with_accepted_repeat(shop):
    deliver(shop, 2, ["304,7", *orders(2)])
    shop.run()
    shop.accept("orders", "2025-05-02")
    assert failed(shop.run()) == {}


@pytest.mark.usefixtures("with_accepted_repeat")
class TestAfterAnAcceptedRepeat:
    def test_the_day_that_had_the_key_first_is_not_blamed(self, shop):
        assert problems(shop) == {}
        deliver(shop, 3, [*orders(3), "399,1"])

        assert failed(shop.run()) == {}
        assert total(shop) == 158

    @pytest.mark.parametrize("blocked", [1, 3])
    def test_an_order_moves_whole_or_not_at_all(self, shop, blocked):
        files = {1: without(102), 3: ["102,99", *orders(3)]}
        for day, rows in files.items():
            deliver(shop, day, rows + ["201,1"] * (day == blocked))

        assert len(failed(shop.run())) == 2
        assert total(shop) == 157

    def test_a_rollback_does_not_restore_an_order_that_another_day_has_since(self, shop):
        deliver(shop, 1, without(102))
        removal = shop.run()
        deliver(shop, 4, ["102,99", *orders(4)])
        assert failed(shop.run()) == {}

        with pytest.raises(PartitaError, match="order_id=102 is also in 2025-05-04"):
            shop.rollback(removal["run_id"])

    def test_a_rollback_may_restore_it(self, shop):
        deliver(shop, 2)
        removal = shop.run()
        deliver(shop, 3, [*orders(3), "399,1"])
        shop.run()

        assert failed(shop.rollback(removal["run_id"])) == {}
        assert total(shop) == 158


def test_a_key_that_is_declared_later_is_checked_on_request(shop):
    configure(shop, key=[])
    deliver(shop, 4, ["102,99", *orders(4)])
    assert failed(shop.run()) == {}
    configure(shop)

    assert list(failed(shop.execute(Command.CHECK))) == list(failed(shop.run())) == ["orders/2025-05-04"]

    shop.accept("orders", "2025-05-04")
    assert failed(shop.run()) == {}
    assert set(shop.states().values()) == {"current"}


def test_a_new_model_that_sums_an_upserts_feed_has_its_key_checked(shop):
    shop.configure(models={"newest": {"kind": "upsert", "from": "orders", "key": "order_id"}})
    deliver(shop, 4, ["102,99", *orders(4)])
    assert failed(shop.run()) == {}
    shop.write("models/revenue.sql", "select sum(amount) as amount from orders")

    assert "order_id=102 is also in 2025-05-01" in failed(shop.run())["orders/2025-05-04"]


def test_verify_finds_the_repeats_that_were_published_before_the_key_was_declared(shop):
    configure(shop, key=[])
    deliver(shop, 2, ["201,7"], name="_fix")
    deliver(shop, 4, ["102,99", *orders(4)])
    assert failed(shop.run()) == {}

    configure(shop)

    assert problems(shop) == {
        "2025-05-02": "several rows have order_id=201",
        "2025-05-04": "order_id=102 is also in 2025-05-01",
    }


@pytest.mark.parametrize(
    ("days_in_files", "named"),
    [([[1], [1, 2], [1, 2, 3]], ["2025-05-02", "2025-05-03"]), ([[1], [2], [3], [3]], ["2025-05-04"])],
    ids=["month to date", "sent again"],
)
def test_verify_finds_published_days_that_repeat_their_neighbours(project, days_in_files, named):
    project.now = datetime(2025, 5, 5, 8, tzinfo=UTC)
    configure(project, key=[], allow_duplicates=True)
    for day, days in enumerate(days_in_files, 1):
        deliver(project, day, [f"{each * 100 + number},{each * number}" for each in days for number in range(20)])
    assert (failed(project.run()), problems(project)) == ({}, {})

    configure(project, key=[])

    assert list(problems(project)) == named
