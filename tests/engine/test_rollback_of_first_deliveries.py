"""A rollback that withdraws a delivery also withdraws what later runs built from it."""

from datetime import UTC, datetime

import pytest

from tests.support.shop import MAY_2, MAY_4


@pytest.mark.parametrize(("is_first_run", "left"), [(False, [10, 15, 10]), (True, [])])
def test_what_a_later_run_built_from_a_withdrawn_day_goes_with_it(new_shop, is_first_run, left):
    shop = new_shop
    if not is_first_run:
        shop.remove(MAY_4)
        shop.run()
    shop.deliver(MAY_4, "1,1000,paid")
    bad = shop.run(select=("orders",))["run_id"]
    shop.run()

    undone = shop.rollback(bad)

    with shop.open() as workspace:
        tables = workspace.registry.snapshot(workspace.pipeline.tables).tables
    assert [len(tables[name].published()) for name in ("lines", "daily", "total")] == [len(left), len(left), bool(left)]
    assert is_first_run or (shop.revenues(), shop.total()) == (left, sum(left))

    shop.rollback(undone["run_id"])
    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 1000], 1035)


@pytest.mark.parametrize(
    ("settings", "sql", "before", "after"),
    [
        (
            {"lookback": 1, "date_column": "day"},
            "select $date as day, sum(amount) as amount from lines",
            [10, 1010, 1010, 20],
            [10, 20],
        ),
        ({"every": "month"}, "select sum(amount) as amount from lines", [1030], []),
        (
            {"columns": {"amount": "bigint"}},
            "select (sum(amount) + coalesce((select sum(amount) from later), 0))::bigint as amount from lines",
            [10, 1010, 1020, 1030],
            [10],
        ),
    ],
    ids=["window", "month", "running total"],
)
def test_other_periods_that_took_in_a_withdrawn_day_go_with_it(new_shop, settings, sql, before, after):
    shop = new_shop
    shop.add_model("later", {"kind": "partitioned", **settings}, sql)
    shop.remove(MAY_2)
    shop.run()
    shop.deliver(MAY_2, "1,1000,paid")
    bad = shop.run(select=("orders",))["run_id"]
    shop.run()

    def amounts():
        with shop.open() as workspace:
            is_published = workspace.registry.snapshot(workspace.pipeline.tables).tables["later"].published()
        return sorted(amount for (amount,) in shop.query("select amount from later")) if is_published else []

    assert amounts() == sorted(before)
    shop.rollback(bad)
    assert amounts() == after

    shop.deliver(MAY_2, "1,10,paid")
    shop.run()
    assert (shop.unsettled(), len(amounts()), max(amounts()) <= 40) == ({}, len(before), True)


def test_days_built_on_a_withdrawn_lookup_go_with_it(new_shop):
    shop = new_shop
    bad = shop.run(select=("rates",))["run_id"]
    shop.run()

    shop.rollback(bad)

    with shop.open() as workspace:
        tables = workspace.registry.snapshot(workspace.pipeline.tables).tables
    assert [name for name, table in tables.items() if table.published()] == ["orders"]
    shop.write("rates.csv", "rate\n2\n")
    shop.run()
    assert (shop.total(), shop.unsettled()) == (90, {})


@pytest.mark.parametrize("undone", [2, 3])
def test_a_table_that_never_took_in_a_withdrawn_day_keeps_its_rows(project, undone):
    project.configure(start="2025-05-01", sources={"sales": {"path": "{date}.csv", "columns": {"n": "int"}}})
    project.write("models/total.sql", "select sum(n) as n from sales")
    runs = []
    for day, n in enumerate((1, "unreadable", 3, 4), 1):
        project.write(f"2025-05-0{day}.csv", f"n\n{n}\n")
        project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
        runs.append(project.run()["run_id"])

    project.rollback(runs[undone])

    assert project.query("select n from total") == [(1,)]
