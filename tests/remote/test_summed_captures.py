"""A table of events under `capture: changes`, whose readers add its rows up."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.remote.captured_sales import COLUMNS, CORRECTION, REVENUE, UPDATE, Sales
from tests.support.project import failed


@pytest.mark.parametrize(
    "keys",
    [
        {"ids": (1, 1, 2)},
        {"columns": {"shop_id": "int"} | COLUMNS},
        {"models": {"last": {"kind": "upsert", "from": "sales", "key": "shop_id", "order_by": "id"}}},
    ],
    ids=["a key of two columns", "another id comes first", "an upsert with a coarser key"],
)
def test_a_corrected_row_fails_the_capture(project, database, keys):
    sales = Sales(project, database, **keys)

    assert "allow_duplicates" in sales.refusal(CORRECTION)
    assert "allow_duplicates" in sales.refusal()
    assert sales.total("update sales set amount = 10 where amount = 1") == 70


@pytest.mark.parametrize("ids", [(1, 2, 3), (1, 1, 1)], ids=["with a key", "with none"])
@pytest.mark.parametrize(
    "script",
    [
        "update sales set sold = '2025-05-02 10:00:00'",
        UPDATE,
        "update sales set id = id + 3 where amount > 10",
        "update sales set id = id + 3, sold = '2025-05-02 10:00:00'",
    ],
    ids=["all cursors rise", "a row and its cursor change", "ids are given anew", "all is loaded again"],
)
def test_a_changed_row_is_not_counted_twice(project, database, ids, script):
    assert "count" in Sales(project, database, ids).refusal(script)


def test_an_updated_row_is_not_counted_as_two(project, sqlite):
    assert "revenue would count both" in Sales(project, sqlite, reader="select count(*) n from sales").refusal(UPDATE)


@pytest.mark.parametrize("reader", ["", "select id, amount from sales"], ids=["no model", "a model that passes it on"])
@pytest.mark.parametrize("keys", [{}, {"key": "id"}, {"ids": (1, 1, 1)}], ids=str)
def test_a_log_that_no_model_adds_up_takes_each_update(project, database, reader, keys):
    sales = Sales(project, database, reader=reader, **keys)

    assert sales.total(UPDATE) == 71
    assert sales.total("update sales set amount = 2 where amount = 1") == 73


@pytest.mark.parametrize(
    "script",
    [CORRECTION, "update sales set sold = '2025-05-02 10:00:00'", "update sales set id = id + 3"],
    ids=["the cursor stays", "only the cursors change", "ids are given anew"],
)
def test_a_table_that_has_only_grown_is_not_doubled_for_those_who_query_it(project, database, script):
    assert "count" in Sales(project, database, reader="").refusal(script)


def test_a_row_that_comes_back_changed_is_not_counted_twice(project, database):
    sales = Sales(project, database)
    sales.total("delete from sales where id = 1")

    assert "going by id" in sales.refusal("insert into sales values (1, 1, 11, '2025-05-03 10:00:00')")


def test_a_row_that_is_there_twice_lets_no_correction_in(project, sqlite):
    sales = Sales(project, sqlite)

    assert sales.total("insert into sales select * from sales where id = 2") == 90
    assert "going by id" in sales.refusal(CORRECTION)


def test_a_purge_is_told_from_a_change_by_a_key(project, database):
    sales = Sales(project, database, ids=(1, 1, 2))
    purge = "delete from sales where amount = 10; insert into sales values (3, 1, 10, '2025-05-02 10:00:00')"

    assert "Give the source a `key`" in sales.refusal(purge)
    sales.declare(key=["id", "shop_id"])
    assert sales.total() == 80


@pytest.mark.parametrize("is_late", [False, True], ids=["before the change", "after it"])
def test_a_model_does_not_sum_the_states_beside_an_upsert(project, database, is_late):
    sales = Sales(project, database, reader="", models={"latest": {"kind": "upsert", "from": "sales", "key": "id"}})
    if is_late:
        sales.total(CORRECTION)
    project.write("models/staged.sql", "select id, amount from sales")
    project.write("models/total.sql", "select sum(amount) as amount from staged")
    sales.models |= {"staged": "partitioned", "total": "full"}
    sales.declare()

    assert "total would count both states" in sales.refusal(CORRECTION)
    project.edit("models/total.sql", "staged", "latest")
    sales.total()
    assert project.query("select amount from total") == [(61,)]


@pytest.mark.parametrize(
    "query",
    [
        "select * from sales where sold >= :start",
        "select * from sales where sold >= :start and sold < :end",
        "select * from sales where date(sold) = date(:start)",
        "select id, shop_id, sum(amount) amount, sold from sales where sold >= :start group by 1, 2, sold",
        "with new as (select * from sales where :start <= sold) select new.* from new left join (select 1) one on true",
    ],
)
def test_a_querys_bounds_hide_no_late_commit(project, database, query):
    sales = Sales(project, database, query=query)
    sales.total()

    assert sales.total("insert into sales values (4, 1, 5, '2025-05-01 23:59:00')") == 75
    assert sales.total("insert into sales values (5, 1, 100, '2025-04-30 10:00:00')") == 75
    assert "going by id" in sales.refusal(CORRECTION)


@pytest.mark.parametrize("is_first", [True, False], ids=["the day's first capture", "its second"])
def test_a_further_capture_of_its_day_does_not_bring_back_a_row_that_was_rolled_back(project, database, is_first):
    sales = Sales(project, database)
    if is_first:
        project.now += timedelta(1)
    database.run("insert into sales values (4, 1, 9000, '2025-05-02 10:00:00')")
    project.run()
    project.rollback()
    database.run("delete from sales where id = 4; insert into sales values (5, 1, 5, '2025-05-02 11:00:00')")

    project.run()

    assert project.query("select sum(amount) from sales") == [(70,)]
    assert sales.total() == 75


def test_a_withdrawn_capture_does_not_return_beside_the_one_that_took_its_rows(project, sqlite):
    sales = Sales(project, sqlite)
    sales.declare(start="2025-05-02")
    project.reprocess()
    assert sales.total() == 70
    sales.declare(start=None)
    project.reprocess()

    assert "2025-05-02 was made without it" in sales.refusal()
    project.skip("sales", "2025-05-01")
    assert sales.total() == 70


def test_a_branchs_capture_is_not_published_beside_mains_first(project, sqlite):
    sales = Sales(project, sqlite)
    project.configure(sources={"sales": sales.source, "more": sales.source})
    project.on("more").reprocess()
    project.on("more").run()
    sales.total()

    assert "was made without it" in failed(project.publish("more"))["more/2025-05-01"]
    assert project.query("select sum(amount) from more") == [(70,)]


def test_a_query_that_sums_each_day_follows_a_late_commit(project, database):
    day = "date(sold) as sold, min(id) id, min(shop_id) shop_id, sum(amount) amount"
    models = {"days": {"kind": "upsert", "from": "sales", "key": "sold"}}
    query = f"select {day} from sales s where s.sold >= :start group by 1"
    sales = Sales(project, database, models=models, reader="", query=query)

    sales.total("insert into sales values (4, 1, 5, '2025-05-01 23:59:00')")

    assert project.query("select amount from days") == [(75,)]


def test_a_query_that_sums_its_period_is_not_asked_for_earlier_ones(project, database):
    query = "select min(id) id, shop_id, sum(amount) amount, max(sold) sold from sales where sold >= :start group by 2"
    sales = Sales(project, database, query=query)

    assert sales.total("insert into sales values (4, 1, 5, '2025-05-02 10:00:00')") == 75


def test_a_row_that_recurs_each_day_is_filed_each_day(project, database):
    sales = Sales(project, database, query="select * from sales where sold >= :start")

    assert sales.total("insert into sales select id, shop_id, amount, '2025-05-02 10:00:00' from sales") == 140
    assert not sales.warnings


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


@pytest.mark.parametrize("ids", [(1, 2, 3), (1, 1, 2)])
def test_a_new_cursor_column_files_no_row_again(project, sqlite, ids):
    sales = Sales(project, sqlite, ids)
    sales.declare(cursor="rev", columns=COLUMNS | {"rev": {"type": "int", "optional": True}})

    assert "count" in sales.refusal("alter table sales add column rev int default 1")


@pytest.mark.parametrize("cursor", ["sold", "id"])
def test_an_edit_that_moves_every_time_files_no_row_again(project, postgres, cursor):
    sales = Sales(project, postgres, cursor=cursor)
    sales.declare(query="select id, shop_id, amount, sold + interval '6 hours' as sold from sales")

    assert "3 rows have changed" in sales.refusal()


def test_a_function_of_a_day_does_not_give_a_row_in_two_states(project):
    project.write("shop.py", "def read(day):\n    return [{'id': 1, 'shop_id': 1, 'amount': day.day, 'sold': day}]\n")
    source = {"python": "shop:read", "capture": "changes", "cursor": "sold", "columns": COLUMNS | {"sold": "date"}}
    project.write("models/revenue.sql", REVENUE)
    project.configure(start="2025-05-01", sources={"sales": source}, models={"revenue": "full"})
    project.now = datetime(2025, 5, 2, 6, tzinfo=UTC)
    project.run()
    project.now += timedelta(1)

    assert "going by id" in failed(project.run())["sales/2025-05-02"]


@pytest.mark.parametrize(
    "keys", [{}, {"models": {"latest": {"kind": "upsert", "from": "sales", "key": "id"}}}], ids=str
)
def test_a_sum_that_is_added_after_a_change_is_not_built(project, database, keys):
    sales = Sales(project, database, reader="", **keys)
    sales.total(UPDATE)
    database.run("insert into sales values (4, 1, 5, '2025-05-02 11:00:00')")
    project.run()
    project.write("models/revenue.sql", REVENUE)

    assert "revenue would count both states" in failed(project.run(select=["revenue"]))["revenue"]
    sales.declare(allow_duplicates=True)
    assert not project.run()["failed"]
    assert project.query("select n from revenue") == [(76,)]


@pytest.mark.parametrize("ids", [(1, 2, 3), (1, 1, 2)])
def test_a_sum_may_be_added_to_a_table_that_has_only_grown(project, database, ids):
    sales = Sales(project, database, ids, reader="")
    sales.total("insert into sales values (1, 1, 5, '2025-05-02 11:00:00')")
    project.write("models/revenue.sql", REVENUE)

    sales.total()

    assert project.query("select n from revenue") == [(75,)]


LATEST = {"latest": {"kind": "upsert", "from": "sales", "key": "id"}}


@pytest.mark.parametrize(
    "reader", ["select count(*) n from sales", "select count(*) n from (select distinct * from sales)"]
)
def test_a_model_does_not_count_the_states_beside_an_upsert(project, database, reader):
    Sales(project, database, models=dict(LATEST), reader=reader)
    database.run(UPDATE)
    project.now += timedelta(1)

    errors = failed(project.run())

    assert project.query("select n from revenue") == [(3,)]
    assert "count(DISTINCT (id, sold))" in errors["revenue"]
    assert project.query("select sum(amount) from latest") == [(61,)]


@pytest.mark.parametrize(
    ("reader", "n"),
    [
        ("select count(distinct id) n from sales", 3),
        ("select count(distinct (id, sold)) n from sales", 4),
        ("select count(*) n from (select distinct id from sales)", 3),
        ("select count(*) n from (select id from sales group by id)", 3),
        ("select count(*) n from ids", 3),
        ("select id, count(*) n from sales group by 1", 2),
        ("select count(*) over (partition by id) n from sales", 2),
    ],
)
def test_a_model_may_count_keys_or_the_changes_of_each(project, sqlite, reader, n):
    project.write("models/ids.sql", "select distinct id from sales")

    Sales(project, sqlite, models=LATEST | {"ids": "full"}, reader=reader).total(UPDATE)

    assert project.query("select max(n) from revenue") == [(n,)]


def test_python_that_prepares_an_upserts_feed_may_take_a_length(project, sqlite):
    project.write("models/staged.py", "def model(sales): return sales[['id', 'amount']].head(len(sales))")
    models = {"staged": "partitioned", "latest": LATEST["latest"] | {"from": "staged"}}

    Sales(project, sqlite, models=models, reader="").total(UPDATE)

    assert project.query("select sum(amount) from latest") == [(61,)]
