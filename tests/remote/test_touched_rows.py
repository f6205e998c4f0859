"""A row that is saved again gets a new cursor, which corrects nothing."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest


def run_after(project, sql):
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        database.executescript(sql)
    outcome = project.run()
    assert not outcome["failed"]
    return outcome


@pytest.fixture
def orders(project):
    columns = {"id": "int", "day": "date", "amount": "int", "revision": "int"}
    source = {"database": "sqlite:///shop.db", "table": "orders", "date_column": "day", "cursor": "revision"}
    project.configure(start="2025-01-01", sources={"orders": source | {"columns": columns}})
    project.now = datetime(2025, 1, 2, 6, tzinfo=UTC)
    run_after(project, "create table orders as select 1 as id, '2025-01-01' as day, 10 as amount, 1 as revision")
    return project


def test_a_rejected_row_stays_out_when_only_its_cursor_moves(orders):
    run_after(orders, "update orders set amount = 999, revision = 2")
    orders.rollback()

    assert "orders 2025-01-01: held" in str(run_after(orders, "update orders set revision = 3")["warnings"])
    assert orders.query("select amount from orders") == [(10,)]

    run_after(orders, "update orders set amount = 11, revision = 4")
    assert orders.query("select amount from orders") == [(11,)]


def test_a_fault_that_lay_in_the_cursor_is_corrected_there(orders):
    run_after(orders, "update orders set revision = 999")
    orders.rollback()

    run_after(orders, "update orders set revision = 2")

    assert orders.query("select revision from orders") == [(2,)]
