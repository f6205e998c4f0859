"""A delivery that repeats rows of the day before, as a month-to-date export does."""

import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.project import failed

ORDERS = {"order_id": "int", "amount": "int"}
SALES = {"day": "date", "shop": "text", "amount": "int"}
CUSTOMERS = {"customer_id": "int", "day": "date"}
HEADER = "order_id,customer_id,day,shop,amount\n"
TO_DATE = [range(20), range(40), range(60)]


def declare(project, columns, name="sales", **source):
    project.configure(start="2025-05-01", sources={name: (source or {"path": "{date}.csv"}) | {"columns": columns}})
    project.now = datetime(2025, 5, 4, 6, tzinfo=UTC)


def row(number):
    return number, number, f"2025-05-0{number // 20 + 1}", f"shop {number % 20}", number + 1


def deliver(project, files, first=1):
    for day, numbers in enumerate(files, first):
        project.write(f"2025-05-0{day}.csv", HEADER + "".join(",".join(map(str, row(n))) + "\n" for n in numbers))


def count(project):
    [(rows, distinct)] = project.query("select count(*), count(distinct amount) from sales")
    assert rows == distinct
    return rows


@pytest.mark.parametrize("columns", [ORDERS, SALES], ids=["numbered", "dated"])
@pytest.mark.parametrize(
    "files",
    [TO_DATE, [range(20), range(40), range(20, 60)], [range(20), range(20, 40), range(20, 60)]],
    ids=["month to date", "the last two days", "one catch-up"],
)
def test_rows_of_the_day_before_are_not_counted_again(project, columns, files):
    declare(project, columns)
    deliver(project, files)

    assert "has the same rows as" in failed(project.run())["sales/2025-05-03"]
    assert count(project) < 60
    deliver(project, [range(20), range(20, 40), range(40, 60)])
    assert not failed(project.run())
    assert count(project) == 60


def test_a_month_to_date_export_fails_day_after_day(project):
    declare(project, ORDERS)
    deliver(project, TO_DATE)

    assert [len(failed(project.run(f"2025-05-0{day}"))) for day in (1, 2, 3)] == [0, 1, 1]
    assert count(project) == 20
    project.accept("sales", "2025-05-02")
    assert not failed(project.run("2025-05-02"))


def test_an_earlier_day_that_is_exported_again_with_later_rows_keeps_its_own(project):
    declare(project, ORDERS)
    deliver(project, [range(20), range(20, 40), range(40, 60)])
    project.run()
    deliver(project, [range(20, 60)], first=2)

    assert list(failed(project.run())) == ["sales/2025-05-02"]
    assert count(project) == 60


def test_a_file_that_is_sent_again_in_another_order_fails(project):
    declare(project, ORDERS)
    deliver(project, [range(20), range(20, 40), range(39, 19, -1)])

    assert list(failed(project.run())) == ["sales/2025-05-03"]
    assert count(project) == 40


@pytest.mark.parametrize(
    ("name", "columns", "files"),
    [
        ("customers", CUSTOMERS, TO_DATE),
        ("open_orders", ORDERS, TO_DATE),
        ("orders", ORDERS | SALES, [range(20), [*range(0, 20, 2), *range(20, 40)], range(0, 60, 4)]),
    ],
    ids=["a growing list", "named as a list", "records that leave in any order"],
)
def test_a_list_may_repeat_its_rows(project, name, columns, files):
    declare(project, columns, name)
    deliver(project, files)

    assert not failed(project.run())


def test_the_feed_of_a_history_of_snapshots_is_a_list_for_its_other_readers_too(project):
    declare(project, ORDERS)
    history = {"kind": "scd2", "from": "sales", "key": "order_id", "feed": "snapshot"}
    project.configure(models={"history": history, "listed": "partitioned"})
    project.write("models/listed.sql", "select count(*) as n from sales")
    deliver(project, TO_DATE)

    assert not failed(project.run())
    assert project.query("select n from listed order by n") == [(20,), (40,), (60,)]


@pytest.mark.parametrize(
    "test",
    ["day < :end", "day >= date(:start, '-1 day') and day < :end", "day between :start and date(:end, '+1 day')"],
)
def test_a_query_whose_days_overlap_counts_no_row_twice(project, test):
    with closing(sqlite3.connect(project.folder / "shop.db")) as db, db:
        db.execute(f"create table sales ({HEADER})")
        db.executemany("insert into sales values (?, ?, ?, ?, ?)", map(row, range(80)))
    declare(project, SALES, database="sqlite:///shop.db", query=f"select * from sales where {test}")

    assert len(failed(project.run())) == 2
    assert count(project)


def test_a_function_that_gives_the_month_to_date_counts_no_row_twice(project):
    project.write("shop.py", "def read(day):\n    return [{'order_id': n, 'amount': n} for n in range(day.day * 20)]\n")
    declare(project, ORDERS, python="shop:read")

    assert len(failed(project.run())) == 2
    assert count(project) == 20


