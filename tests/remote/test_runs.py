"""Whole runs over databases, APIs and functions."""

import json
import logging
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest
import yaml

from tests.support.api import Answer
from tests.support.project import failed, published


def on_may(project, day):
    """Run on the morning after this day."""
    project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
    return project.run()


def configure(project, models=None, **source):
    project.configure(start="2025-05-01", sources={"feed": source}, models=models or {})


def test_the_refund_story_gives_the_same_figures_from_a_sqlite_table(project, sqlite):
    project.copy_example("shop")
    rows = duckdb.sql(f"from read_csv('{project.folder}/data/orders/*.csv', all_varchar = true)")
    sqlite.run("create table orders (order_id integer, order_date text, quantity int, unit_price numeric, status text)")
    sqlite.run(f"insert into orders ({', '.join(rows.columns)}) values {', '.join(map(repr, rows.fetchall()))}")
    columns = yaml.safe_load((project.folder / "pipeline.yaml").read_text())["sources"]["orders"]["columns"]
    source = {"database": sqlite.url, "table": "orders", "date_column": "order_date", "columns": columns}
    project.configure(sources={"orders": source})

    def figures():
        return project.query("from daily_sales where order_date = '2026-01-10'")[0]

    project.run()
    assert Decimal(1_030_000) in figures()

    project.edit("models/daily_sales.sql", "from orders", "from orders where status <> 'refunded'")
    (project.folder / "app.db").unlink()
    assert published(project.reprocess()) == ["daily_sales/2026-01-10"]
    assert Decimal(910_000) in figures()

    project.rollback()
    assert Decimal(1_030_000) in figures()


HISTORY = "select id, tier, day(valid_from), if(is_current, null, day(valid_to)) from history order by all"


def test_the_history_of_a_live_table_holds_every_captured_state_and_survives_a_full_refresh(project, postgres):
    history = {"kind": "scd2", "from": "feed", "key": ["id"], "feed": "snapshot"}
    columns = {"id": "int", "tier": "text"}
    configure(project, {"history": history}, database=postgres.url, table="live", capture="snapshot", columns=columns)
    for day, change in [
        (1, "create table live (id int, tier text); insert into live values (1, 'red'), (2, 'red')"),
        (2, "update live set tier = 'blue' where id = 1"),
        (3, "delete from live where id = 2"),
        (6, "update live set tier = 'red'; insert into live values (2, 'gold')"),
    ]:
        postgres.run(change)
        assert failed(on_may(project, day)) == {}
    expected = [(1, "blue", 2, 6), (1, "red", 1, 2), (1, "red", 6, None), (2, "gold", 6, None), (2, "red", 1, 3)]
    assert project.query(HISTORY) == expected

    postgres.run("drop table live")

    assert failed(project.reprocess(full_refresh=True)) == {}
    assert project.query(HISTORY) == expected


def test_captured_changes_give_each_state_once_with_late_commits_and_second_runs(project, database):
    history = {"kind": "scd2", "from": "feed", "key": ["id"], "feed": "changes"}
    columns = {"id": "int", "tier": "text", "rev": "bigint"}
    source = {"database": database.url, "table": "live", "capture": "changes", "cursor": "rev", "columns": columns}
    configure(project, {"history": history}, **source)
    for day, change in [
        (1, "create table live (id int, tier text, rev bigint); insert into live values (1, 'red', 10)"),
        (2, "select 1"),
        (3, "insert into live values (2, 'red', 9)"),
        (3, "update live set tier = 'blue', rev = 11 where id = 1"),
        (3, "update live set tier = 'gold', rev = 12 where id = 1"),
        (4, "select 1"),
    ]:
        database.run(change)
        assert failed(on_may(project, day)) == {}

    assert project.query("select day(_partition), rev from feed order by all") == [(1, 10), (3, 9), (3, 11), (3, 12)]
    assert project.query(HISTORY) == [(1, "gold", 3, None), (1, "red", 1, 3), (2, "red", 3, None)]


def test_a_run_asks_again_for_its_late_days_and_a_backfill_for_any(project, database):
    database.run("create table t (day date, n int)")
    database.run("insert into t values " + ", ".join(f"('2025-05-0{day}', 1)" for day in range(1, 6)))
    columns = {"day": "date", "n": "int"}
    configure(project, database=database.url, table="t", date_column="day", late_days=2, columns=columns)
    on_may(project, 5)
    assert published(on_may(project, 5)) == []

    database.run("update t set n = 2")

    assert published(on_may(project, 5)) == ["feed/2025-05-04", "feed/2025-05-05"]
    assert published(project.backfill("2025-05-01", "2025-05-01")) == ["feed/2025-05-01"]


