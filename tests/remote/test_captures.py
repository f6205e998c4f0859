from datetime import UTC, datetime

import pytest
import yaml

from partita.core.errors import PartitaError
from tests.support.project import failed
from tests.support.remote import Feed

COLUMNS = {"id": "int", "state": "text"}


class Live:
    """A table that changes in place, and its captures."""

    def __init__(self, project, database, type_="timestamptz", **keys):
        database.run(f"create table live (id int, state text, changed {type_})")
        self.run, self.last = database.run, None
        self.source = {"database": database.url, "table": "live", "capture": "changes", "cursor": "changed"} | keys
        self.source["columns"] = COLUMNS | {"changed": type_}
        self.feed = Feed(project, "Europe/Rome", **self.source)

    def insert(self, id_, changed):
        self.run(f"insert into live values ({id_}, 'open', {'null' if changed is None else repr(changed)})")

    def capture(self, day):
        self.last = self.feed.one(f"2025-05-{day:02}", previous=self.last)
        return self.feed.ids(self.last)


@pytest.mark.parametrize(
    ("type_", "old", "late", "highest", "next_"),
    [
        (
            "timestamptz",
            "2025-04-01T00:00:00Z",
            "2025-05-01T23:59:00+14:00",
            "2025-05-01T10:00:00Z",
            "2025-05-02T10:00Z",
        ),
        ("timestamp", "2025-04-01 00:00:00", "2025-05-01 09:59:59.5", "2025-05-01 10:00:00", "2025-05-02 10:00:00"),
        ("date", "2025-04-01", "2025-04-30", "2025-05-01", "2025-05-02"),
        ("bigint", 1, 2**53, 2**53 + 1, 2**53 + 2),
        ("text", "01A", "01B", "01C", "01D"),
    ],
)
def test_a_late_commit_is_captured_and_no_row_twice(project, database, type_, old, late, highest, next_):
    live = Live(project, database, type_)
    live.insert(1, old)
    live.insert(2, highest)
    assert live.capture(1) == [1, 2]

    live.insert(3, late)
    assert live.capture(2) == [3]
    assert live.capture(3) is None
    live.insert(4, next_)
    assert live.capture(4) == [4]


def test_a_second_capture_on_one_day_adds_to_it(project, database):
    live = Live(project, database)
    live.insert(1, "2025-05-01 10:00:00+00")
    live.capture(1)
    first = live.last

    assert (live.capture(1), live.last) == ([1], first)
    live.run("delete from live")
    live.insert(2, "2025-05-01 11:00:00+00")
    assert live.capture(1) == [1, 2]
    assert live.last.digest != first.digest


def test_a_day_with_nothing_new_can_still_be_added_to(project, sqlite):
    live = Live(project, sqlite, "bigint")
    assert live.capture(1) is None
    live.insert(1, 7)
    live.capture(1)

    assert live.capture(2) is None
    live.insert(2, 8)
    assert live.capture(2) == [2]


def test_a_further_copy_is_new(project, database):
    live = Live(project, database, "bigint")
    live.insert(1, 5)
    live.insert(2, 5)
    live.capture(1)

    live.insert(2, 5)

    assert live.capture(2) == [2]


def test_rows_with_no_cursor_are_not_lost(project, database):
    live = Live(project, database)
    live.insert(1, "2025-05-01 10:00:00+00")
    live.insert(2, None)
    live.capture(1)
    live.insert(3, None)

    assert live.capture(2) == [3]


def test_a_cursor_in_the_far_future_does_not_hide_later_changes(project, database):
    live = Live(project, database)
    live.insert(1, "2025-05-01 10:00:00+00")
    live.insert(2, "2099-01-01 00:00:00+00")
    live.capture(1)
    live.insert(3, "2025-05-02 10:00:00+00")

    assert live.capture(2) == [3]


def test_an_overlap_is_accepted_and_hides_no_row(project, database):
    live = Live(project, database, "bigint", overlap=10)
    live.insert(1, 100)
    live.capture(1)
    live.insert(2, 89)

    assert live.capture(2) == [2]


