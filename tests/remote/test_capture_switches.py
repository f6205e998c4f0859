"""A source that goes from one way of being read to another."""

from datetime import UTC, datetime
from functools import partial

import pytest

from partita.core.errors import PartitaError
from tests.remote.captured_sales import UPDATE, Sales


@pytest.mark.parametrize("feed", ["sales", "staged"])
def test_earlier_changes_close_no_key_once_snapshots_are_captured(project, database, feed):
    project.write("models/staged.sql", "select * from sales")
    history = {"kind": "scd2", "from": feed, "key": "id", "feed": "changes"}
    sales = Sales(project, database, reader="", models={"staged": "partitioned", "history": history})
    sales.total(UPDATE)
    history["feed"] = "snapshot"
    sales.declare(capture="snapshot", cursor=None)

    sales.total("delete from sales where id = 3")

    ends = "select id, valid_to::text from history where id > 1 order by all"
    assert project.query(ends) == [(2, "9999-12-31"), (3, "2025-05-03")]
    project.reprocess(full_refresh=True)
    assert project.query(ends) == [(2, "9999-12-31"), (3, "2025-05-03")]


@pytest.mark.parametrize("feed", ["sales", "staged"])
def test_keys_that_snapshots_have_closed_stay_so_once_changes_are_captured(project, sqlite, feed):
    project.write("models/staged.sql", "select * from sales")
    models = {"staged": "partitioned", "history": {"kind": "scd2", "from": feed, "key": "id", "feed": "snapshot"}}
    sales = Sales(project, sqlite, reader="", models=models, capture="snapshot", cursor=None)
    sales.total("delete from sales where id = 3")
    sales.declare(capture="changes", cursor="sold")

    for script in ("select 1", UPDATE, "select 1"):
        sales.total(script)

    current = "select id, amount from history where is_current order by id"
    assert project.query(current) == [(1, 1), (2, 20)]
    assert not project.reprocess(full_refresh=True)["failed"]
    assert project.query(current) == [(1, 1), (2, 20)]


@pytest.mark.parametrize("feed", ["sales", "staged"])
@pytest.mark.parametrize("fields", ["*", "id, amount"])
def test_days_that_were_read_by_date_close_no_key_once_snapshots_are_captured(project, sqlite, feed, fields):
    project.write("models/staged.sql", f"select {fields} from sales")
    history = {"kind": "scd2", "from": feed, "key": "id", "feed": "changes"}
    models = {"staged": "partitioned", "history": history}
    sales = Sales(project, sqlite, reader="", models=models, capture=None, cursor=None, date_column="sold")
    sales.total("insert into sales values (4, 1, 5, '2025-05-02 10:00:00')")
    history["feed"] = "snapshot"
    sales.declare(capture="snapshot", date_column=None)
    project.reprocess(select=["history"])

    for script in ("delete from sales where id = 3", "select 1"):
        sales.total(script)

    spans = "select id, day(valid_from), day(valid_to) from history order by all"
    assert project.query(spans) == [(1, 1, 31), (2, 1, 31), (3, 1, 3), (4, 2, 31)]
    assert not project.reprocess(select=["history"], full_refresh=True)["failed"]
    assert project.query(spans) == [(1, 1, 31), (2, 1, 31), (3, 1, 3), (4, 2, 31)]


@pytest.mark.parametrize("fields", ["*", "id, amount"])
def test_dated_lists_of_all_keys_still_close_them_once_snapshots_are_captured(project, sqlite, fields):
    project.write("models/staged.sql", f"select {fields} from sales")
    history = {"kind": "scd2", "from": "staged", "key": "id", "feed": "snapshot", "track": ["amount"]}
    models = {"staged": "partitioned", "history": history}
    sales = Sales(project, sqlite, reader="", models=models, capture=None, cursor=None, date_column="sold")
    sales.total("insert into sales select id, shop_id, amount, '2025-05-02 10:00:00' from sales where id < 3")
    sales.declare(capture="snapshot", date_column=None)

    sales.total("delete from sales where sold < '2025-05-02'; update sales set sold = '2025-05-03 10:00:00'")
    assert not project.reprocess(select=["history"], full_refresh=True)["failed"]

    spans = "select id, day(valid_from), day(valid_to) from history order by all"
    assert project.query(spans) == [(1, 1, 31), (2, 1, 31), (3, 1, 2)]


def test_days_of_a_bounded_query_are_restated_once_snapshots_are_captured(project, sqlite):
    query = "select * from sales where sold >= :start and sold < :end"
    sales = Sales(project, sqlite, capture=None, cursor=None, query=query)
    sales.declare(capture="snapshot", query="select * from sales")

    assert not project.reprocess()["failed"]
    assert set(project.states().values()) <= {"current", "skipped"}
    assert project.query("select n from revenue") == [(70,)]


COLUMNS = {"id": "int", "n": "int"}


