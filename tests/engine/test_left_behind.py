"""What a refusal or a selection has left undone is not taken for done by the next command."""

import pytest

from partita.maintenance.gc import collect
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3


@pytest.mark.parametrize("options", [{}, {"day": MAY_1}, {"full_refresh": True, "atomic": False}])
def test_reprocess_does_not_publish_a_move_that_a_run_refused(project, options):
    paid = {"path": "paid.csv", "date_column": "day", "missing": "skip", "columns": {"id": "int", "day": "date"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"paid": paid})
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n2,{MAY_2}\n")
    project.run()
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n2,{MAY_1}\n")
    assert list(failed(project.run())) == [f"paid/{MAY_1}"]

    project.reprocess(**options)

    assert project.query("select id, day::text from paid order by id") == [(1, MAY_1), (2, MAY_2)]

    project.accept("paid", MAY_2)
    project.run()

    assert project.query("select id, day::text from paid order by id") == [(1, MAY_1), (2, MAY_1)]


@pytest.mark.parametrize("day", [None, MAY_1])
def test_reprocess_does_not_publish_a_move_that_failed_for_another_reason(project, day):
    paid = {"path": "paid.csv", "date_column": "day", "missing": "skip", "columns": {"id": "int", "day": "date"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"paid": paid})
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n2,{MAY_2}\n")
    project.run()
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n2,{MAY_1}\n3000000000,{MAY_1}\n")
    assert "3000000000" in failed(project.run(day))[f"paid/{MAY_1}"]
    project.configure(sources={"paid": paid | {"columns": {"id": "bigint", "day": "date"}}})

    assert "have left the delivery" in failed(project.reprocess())[f"paid/{MAY_1}"]
    assert project.query("select id, day::text from paid order by id") == [(1, MAY_1), (2, MAY_2)]


def test_a_running_total_is_not_current_after_a_day_that_it_lacks(project):
    sales = {"path": "{date}.csv", "missing": "skip", "columns": {"n": "int"}}
    total = {"kind": "partitioned", "columns": {"n": "bigint"}}
    project.configure(start=MAY_1, end=MAY_3, sources={"sales": sales}, models={"total": total})
    project.write("models/total.sql", "select sum(n) as n from (from sales union all from total)")
    for day in (MAY_2, MAY_3):
        project.write(f"{day}.csv", "n\n1\n")
    project.run()
    project.write(f"{MAY_1}.csv", "n\n100\n")

    project.run(select=("sales",))

    assert [project.states()[f"total/{day}"] for day in (MAY_2, MAY_3)] == ["waiting", "stale:upstream"]
    project.run()
    assert project.query("select max(n) from total") == [(102,)]


def test_rejected_rows_stay_held_after_gc(project):
    project.configure(start=MAY_1, end=MAY_1, sources={"sales": {"path": "{date}.csv", "columns": {"n": "int"}}})
    for value in ("20", "2000"):
        project.write(f"{MAY_1}.csv", f"n\n{value}\n")
        project.run()
    project.rollback()

    for text in ('n\n"2000"\n', '"n"\n2000\n'):
        project.write(f"{MAY_1}.csv", text)
        project.run()
        collect(project.location, keep_days=0)

    assert project.query("select n from sales") == [(20,)]


@pytest.mark.parametrize("day", [MAY_1, MAY_2], ids=["with rows", "without"])
def test_a_late_row_for_a_closed_day_of_an_upsert_is_reported(project, day):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "day": "date"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "day"}
    project.configure(start=MAY_1, end=MAY_2, sources={"feed": feed}, models={"orders": orders})
    for each in (MAY_1, MAY_2):
        project.write(f"{each}.csv", f"id,day\n1,{MAY_1}\n")
    project.run()
    project.close(MAY_2)
    assert project.run()["warnings"] == []
    project.configure(end=MAY_3)
    project.write(f"{MAY_3}.csv", f"id,day\n2,{day}\n")

    [warning] = project.run()["warnings"]

    assert warning.startswith(f"orders {day}: closed, so a late correction")
    assert project.status()[f"orders/{day}"]["reason"] == "upstream"


@pytest.mark.parametrize("obstacle", ["failed", "skipped", "skipped, atomic", "closed"])
def test_a_reader_does_not_follow_half_of_a_move_that_an_earlier_run_published(project, obstacle):
    paid = {"path": "paid.csv", "date_column": "day", "columns": {"id": "int", "day": "date"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"paid": paid}, models={"daily": "partitioned"})
    project.write("models/daily.sql", "select sum(id) as n from paid having if(sum(id) = 1, error('too few'), true)")
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n10,{MAY_1}\n100,{MAY_2}\n")
    project.run()
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n10,{MAY_2}\n100,{MAY_2}\n")
    project.run(select=("paid",))
    if obstacle != "failed":
        project.run()
        project.skip("daily", MAY_1)
    if obstacle == "closed":
        project.close(MAY_1)

    outcome = project.run(atomic="atomic" in obstacle)

    assert any("would count twice" in text for text in (*outcome["warnings"], *failed(outcome).values()))
    assert project.query("select sum(n) from daily") == [(111,)]