def test_a_new_cursor_column_starts_again_from_the_first_row(project, database):
    live = Live(project, database, "bigint")
    live.insert(1, 1_000_000)
    live.capture(1)
    live.insert(2, 1)

    live.feed = Feed(project, **live.source | {"cursor": "id"})

    assert live.capture(2) == [2]


def test_a_snapshot_is_the_whole_table_even_if_empty(project, database):
    live = Live(project, database, capture="snapshot", cursor=None)
    live.insert(1, None)
    assert live.capture(1) == live.capture(2) == [1]

    live.run("delete from live")

    assert live.capture(3) == []


@pytest.mark.parametrize(("old", "new"), [("7", "007"), ("1.1", "1.10"), ("", "0")])
def test_texts_that_are_the_same_number_are_different_rows(project, sqlite, old, new):
    live = Live(project, sqlite, "bigint", allow_duplicates=True)
    live.run(f"insert into live values (1, '{old}', 5), (1, 'other', 5)")
    live.capture(1)
    live.run(f"update live set state = '{new}' where state <> 'other'")

    live.capture(2)

    assert live.feed.read(live.last) == [(1, new, 5)]


def test_a_cursor_whose_format_puts_the_day_first_loses_no_row(project, sqlite):
    live = Live(project, sqlite, "date", date_format="%d%m%Y")
    live.run("drop table live; create table live (id int, state text, changed text)")
    live.insert(1, "30042025")
    live.capture(1)
    live.insert(2, "12052025")

    assert (live.capture(2), live.capture(3)) == ([2], None)


def test_a_new_name_for_the_pipeline_does_not_drop_its_captures(project):
    source = {"path": "stock.csv", "capture": "snapshot", "columns": {"id": "int"}}
    project.configure(name="before", start="2025-05-01", end=None, sources={"stock": source})
    project.write("stock.csv", "id\n1\n")
    assert len(project.run()["published"]) == 1

    project.configure(name="after")
    with pytest.raises(PartitaError, match="was named before, and has captures that cannot be made again: stock"):
        project.run()

    project.configure(name="before")
    assert project.query("select id from stock") == [(1,)]


def capture_stock(project, name="stock", model=None):
    """The first capture is of 3 May. `out` joins the sales since 1 May to that `model` of the stock."""
    sources = {
        name: {"path": "stock.csv", "capture": "snapshot", "columns": {"id": "int"}},
        "sales": {"path": "{date}.csv", "columns": {"id": "int"}},
    }
    models = {"out": "partitioned", "history": {"kind": "scd2", "from": name, "key": "id", "feed": "snapshot"}}
    project.configure(start="2025-05-01", sources=sources, models=models)
    project.write("models/out.sql", f"select id from sales left join {model or name} using (id)")
    for file in ("stock", "2025-05-01", "2025-05-02", "2025-05-03"):
        project.write(f"{file}.csv", "id\n1\n")
    project.now = datetime(2025, 5, 4, 6, tzinfo=UTC)


