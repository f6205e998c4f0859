"""Totals to date, whose start comes from the calendar or from a table of it."""

from datetime import date, timedelta

import pytest

from tests.support.project import failed

DAYS = ["2025-04-30", "2025-05-01", "2025-05-02", "2025-05-03"]
TOTAL = "select $date as day, sum(n) as n from sales s "
PYTHON = "import pandas as pd\ndef model(sales, calendar, date):\n    return "
TO_DATE = [
    TOTAL + "where s.day >= (select opens from calendar c where c.day = $date)",
    TOTAL + "join calendar c on s.day between c.opens and c.day where c.day = $date",
    TOTAL + "join calendar using (day) where period = (select period from calendar c where c.day = $date)",
    PYTHON + "pd.DataFrame(dict(day=[date], n=sales[sales.day >= calendar.set_index('day').opens[date]].n.sum()))",
]


def run(project, code, lookback, first=date(2025, 1, 1), length=130):
    sources = {
        "sales": {"path": "{date}.csv", "columns": {"day": "date", "n": "int"}},
        "calendar": {
            "path": "calendar.csv",
            "columns": {"day": "date", "opens": "date", "period": "text", "before": "date"},
        },
    }
    out = {"kind": "partitioned", "lookback": lookback, "date_column": "day"}
    project.configure(start=DAYS[0], end=DAYS[-1], sources=sources, models={"out": out})
    days = (first + timedelta(each) for each in range(length))
    lines = (f"{day},{day:%Y-%m-01},P{day.month},{day - timedelta(1)}\n" for day in days)
    project.write("calendar.csv", "day,opens,period,before\n" + "".join(lines))
    for place, day in enumerate(DAYS):
        project.write(f"{day}.csv", f"day,n\n{day},{10**place}\n")
    project.write("models/out.py" if "def model" in code else "models/out.sql", code)
    return failed(project.run())


def totals(project):
    return [n for (n,) in project.query("select n from out order by day")]


@pytest.mark.parametrize("lookback", [0, 1])
@pytest.mark.parametrize("code", TO_DATE)
def test_the_days_fail_whose_start_lies_before_lookback(project, code, lookback):
    errors = run(project, code, lookback)

    assert list(errors) == [f"out/{day}" for day in DAYS[2 + lookback :]]
    assert all(f"reaches at least {lookback + 1} before" in error for error in errors.values())


@pytest.mark.parametrize("code", TO_DATE)
def test_a_calendar_of_two_months_shows_that_too(project, code):
    assert list(run(project, code, 1, date(2025, 4, 1), 61)) == [f"out/{DAYS[-1]}"]


@pytest.mark.parametrize("join", ["join", "left join"])
def test_a_day_that_a_calendar_points_back_to_needs_a_lookback(project, join):
    code = f"select c.day, s.n from calendar c {join} sales s on s.day = c.before where c.day = $date"

    assert set(run(project, code, 0)) >= {f"out/{day}" for day in DAYS[1:]}
    assert run(project, code, 1) == {}
    assert totals(project)[-3:] == [1, 10, 100]


@pytest.mark.parametrize("code", TO_DATE)
def test_a_lookback_that_covers_the_start_is_enough(project, code):
    assert run(project, code, 30) == {}
    assert totals(project) == [1, 10, 110, 1110]


@pytest.mark.parametrize(
    "rest", ["join calendar using (day)", "join calendar c on c.day = $date", "semi join calendar using (day)"]
)
@pytest.mark.parametrize(("lookback", "expected"), [(0, [1, 10, 100, 1000]), (1, [1, 11, 110, 1100])])
def test_a_calendar_that_only_labels_the_days_is_no_length(project, rest, lookback, expected):
    assert run(project, TOTAL + rest, lookback) == {}
    assert totals(project) == expected


@pytest.mark.parametrize("day", ["$date", "s.day"])
def test_rows_that_a_calendar_labels_one_by_one_need_no_lookback(project, day):
    code = f"select {day} as day, n, opens from sales s join calendar c on c.day = s.day where s.day <= $date"

    assert run(project, code, 0) == {}
    assert totals(project) == [1, 10, 100, 1000]


def test_a_filter_on_the_month_hides_nothing_on_its_first_day(project):
    rows = "sales[sales.day >= date.replace(day=1)].set_index('day').sort_index().rolling(2, min_periods=1).sum()"

    assert run(project, PYTHON + rows, 30) == {}
    assert totals(project) == [1, 10, 110, 1100]


def test_using_does_not_filter_a_table_that_is_joined_after_it(project):
    window = "sum(n) over (order by s.day range interval 1 day preceding)"
    code = f"select s.day, {window} as n from (select $date as day) join calendar using (day) cross join sales s"

    assert run(project, code, 1) == {}
    assert totals(project) == [1, 11, 110, 1100]
