"""A snapshot is taken again each day, and may find what a rollback has rejected."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.project import failed

PRICES = "select price from history order by valid_from"


def next_day(project, price):
    project.write("prices.csv", f"id,price\n1,{price}\n")
    project.now += timedelta(1)
    outcome = project.run()
    assert not failed(outcome)
    return outcome


@pytest.fixture
def prices(project):
    project.configure(
        start="2025-01-01",
        sources={"prices": {"path": "prices.csv", "capture": "snapshot", "columns": {"id": "int", "price": "int"}}},
        models={"history": {"kind": "scd2", "from": "prices", "key": "id", "feed": "snapshot"}},
    )
    project.now = datetime(2025, 1, 1, 6, tzinfo=UTC)
    next_day(project, 10)
    return project


def test_the_rejected_rows_stay_out_until_the_source_changes(prices):
    next_day(prices, 999)
    prices.rollback()

    next_day(prices, 999)
    assert "prices 2025-01-02..01-04: held" in str(next_day(prices, 999)["warnings"])
    assert prices.query(PRICES) == [(10,)]

    next_day(prices, 12)
    next_day(prices, 999)
    assert prices.query(PRICES) == [(10,), (12,), (999,)]


def test_naming_the_source_publishes_the_held_captures(prices):
    next_day(prices, 11)
    prices.rollback()
    next_day(prices, 11)

    prices.reprocess(select=("prices+",))

    assert prices.query("select day(_partition), price from prices order by all") == [(1, 10), (2, 11), (3, 11)]
    assert prices.query(PRICES) == [(10,), (11,)]


def test_a_capture_that_had_changed_nothing_holds_no_later_one(prices):
    next_day(prices, 10)
    prices.rollback()

    next_day(prices, 10)

    assert prices.states()["prices/2025-01-03"] == "current"


def test_a_capture_does_not_take_what_was_rejected_for_the_same_source_read_whole(prices):
    """As under a dbt snapshot."""
    whole = {"path": "prices.csv", "columns": {"id": "int", "price": "int"}}
    prices.configure(sources={"prices": whole | {"capture": "snapshot"}, "whole": whole})
    prices.run()
    prices.write("prices.csv", "id,price\n1,999\n")
    prices.run()
    prices.rollback()

    next_day(prices, "999\n2,5")
    assert prices.query(PRICES) == [(10,)]

    next_day(prices, 12)
    assert prices.query(PRICES) == [(10,), (12,)]


def test_a_nightly_run_that_names_its_day_holds_the_capture_too(prices):
    next_day(prices, 999)
    prices.rollback()
    prices.now += timedelta(1)

    assert "prices 2025-01-03: held" in str(prices.run("2025-01-03")["warnings"])
    assert prices.query(PRICES) == [(10,)]

    prices.run("2025-01-03")
    assert prices.query(PRICES) == [(10,), (999,)]


@pytest.mark.parametrize("is_undone", [True, False], ids=["the rollback is undone", "its day is named"])
def test_the_later_captures_are_free_once_the_rejected_one_is_published(prices, is_undone):
    next_day(prices, 11)
    rollback = prices.rollback()
    next_day(prices, 11)

    if is_undone:
        prices.rollback(rollback["run_id"])
    else:
        prices.reprocess(day="2025-01-02")
    next_day(prices, 11)

    assert prices.query("select day(_partition), price from prices order by all") == [
        (1, 10),
        (2, 11),
        (3, 11),
        (4, 11),
    ]


def test_a_change_to_another_row_does_not_bring_the_rejected_one_back(prices):
    next_day(prices, 999)
    prices.rollback()

    assert "prices 2025-01-02..01-03: held" in str(next_day(prices, "999\n2,5")["warnings"])
    assert prices.query(PRICES) == [(10,)]

    next_day(prices, "12\n2,5")
    assert sorted(prices.query(PRICES)) == [(5,), (10,), (12,)]


def test_a_new_row_does_not_bring_a_rejected_first_capture_back(prices):
    others = "".join(f"\n{n},5" for n in range(2, 20))
    prices.rollback()
    next_day(prices, f"999{others}")
    prices.rollback()

    assert "held" in str(next_day(prices, f"999{others}\n20,5")["warnings"])

    next_day(prices, f"12{others}\n20,5")
    assert prices.query("select price from history where id = 1") == [(12,)]


def test_a_row_that_is_only_touched_keeps_its_rejected_value_out(project):
    columns = {"id": "int", "price": "int", "updated_at": "timestamp"}
    project.configure(
        start="2025-01-01",
        sources={"prices": {"path": "prices.csv", "capture": "snapshot", "columns": columns}},
        models={"history": {"kind": "scd2", "from": "prices", "key": "id", "feed": "snapshot"}},
    )
    for day, price in enumerate((10, 999, 999, 12), 1):
        project.write("prices.csv", f"id,price,updated_at\n1,{price},2025-01-0{day} 01:00\n")
        project.now = datetime(2025, 1, day + 1, 6, tzinfo=UTC)
        project.run()
        if day == 2:
            project.rollback()

    assert project.query(PRICES) == [(10,), (12,)]
