"""Lengths that reach past `lookback` in a spelling that only a trial run shows."""

import pytest

from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
TOTAL = "select $date as day, sum(n) as n from sales "
PYTHON = """import datetime as dt, pandas as pd
def model(sales, date):
    daily = sales.groupby("day").n.sum()
    return pd.DataFrame(dict(day=[date], n={}))
"""


def run(project, code, lookback, every="day", days=DAYS):
    source = {"path": "{date}.csv", "every": every, "columns": {"day": "date", "n": "int"}}
    rates = {"path": "rates.csv", "columns": {"since": "date", "rate": "int"}}
    settings = {"lookback": lookback, "date_column": "day"} if lookback else {}
    models = {"out": {"kind": "partitioned", "every": every, **settings}}
    end = "2025-05-31" if every == "month" else days[-1]
    project.configure(start=days[0], end=end, sources={"sales": source, "rates": rates}, models=models)
    project.write("rates.csv", "since,rate\n" + "".join(f"{day},2\n" for day in days))
    project.write(*(("models/out.sql", code) if code.startswith("select") else ("models/out.py", PYTHON.format(code))))
    for place, day in enumerate(days, 1):
        project.write(f"{day}.csv", f"day,n\n{day},{place}\n")
    return failed(project.run())


@pytest.mark.parametrize(
    ("code", "back"),
    [
        (TOTAL + "where day >= date_add($date, -6)", 2),
        (TOTAL + "where strftime(day, '%Y-%m') = strftime($date, '%Y-%m')", 2),
        (TOTAL + "where day in ($date, $date - interval 1 week)", 7),
        ("select a.day, sum(b.n) from sales a join sales b on a.day - b.day between 0 and 6 group by 1", 2),
        ("select $date as day, sum(n), rank() over (order by sum(n)) from sales where day >= $date - 6", 2),
        ("select distinct $date as day, n from sales where day >= $date - 6", 2),
        ("select $date as day, count(*) filter (day < $date - 30) from sales", 3),
        ("select a.day, b.n from sales a asof left join sales b on b.day <= a.day - 7", 3),
        ("daily.loc[date - dt.timedelta(6) :].sum()", 2),
        ("daily.get(date - dt.timedelta(7), 0)", 7),
        ("sales[sales.day.dt.month == date.month].n.sum()", 2),
    ],
)
def test_the_first_day_that_lookback_cuts_off_fails(project, code, back):
    errors = run(project, code, 1)

    assert list(errors) == [f"out/{DAYS[2]}"]
    assert f"reaches at least {back} before the day" in errors[f"out/{DAYS[2]}"]


def test_a_length_needs_a_lookback(project):
    assert len(run(project, TOTAL + "where day >= date_add($date, -6)", 0)) == 2


def test_a_length_of_months_is_found(project):
    code = TOTAL + "where day >= make_date(year($date), 1, 1)"

    assert list(run(project, code, 1, "month", ["2025-03-01", "2025-04-01", "2025-05-01"])) == ["out/2025-05"]


@pytest.mark.parametrize(
    ("code", "lookback"),
    [
        (TOTAL + "where day >= date_add($date, -1)", 1),
        (TOTAL + "where day >= $date - interval (2 - 1) day", 1),
        (TOTAL, 1),
        (TOTAL + "where day >= '2020-01-01' and n - 10 < 0", 1),
        (TOTAL + "join rates on since = day", 1),
        ("select $date as day, sum(n * exp(sales.day - $date)) from sales", 1),
        ("select $date + 1, coalesce(day - lag(day) over (order by n) > 2, true) from sales", 0),
        ("select * from sales where day >= date_add($date, -30)", 0),
        ("select count(*) filter (day < $date - 30) from sales", 0),
        ("daily.loc[date - dt.timedelta(1) :].sum()", 1),
    ],
)
def test_a_length_that_fits_or_a_model_with_none_is_published(project, code, lookback):
    assert run(project, code, lookback) == {}
