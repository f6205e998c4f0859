"""An scd2 over a source that goes from one way of being read to another."""

import pytest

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
