"""A source's `key` that comes again on another day, as when a correction is sent with the next day's orders."""

from datetime import UTC, datetime

import pytest

from partita.core.request import Command
from partita.maintenance.verify import verify
from tests.support.project import failed

COLUMNS = {"order_id": "int", "amount": "int"}


def orders(day):
    return [f"{day * 100 + number},10" for number in range(5)]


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
    deliver(shop, 1, [row for row in orders(1) if row != "102,10"])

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


def test_a_list_whose_key_lacks_the_partition_passes(project):
    project.now = datetime(2025, 5, 4, 8, tzinfo=UTC)
    source = {"path": "rates/{date}.csv", "columns": {"currency": "text", "rate": "int"}, "key": "currency"}
    project.configure(start="2025-05-01", sources={"rates": source})
    for day, rows in enumerate(["EUR,1", "EUR,2\nGBP,3\nCHF,4", "EUR,5\nGBP,6"], 1):
        project.write(f"rates/2025-05-0{day}.csv", f"currency,rate\n{rows}\n")
        assert failed(project.run(f"2025-05-0{day}")) == {}

    assert project.query("select sum(rate) from rates") == [(21,)]


def test_verify_finds_the_repeats_that_were_published_before_the_key_was_declared(shop):
    configure(shop, key=[])
    deliver(shop, 2, ["201,7"], name="_fix")
    deliver(shop, 4, ["102,99", *orders(4)])
    assert failed(shop.run()) == {}

    configure(shop)

    assert problems(shop) == {
        "2025-05-02": "its files have several rows with order_id=201",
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
