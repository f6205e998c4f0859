"""Suites in a pipeline, through whole runs."""

import json

import pytest

from tests.support.gating import check
from tests.support.project import failed, published

MAY_1, MAY_2, MAY_3 = "2025-05-01", "2025-05-02", "2025-05-03"
NOT_NEGATIVE = {"column": "amount", "min_value": 0}


@pytest.fixture
def shop(project):
    orders = {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "decimal(12,2)"}}
    project.configure(start=MAY_1, sources={"orders": orders}, models={"sales": {"kind": "partitioned"}})
    project.write("models/sales.sql", "select id, amount from orders")
    return project


def deliver(shop, day, *amounts, header="id,amount"):
    shop.write(f"orders/{day}.csv", "\n".join([header, *(f"{n},{a}" for n, a in enumerate(amounts, 1))]) + "\n")


def gate(shop, table, *checks):
    shop.write(f"expectations/{table}.json", json.dumps({"expectations": checks}))


def reported(shop, outcome, table):
    """The table's check results, from the run's quality report."""
    report = json.loads((shop.folder / ".partita" / "quality" / f"{outcome['run_id']}.json").read_text())
    return [result for entry in report["partitions"] if entry["table"] == table for result in entry["checks"]]


def test_a_model_that_filters_every_row_away_is_blocked(shop):
    deliver(shop, MAY_1, 1, 2, 3)
    shop.write("models/sales.sql", "select id from orders where amount > 100")
    gate(
        shop,
        "sales",
        check("column_values_to_not_be_null", column="id"),
        check("table_row_count_to_be_between", min_value=1),
    )

    outcome = shop.run(MAY_1)

    assert published(outcome) == [f"orders/{MAY_1}"]
    assert "expected at least 1; saw 0 rows" in failed(outcome)[f"sales/{MAY_1}"]
    not_null, _ = reported(shop, outcome, "sales")
    assert (not_null["passed"], not_null["observed"]) == (True, "saw 0 rows")


def test_a_check_on_a_missing_column_publishes_nothing(shop):
    deliver(shop, MAY_1, 5)
    gate(shop, "orders", *(check("column_values_to_not_be_null", column=name) for name in ("id", "amuont", "amount")))

    outcome = shop.run(MAY_1)

    assert published(outcome) == []
    assert "no column amuont. Did you mean amount?" in failed(outcome)[f"orders/{MAY_1}"]
    assert [result["passed"] for result in reported(shop, outcome, "orders")] == [True, False, True]


def test_a_correction_that_fails_its_gate_keeps_the_published_day(shop):
    gate(shop, "orders", check("column_values_to_be_between", **NOT_NEGATIVE))
    deliver(shop, MAY_1, 5)
    shop.run(MAY_1)
    deliver(shop, MAY_1, -5)

    for outcome in (shop.run(MAY_1), shop.run(MAY_1)):
        assert published(outcome) == []
        assert "1 of 1 row failed, such as -5.00" in failed(outcome)[f"orders/{MAY_1}"]
    assert shop.query("select amount from orders union all select amount from sales") == [(5,), (5,)]


def test_a_warning_is_recorded_and_blocks_nothing(shop):
    gate(shop, "orders", check("column_values_to_be_between", "warning", **NOT_NEGATIVE))
    deliver(shop, MAY_1, -5)

    outcome = shop.run(MAY_1)

    assert shop.query("select amount from sales") == [(-5,)]
    assert any("expect_column_values_to_be_between" in warning for warning in outcome["warnings"])
    assert [(result["passed"], result["examples"]) for result in reported(shop, outcome, "orders")] == [
        (False, ["-5.00"])
    ]


def test_a_lasting_change_in_volume_stops_blocking(shop):
    gate(shop, "orders", check("row_count_to_be_near_recent", days=3))
    for day, rows in enumerate([5, 5, 5, 20, 20, 20, 20], 1):
        deliver(shop, f"2025-05-0{day}", *[1] * rows)

    first = shop.backfill(MAY_1, "2025-05-05")
    later = shop.backfill("2025-05-06", "2025-05-07")

    assert sorted(failed(first)) == ["orders/2025-05-04", "orders/2025-05-05"]
    assert failed(later) == {}