def test_a_new_name_for_a_source_does_not_drop_its_captures(project):
    capture_stock(project)
    project.run()
    before = yaml.safe_load((project.folder / "pipeline.yaml").read_text())["sources"]
    capture_stock(project, "goods")

    with pytest.raises(PartitaError, match="goods seems to be a new name for stock, which has captures"):
        project.run()

    project.configure(sources=before | {"goods": before["stock"]})
    assert not project.run()["failed"]
    capture_stock(project, "goods")
    assert not project.run()["failed"]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("out.sql", "select id from sales join stock using (id)"),
        ("out.sql", "select count(*) as n from sales join history using (id)"),
        ("out.sql", "select id from sales join staged using (id)"),
        ("out.sql", "with s as (from stock) from sales where id in (from s)"),
        ("out.sql", "select id from stock left join sales using (id)"),
        ("out.sql", "select id from sales left join stock s using (id) where s.id is not null"),
        ("out.sql", "select id from sales left join stock using (id) where stock.id is null"),
        ("out.py", "def model(sales, stock): return sales[['id']].merge(stock[['id']])"),
        ("out.py", "def model(sales, stock): return sales[['id']].merge(stock[['id']]).count().reset_index(name='n')"),
        ("out.py", "def model(sales, history): return sales.assign(n=len(sales.merge(history, on='id')))"),
        ("out.py", "def model(sales, stock): return sales[sales.id.isin(stock.id)].count().reset_index(name='n')"),
    ],
)
def test_facts_are_not_joined_to_a_past_that_was_not_captured(project, file, code):
    capture_stock(project)
    (project.folder / "models/out.sql").unlink()
    project.write(f"models/{file}", code)
    project.write("models/staged.sql", "from stock")
    project.edit("pipeline.yaml", "  out: partitioned", "  staged: partitioned\n  out: partitioned")

    errors = failed(project.run())

    assert list(errors) == ["out/2025-05-01", "out/2025-05-02"]
    assert all("stock was not captured" in error for error in errors.values())
    for day in ("2025-05-01", "2025-05-02"):
        project.skip("out", day)
    assert not project.run()["failed"]


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("with s as (from stock) select id from sales left join s using (id)", "partitioned"),
        ("select id, (select count(*) from history h where h.id = s.id) as n from sales s", "partitioned"),
        ("from sales union all from stock", "partitioned"),
        ("from sales anti join stock using (id)", "{kind: partitioned, optional_inputs: [stock]}"),
        ("def model(sales, stock): return sales.merge(stock, how='left').count().reset_index(name='n')", "partitioned"),
        ("def model(sales, stock): return sales.assign(known=sales.id.isin(stock.id))", "partitioned"),
        (
            "def model(sales, stock): return sales.merge(stock).count().reset_index(name='n')",
            "{kind: partitioned, optional_inputs: [stock]}",
        ),
    ],
)
def test_facts_that_need_no_capture_are_built_without_one(project, code, settings):
    capture_stock(project)
    (project.folder / "models/out.sql").unlink()
    project.write("models/out.py" if code.startswith("def") else "models/out.sql", code)
    project.edit("pipeline.yaml", "out: partitioned", f"out: {settings}")

    assert not project.run()["failed"]
    assert project.query("select count(*) from out where _partition < '2025-05-03'") == [(2,)]


def test_a_merge_with_other_rows_that_happen_to_be_none_needs_no_capture(project):
    capture_stock(project)
    (project.folder / "models/out.sql").unlink()
    project.write("models/refunds.sql", "select id, 1 as refund from sales where id > 1")
    code = "return sales.merge(stock, how='left').assign(refunded=len(sales.merge(refunds)))"
    project.write("models/out.py", f"def model(sales, stock, refunds): {code}")
    project.edit("pipeline.yaml", "  out: partitioned", "  refunds: partitioned\n  out: partitioned")

    assert not project.run()["failed"]
    assert project.query("select id, refunded from out") == [(1, 0)] * 3


def test_a_joined_snapshot_that_lacks_a_capture_does_not_block_its_history(project):
    capture_stock(project)
    project.write("models/out.sql", "select id from sales join stock using (id)")
    project.edit("pipeline.yaml", "from: stock", "from: out")

    assert not project.run()["failed"]
    assert project.query("select id, day(valid_from) from history") == [(1, 3)]


@pytest.mark.parametrize(
    ("model", "cause"), [("stock", "which has no capture then"), ("history", "whose history starts with 2025-05-03")]
)
def test_a_run_warns_of_the_days_that_it_builds_without_a_capture(project, model, cause):
    capture_stock(project, model=model)

    [warning] = project.run()["warnings"]

    assert warning == f"out 2025-05-01..05-02: built with no rows of {model}, {cause}."
    assert project.run()["warnings"] == []


@pytest.mark.parametrize("feed", ["live", "cleaned"])
def test_captured_changes_are_no_snapshot(project, sqlite, feed):
    sqlite.run("create table live (id int, state text, changed int); insert into live values (1, 'open', 1)")
    source = {"database": sqlite.url, "table": "live", "capture": "changes", "cursor": "id", "columns": COLUMNS}
    models = {"cleaned": "partitioned", "history": {"kind": "scd2", "from": feed, "key": "id", "feed": "snapshot"}}
    project.configure(start="2025-05-01", sources={"live": source}, models=models)
    project.write("models/cleaned.sql", "from live")

    assert "live has only captures of changes\n  Write feed: changes" in failed(project.run())["history"]
