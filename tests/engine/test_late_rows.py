"""Late rows in a model whose `date_column` drops the rows of other periods by design."""

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3

WINDOW = "select sold as day, sum(n) over (order by sold range interval 1 day preceding) as n from sales"
RUNNING = "select sold as day, n + coalesce((select max(n) from out), 0) as n from sales"
PYTHON = "def model(sales):\n    return sales.assign(n=sales.n.cumsum())"
LOOKBACK = {"lookback": 1, "date_column": "day"}


def run(project, file, text, settings, second_day):
    source = {"path": "{date}.csv", "columns": {"sold": "date", "n": "int"}}
    models = {"out": {"kind": "partitioned", **settings}}
    project.configure(start=MAY_1, end=MAY_2, sources={"sales": source}, models=models)
    project.write(f"models/{file}", text)
    project.write(f"{MAY_1}.csv", f"sold,n\n{MAY_1},1\n")
    project.write(f"{MAY_2}.csv", f"sold,n\n{MAY_2},10\n{second_day},100\n")
    return failed(project.run())


@pytest.mark.parametrize(
    ("file", "text", "settings"),
    [
        ("out.sql", WINDOW, LOOKBACK),
        ("out.sql", RUNNING, {"date_column": "day", "columns": {"day": "date", "n": "bigint"}}),
        ("out.py", PYTHON, {"lookback": 1, "date_column": "sold"}),
    ],
)
def test_a_late_row_fails_the_day_that_would_drop_it(project, file, text, settings):
    errors = run(project, file, text, settings, MAY_1)

    assert list(errors) == [f"out/{MAY_2}"]
    assert f"sold is another day, such as {MAY_1}, in 1 of" in errors[f"out/{MAY_2}"]


@pytest.mark.parametrize(
    ("text", "day"), [(WINDOW, MAY_2), (WINDOW, MAY_3), (f"{WINDOW} where sold = _partition", MAY_1)]
)
def test_a_row_that_is_on_time_or_early_or_left_out_on_purpose_does_not(project, text, day):
    assert run(project, "out.sql", text, LOOKBACK, day) == {}


def window(rows):
    return f"select day, sum(sum(n)) over (order by day range interval 1 day preceding) as n from ({rows}) group by day"


CALENDAR = "generate_series($date - 1, $date, interval 1 day) as days(d)"
RENAMED = "sales.rename(columns={'sold': 'day'}).groupby('day').n.sum()"
COMPUTED = {
    "text.sql": window("select sold::text::date as day, n from sales"),
    "shifted.sql": window("select (sold + interval 4 hours)::date as day, n from sales"),
    "union.sql": window("select sold as day, n from sales where n < 50 union all from sales where n >= 50"),
    "calendar.sql": window(f"select d::date as day, n from {CALENDAR} left join sales on sold = d::date"),
    "groups.sql": window(
        f"select d::date as day, sales.n from {CALENDAR} cross join (select distinct n from sales) as groups "
        "left join sales on sold = d::date and sales.n = groups.n"
    ),
    "renamed.py": f"def model(sales):\n    return {RENAMED}.cumsum().reset_index()",
    "calendar.py": "from datetime import timedelta\ndef model(sales, date):\n"
    f"    return {RENAMED}.reindex([date - timedelta(1), date], fill_value=0).cumsum().reset_index()",
}


@pytest.mark.parametrize("name", COMPUTED)
def test_a_late_row_is_found_though_the_date_is_computed(project, name):
    errors = run(project, f"out.{name.split('.')[1]}", COMPUTED[name], LOOKBACK, MAY_1)

    assert list(errors) == [f"out/{MAY_2}"]
    assert f"day is an earlier day, such as {MAY_1}" in errors[f"out/{MAY_2}"]


@pytest.mark.parametrize("name", COMPUTED)
def test_a_computed_date_that_is_on_time_is_published(project, name):
    assert run(project, f"out.{name.split('.')[1]}", COMPUTED[name], LOOKBACK, MAY_2) == {}
    assert project.query("select n from out order by day") == [(1,), (111,)]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (f"{WINDOW} where n < 50", LOOKBACK),
        (f"{RUNNING} where sold = $date", {"date_column": "day", "columns": {"day": "date", "n": "bigint"}}),
    ],
)
def test_a_late_row_that_the_model_does_not_use_fails_nothing(project, text, settings):
    assert run(project, "out.sql", text, settings, MAY_1) == {}
    assert project.query("select n from out order by day") == [(1,), (11,)]


def test_keeping_the_day_after_the_window_hides_no_late_row(project):
    assert list(run(project, "out.sql", f"{WINDOW} qualify sold = $date", LOOKBACK, MAY_1)) == [f"out/{MAY_2}"]