@pytest.mark.parametrize(("first", "is_moved"), [("1", True), ("1\n2\n4", False)])
def test_a_row_does_not_leave_the_file_of_a_closed_day_for_an_open_one(project, first, is_moved):
    project.configure(start=MAY_1, end=MAY_2, sources={"paid": {"path": "{date}.csv", "columns": {"id": "int"}}})
    project.write(f"{MAY_1}.csv", "id\n2\n1\n")
    project.write(f"{MAY_2}.csv", "id\n3\n")
    project.run()
    project.close(MAY_1)
    project.write(f"{MAY_1}.csv", f"id\n{first}\n")
    project.write(f"{MAY_2}.csv", "id\n3\n2\n")

    errors = failed(project.run())

    assert ["which is closed" in error for error in errors.values()] == [True] * is_moved
    assert project.query("select count(*) from paid where id = 2") == [(1 if is_moved else 2,)]


def paid_by_day(project, *deliveries, every="day"):
    paid = {"path": "paid.csv", "date_column": "day", "missing": "skip", "columns": {"n": "int", "day": "date"}}
    project.configure(start=MAY_1, end=MAY_3, sources={"paid": paid | {"every": every}})
    for rows in deliveries:
        project.write("paid.csv", "n,day\n" + "".join(f"{n},{day}\n" for day, n in rows.items()))
        project.run()


@pytest.mark.parametrize("every", ["week", "month"])
def test_another_grain_does_not_drop_the_days_that_have_left_a_rolling_file(project, every):
    paid_by_day(project, {MAY_1: 1, MAY_2: 20}, {MAY_2: 20, MAY_3: 300})
    paid_by_day(project, every=every)

    [error] = failed(project.reprocess()).values()

    assert f"of these have vanished: {MAY_1}" in error
    assert project.query("select sum(n) from paid") == [(321,)]

    paid_by_day(project)
    project.accept("paid", MAY_1)
    project.run()
    paid_by_day(project, every=every)
    assert (project.reprocess()["failed"], project.query("select sum(n) from paid")) == ([], [(320,)])

    paid_by_day(project)
    assert project.reprocess()["failed"] == []


@pytest.mark.parametrize("bad", [{MAY_1: 1000}, {MAY_1: 1, MAY_2: 999}])
def test_another_grain_does_not_bring_back_a_rejected_delivery(project, bad):
    paid_by_day(project, {MAY_1: 1}, bad)
    project.rollback()
    paid_by_day(project, every="month")

    [error] = failed(project.reprocess()).values()

    assert "a rollback has rejected" in error
    assert project.query("select sum(n) from paid") == [(1,)]

    project.reprocess(select=("paid+",))
    assert project.query("select sum(n) from paid") == [(1000,)]


def rolled_on_with_a_moved_row(project, **models):
    paid = {"path": "paid.csv", "date_column": "day", "columns": {"id": "int", "day": "date"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"paid": paid}, models=models)
    project.write("paid.csv", f"id,day\n1,{MAY_1}\n2,{MAY_1}\n3,{MAY_2}\n")
    project.run()
    project.configure(end=MAY_3)
    project.write("paid.csv", f"id,day\n3,{MAY_2}\n2,{MAY_3}\n4,{MAY_3}\n")
    return failed(project.run())


def test_a_row_that_moves_from_a_day_which_has_left_a_rolling_file_counts_once(project):
    assert f"reaches back to {MAY_1}" in rolled_on_with_a_moved_row(project)[f"paid/{MAY_3}"]

    project.write("paid.csv", f"id,day\n1,{MAY_1}\n3,{MAY_2}\n2,{MAY_3}\n4,{MAY_3}\n")

    assert (failed(project.run()), project.query("select list(id order by id) from paid")) == ({}, [([1, 2, 3, 4],)])


def test_an_upsert_follows_a_row_that_moves_from_a_day_which_has_left_a_rolling_file(project):
    orders = {"kind": "upsert", "from": "paid", "key": "id", "date_column": "day"}

    assert rolled_on_with_a_moved_row(project, orders=orders) == {}
    assert project.query("select day::text from orders where id = 2") == [(MAY_3,)]


def test_a_rollback_names_the_source_that_a_later_delivery_keeps_from_going_back(project):
    project.configure(start=MAY_1, end=MAY_1, sources={"rates": {"path": "rates.csv", "columns": {"n": "int"}}})
    runs = []
    for rows in ("1", "1\n1000", "2\n1000"):
        project.write("rates.csv", f"n\n{rows}\n")
        runs.append(project.run()["run_id"])

    [warning] = project.rollback(runs[1])["warnings"]

    assert warning.startswith("rates is not restored") and "--force" in warning
    project.rollback(runs[1], force=True)
    assert project.query("select n from rates") == [(1,)]


def test_a_row_that_moves_to_the_cut_day_of_a_rolling_file_is_not_lost(project):
    paid_by_day(project)
    project.write("paid.csv", f"n,day\n1,{MAY_1}\n2,{MAY_2}\n3,{MAY_2}\n4,{MAY_2}\n5,{MAY_3}\n6,{MAY_3}\n")
    project.edit("pipeline.yaml", "day: date", "day: timestamp")
    project.run()
    project.write("paid.csv", f"n,day\n5,{MAY_2} 23:00\n6,{MAY_3}\n")

    assert f"rows have moved to {MAY_2}" in failed(project.run())[f"paid/{MAY_3}"]
    assert project.query("select sum(n) from paid") == [(21,)]

    project.accept("paid", MAY_2)
    assert (failed(project.run()), project.query("select list(n order by n) from paid")) == ({}, [([1, 5, 6],)])
