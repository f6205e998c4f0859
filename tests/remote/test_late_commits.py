"""Rows that commit into an earlier period, where a function or a query applies the bounds of a capture itself."""

from datetime import timedelta

import pytest

from tests.remote.captured_sales import COLUMNS, REVENUE, Sales

LATE = "insert into sales values (4, 1, 5, '2025-05-01 23:59:00')"
NEXT_DAY = "insert into sales values (5, 1, 100, '2025-05-02 10:00:00')"
RANGE = "sold >= :start and sold < :end"
BY_SHOP = "select shop_id, sum(amount) amount, max(sold) sold from sales where {} group by shop_id"
SHOP_COLUMNS = {name: type_ for name, type_ in COLUMNS.items() if name != "id"}
LATEST = {"kind": "upsert", "from": "sales", "key": "id"}


def function(project, parameters, where, first_line="pass"):
    project.write(
        "shop.py",
        f"""
        import sqlite3
        from contextlib import closing
        from pathlib import Path

        import pandas as pd

        def read({parameters}):
            {first_line}
            with closing(sqlite3.connect(Path(__file__).with_name("app.db"))) as db:
                return pd.read_sql(f"select * from sales where {where}", db)
        """,
    )
    return {"python": "shop:read", "query": None}


class Called(Sales):
    def declare(self, **keys):
        self.source.pop("database", None)
        super().declare(**keys)


@pytest.mark.parametrize("columns", [COLUMNS, {"amount": "int", "sold": "timestamp"}], ids=["an id", "none"])
@pytest.mark.parametrize(
    ("parameters", "where"),
    [
        ("day", "date(sold) = '{day}'"),
        ("start, end", "sold >= '{start:%F}' and sold < '{end:%F}'"),
        ("start", "sold >= '{start:%F}'"),
    ],
)
def test_a_function_hides_no_late_commit(project, sqlite, parameters, where, columns):
    sales = Called(project, sqlite, columns=columns, **function(project, parameters, where))

    assert sales.total(NEXT_DAY) == 170
    assert sales.total(LATE) == sales.total() == 175
    assert not sales.warnings


@pytest.mark.parametrize("where", [RANGE, "sold >= :start"])
def test_a_query_that_groups_hides_no_late_commit(project, database, where):
    query = f"select id, min(shop_id) shop_id, sum(amount) amount, max(sold) sold from sales where {where} group by id"
    sales = Sales(project, database, query=query)

    assert sales.total(NEXT_DAY) == 170
    assert sales.total(LATE) == sales.total() == 175
    assert not sales.warnings


@pytest.mark.parametrize("where", [RANGE, "sold >= :start"])
@pytest.mark.parametrize("days", [0, 1], ids=["on its day", "a day later"])
def test_a_group_that_a_late_commit_changes_is_not_summed_twice(project, database, where, days):
    sales = Sales(project, database, query=BY_SHOP.format(where), columns=SHOP_COLUMNS)
    project.now += timedelta(days - 1)

    assert "count" in sales.refusal(LATE)


def test_an_upsert_follows_a_group_that_a_late_commit_changes(project, database):
    query = BY_SHOP.format(RANGE).replace("select", "select date(min(sold)) as day,")
    models = {"latest": LATEST | {"key": ["day", "shop_id"]}}
    sales = Sales(project, database, models=models, reader="", query=query, columns=SHOP_COLUMNS | {"day": "date"})

    for script in (NEXT_DAY, LATE, "select 1"):
        sales.total(script)

    assert project.query("select amount from latest order by day, shop_id") == [(55,), (20,), (100,)]


def test_groups_are_summed_once_after_days_with_no_run(project, database):
    sales = Sales(project, database, query=BY_SHOP.format(RANGE), columns=SHOP_COLUMNS)
    project.now += timedelta(1)

    assert sales.total(f"{NEXT_DAY}; insert into sales values (6, 1, 7, '2025-05-03 10:00:00')") == 177
    assert sales.total() == 177


@pytest.mark.parametrize("cursor", ["max(sold)", "datetime(:start)"])
def test_groups_with_no_end_are_not_taken_for_late_rows(project, sqlite, cursor):
    query = BY_SHOP.format("sold >= :start").replace("max(sold)", cursor)
    sales = Sales(project, sqlite, query=query, columns=SHOP_COLUMNS)

    assert sales.total(NEXT_DAY) == sales.total() == 170
    assert "commits late into 2025-05-01 may be missed" in sales.warnings


def test_an_earlier_days_state_does_not_replace_a_later_one(project, sqlite):
    keys = function(project, "day", "date(sold) = '{day}'")
    sales = Called(project, sqlite, models={"latest": LATEST}, reader="", **keys)

    assert sales.total("insert into sales values (1, 1, 100, '2025-05-02 10:00:00')") == sales.total() == 170
    sales.total("update sales set amount = 11 where amount = 10")

    assert project.query("select amount from latest where id = 1") == [(100,)]


def test_a_function_that_ignores_its_day_may_give_only_new_rows(project, sqlite):
    keys = function(project, "day", "true")
    sales = Called(project, sqlite, (1, 1, 1), **keys)

    assert sales.total(f"delete from sales; {NEXT_DAY}") == 170


