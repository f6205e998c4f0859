"""Days are never mixed into a false figure."""

import json

import duckdb
import pytest

from tests.support.project import failed, published
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4


def sales(project, models=None, end=MAY_3, **keys):
    source = {"path": "{date}.csv", "columns": {"id": "int", "amount": "int"}} | keys
    project.configure(start=MAY_1, end=end, sources={"sales": source}, models=models or {})
    return project


def test_a_renamed_column_fails_its_reader_until_the_old_days_are_rebuilt(shop):
    shop.edit("models/daily.sql", "as revenue", "as takings")
    shop.edit("models/total.sql", "sum(revenue)", "sum(takings)")
    shop.deliver(MAY_1, "1,11,paid")

    error = failed(shop.run())["total"]

    assert "takings" in error and "daily 2025-05-02..05-04" in error and "reprocess" in error
    assert shop.total() == 45
    assert (shop.reprocess()["failed"], shop.total()) == ([], 46)


def test_readers_of_a_target_see_both_names_of_a_renamed_column(shop):
    shop.edit("models/daily.sql", "as revenue", "as takings")
    shop.deliver(MAY_1, "1,11,paid")

    shop.run()

    with duckdb.connect(shop.folder / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("select sum(takings), sum(revenue) from daily").fetchall() == [(11, 35)]


def test_a_new_column_fails_only_the_readers_that_use_it_however_far_downstream(shop):
    shop.edit("models/daily.sql", "as revenue", "as revenue, count(*) as orders")
    shop.write("models/copied.sql", "select * from daily")
    shop.write("models/counted.sql", "select sum(orders) as n from copied")
    shop.deliver(MAY_1, "1,11,paid")

    assert (list(failed(shop.run())), shop.total()) == (["counted"], 46)
    shop.reprocess()
    assert shop.query("select n from counted") == [(5,)]


def test_a_keyed_table_is_not_fed_a_column_under_two_names(shop):
    models = {
        "lines": "partitioned",
        "daily": "partitioned",
        "latest": {"kind": "upsert", "from": "daily", "key": "day"},
    }
    shop.configure(models=models)
    shop.run()
    shop.edit("models/daily.sql", "as revenue", "as takings")
    shop.deliver(MAY_1, "1,11,paid")

    assert "reprocess" in failed(shop.run())["latest"]


@pytest.fixture
def ledger(project):
    columns = {"id": "int", "day": "date", "amount": "int"}
    sales(project, path="sales.csv", date_column="day", missing="skip", columns=columns, end=MAY_4)
    project.write("models/total.sql", "select sum(amount) as amount from sales")
    project.deliver = lambda *rows: project.write("sales.csv", "\n".join(["id,day,amount", *rows, ""]))
    project.total = lambda: project.query("select amount from total")[0][0]
    project.deliver(f"1,{MAY_1},100", f"2,{MAY_2},20", f"3,{MAY_3},3")
    project.run()
    return project


@pytest.mark.parametrize(
    ("rows", "lost", "total"),
    [
        pytest.param([f"1,{MAY_1},100", f"2,{MAY_3},20"], MAY_2, 123, id="a middle day"),
        pytest.param([f"1,{MAY_3},100", f"2,{MAY_2},20"], MAY_1, 123, id="the first day"),
        pytest.param([f"1,{MAY_4},100", f"2,{MAY_2},20"], MAY_1, 123, id="to a new day"),
        pytest.param([f"1,{MAY_1},100", f"2,{MAY_3},21"], MAY_2, 124, id="edited as well"),
    ],
)
def test_a_redated_row_that_empties_its_day_is_not_counted_twice(ledger, rows, lost, total):
    ledger.deliver(*rows, f"3,{MAY_3},3")

    outcome = ledger.run()

    assert (published(outcome), ledger.total()) == ([], 123)
    assert f"partita accept sales {lost}" in outcome["failed"][0]["error"]
    ledger.accept("sales", lost)
    assert (ledger.run()["failed"], ledger.total()) == ([], total)


@pytest.mark.parametrize("day", [MAY_2, MAY_3])
def test_naming_one_of_the_two_days_of_a_moved_row_publishes_neither(ledger, day):
    ledger.deliver(f"1,{MAY_1},100", f"2,{MAY_2},20", f"4,{MAY_2},4", f"3,{MAY_3},3")
    ledger.run()
    ledger.deliver(f"1,{MAY_1},100", f"2,{MAY_3},20", f"4,{MAY_2},4", f"3,{MAY_3},3")

    assert (list(failed(ledger.run(day))), ledger.total()) == ([f"sales/{day}"], 127)
    assert (ledger.run()["failed"], ledger.total()) == ([], 127)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_moved_row_waits_until_the_day_that_it_emptied_is_withdrawn(ledger, is_held):
    ledger.deliver(f"1,{MAY_1},100", f"2,{MAY_3},20", f"3,{MAY_3},3")
    ledger.run()
    ledger.accept("sales", MAY_2)
    if is_held:
        ledger.run()
        ledger.rollback()

    assert (list(failed(ledger.run(MAY_3))), ledger.total()) == ([f"sales/{MAY_3}"], 123)
    assert (ledger.backfill(MAY_2, MAY_3, select=("sales+",))["failed"], ledger.total()) == ([], 123)
    assert ledger.query(f"select count(*) from sales where _partition = '{MAY_3}'") == [(2,)]


@pytest.mark.parametrize("table", ["sales", "latest"])
def test_a_moved_row_is_not_counted_twice_by_a_model_that_fails_on_the_day_it_left(project, table):
    columns = {"id": "int", "day": "date", "amount": "int"}
    models = {"daily": "partitioned", "latest": {"kind": "upsert", "from": "sales", "key": "id", "date_column": "day"}}
    sales(project, models, MAY_2, path="sales.csv", date_column="day", columns=columns)
    project.write("models/daily.sql", f"select sum(amount) as amount from {table}")
    project.write("models/total.sql", "select sum(amount) as amount from daily")
    check = {"type": "expect_column_values_to_not_be_in_set", "kwargs": {"column": "amount", "value_set": [100]}}
    project.write("expectations/daily.json", json.dumps({"expectations": [check]}))
    project.write("sales.csv", f"id,day,amount\n1,{MAY_1},100\n2,{MAY_1},20\n3,{MAY_2},3\n")
    project.run()
    project.edit("sales.csv", f"2,{MAY_1}", f"2,{MAY_2}")

    assert list(failed(project.run())) == [f"daily/{MAY_1}"]
    assert project.query("select amount from total") == [(123,)]

    project.accept("daily", MAY_1)
    assert project.run()["failed"] == []
    assert project.query("select amount from daily order by _partition") == [(100,), (23,)]


def test_a_row_that_leaves_a_failing_day_is_not_counted_twice(ledger):
    ledger.deliver(f"1,{MAY_1},100", f"2,{MAY_3},20", f"4,{MAY_2},oops", f"3,{MAY_3},3")

    assert (len(ledger.run()["failed"]), ledger.total()) == (2, 123)


def test_corrections_that_move_nothing_are_published_one_by_one(ledger):
    ledger.deliver(f"1,{MAY_1},101", f"2,{MAY_2},oops", f"3,{MAY_3},4")

    assert (ledger.run(MAY_1)["failed"], ledger.total()) == ([], 124)
    assert (list(failed(ledger.run())), ledger.total()) == ([f"sales/{MAY_2}"], 125)


def test_a_file_of_only_the_recent_days_leaves_older_days_published(ledger):
    ledger.deliver(f"2,{MAY_2},20", f"3,{MAY_3},5", f"4,{MAY_4},4")

    assert (ledger.run()["failed"], ledger.total()) == ([], 129)


def test_a_daily_file_renamed_to_another_day_is_not_counted_twice(shop):
    shop.configure(end="2025-05-05")
    (shop.folder / f"orders/{MAY_2}.csv").rename(shop.folder / "orders/2025-05-05.csv")

    assert (list(failed(shop.run())), shop.total()) == (["orders/2025-05-05"], 45)


@pytest.fixture
def window(project):
    sales(project, {"rolling": {"kind": "partitioned", "lookback": 2, "date_column": "day"}})
    project.write("models/rolling.sql", "select $date as day, sum(amount) as amount from sales")
    project.write("models/total.sql", "select sum(amount) as amount from sales")
    project.write(f"{MAY_1}.csv", "id,amount\n1,100\n")
    project.write(f"{MAY_3}.csv", "id,amount\n1,3\n")
    return project


def test_a_window_waits_for_a_missing_day_until_that_is_skipped(window):
    window.run()

    assert [window.states()[f"rolling/{day}"] for day in (MAY_1, MAY_3)] == ["current", "waiting"]
    assert f"sales {MAY_2}" in window.status()["total"]["detail"]
    window.skip("sales", MAY_2)
    window.run()
    assert window.query(f"select amount from rolling where day = '{MAY_3}'") == [(103,)]


def test_a_window_that_allows_gaps_is_built_and_says_what_it_lacks(window):
    window.edit("pipeline.yaml", "lookback: 2", "lookback: 2\n    allow_gaps: true")

    assert window.run(MAY_3)["failed"] == []
    assert window.query(f"select amount from rolling where day = '{MAY_3}'") == [(103,)]
    assert f"sales {MAY_2}" in window.status()[f"rolling/{MAY_3}"]["detail"]


def test_naming_a_day_builds_the_missing_days_of_its_window(window):
    assert list(failed(window.run(MAY_3))) == [f"sales/{MAY_2}"]

    window.write(f"{MAY_2}.csv", "id,amount\n1,20\n")

    assert window.run(MAY_3)["failed"] == []
    assert window.query(f"select amount from rolling where day = '{MAY_3}'") == [(123,)]


def test_days_that_read_every_column_of_a_keyed_table_follow_when_it_gains_one(project):
    models = {
        "latest": {"kind": "upsert", "from": "sales", "key": "id"},
        "every": "partitioned",
        "named": "partitioned",
        "starred": "partitioned",
    }
    sales(project, models, end=MAY_1)
    project.write("models/every.sql", "select len([*columns(*)]) as width from (from latest)")
    project.write("models/named.sql", "select id from latest")
    project.write("models/starred.sql", "select * from latest")
    project.write(f"{MAY_1}.csv", "id,amount\n1,1\n")
    project.run()
    sales(project, models, end=MAY_2, columns={"id": "int", "amount": "int", "tax": {"type": "int", "optional": True}})
    project.write(f"{MAY_2}.csv", "id,amount,tax\n1,2,3\n")

    project.run(select=("+latest",))

    assert [project.states()[f"{table}/{MAY_1}"] for table in ("every", "starred")] == ["stale:upstream"] * 2
    assert project.states()[f"named/{MAY_1}"] == "stale:code"
    project.run()
    assert project.query("select width from every") == [(3,), (3,)]


@pytest.mark.parametrize("columns", ["*", "columns(*)"])
def test_days_that_read_every_column_are_stale_when_data_alone_gives_a_keyed_table_one(project, columns):
    models = {"wide": "partitioned", "latest": {"kind": "upsert", "from": "wide", "key": "id"}, "every": "partitioned"}
    sales(project, models, end=MAY_1, columns={"id": "int", "kind": "text", "amount": "int"})
    project.write("models/wide.sql", "pivot sales on kind using max(amount) group by id")
    project.write("models/every.sql", f"select {columns} from latest")
    project.write(f"{MAY_1}.csv", "id,kind,amount\n1,net,100\n")
    project.run()
    project.configure(end=MAY_2)
    project.write(f"{MAY_2}.csv", "id,kind,amount\n1,net,100\n1,tax,20\n")

    assert project.run(select=("+latest",))["failed"] == []

    assert project.states()[f"every/{MAY_1}"] == "stale:upstream"
    assert (project.run()["failed"], project.states()[f"every/{MAY_1}"]) == ([], "current")


def test_upserted_rows_from_before_the_start_reach_a_model_that_also_reads_a_source(project):
    placed = {"kind": "upsert", "from": "sales", "key": "id", "date_column": "day"}
    sales(project, {"placed": placed, "both": "partitioned"}, end=MAY_1, columns={"id": "int", "day": "date"})
    project.write("models/both.sql", "select id from placed union all select -id from sales")
    project.write(f"{MAY_1}.csv", "id,day\n1,2025-04-20\n")

    assert (project.run()["failed"], project.query('select id from "both" order by id')) == ([], [(-1,), (1,)])


@pytest.mark.parametrize("remedy", ["skip", "allow_gaps"])
def test_facts_wait_for_the_day_of_the_feed_that_they_read_as_of(project, remedy):
    sales(project, {"latest": {"kind": "upsert", "from": "sales", "key": "id"}, "facts": "partitioned"})
    project.write("models/facts.sql", "select amount from latest")
    project.write(f"{MAY_1}.csv", "id,amount\n1,100\n")
    project.write(f"{MAY_3}.csv", "id,amount\n1,3\n")
    project.run()

    assert [project.states()[f"facts/{day}"] for day in (MAY_1, MAY_2, MAY_3)] == ["current", "waiting", "current"]
    if remedy == "skip":
        project.skip("sales", MAY_2)
    else:
        project.edit("pipeline.yaml", "facts: partitioned", "facts: {kind: partitioned, allow_gaps: true}")
    project.run()
    assert project.query(f"select amount from facts where _partition = '{MAY_2}'") == [(100,)]


def test_a_new_column_fails_the_readers_that_use_it_without_naming_it(shop):
    shop.edit("models/daily.sql", "as revenue", "as revenue, 1 as fee")
    shop.write("models/copied.sql", "select * exclude (day) from daily")
    shop.write("models/fees.sql", "select 1 as fee")
    shop.write("models/unpivoted.sql", "unpivot copied on columns(*)")
    shop.write("models/joined.sql", "select count(*) as n from daily natural join fees")
    shop.write("models/summed.py", "def model(daily):\n    return daily.sum(numeric_only=True).to_frame().T")
    shop.write("models/named.sql", "unpivot copied on revenue")
    shop.write("models/unshared.sql", "select count(*) as n from daily natural join (select 10 as revenue)")
    shop.deliver(MAY_1, "1,11,paid")

    assert sorted(failed(shop.run())) == ["joined", "summed", "unpivoted"]
    assert (shop.reprocess()["failed"], shop.query("select n from joined")) == ([], [(4,)])


def moved_but_not_followed(project):
    models = {"orders": {"kind": "upsert", "from": "sales", "key": "id", "date_column": "day"}, "daily": "partitioned"}
    sales(project, models, end=MAY_1, columns={"id": "int", "day": "date"})
    project.write("models/daily.sql", "select count(*) as n from orders")
    project.write("models/total.sql", "select sum(n) as n from daily")
    project.write(f"{MAY_1}.csv", f"id,day\n1,{MAY_1}\n2,{MAY_1}\n")
    project.run()
    project.configure(end=MAY_2)
    project.write(f"{MAY_2}.csv", f"id,day\n1,{MAY_2}\n")
    project.run(select=("+orders",))


@pytest.mark.parametrize("command", ["run", "reprocess"])
def test_naming_the_day_that_a_row_has_joined_also_rebuilds_the_day_that_it_left(project, command):
    moved_but_not_followed(project)

    assert getattr(project, command)(day=MAY_2)["warnings"] == []
    assert project.query("select sum(n), (select n from total) from daily") == [(2, 2)]


def test_a_selected_total_says_that_its_input_is_stale(project):
    moved_but_not_followed(project)
    project.edit("models/total.sql", "as n", "as n, 1 as one")

    assert f"total is built from daily {MAY_1}, which has yet to follow" in str(project.run(select=("total",)))
    assert (project.query("select n from total"), project.states()["total"]) == ([(2,)], "stale:upstream")


def test_a_row_does_not_move_while_a_reader_waits_on_the_day_that_it_leaves(project):
    models = {"orders": {"kind": "upsert", "from": "sales", "key": "id", "date_column": "day"}, "daily": "partitioned"}
    sources = {
        "sales": {"path": "{date}.csv", "columns": {"id": "int", "day": "date"}},
        "rates": {"path": "rates/{date}.csv", "columns": {"rate": "int"}},
    }
    project.configure(start=MAY_1, end=MAY_1, sources=sources, models=models)
    project.write("models/daily.sql", "select sum(rate) as n from orders, rates")
    project.write("models/total.sql", "select sum(n) as n from daily")
    project.write(f"{MAY_1}.csv", f"id,day\n1,{MAY_1}\n2,{MAY_1}\n")
    project.write(f"{MAY_2}.csv", f"id,day\n1,{MAY_2}\n")
    for day in (MAY_1, MAY_2):
        project.write(f"rates/{day}.csv", "rate\n1\n")
    project.run()
    project.configure(end=MAY_2)
    project.write(f"rates/{MAY_1}.csv", "rate\nx\n")

    assert any("where daily waits" in warning for warning in project.run()["warnings"])
    assert project.query("select n from total") == [(2,)]

    project.write(f"rates/{MAY_1}.csv", "rate\n10\n")
    assert (project.run()["failed"], project.query("select n from total")) == ([], [(11,)])