def test_a_day_whose_rows_vanish_from_the_database_keeps_them_with_a_warning(project, sqlite):
    sqlite.run("create table t (day date); insert into t values ('2025-05-01'), ('2025-05-02')")
    configure(project, database=sqlite.url, table="t", date_column="day", columns={"day": "date"})
    on_may(project, 2)

    sqlite.run("delete from t where day = '2025-05-01'")

    assert "2025-05-01" in str(on_may(project, 2)["warnings"])
    assert project.query("select day from feed order by 1") == [(date(2025, 5, 1),), (date(2025, 5, 2),)]


def test_a_big_integer_and_a_null_reach_the_target(project, database):
    database.run("create table t (n bigint); insert into t values (9007199254740993), (null)")
    configure(project, database=database.url, table="t", columns={"n": "bigint"})

    on_may(project, 1)

    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("select n from feed order by n").fetchall() == [(9007199254740993,), (None,)]


def pages(*id_lists):
    return [{"data": [{"id": id_} for id_ in ids], "total": 5} for ids in id_lists]


@pytest.mark.parametrize("rest", [[{"error": "oops"}], pages([8, 9], [])], ids=["error body", "short of total"])
def test_a_broken_walk_fails_the_day_and_the_published_one_stays(project, api, waits, rest):
    source = {"url": api.url + "/{date}", "records": "data", "total": "total", "paging": {"page": "page"}}
    configure(project, columns={"id": "int"}, **source)
    first, *others = pages([1, 2], [3, 4], [5], [])
    api.script(first, Answer(status=429, headers={"Retry-After": 1}), *others)
    assert published(on_may(project, 1)) == ["feed/2025-05-01"]

    api.script(*pages([6, 7]), *rest)

    assert list(failed(on_may(project, 1))) == ["feed/2025-05-01"]
    assert project.query("select list(id order by id) from feed") == [([1, 2, 3, 4, 5],)]


