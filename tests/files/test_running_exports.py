"""A delivery that repeats rows of the day before, as a month-to-date export does."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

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