def test_a_new_undeclared_column_is_flagged_on_its_first_day_only(shop):
    gate(shop, "orders", check("schema_to_be_unchanged"))
    deliver(shop, MAY_1, 1)
    deliver(shop, MAY_2, "1,x", header="id,amount,note")
    deliver(shop, MAY_3, "x,1", header=" ID ,Note,Amount")

    errors = failed(shop.backfill(MAY_1, MAY_3))

    assert list(errors) == [f"orders/{MAY_2}"]
    assert f"added note since {MAY_1}" in errors[f"orders/{MAY_2}"]


def test_checks_that_read_other_tables_see_that_day_of_them(shop):
    deliver(shop, MAY_1, 1, 2)
    deliver(shop, MAY_2, 300)
    shop.write(
        "models/sales.sql",
        "select id + (amount > 100)::int as id, least(amount, 100) as amount, $date as day from orders",
    )
    shop.write(
        "expectations/sales.yaml",
        """
        expectations:
          - {type: expect_column_to_be_fresh, kwargs: {column: day}}
          - {type: expect_column_values_to_be_between, kwargs: {column: day, min_value: 2025-05-01}}
          - {type: expect_column_values_to_exist_in, kwargs: {column: id, table: orders, key: id}}
          - type: expect_query_to_return_no_rows
            kwargs:
              query: |
                select sum(amount) as sold, (select sum(amount) from orders) as ordered
                from sales where day = $date having sold <> ordered
        """,
    )

    errors = failed(shop.backfill(MAY_1, MAY_2))

    assert list(errors) == [f"sales/{MAY_2}"]
    assert "orders.id; 1 of 1 row failed, such as 2" in errors[f"sales/{MAY_2}"]
    assert "(sold=100.00, ordered=300.00)" in errors[f"sales/{MAY_2}"]


@pytest.fixture(params=["partitioned", "full"])
def reconciled(request, shop):
    """The name of a partition of `sales` that agrees with the bank's statement."""
    orders = {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "decimal(12,2)"}}
    bank = {"path": "bank/{date}.csv", "columns": {"total": "int"}}
    shop.configure(end=MAY_1, sources={"orders": orders, "bank": bank}, models={"sales": request.param})
    deliver(shop, MAY_1, 10, 20)
    shop.write(f"bank/{MAY_1}.csv", "total\n30\n")
    query = "select sum(amount) as sold from sales having sold <> (select sum(total) from bank)"
    gate(shop, "sales", check("query_to_return_no_rows", query=query))
    assert not failed(shop.run())
    shop.write(f"bank/{MAY_1}.csv", "total\n99\n")
    return f"sales/{MAY_1}" if request.param == "partitioned" else "sales"


def test_a_reconciliation_is_run_again_when_the_other_table_is_corrected(shop, reconciled):
    assert list(failed(shop.run())) == [reconciled]
    assert shop.states()[reconciled] == "failed"
    assert shop.query("select sum(amount) from sales") == [(30,)]

    shop.write(f"bank/{MAY_1}.csv", "total\n12\n18\n")

    assert not failed(shop.run())
    assert set(shop.states().values()) == {"current"}


def test_a_reconciliation_that_a_run_leaves_out_is_unchecked(shop, reconciled):
    shop.run(select=("bank",))

    assert shop.states()[reconciled] == "unchecked"


def test_a_reconciliation_that_no_longer_holds_can_be_accepted(shop, reconciled):
    shop.run()
    shop.accept(*reconciled.split("/"))

    assert not failed(shop.run())
    assert shop.states()[reconciled] == "current"


def test_an_accepted_difference_does_not_cover_the_next(shop, reconciled):
    shop.run()
    shop.accept(*reconciled.split("/"))
    shop.run()

    shop.write(f"bank/{MAY_1}.csv", "total\n9999\n")

    assert list(failed(shop.run())) == [reconciled]


def test_a_failed_day_says_that_its_file_has_vanished(shop):
    deliver(shop, MAY_1, -10)
    shop.run()
    (shop.folder / f"orders/{MAY_1}.csv").unlink()
    gate(shop, "orders", check("column_values_to_be_between", column="amount", min_value=0))

    shop.run()

    detail = shop.status()[f"orders/{MAY_1}"]["detail"]
    assert "expected at least 0" in detail
    assert detail.endswith("its delivery, or part of it, has vanished.")
