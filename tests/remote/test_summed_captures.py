"""A table of events under `capture: changes`, whose readers add its rows up."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.project import failed

COLUMNS = {"id": "int", "shop_id": "int", "amount": "int", "sold": "timestamp"}
CORRECTION = "update sales set amount = 1 where amount = 10"


class Sales:
    """Starts with three rows whose sum is 70, which one run has read."""

    def __init__(self, project, database, ids=(1, 2, 3), models=None, **keys):
        self.project, self.database, self.models = project, database, models or {}
        self.source = {"database": database.url, "query": "select * from sales", "columns": COLUMNS}
        self.declare(**{"capture": "changes", "cursor": "sold"} | keys)
        database.run("create table sales (id int, shop_id int, amount int, sold timestamp)")
        for id_, shop, amount, hour in zip(ids, (1, 2, 1), (10, 20, 40), (10, 10, 15), strict=True):
            database.run(f"insert into sales values ({id_}, {shop}, {amount}, '2025-05-01 {hour}:00:00')")
        project.now = datetime(2025, 5, 1, 6, tzinfo=UTC)
        assert self.total() == 70

    def declare(self, **keys):
        self.source |= keys
        sources = {"sales": self.source}
        self.project.configure(start="2025-05-01", timezone="Europe/Rome", sources=sources, models=self.models)

    def total(self, script="select 1"):
        self.database.run(script)
        self.project.now += timedelta(1)
        outcome = self.project.run()
        assert not outcome["failed"]
        self.warnings = " ".join(outcome["warnings"])
        return self.project.query("select sum(amount) from sales")[0][0]


@pytest.mark.parametrize(
    "keys",
    [
        {"ids": (1, 1, 2)},
        {"columns": {"shop_id": "int"} | COLUMNS},
        {"models": {"last": {"kind": "upsert", "from": "sales", "key": "shop_id", "order_by": "id"}}},
    ],
    ids=["a key of two columns", "another id comes first", "an upsert with a coarser key"],
)
def test_a_corrected_row_is_not_counted_twice(project, database, keys):
    sales = Sales(project, database, **keys)

    assert sales.total(CORRECTION) == 70
    assert "1 row changed with no new sold" in sales.warnings


def test_a_row_that_is_there_twice_lets_no_correction_in(project, sqlite):
    sales = Sales(project, sqlite)

    assert sales.total("insert into sales select * from sales where id = 2") == 90
    assert sales.total(CORRECTION) == 90


@pytest.mark.parametrize("cursor", ["sold", "id"])
def test_an_edit_that_moves_every_time_files_only_the_new_rows(project, postgres, cursor):
    sales = Sales(project, postgres, cursor=cursor)
    sales.declare(query="select id, shop_id, amount, sold + interval '2 hours' as sold from sales")

    assert sales.total("insert into sales values (4, 1, 5, '2025-05-02 10:00:00')") == 75
    assert sales.total() == 75
    assert "3 rows changed in nothing but a time" in sales.warnings


def test_a_row_that_recurs_each_day_is_filed_each_day(project, database):
    sales = Sales(project, database, query="select * from sales where sold >= :start")

    assert sales.total("insert into sales select id, shop_id, amount, '2025-05-02 10:00:00' from sales") == 140
    assert not sales.warnings


def test_a_new_cursor_column_files_no_row_again(project, sqlite):
    sales = Sales(project, sqlite)
    sales.declare(cursor="rev", columns=COLUMNS | {"rev": {"type": "int", "optional": True}})

    assert sales.total("alter table sales add column rev int default 1") == 70


def test_a_time_that_is_written_another_way_is_no_change(project, sqlite):
    sales = Sales(project, sqlite, ids=(1, 1, 2))

    assert sales.total("update sales set sold = replace(sold, ' ', 'T')") == 70
    assert not sales.warnings


def test_a_time_that_is_given_its_zone_is_no_change(project, postgres):
    sales = Sales(project, postgres, columns=COLUMNS | {"sold": "timestamptz"})

    assert sales.total("alter table sales alter sold type timestamptz using sold at time zone 'Europe/Rome'") == 70
    assert not sales.warnings


def test_rows_that_were_read_by_their_dates_are_not_captured_again(project, database):
    sales = Sales(project, database, capture=None, cursor=None, date_column="sold")
    sales.declare(capture="changes", cursor="sold", date_column=None)

    assert sales.total("insert into sales values (4, 1, 5, '2025-05-01 11:00:00')") == 75
    assert sales.total() == 75


def test_an_edit_that_moves_every_time_is_refused_until_a_key_tells_the_rows(project, postgres):
    sales = Sales(project, postgres, ids=(1, 1, 2))
    sales.declare(query="select id, shop_id, amount, sold + interval '2 hours' as sold from sales")

    assert "with another sold" in failed(project.run())["sales/2025-05-01"]
    sales.declare(key=["id", "shop_id"])
    assert sales.total() == 70


def test_a_function_does_not_give_again_what_it_gave_by_date(project):
    project.write("shop.py", "def read():\n    return [{'id': 1, 'sold': '2025-05-01'}]\n")
    source = {"python": "shop:read", "columns": {"id": "int", "sold": "date"}}
    project.configure(start="2025-05-01", sources={"sales": source | {"date_column": "sold"}})
    project.now = datetime(2025, 5, 2, 6, tzinfo=UTC)
    project.run()
    source |= {"capture": "changes", "cursor": "id"}
    project.configure(sources={"sales": source})
    project.now += timedelta(1)

    assert "would count twice" in failed(project.run())["sales/2025-05-02"]
    project.configure(sources={"sales": source | {"start": "2025-05-02"}})
    project.reprocess()
    assert not project.run()["failed"]
    assert project.query("select count(*) from sales") == [(1,)]


def test_a_new_cursor_column_is_refused_where_no_key_tells_the_rows(project, sqlite):
    sales = Sales(project, sqlite, ids=(1, 1, 2))
    sqlite.run("alter table sales add column rev int default 1")
    sales.declare(cursor="rev", columns=COLUMNS | {"rev": {"type": "int", "optional": True}})

    assert "with another rev" in failed(project.run())["sales/2025-05-01"]


def test_an_edit_that_lifts_every_cursor_above_the_filed_ones_files_only_the_new_rows(project, postgres):
    sales = Sales(project, postgres)
    sales.declare(query="select id, shop_id, amount, sold + interval '6 hours' as sold from sales")

    assert sales.total("insert into sales values (4, 1, 5, '2025-05-02 10:00:00')") == 75
    assert sales.total() == 75