CUT = {
    "text.sql": COMPUTED["text.sql"] + " qualify day = $date",
    "shifted.sql": f"from ({COMPUTED['shifted.sql']}) where day = $date",
    "calendar.sql": COMPUTED["calendar.sql"] + " qualify day = $date",
    "renamed.py": f"def model(sales, date):\n    days = {RENAMED}.cumsum().reset_index()\n"
    "    return days[days.day == date]",
}


@pytest.mark.parametrize("name", CUT)
def test_a_late_row_is_found_though_the_computed_date_is_cut_to_the_day(project, name):
    errors = run(project, f"out.{name.split('.')[1]}", CUT[name], LOOKBACK, MAY_1)
    assert list(errors) == [f"out/{MAY_2}"]
    assert f"day is an earlier day, such as {MAY_1}" in errors[f"out/{MAY_2}"]

    assert run(project, f"out.{name.split('.')[1]}", CUT[name], LOOKBACK, MAY_2) == {}
    assert project.query("select n from out order by day") == [(1,), (111,)]


SOLD = "sales.groupby('sold').n.sum().cumsum().rename_axis('day').reset_index()"


@pytest.mark.parametrize(
    ("rows", "is_late"),
    [
        (SOLD, False),
        (SOLD, True),
        (f"{SOLD}.loc[lambda rows: rows.day == date]", False),
        (f"{SOLD}.loc[lambda rows: rows.day == date]", True),
        ("sales[['n']].sum().to_frame('n').reset_index(drop=True).assign(day=date)", False),
        ("sales[sales.day <= date].assign(is_new=sales.day == date, day=date)", False),
    ],
)
def test_an_input_column_may_just_share_its_name_with_the_date_column(project, rows, is_late):
    source = {"path": "{date}.csv", "columns": {"sold": "date", "day": "date", "n": "int"}}
    models = {"out": {"kind": "partitioned", **LOOKBACK}}
    project.configure(start=MAY_2, end=MAY_2, sources={"sales": source}, models=models)
    project.write(f"{MAY_2}.csv", f"sold,day,n\n{MAY_2},2020-01-01,1\n{MAY_1 if is_late else MAY_2},{MAY_1},2\n")
    project.write("models/out.py", f"def model(sales, date):\n    return {rows}")

    assert len(failed(project.run())) == is_late


def test_an_unrelated_earlier_date_beside_a_calendar_is_no_late_row(project):
    source = {"path": "{date}.csv", "columns": {"sold": "date", "signup": "date", "shop": "text", "n": "int"}}
    models = {"out": {"kind": "partitioned", **LOOKBACK}}
    project.configure(start=MAY_2, end=MAY_2, sources={"sales": source}, models=models)
    project.write(f"{MAY_2}.csv", f"sold,signup,shop,n\n{MAY_2},{MAY_1},a,1\n")
    rows = (
        f"select d::date as day, sales.n from {CALENDAR} cross join (select distinct shop from sales) as shops "
        "left join sales on sold = d::date and sales.shop = shops.shop and signup <= sold"
    )
    project.write("models/out.sql", window(rows))

    assert failed(project.run()) == {}
    assert project.query("select n from out") == [(1,)]


WEEKS = {
    "truncated.sql": "select date_trunc('week', day)::date as day, sum(n) as n from sales group by 1",
    "bucket.sql": "select time_bucket(interval 7 days, day) as day, sum(n) as n from sales group by 1",
    "resampled.py": "def model(sales):\n"
    "    return sales.resample('W-MON', on='day', closed='left', label='left').n.sum().reset_index()",
}


@pytest.mark.parametrize("name", WEEKS)
@pytest.mark.parametrize("keys", [{}, {"date_column": "day"}], ids=str)
@pytest.mark.parametrize(("every", "errors"), [("month", ["out/2025-05"]), ("day", [f"out/{MAY_1}"]), ("week", [])])
def test_a_total_is_not_cut_by_the_end_of_the_period_that_it_is_dated_in(project, name, keys, every, errors):
    source = {"path": "{date}.csv", "missing": "skip", "columns": {"day": "date", "n": "int"}, **keys}
    models = {"out": {"kind": "partitioned", "every": every, **LOOKBACK}}
    project.configure(start="2025-04-28", end=MAY_1, sources={"sales": source}, models=models)
    project.write(f"models/out.{name.split('.')[1]}", WEEKS[name])
    for day in ("2025-04-28", MAY_1):
        project.write(f"{day}.csv", f"day,n\n{day},1\n")

    found = failed(project.run())

    assert [each for each, error in found.items() if "such as 2025-04-28" in error] == errors
    assert errors or project.query("select n from out") == [(2,)]
