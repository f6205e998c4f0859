"""A changed delivery that is no correction leaves the published rows alone, and a real correction gets through."""

import sqlite3
from datetime import UTC, datetime

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3

COLUMNS = {"id": "int", "day": "date", "amount": "int"}


def declare(project, last, models=None, **source):
    project.now = datetime(2025, 5, last + 1, 12, tzinfo=UTC)
    project.configure(start=MAY_1, sources={"sales": {"columns": COLUMNS} | source}, models=models or {}, targets=[])


def deliver(project, *rows, name="sales.csv"):
    return project.write(name, "\n".join(["id,day,amount", *rows, ""]))


def total(project, table="sales"):
    return project.query(f"select sum(amount) from {table}")[0][0]


def run_and_total(project):
    assert failed(project.run()) == {}
    return total(project)


HOURS = [f"{day * 100 + hour},2025-05-0{day} {hour:02}:00,1" for day in range(1, 7) for hour in range(24)]


def export_hours(project, last, rows):
    declare(project, last, path="sales.csv", date_column="day", columns=COLUMNS | {"day": "timestamp"})
    deliver(project, *rows)


def test_an_export_of_the_last_hours_does_not_cut_its_oldest_day(project):
    for last in (2, 3, 4):
        export_hours(project, last, HOURS[max(0, last * 24 - 66) : last * 24 + 6])

        assert (run_and_total(project), run_and_total(project)) == (last * 24, last * 24)
    assert "vanished" in project.status()[f"sales/{MAY_2}"]["detail"]
    project.accept("sales", MAY_2)
    assert run_and_total(project) == 90


@pytest.mark.parametrize("dropped", [0, 5])
def test_a_row_deleted_from_the_first_day_of_a_whole_history_is_a_correction(project, dropped):
    export_hours(project, 2, HOURS[:48])
    project.run()
    export_hours(project, 2, HOURS[:dropped] + HOURS[dropped + 1 : 48])

    assert run_and_total(project) == 47


def test_an_export_of_the_last_rows_does_not_cut_its_oldest_day(project):
    rows = [f"1,{MAY_1},100", f"2,{MAY_2},20", f"3,{MAY_2},3", f"4,{MAY_3},4000"]
    declare(project, 2, path="sales.csv", date_column="day")
    deliver(project, *rows[:3])
    project.run()
    declare(project, 3, path="sales.csv", date_column="day")
    deliver(project, *rows[2:])

    assert run_and_total(project) == 4123


@pytest.fixture
def rolled_back(project):
    declare(project, 1, path="{date}*.csv")
    for amount in (100, 9000):
        project.file = deliver(project, f"1,{MAY_1},{amount}", f"2,{MAY_1},5", name=f"{MAY_1}.csv")
        project.run()
    project.rollback()
    return project


@pytest.mark.parametrize("change", ["line ends", "order", "second file"])
def test_rejected_rows_stay_held_in_another_form_until_their_day_is_named(rolled_back, change):
    if change == "line ends":
        rolled_back.file.write_bytes(rolled_back.file.read_bytes().replace(b"\n", b"\r\n"))
    elif change == "order":
        deliver(rolled_back, f"2,{MAY_1},5", f"1,{MAY_1},9000", name=f"{MAY_1}.csv")
    else:
        deliver(rolled_back, f"3,{MAY_1},0", name=f"{MAY_1}-b.csv")

    assert (run_and_total(rolled_back), rolled_back.states()) == (105, {f"sales/{MAY_1}": "held"})
    rolled_back.run(MAY_1)
    assert total(rolled_back) == 9005


def test_correcting_the_rejected_row_ends_the_hold(rolled_back):
    deliver(rolled_back, f"3,{MAY_1},1", name=f"{MAY_1}-b.csv")
    rolled_back.run()
    rolled_back.edit(f"{MAY_1}.csv", "9000", "90")

    assert run_and_total(rolled_back) == 96


def test_a_copy_that_stops_at_a_line_end_fails_until_it_is_accepted(project):
    declare(project, 1, path="{date}.csv")
    deliver(project, f"1,{MAY_1},100", f"2,{MAY_1},5", name=f"{MAY_1}.csv")
    project.run()
    deliver(project, f"1,{MAY_1},100", name=f"{MAY_1}.csv")

    assert "delivery_is_not_cut_short" in failed(project.run())[f"sales/{MAY_1}"]
    assert total(project) == 105
    project.accept("sales", MAY_1)
    assert (run_and_total(project), run_and_total(project)) == (100, 100)


def test_a_row_of_the_oldest_day_that_is_redated_and_edited_is_not_counted_twice(project):
    declare(project, 2, path="sales.csv", date_column="day")
    deliver(project, f"1,{MAY_1},100", f"2,{MAY_2},20")
    project.run()
    deliver(project, f"1,{MAY_2},101", f"2,{MAY_2},20")

    assert (list(failed(project.run())), total(project)) == ([f"sales/{MAY_2}"], 120)
    project.accept("sales", MAY_1)
    assert run_and_total(project) == 121