def test_no_secret_reaches_the_state_the_targets_the_log_or_the_outcome(project, api, postgres, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    monkeypatch.setenv("DATABASE", postgres.url.replace("@", ":hunter2hunter2@"))
    postgres.run("create table t as select 1 as id")
    api.answer = lambda asked: Answer(
        {"data": [{"id": 1}], "self": asked.target, "as": asked.headers["Authorization"]},
        200 if "05-01" in asked.target else 400,
    )
    project.write("vendor.py", "import os\ndef fetch(day):\n    raise ValueError(os.environ['TOKEN'])\n")
    sources = {
        "api": {
            "url": api.url + "/{date}?key=${TOKEN}",
            "headers": {"Authorization": "Bearer ${TOKEN}"},
            "records": "data",
        },
        "good": {"database": "${DATABASE}", "table": "t"},
        "bad": {"database": "${DATABASE}_gone", "table": "t"},
        "vendor": {"python": "vendor:fetch"},
    }
    project.configure(
        start="2025-05-01",
        sources={name: source | {"columns": {"id": "int"}} for name, source in sources.items()},
        targets=[{"type": "duckdb", "path": "warehouse.duckdb"}, {"type": "parquet", "path": "lake"}],
    )

    outcome = on_may(project, 2)

    assert published(outcome) == ["api/2025-05-01", "good"]
    assert sorted(failed(outcome)) == ["api/2025-05-02", "bad", "vendor/2025-05-01", "vendor/2025-05-02"]
    assert "hunter2" not in json.dumps(outcome) + caplog.text
    assert [path for path in project.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


@pytest.fixture
def three_days(project, sqlite):
    sqlite.run("create table sales (ordered text, paid text, amount int)")
    sqlite.run("insert into sales values ('2025-05-01T23:00:00Z', '2025-05-02T09:00:00Z', 100)")
    for day in (1, 2, 3):
        sqlite.run(f"insert into sales values ('2025-05-0{day}T10:00:00Z', '2025-05-0{day}T11:00:00Z', 10)")
    columns = {"ordered": "timestamptz", "paid": "timestamptz", "amount": "int"}
    query = "select ordered, paid, amount from sales"
    configure(project, database=sqlite.url, query=query, date_column="ordered", late_days=1, columns=columns)
    project.configure(timezone="UTC")
    on_may(project, 3)
    return project


def daily_amounts(project):
    return [
        amount for (amount,) in project.query("select sum(amount) from feed group by _partition order by _partition")
    ]


@pytest.mark.parametrize("edit", [("UTC", "Europe/Rome"), ("date_column: ordered", "date_column: paid")], ids=str)
def test_raw_that_was_cut_into_other_days_is_not_reprocessed(three_days, edit):
    three_days.edit("pipeline.yaml", *edit)

    assert "partita backfill" in failed(three_days.reprocess())["feed/2025-05-01"]
    assert daily_amounts(three_days) == [110, 10, 10]

    assert failed(three_days.backfill("2025-05-01", "2025-05-03")) == {}
    assert (daily_amounts(three_days), set(three_days.states().values())) == ([10, 110, 10], {"current"})


def test_a_run_says_which_days_were_read_with_an_older_query(three_days):
    three_days.edit("pipeline.yaml", "amount from", "amount * 2 as amount from")

    [warning] = three_days.run()["warnings"]
    assert warning.startswith("feed 2025-05-01..05-02: read with another `query`")

    three_days.backfill("2025-05-01", "2025-05-02")
    assert (three_days.run()["warnings"], daily_amounts(three_days)) == ([], [220, 20, 20])


def test_a_day_captured_as_a_snapshot_and_then_as_changes_has_each_row_once(project, sqlite):
    sqlite.run("create table live (id int); insert into live values (1), (2)")
    source = {"database": sqlite.url, "table": "live", "columns": {"id": "int"}}
    configure(project, capture="snapshot", **source)
    on_may(project, 1)
    configure(project, capture="changes", cursor="id", **source)

    on_may(project, 1)

    assert project.query("select id from feed order by id") == [(1,), (2,)]


@pytest.mark.parametrize("keys", [{"capture": "snapshot"}, {"capture": "changes", "cursor": "id"}], ids=str)
def test_the_next_capture_ends_an_outage(project, sqlite, keys):
    sqlite.run("create table live (id int); insert into live values (1)")
    latest = {"kind": "upsert", "from": "feed", "key": ["id"]}
    configure(project, {"latest": latest}, database=sqlite.url, table="live", columns={"id": "int"}, **keys)
    on_may(project, 1)
    sqlite.run("alter table live rename to away")
    assert list(failed(on_may(project, 2))) == ["feed/2025-05-02"]
    sqlite.run("alter table away rename to live; insert into live values (2)")

    assert failed(on_may(project, 3)) == {}
    assert project.query("select id from latest order by id") == [(1,), (2,)]
    assert project.states()["feed/2025-05-02"] == "skipped"


def configure_changes(project, sqlite, **keys):
    sqlite.run("create table live (id int, n, day date); insert into live values (1, 1, '2025-05-01')")
    columns = {"id": "int", "n": "int", "day": "date"}
    source = {"database": sqlite.url, "capture": "changes", "cursor": "day", "columns": columns}
    configure(project, **source | (keys or {"table": "live"}))


BOUNDED = [{}, {"query": "select * from live where day >= :start"}, {"query": "select * from live where day = :start"}]


@pytest.mark.parametrize("keys", BOUNDED, ids=str)
@pytest.mark.parametrize("bad_day", [1, 2])
@pytest.mark.parametrize("skipped_on", [2, 5])
def test_the_rows_of_a_skipped_capture_of_changes_come_with_the_next(project, sqlite, keys, bad_day, skipped_on):
    configure_changes(project, sqlite, **keys)
    for day in range(1, 8):
        sqlite.run(f"insert into live values ({day + 1}, {repr('x') if day == bad_day else 1}, '2025-05-0{day}')")
        on_may(project, day)
        if day == skipped_on:
            project.skip("feed", f"2025-05-0{bad_day}")
            sqlite.run("update live set n = 1")
            assert failed(on_may(project, day)) == {}

    assert project.query("select id from feed order by id") == [(id_,) for id_ in range(1, 9)]


def test_changes_wait_for_the_next_day_once_theirs_is_closed(project, sqlite):
    configure_changes(project, sqlite)
    on_may(project, 1)
    project.close("2025-05-01")
    sqlite.run("insert into live values (2, 1, '2025-05-02')")

    on_may(project, 1)
    on_may(project, 2)

    assert project.query("select id, day(_partition) from feed order by id") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("model", [{"kind": "upsert"}, {"kind": "scd2", "feed": "changes"}], ids=str)
@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [("9", "10", True), ("2025-05-01T10:00:00+02:00", "2025-05-01T09:00:00Z", True), ("8", "9", False)],
)
def test_a_cursor_of_text_does_not_let_the_older_state_win(project, sqlite, model, old, new, is_refused):
    sqlite.run(f"create table live (id int, rev text); insert into live values (1, '{old}')")
    source = {"database": sqlite.url, "table": "live", "capture": "changes", "cursor": "rev"}
    configure(
        project, {"latest": model | {"from": "feed", "key": ["id"]}}, columns={"id": "int", "rev": "text"}, **source
    )
    on_may(project, 1)
    sqlite.run(f"update live set rev = '{new}'")

    assert ("rev is text" in failed(on_may(project, 1)).get("latest", "")) == is_refused
