"""A stored or delivered file is trusted only when it is whole."""

from datetime import UTC, datetime

import duckdb
import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.maintenance.verify import verify
from tests.support.api import running_api
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_4


def raw_of(shop, text):
    [path] = [path for path in shop.folder.glob(".partita/store/raw/*/*") if text in path.read_text()]
    return path


def forge(shop, table, day):
    """A file that reads well, with every row twice."""
    [path] = shop.folder.glob(f".partita/store/builds/{table}/{day or 'whole'}-*")
    duckdb.sql(f"copy (from '{path}' union all from '{path}') to '{path.with_suffix('.new')}' (format parquet)")
    path.with_suffix(".new").replace(path)


def problems(shop):
    with shop.open() as workspace:
        return verify(workspace, shop.request(Command.CHECK), recompute=False)["problems"]


@pytest.mark.parametrize("damage", ["altered", "deleted"])
def test_a_damaged_raw_file_is_restored_from_its_source(shop, damage):
    raw = raw_of(shop, "refunded")
    raw.unlink() if damage == "deleted" else raw.write_text(raw.read_text().replace("10", "90"))

    outcome = shop.reprocess(full_refresh=True)

    assert (outcome["failed"], shop.total(), problems(shop)) == ([], 45, [])


def test_a_damaged_raw_file_whose_source_is_gone_fails_its_day(shop):
    raw = raw_of(shop, "refunded")
    raw.write_text(raw.read_text().replace("10", "90"))
    shop.remove(MAY_2)

    assert "has been altered" in failed(shop.reprocess(full_refresh=True))[f"orders/{MAY_2}"]
    assert shop.total() == 45


@pytest.mark.parametrize("damage", ["altered", "deleted"])
@pytest.mark.parametrize("amount", [10, 11], ids=["same rows", "other rows"])
def test_a_backfill_repairs_a_damaged_raw_file_of_an_api(project, damage, amount):
    with running_api() as api:
        api.script([{"amount": 10}])
        source = {"url": api.url + "/{date}", "columns": {"amount": "int"}}
        project.configure(start=MAY_1, end=MAY_1, sources={"feed": source})
        project.run()
        [raw] = project.folder.glob(".partita/store/raw/*/*")
        raw.unlink() if damage == "deleted" else raw.write_bytes(raw.read_bytes().replace(b"10", b"90"))
        api.script([{"amount": amount}])
        assert len(problems(project)) == 1

        outcome = project.backfill(MAY_1, MAY_1)

    assert (outcome["failed"], project.query("select amount from feed"), problems(project)) == ([], [(amount,)], [])


def test_damaged_builds_are_made_again_before_they_feed_another(shop):
    for table in ("daily", "lines", "orders"):
        forge(shop, table, MAY_2)
    forge(shop, "rates", None)
    shop.deliver(MAY_1, "1,11,paid")

    assert (shop.run()["failed"], shop.total(), problems(shop)) == ([], 46, [])
    assert shop.unsettled() == {}


def test_a_damaged_build_of_other_code_than_todays_fails_its_reader(shop):
    forge(shop, "daily", MAY_2)
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount) + 0")
    shop.deliver(MAY_1, "1,11,paid")

    assert "has been altered" in failed(shop.run())["total"]
    assert shop.total() == 45


def test_a_full_refresh_brings_back_deleted_builds(shop):
    for path in shop.folder.glob(".partita/store/builds/*/*"):
        path.unlink()

    assert (shop.reprocess(full_refresh=True)["failed"], shop.total(), problems(shop)) == ([], 45, [])


def test_a_file_that_is_being_copied_again_replaces_nothing(new_shop):
    whole = "id,status,amount\n1,paid,2000\n2,paid,5\n"
    new_shop.write(f"orders/{MAY_4}.csv", whole)
    new_shop.run()
    new_shop.write(f"orders/{MAY_4}.csv", whole[: whole.index("00\n")])

    assert "still being copied" in failed(new_shop.run())[f"orders/{MAY_4}"]
    assert new_shop.revenues()[-1] == 2005

    new_shop.write(f"orders/{MAY_4}.csv", whole)
    assert (new_shop.run()["failed"], new_shop.unsettled()) == ([], {})


@pytest.mark.parametrize("finished_on", [2, 3])
def test_a_snapshot_that_was_read_in_the_middle_of_a_line_is_replaced_by_the_finished_file(project, finished_on):
    source = {"path": "accounts.csv", "capture": "snapshot", "columns": {"id": "int", "balance": "int"}}
    history = {"kind": "scd2", "from": "accounts", "key": "id", "feed": "snapshot"}
    project.configure(start=MAY_1, sources={"accounts": source}, models={"history": history})
    project.now = datetime(2025, 5, 2, 6, tzinfo=UTC)
    project.write("accounts.csv", "id,balance\n1,20")
    project.run()
    project.write("accounts.csv", "id,balance\n1,2000\n2,5\n")
    project.now = project.now.replace(day=finished_on, hour=7)

    project.run()

    assert project.query("select id, balance, valid_from::text from history order by id") == [
        (1, 2000, MAY_1),
        (2, 5, MAY_1),
    ]


def test_a_query_reads_no_damaged_build(shop, monkeypatch):
    monkeypatch.setattr("partita.storage.filesystem._SETTLING_NANOSECONDS", 0)
    assert shop.query("select sum(amount) from orders") == [(45,)]
    forge(shop, "orders", MAY_2)

    with pytest.raises(PartitaError, match="has been altered"):
        shop.query('select sum(amount) from "ORDERS"')
    assert shop.query("select 1 as orders") == [(1,)]
    assert ("orders",) in shop.query("show tables")
    assert shop.total() == 45

    shop.reprocess(full_refresh=True)
    assert shop.query("select count(*) from orders where status = 'refunded'") == [(1,)]