@pytest.fixture
def database(project):
    declare(project, 6, database="sqlite:///a.db", table="sales", date_column="day")
    db = sqlite3.connect(project.folder / "a.db", isolation_level=None)
    db.execute("create table sales(id int, day text, shipped text, amount int)")
    rows = [(day, f"2025-05-0{day}", f"2025-05-0{day}", 1) for day in range(1, 7)]
    db.executemany("insert into sales values (?, ?, ?, ?)", [*rows, (9, MAY_1, "2025-05-06", 100)])
    project.run()
    yield db
    db.close()


@pytest.mark.parametrize("amount", [100, 200])
def test_a_database_row_that_leaves_a_settled_day_is_counted_once(project, database, amount):
    database.execute("update sales set day = '2025-05-06', amount = ? where id = 9", [amount])

    assert run_and_total(project) == 6 + amount


def test_settled_days_are_not_read_again_for_a_new_row(project, database):
    database.execute("update sales set amount = 0 where id = 9")
    database.execute("insert into sales values (10, '2025-05-06', null, 1)")

    assert run_and_total(project) == 107


def test_a_new_date_column_reads_every_day_of_a_database_again(project, database):
    columns = COLUMNS | {"shipped": "date"}
    declare(project, 6, database="sqlite:///a.db", table="sales", date_column="shipped", columns=columns)

    assert run_and_total(project) == 106


@pytest.mark.parametrize(
    ("first", "second", "refused"),
    [
        pytest.param([f"1,{MAY_1},100"], [f"1,{MAY_2},100", f"3,{MAY_2},-1"], [MAY_1, MAY_2], id="its new day fails"),
        pytest.param([f"1,{MAY_1},100"], [f"1,{MAY_2},100", f"3,{MAY_1},-1"], [MAY_1, MAY_2], id="its old day fails"),
        pytest.param([f"1,{MAY_1},100"], [f"2,{MAY_2},0", f"3,{MAY_1},-1"], [MAY_1], id="no key moves"),
    ],
)
def test_an_upserted_key_is_on_one_day_though_a_day_fails(project, first, second, refused):
    models = {"placed": {"kind": "upsert", "from": "sales", "key": "id", "date_column": "day"}}
    check = '{"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}}'
    project.write("expectations/placed.json", f'{{"expectations": [{check}]}}')
    for last, rows in enumerate((first, second), 1):
        declare(project, last, models, path="{date}.csv")
        deliver(project, *rows, name=f"2025-05-0{last}.csv")
        errors = failed(project.run())

    assert (sorted(errors), total(project, "placed")) == ([f"placed/{day}" for day in refused], 100)
    project.edit(f"{MAY_2}.csv", "-1", "1")
    assert (failed(project.run()), total(project, "placed")) == ({}, 101)


def rows_of(day, first_id, count, amount=1):
    return [f"{first_id + n},{day},{amount}" for n in range(count)]


@pytest.mark.parametrize(
    "late",
    [
        rows_of(MAY_2, 90, 1, 7),
        rows_of(MAY_2, 20, 1, 7),
        rows_of(MAY_2, 90, 6, 7),
        rows_of(MAY_1, 80, 1, 7) + rows_of(MAY_2, 90, 1, 7),
    ],
)
def test_late_rows_in_an_overwritten_file_do_not_replace_their_day(project, late):
    for last, day in (1, MAY_1), (2, MAY_2):
        declare(project, last, path="sales.csv", date_column="day")
        deliver(project, *rows_of(day, last * 10, 5))
        project.run()
    declare(project, 3, path="sales.csv", date_column="day")
    deliver(project, *late, *rows_of(MAY_3, 30, 5, 100))

    for _ in range(2):
        assert "only late rows" in failed(project.run())[f"sales/{MAY_2}"]
        assert total(project) == 510
    deliver(project, *rows_of(MAY_1, 10, 5), *rows_of(MAY_2, 20, 5), f"90,{MAY_2},7", *rows_of(MAY_3, 30, 5, 100))
    assert run_and_total(project) == 517


@pytest.mark.parametrize(
    ("again", "expected"),
    [
        (rows_of(MAY_1, 10, 5) + rows_of(MAY_2, 90, 1, 7), 12),
        (rows_of(MAY_1, 50, 6) + rows_of(MAY_2, 60, 6), 12),
        (rows_of(MAY_1, 10, 4, 2) + rows_of(MAY_2, 20, 6, 2), 20),
    ],
)
def test_an_export_of_all_days_still_corrects_them(project, again, expected):
    declare(project, 2, path="sales.csv", date_column="day")
    deliver(project, *rows_of(MAY_1, 10, 5), *rows_of(MAY_2, 20, 5))
    project.run()
    declare(project, 3, path="sales.csv", date_column="day")
    deliver(project, *again, f"99,{MAY_3},100")

    assert run_and_total(project) == expected + 100
