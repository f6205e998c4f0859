"""`status` plans nothing while nothing has changed, and never shows what has stopped being true."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from partita.inspect import status_cache
from partita.inspect.status import status_rows
from partita.workspace.state import read_state

ORDERS = {"path": "orders/{date}.csv", "columns": {"amount": "int"}}
SUITE = "expectations: [{type: expect_column_values_to_not_be_null, kwargs: {column: amount}}]"


@pytest.fixture
def shop(project):
    project.configure(start="2025-01-01", sources={"orders": ORDERS}, models={"sales": {"kind": "partitioned"}})
    project.write("models/sales.sql", "select sum(amount) as amount from orders")
    for day in (1, 3):
        project.write(f"orders/2025-01-0{day}.csv", f"amount\n{day}\n")
    project.now = datetime(2025, 1, 4, 12, tzinfo=UTC)
    project.run()
    return project


def status(project):
    with project.open() as workspace:
        return status_cache.read_status(workspace)


def planned(project):
    with project.open() as workspace:
        return status_rows(read_state(workspace))


def test_after_a_run_nothing_is_planned(shop, monkeypatch):
    monkeypatch.delattr(status_cache, "read_state")
    shop.now = shop.now.replace(hour=20)

    assert status(shop) == planned(shop)


def test_another_process_takes_the_saved_rows_too(shop):
    shop.configure(end="2025-01-03")
    shop.write("expectations/sales.yaml", SUITE)
    saved = []

    for seed in "12":
        command = [sys.executable, "-m", "partita", "status"]
        subprocess.run(command, cwd=shop.folder, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        saved.append((shop.folder / ".partita/cache/status").stat().st_ino)

    assert saved[0] == saved[1]


CHANGES = {
    "a corrected file": lambda shop: shop.write("orders/2025-01-01.csv", "amount\n7\n"),
    "a late file": lambda shop: shop.write("orders/2025-01-02.csv", "amount\n2\n"),
    "a vanished file": lambda shop: (shop.folder / "orders/2025-01-01.csv").unlink(),
    "an edited model": lambda shop: shop.edit("models/sales.sql", "sum", "max"),
    "a new model": lambda shop: shop.write("models/total.sql", "from sales"),
    "a new suite": lambda shop: shop.write("expectations/sales.yaml", SUITE),
    "a setting outside the version": lambda shop: shop.configure(sources={"orders": ORDERS | {"missing": "skip"}}),
    "an earlier start": lambda shop: shop.configure(start="2024-12-31"),
    "midnight": lambda shop: setattr(shop, "now", datetime(2025, 1, 5, tzinfo=UTC)),
    "a skip": lambda shop: shop.skip("orders", "2025-01-02"),
    "a close": lambda shop: shop.close("2025-01-01"),
    "a rollback": lambda shop: shop.rollback(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_shows(shop, change):
    before = status(shop)

    CHANGES[change](shop)

    assert status(shop) == planned(shop) != before


def test_a_damaged_cache_is_ignored(shop):
    file = shop.folder / ".partita/cache/status"
    file.write_bytes(file.read_bytes().replace(b"missing", b"current"))

    assert status(shop) == planned(shop)
