import json
from datetime import date

from tests.support.project import failed, published


def declare(project, path, columns, timezone="UTC", **settings):
    source = {"path": path, "columns": columns, **settings}
    project.configure(timezone=timezone, start="2025-01-10", end="2025-01-11", sources={"orders": source})


def test_building_a_day_again_keeps_each_row_once_on_its_own_day(project):
    declare(project, "orders.csv", {"id": "int", "seen": "timestamptz"}, "America/New_York", date_column="seen")
    project.write("orders.csv", "id,seen\n1,2025-01-11T04:59:59Z\n2,2025-01-11T05:00:00Z\n")

    project.backfill("2025-01-10", "2025-01-11")
    project.run("2025-01-11")

    rows = project.query("select id, _partition from orders order by id")
    assert rows == [(1, date(2025, 1, 10)), (2, date(2025, 1, 11))]


def test_a_model_sees_only_its_day_of_a_shared_file_and_a_correction_rebuilds_only_that_day(project):
    declare(project, "orders.csv", {"day": "date", "amount": "int"}, date_column="day")
    project.configure(models={"lines": {"kind": "partitioned"}})
    project.write("models/lines.sql", "select amount from orders")
    project.write("orders.csv", "day,amount\n2025-01-10,1\n2025-01-11,2\n")
    project.run()
    assert project.query("select day(_partition), amount from lines order by 1") == [(10, 1), (11, 2)]

    project.write("orders.csv", "day,amount\n2025-01-11,5\n2025-01-10,1\n")

    assert project.states()["orders/2025-01-10"] == "current"
    assert published(project.run()) == ["lines/2025-01-11", "orders/2025-01-11"]
    assert project.query("select day(_partition), amount from lines order by 1") == [(10, 1), (11, 5)]


def test_text_is_published_exactly_as_delivered(project):
    declare(project, "{date}.*", {"code": "text"})
    project.write("2025-01-10.csv", "code\n00420\n1e3\n7.10\n")
    project.write("2025-01-11.jsonl", '{"code": "00420"}\n{"code": "1e3"}\n{"code": "7.10"}\n')

    project.run()

    assert project.query("select code, count(*) from orders group by 1 order by 1") == [
        ("00420", 2),
        ("1e3", 2),
        ("7.10", 2),
    ]


def test_a_broken_redelivery_publishes_no_shorter_day(project):
    declare(project, "{date}.csv", {"id": "int", "note": "text"}, missing="skip")
    project.write("2025-01-10.csv", "id,note\n1,a\n2,b\n3,c\n4,d\n5,e\n")
    project.run()
    project.edit("2025-01-10.csv", "2,b", '2,"b')

    outcome = project.run()

    assert "2025-01-10.csv:3: a quote" in failed(outcome)["orders/2025-01-10"]
    assert project.query("select count(*) from orders") == [(5,)]


def test_an_unreadable_file_fails_its_day_until_it_is_readable(project):
    declare(project, "{date}.csv", {"id": "int"})
    (project.folder / "2025-01-10.csv").mkdir()
    project.write("2025-01-11.csv", "id\n2\n")

    outcome = project.run()
    assert "it is a folder" in failed(outcome)["orders/2025-01-10"]
    assert published(outcome) == ["orders/2025-01-11"]

    (project.folder / "2025-01-10.csv").rmdir()
    project.write("2025-01-10.csv", "id\n1\n")
    assert published(project.run()) == ["orders/2025-01-10"]


def test_rows_of_a_days_reply_that_lie_on_other_days_are_left_out_with_a_warning(project):
    source = {"python": "vendor:pull", "columns": {"day": "date"}, "date_column": "day"}
    project.configure(start="2025-01-10", end="2025-01-10", sources={"orders": source})
    project.write(
        "vendor.py",
        """
        import pandas

        def pull(day):
            return pandas.DataFrame({"day": ["2025-01-10", "2025-01-11", "2025-01-11"]})
        """,
    )

    outcome = project.run()

    assert project.query("select day from orders") == [(date(2025, 1, 10),)]
    assert "other days were left out: 2" in "".join(outcome["warnings"])


def test_a_nan_is_seen_by_filters_and_by_gates(project):
    declare(project, "orders.csv", {"x": "double"})
    project.write("orders.csv", "x\n5\nNaN\n7\n")
    project.run()
    assert project.query("select x from orders where x < 100 order by x") == [(5,), (7,)]

    check = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "x"}}
    project.write("expectations/orders.json", json.dumps({"expectations": [check]}))

    assert "1 of 3 rows" in failed(project.run())["orders"]


def total(project):
    return project.query("select sum(amount) from orders")[0][0]


def test_one_of_a_days_files_that_is_emptied_is_a_loss(project):
    declare(project, "{date}-*.csv", {"amount": "int"}, missing="skip")
    project.write("2025-01-10-a.csv", "amount\n10\n")
    project.write("2025-01-10-b.csv", "amount\n500\n")
    project.run()
    project.write("2025-01-10-b.csv", "")

    assert "vanished" in project.run()["warnings"][0]
    assert total(project) == 510

    project.accept("orders", "2025-01-10")
    project.run()
    assert total(project) == 10


def test_a_file_is_missed_though_its_rows_first_came_in_another(project):
    declare(project, "*.csv", {"day": "date", "amount": "int"}, date_column="day", missing="skip")
    project.write("a.csv", "day,amount\n2025-01-10,10\n2025-01-10,500\n")
    project.run()
    project.write("a.csv", "day,amount\n2025-01-10,10\n")
    second = project.write("b.csv", "day,amount\n2025-01-10,500\n")
    assert published(project.run()) == []
    second.unlink()

    assert "vanished" in project.run()["warnings"][0]
    assert total(project) == 510


def test_a_renamed_file_can_be_corrected(project):
    declare(project, "*.csv", {"day": "date", "amount": "int"}, date_column="day", missing="skip")
    first = project.write("a.csv", "day,amount\n2025-01-10,10\n")
    project.run()
    first.rename(first.with_name("b.csv"))
    project.run()
    project.write("b.csv", "day,amount\n2025-01-10,12\n")

    assert (project.run()["warnings"], total(project)) == ([], 12)


def test_a_new_time_zone_needs_the_files_sorted_into_days_again_before_a_reprocess(project):
    declare(project, "*.csv", {"at": "timestamptz", "amount": "int"}, date_column="at")
    project.write("a.csv", "at,amount\n2025-01-10T10:00Z,10\n2025-01-10T23:30Z,100\n")
    project.write("b.csv", "at,amount\n2025-01-11T10:00Z,20\n2025-01-12T10:00Z,40\n")
    project.configure(end="2025-01-12")
    project.run()
    project.configure(timezone="Europe/Rome")

    assert "with `partita run`" in failed(project.reprocess())["orders/2025-01-10"]
    assert total(project) == 170

    project.run()
    assert (failed(project.reprocess()), set(project.states().values())) == ({}, {"current"})
    assert project.query("select sum(amount) from orders group by _partition order by _partition") == [
        (10,),
        (120,),
        (40,),
    ]


def test_the_warning_of_rejected_rows_gives_the_first_with_its_line_and_reason(project):
    source = {"path": "data/{date}.csv", "bad_rows": 2, "columns": {"id": "int"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"orders": source})
    project.write("data/2025-05-01.csv", "id\n1\ntwo\nthree\n")

    [warning] = project.run()["warnings"]

    assert "2 of 3 rows were rejected, such as data/2025-05-01.csv:3: " in warning
    assert "two" in warning