def test_a_function_need_not_answer_for_an_earlier_day(project, sqlite):
    sales = Called(project, sqlite, **function(project, "day", "date(sold) = '{day}'"))
    function(project, "day", "date(sold) = '{day}'", "assert day.day > 1, 'gone'")

    assert sales.total(NEXT_DAY) == 170
    assert "commits late into 2025-05-01 may be missed" in sales.warnings


@pytest.mark.parametrize(("late_days", "total"), [(0, 70), (6, 75)])
def test_late_days_says_how_far_back_a_function_is_asked(project, sqlite, late_days, total):
    sales = Called(project, sqlite, late_days=late_days, **function(project, "day", "date(sold) = '{day}'"))
    for _ in range(5):
        sales.total()

    assert sales.total(LATE) == total


def test_a_sum_is_not_added_to_the_states_that_a_function_gave(project, sqlite):
    keys = function(project, "day", "date(sold) = '{day}'")
    sales = Called(project, sqlite, models={"latest": LATEST}, reader="", **keys)
    sales.total("update sales set amount = 1, sold = '2025-05-02 10:00:00' where id = 1")
    project.write("models/revenue.sql", "select sum(amount) as n from sales")
    sales.models["revenue"] = "full"
    sales.declare()

    assert "revenue would count both" in str(project.run(select=["revenue"])["failed"])


STAMPED = COLUMNS | {"seen": "timestamp"}
NEWEST_DAY = "date(sold) = (select date(max(sold)) from sales)"


def stamping(project, where, stamp):
    keys = function(project, "day", where)
    project.edit("shop.py", '", db)', f'", db).assign(seen={stamp})')
    return keys | {"columns": STAMPED}


@pytest.mark.parametrize(("cursor", "reader"), [("sold", REVENUE), ("seen", "")])
@pytest.mark.parametrize(
    ("where", "stamp"),
    [(NEWEST_DAY, "day"), ("sold >= '{day}'", "day"), ("date(sold) = '{day}'", "pd.Timestamp.now()")],
    ids=["it cannot look back", "it has no end", "it shows the time"],
)
def test_rows_are_not_filed_again_under_another_stamp(project, sqlite, where, stamp, cursor, reader):
    sales = Called(project, sqlite, reader=reader, cursor=cursor, **stamping(project, where, stamp))

    assert sales.total(NEXT_DAY) == 170
    assert "late_days: 0" in sales.warnings
    assert sales.total("insert into sales values (6, 1, 7, '2025-05-03 10:00:00')") == 177


def test_a_query_that_cannot_look_back_is_filed_once_after_days_with_no_run(project, sqlite):
    query = f"select *, datetime(:start) as seen from sales where {NEWEST_DAY}"
    sales = Sales(project, sqlite, query=query, columns=STAMPED)
    project.now += timedelta(1)

    assert sales.total("insert into sales values (6, 1, 7, '2025-05-03 10:00:00')") == 77


def test_a_function_that_stamps_its_own_days_rows_hides_no_late_commit(project, sqlite):
    sales = Called(project, sqlite, **stamping(project, "date(sold) = '{day}'", "day"))

    assert sales.total(NEXT_DAY) == 170
    assert sales.total(LATE) == 175
    assert not sales.warnings


def test_a_state_that_is_read_again_does_not_pass_for_the_newest(project, sqlite):
    keys = stamping(project, "date(sold) = '{day}'", "pd.Timestamp.now()")
    sales = Called(project, sqlite, models={"latest": LATEST}, reader="", cursor="seen", **keys)

    sales.total("insert into sales values (1, 1, 100, '2025-05-02 10:00:00')")

    assert project.query("select amount from latest where id = 1") == [(100,)]


def test_todays_values_do_not_replace_those_of_earlier_days(project, sqlite):
    models = {"latest": LATEST | {"key": ["id", "seen"]}}
    sales = Called(project, sqlite, models=models, reader="", cursor="seen", **stamping(project, "true", "day"))

    sales.total("update sales set amount = 11 where id = 1")

    assert project.query("select amount from latest where id = 1 order by seen") == [(10,), (11,)]


def test_a_days_only_group_follows_a_late_commit(project, sqlite):
    query = f"select date(min(sold)) as day, sum(amount) amount, max(sold) sold from sales where {RANGE}"
    columns = {"day": "date", "amount": "int", "sold": "timestamp"}
    sales = Sales(project, sqlite, models={"latest": LATEST | {"key": "day"}}, reader="", query=query, columns=columns)

    sales.total(f"{NEXT_DAY}; {LATE}")

    assert project.query("select amount from latest order by day") == [(75,), (100,)]


def test_a_row_is_taken_from_the_last_day_that_gives_it_with_the_same_cursor(project, sqlite):
    keys = function(project, "day", "true")
    project.edit("shop.py", "select *", "select *, julianday('{day}') - julianday(date(sold)) as age")
    sales = Called(project, sqlite, models={"latest": LATEST}, reader="", columns=COLUMNS | {"age": "int"}, **keys)

    sales.total(NEXT_DAY)

    assert project.query("select age from latest order by id") == [(1,), (1,), (1,), (0,)]
