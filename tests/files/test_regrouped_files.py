"""An edit that makes kept files give rows for other days is reprocessed with all of those rows."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from partita.core.errors import UsageError
from tests.support.project import Project, failed

SUMS = "select sum(amount) from sales group by _partition order by _partition"


def rows(*pairs):
    return [{"day": f"2025-05-0{day}", "amount": amount} for day, amount in pairs]


@pytest.fixture
def shop(project):
    columns = {"day": "date", "amount": "int"}
    source = {"path": "*.json", "records": "orders", "date_column": "day", "columns": columns}
    project.configure(start="2025-05-01", end="2025-05-02", sources={"sales": source})
    project.write("a.json", json.dumps({"orders": rows((1, 1)), "paid": rows((1, 1), (2, 10))}))
    project.write("b.json", json.dumps({"orders": rows((2, 100)), "paid": rows((2, 100))}))
    project.now = datetime(2025, 5, 9, tzinfo=UTC)
    project.run()
    return project


def test_a_day_gets_the_rows_of_a_file_that_had_none_for_it(shop):
    shop.edit("pipeline.yaml", "records: orders", "records: paid")

    assert failed(shop.reprocess()) == {}

    assert shop.query(SUMS) == [(1,), (110,)]


def test_a_branch_shows_and_publishes_them(shop):
    shop.edit("pipeline.yaml", "records: orders", "records: paid")

    shop.on("paid").reprocess()
    assert shop.on("paid").query(SUMS) == [(1,), (110,)]
    assert shop.query(SUMS) == [(1,), (100,)]

    assert failed(shop.publish("paid")) == {}
    assert shop.query(SUMS) == [(1,), (110,)]


def test_a_checkout_without_the_files_is_refused(shop, tmp_path, monkeypatch):
    checkout = Project(tmp_path / "checkout").on("paid")
    shutil.copy(shop.folder / "pipeline.yaml", checkout.folder)
    checkout.edit("pipeline.yaml", "records: orders", "records: paid")
    monkeypatch.setenv("PARTITA_STATE", str(shop.folder / ".partita"))

    with pytest.raises(UsageError, match="this folder lacks those files"):
        checkout.reprocess()


def test_another_edit_leaves_a_new_file_to_the_next_run(shop):
    shop.edit("pipeline.yaml", "amount: int", "amount: bigint")
    shop.write("c.json", json.dumps({"orders": rows((2, 1000))}))

    assert failed(shop.reprocess()) == {}

    assert shop.query(SUMS) == [(1,), (100,)]


@pytest.mark.parametrize(
    ("orders", "paid"),
    [(rows((1, 0)), rows((3, 1000))), ([], rows((2, 1000)))],
    ids=["a day that had no rows", "a file that had none"],
)
def test_rows_are_not_left_out_where_nothing_was_kept(shop, orders, paid):
    shop.write("c.json", json.dumps({"orders": orders, "paid": paid}))
    shop.write("a.json", json.dumps({"orders": rows((1, 1)), "paid": rows((1, 1))}))
    shop.edit("pipeline.yaml", "end: '2025-05-02'", "end: '2025-05-03'")
    shop.edit("pipeline.yaml", "records: orders", "missing: skip\n    records: orders")
    assert failed(shop.run()) == {}
    shop.edit("pipeline.yaml", "records: orders", "records: paid")

    assert failed(shop.reprocess()) == {}

    assert shop.query("select sum(amount) from sales") == [(1101,)]


def test_rows_follow_their_dates_to_another_header(project):
    columns = {"day": {"type": "date", "aliases": ["ordered"]}, "amount": "int"}
    source = {"path": "*.csv", "date_column": "day", "columns": columns}
    project.configure(start="2025-05-01", end="2025-05-02", sources={"sales": source})
    project.write("a.csv", "ordered,paid,amount\n2025-05-01,2025-05-01,1\n2025-05-01,2025-05-02,10\n")
    project.write("b.csv", "ordered,paid,amount\n2025-05-02,2025-05-02,100\n")
    project.run()
    project.edit("pipeline.yaml", "ordered", "paid")

    assert failed(project.reprocess()) == {}

    assert project.query(SUMS) == [(1,), (110,)]


def test_a_kept_file_that_is_gone_does_not_lose_its_rows_for_other_days(shop):
    kept = (shop.folder / "a.json").read_text()
    (shop.folder / "a.json").unlink()
    shop.edit("pipeline.yaml", "records: orders", "records: paid")

    with pytest.raises(UsageError, match=r"a\.json is gone, and its kept copy now has rows for 2025-05-02"):
        shop.reprocess()

    shop.write("a.json", kept)
    shop.reprocess()
    assert shop.query(SUMS) == [(1,), (110,)]


def test_a_kept_file_that_is_gone_is_rebuilt_if_its_days_are_the_same(shop):
    (shop.folder / "b.json").unlink()
    shop.write("a.json", json.dumps({"orders": rows((1, 3)), "paid": rows((1, 2))}))
    shop.run()
    shop.edit("pipeline.yaml", "records: orders", "records: paid")

    assert failed(shop.reprocess()) == {}

    assert shop.query(SUMS) == [(2,), (100,)]