def test_a_function_that_ignores_its_day_counts_no_order_twice(project):
    rows = [{"order_id": n, "day": row(n)[2], "amount": n} for n in range(60)]
    project.write("shop.py", f"def read(day):\n    return {rows}\n")
    declare(project, ORDERS | {"day": "date"}, python="shop:read")

    assert len(failed(project.run())) == 2
    assert count(project) == 60


def run_days(project, columns, rows_of, name="sales"):
    declare(project, columns, name)
    for day in (1, 2, 3):
        lines = [list(columns), *rows_of(day)]
        project.write(f"2025-05-0{day}.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))
    return list(failed(project.run()))


def sales(first, last):
    days = (date(2025, 4, 30) + timedelta(each) for each in range(first, last + 1))
    return [(day, f"shop {shop}", day.day) for day in days for shop in range(12)]


@pytest.mark.parametrize(
    "rows_of",
    [lambda day: sales(day - 7, day - 1), lambda day: [*sales(1, day), ("1970-01-01", "test", 0)]],
    ids=["a week that ends the day before", "a stray date"],
)
def test_dates_need_not_keep_up_exactly(project, rows_of):
    assert run_days(project, SALES, rows_of) == ["sales/2025-05-02", "sales/2025-05-03"]


def test_orders_whose_status_has_changed_are_not_counted_again(project):
    def rows_of(day):
        rows = enumerate(sales(day - 2, day), 12 * day)
        return [(number, *row, "new" if row[0].day == day else "sent") for number, row in rows]

    assert len(run_days(project, {"order_id": "int", **SALES, "status": "text"}, rows_of)) == 2


@pytest.mark.parametrize("name", ["balance_transactions", "email_open_events", "stock_movements"])
def test_events_may_have_the_word_for_a_list_in_their_name(project, name):
    assert len(run_days(project, SALES, lambda day: sales(1, day), name)) == 2


@pytest.mark.parametrize("name", ["stock", "erp_inventory", "order_status", "sales_forecast", "receivables"])
def test_a_name_may_end_with_the_word_for_a_list(project, name):
    assert run_days(project, SALES, lambda day: sales(day, day + 6), name) == []


def test_a_column_may_be_named_like_a_working_one(project):
    assert len(run_days(project, {"day": "date", "_side": "text", "n": "int"}, lambda day: sales(1, day))) == 2


@pytest.mark.parametrize(("type_", "failures"), [("date", 0), ("timestamp", 2)])
def test_only_a_time_of_day_shows_that_hours_overlap(project, type_, failures):
    declare(project, {"at": type_, "item": "int"}, path="{date:%Y%m%d%H}.csv", every="hour")
    project.now = datetime(2025, 5, 1, 3, 30, tzinfo=UTC)
    for hour in range(3):
        times = [f" 0{each}:10:00" * (type_ != "date") for each in range(hour + 1)]
        rows = (f"2025-05-01{time},{item}\n" for time in times for item in range(20 + hour * (type_ == "date")))
        project.write(f"202505010{hour}.csv", "at,item\n" + "".join(rows))

    assert len(failed(project.run())) == failures


@pytest.mark.parametrize(
    ("model", "joined", "is_spared"),
    [
        ("partitioned", "days d join sales s on s.day = d.day", True),
        ("partitioned", "days join sales using (day)", True),
        ("partitioned", "days d join sales s on month(s.day) = month(d.day)", False),
        ("partitioned", "days join (select max(day) as day, sum(amount) as amount from sales) using (day)", False),
        ("partitioned", "days join sales using (day) where amount < (select avg(amount) from sales)", False),
        ("partitioned", "range(date '2025-05-01', date '2025-06-01', '1 day') c(day) join sales using (day)", False),
        ("full", "days join sales using (day)", False),
    ],
)
def test_a_delivery_that_is_only_looked_up_by_date_may_bring_other_days(project, model, joined, is_spared):
    project.configure(models={"out": model, "days": "partitioned"})
    project.write("models/days.sql", "select $date as day")
    project.write("models/out.sql", f"select sum(amount) as n from {joined}")

    errors = run_days(project, SALES, lambda day: sales(day - 4, day)[::12])

    assert ("sales/2025-05-02" not in errors) is is_spared
    if is_spared:
        assert project.query("select n from out order by _partition") == [(1,), (2,), (3,)]


def test_the_time_of_the_export_hides_no_overlap(project):
    def rows_of(day):
        return [(*row, f"2025-05-0{day} 23:00") for row in sales(1, day)]

    assert len(run_days(project, SALES | {"exported_at": "timestamp"}, rows_of)) == 2


@pytest.mark.parametrize(("key", "days"), [("n", 90), ("customer_id", 7)])
def test_a_window_that_slides_is_no_list(project, key, days):
    def rows_of(day):
        return [(number, row[0]) for number, row in enumerate(sales(day - days, day), 12 * day)]

    assert len(run_days(project, {key: "int", "day": "date"}, rows_of)) == 2
