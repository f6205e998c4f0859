"""What a run does after an edit to where a source's rows come from."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.project import failed

VENDOR = 'API_TOKEN = "first"\ndef fetch(day):\n    "Reads."\n    return [{"id": 1}]\n'


def on_may(project, day):
    project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
    outcome = project.run()
    assert failed(outcome) == {}
    return outcome["warnings"]


def configure(project, **source):
    project.configure(start="2025-05-01", sources={"feed": {"late_days": 1, "columns": {"id": "int"}} | source})


def forget_all_but_the_query(project):
    """As release 0.1.0 recorded deliveries."""
    [path] = (project.folder / ".partita").glob("registry.*[be]")
    with closing(sqlite3.connect(path)) as registry, registry:
        registry.execute("update delivery set query = ''")


@pytest.fixture
def two_days(project, api):
    api.script({"data": [{"id": 1}], "refunds": [{"id": 2}]})
    url = api.url.replace("//", "//app:first@") + "/v1/{date}?state=paid&api_key=first"
    configure(project, url=url, records="data", headers={"Authorization": "Bearer first", "Api-Version": "one"})
    on_may(project, 2)
    return project


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [("/v1/", "/v2/", "url"), ("paid", "all", "url"), (": data", ": refunds", "records"), (": one", ": b", "headers")],
)
def test_days_read_before_an_edit_are_named_until_a_backfill(two_days, old, new, key):
    two_days.edit("pipeline.yaml", old, new)

    warning, *_ = on_may(two_days, 2)
    assert warning.startswith(f"feed 2025-05-01: read with another `{key}`")

    two_days.backfill("2025-05-01", "2025-05-01")
    assert on_may(two_days, 2) == []


def test_a_rotated_token_is_no_edit(two_days):
    two_days.edit("pipeline.yaml", "first", "pomegranate")

    assert on_may(two_days, 2) == []


def test_days_with_no_record_of_how_they_were_read_are_not_named(two_days):
    forget_all_but_the_query(two_days)

    assert on_may(two_days, 2) == []


def test_an_edited_function_names_the_days_but_its_token_and_docstring_do_not(project):
    project.write("vendor.py", VENDOR)
    configure(project, python="vendor:fetch")
    on_may(project, 2)

    project.write("vendor.py", VENDOR.replace("first", "pomegranate").replace("Reads.", "Fetches."))
    assert on_may(project, 2) == []
    project.edit("vendor.py", ": 1", ": 2")
    assert on_may(project, 2)[0].startswith("feed 2025-05-01: read with another `python`")


def test_another_table_names_the_days(project, sqlite):
    sqlite.run(
        "create table a (day); insert into a values ('2025-05-01'), ('2025-05-02'); create view b as select * from a"
    )
    configure(project, database=sqlite.url, table="a", date_column="day", columns={"day": "date"})
    on_may(project, 2)

    project.edit("pipeline.yaml", "table: a", "table: b")

    assert on_may(project, 2)[0].startswith("feed 2025-05-01: read with another `table`")


@pytest.mark.parametrize(
    ("change", "keys", "added"),
    [
        ("select 1", {"query": "select * from live"}, [1]),
        ("insert into live values (49000, 0)", {"overlap": 40_000}, [49_000]),
        ("alter table live add column note default 'x'", {}, []),
        ("select 1", {"cursor": "rev"}, []),
    ],
    ids=["query", "overlap", "column", "cursor"],
)
def test_a_capture_files_each_row_once_across_an_edit(project, sqlite, change, keys, added):
    sqlite.run("create table live (id int, rev int); insert into live values (1, 1), (20000, 2), (50000, 3)")
    source = {"database": sqlite.url, "capture": "changes", "cursor": "id", "overlap": 10}
    source |= {"query": "select * from live where id > 1", "columns": {"id": "int", "rev": "int"}}
    configure(project, **source)
    on_may(project, 1)
    sqlite.run(change)
    configure(project, **source | keys)

    for day in (2, 3):
        sqlite.run(f"insert into live (id, rev) values (5000{day}, 1{day})")
        assert on_may(project, day) == []

    assert project.query("select list(id order by id) from feed") == [(sorted([20000, 50000, 50002, 50003, *added]),)]


def test_pages_that_were_sorted_by_other_records_are_not_rebuilt(project, api):
    def row(day, amount):
        return {"day": f"2025-05-0{day}", "amount": amount}

    pages = {
        "1": {"orders": [row(1, 1)], "paid": [row(1, 1), row(2, 10)]},
        "2": {"orders": [row(2, 100)], "paid": [row(2, 100)]},
    }
    api.answer = lambda asked: pages.get(asked.query.get("page", "1"), {"orders": [], "paid": []})
    columns = {"day": "date", "amount": "int"}
    configure(project, url=api.url, records="orders", paging={"page": "page"}, date_column="day", columns=columns)
    on_may(project, 2)
    project.edit("pipeline.yaml", "records: orders", "records: paid")

    assert "partita backfill" in failed(project.reprocess())["feed/2025-05-02"]

    assert failed(project.backfill("2025-05-01", "2025-05-02")) == {}
    assert project.query("select sum(amount) from feed group by day order by day") == [(1,), (110,)]