def declare(project, day, source, models=None):
    project.configure(start="2025-05-01", sources={"sales": {"columns": COLUMNS} | source}, models=models or {})
    project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("feed", "second", "closed_on"), [("changes", "4,4", 3), ("snapshot", "1,1\n2,2\n4,4", 2)], ids=["changes", "lists"]
)
def test_daily_files_keep_their_meaning_once_snapshots_are_captured(project, feed, second, closed_on):
    history = {"kind": "scd2", "from": "sales", "key": "id", "feed": feed}
    declare(project, 2, {"path": "{date}.csv"}, {"history": history})
    project.write("2025-05-01.csv", "id,n\n1,1\n2,2\n3,3\n")
    project.write("2025-05-02.csv", f"id,n\n{second}\n")
    project.run()
    declare(project, 3, {"path": "all.csv", "capture": "snapshot"}, {"history": history | {"feed": "snapshot"}})
    project.write("all.csv", "id,n\n1,1\n2,2\n4,4\n")

    for command in (project.run, partial(project.reprocess, full_refresh=True)):
        assert not command()["failed"]
        spans = project.query("select id, day(valid_from), day(valid_to) from history order by all")
        assert spans == [(1, 1, 31), (2, 1, 31), (3, 1, closed_on), (4, 2, 31)]


@pytest.mark.parametrize(("first_row", "is_repeated"), [("1,1", True), ("0,1", False)])
def test_a_first_capture_does_not_count_the_rows_of_daily_files_again(project, sqlite, first_row, is_repeated):
    total = "select sum(n) from sales"
    declare(project, 1, {"path": "{date}.csv"})
    project.write("2025-05-01.csv", f"id,n\n{first_row}\n")
    project.run()
    sqlite.run("create table sales (id int, n int); insert into sales values (1, 1), (2, 20)")
    source = {"database": sqlite.url, "table": "sales", "capture": "changes", "cursor": "id"}

    for keys in ({}, {"start": "2025-05-02"}):
        declare(project, 2, source | keys)
        assert ("would count twice" in str(project.run()["failed"])) == is_repeated
        assert project.query(total) == [(1 if is_repeated else 22,)]

    project.reprocess()
    assert not project.run()["failed"]
    assert project.query(total) == [(21,)]


def test_a_file_that_is_named_like_a_query_is_not_taken_for_a_databases_answer(project, sqlite):
    days = {"columns": {"id": "int", "day": "date"}}
    declare(project, 1, days | {"path": "query result.csv", "date_column": "day"})
    project.write("query result.csv", "id,day\n1,2025-05-01\n")
    project.run()
    sqlite.run("create table sales (id int, day date); insert into sales values (1, '2025-05-01')")
    declare(project, 2, days | {"database": sqlite.url, "table": "sales", "capture": "changes", "cursor": "id"})

    assert "would count twice" in str(project.run()["failed"])


def test_skipping_a_refused_first_capture_lets_no_later_one_repeat_the_files(project):
    declare(project, 1, {"path": "{date}.csv"})
    project.write("2025-05-01.csv", "id,n\n1,1\n")
    project.write("models/total.sql", "select sum(n) as n from sales")
    project.run()
    source = {"python": "till:fetch", "capture": "changes", "cursor": "id"}

    def capture(day, **settings):
        project.write("till.py", f"def fetch():\n    return [dict(id=n, n=n) for n in range(1, {day + 1})]\n")
        declare(project, day, source | settings)
        return str(project.run()["failed"])

    capture(2)
    capture(3)
    project.skip("sales", "2025-05-02")

    assert "`start` to 2025-05-03" in capture(4)
    declare(project, 4, source | {"start": "2025-05-03"})
    project.reprocess()
    assert (capture(5, start="2025-05-03"), project.query("select n from total")) == ("[]", [(15,)])


@pytest.mark.parametrize("is_on_a_branch", [False, True])
def test_a_rollback_does_not_bring_back_the_files_that_a_first_capture_has_taken_again(project, sqlite, is_on_a_branch):
    declare(project, 1, {"path": "{date}.csv"})
    project.write("2025-05-01.csv", "id,n\n1,1\n")
    project.run()
    sqlite.run("create table sales (id int, n int); insert into sales values (1, 1), (2, 20)")
    source = {"database": sqlite.url, "table": "sales", "capture": "changes", "cursor": "id", "start": "2025-05-02"}
    declare(project, 2, source)
    dropped = project.on("switch" if is_on_a_branch else None).reprocess()
    dropped = project.publish("switch") if is_on_a_branch else dropped
    project.run()

    with pytest.raises(PartitaError, match=r"capture of 2025-05-02.*count twice"):
        project.rollback(dropped["run_id"])

    assert project.query("select sum(n) from sales") == [(21,)]
    project.rollback()
    project.rollback(dropped["run_id"])
    assert project.query("select sum(n) from sales") == [(1,)]
