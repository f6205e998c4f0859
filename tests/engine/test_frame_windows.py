"""Windows and filters in a Python model that reach past `lookback`."""

import pytest

from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
HEAD = """import datetime as dt, pandas as pd
def model(sales, date):
    daily = sales.groupby(["shop", "day"], as_index=False).n.sum()
    total = sales.groupby("day").n.sum()
    timed = total.set_axis(pd.to_datetime(total.index))
    return """
CALENDAR = "timed.reindex(pd.date_range(end=date, periods=9, name='day'), fill_value=0)"
SCHEDULES = (
    "pd.concat([pd.DataFrame(dict(loan=n, left=[n, 1, 0]), pd.date_range(day, periods=3, name='due')) "
    "for day, n in total.items()])"
)
TOTAL = "dict(day=[date], n=sales[{}].n.sum())"
WINDOWS = [
    ("total.rolling(7, min_periods=1).sum()", 6),
    ("total.shift(2)", 2),
    ("timed.rolling('7D').sum()", 6),
    (f"{CALENDAR}.rolling(7).sum()", 6),
    ("timed.reindex(pd.date_range('2025-05-01', '2025-05-31', name='day'), fill_value=0).rolling(7).sum()", 6),
    ("daily.assign(n=daily.groupby('shop').n.diff(3))", 3),
    ("daily.assign(n=daily.groupby('shop').n.transform(lambda n: n.rolling(4).mean()))", 3),
    ("daily.pivot(index='day', columns='shop', values='n').pct_change(periods=2).a", 2),
    (TOTAL.format("sales.day >= date - dt.timedelta(6)"), 6),
    (TOTAL.format("sales.day > pd.Timestamp(date) - pd.Timedelta(days=7)"), 6),
    (TOTAL.format("sales.day.between(date.replace(day=1), date)"), 2),
    (TOTAL.format("sales.day == date - dt.timedelta(7)"), 7),
]


def run(project, rows, lookback, history=0, head=HEAD):
    source = {"path": "{date}.csv", "columns": {"day": "date", "shop": "text", "n": "int"}}
    settings = {"lookback": lookback, "date_column": "day"} if lookback else {}
    models = {"out": {"kind": "partitioned", **settings}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"sales": source}, models=models)
    project.write("models/out.py", f"{head}pd.DataFrame({rows})")
    for place, day in enumerate(DAYS):
        days = ["2025-04-30", *DAYS][place + 1 - history : place + 2]
        lines = [f"{each},{shop},{n + place}" for each in days for n, shop in enumerate("aabb", 1)]
        project.write(f"{day}.csv", "\n".join(["day,shop,n", *lines, ""]))
    return failed(project.run())


@pytest.mark.parametrize(("rows", "needed"), WINDOWS)
def test_the_first_day_that_lookback_cuts_off_fails_with_the_lookback_that_it_needs(project, rows, needed):
    errors = run(project, rows, 1)

    assert list(errors) == [f"out/{DAYS[2]}"]
    assert "models/out.py:6" in errors[f"out/{DAYS[2]}"]
    assert f"lookback: {needed} " in errors[f"out/{DAYS[2]}"]


@pytest.mark.parametrize(
    "rows",
    [
        "sales[sales.day == date].groupby('day').n.sum().rolling(2, min_periods=1).mean()",
        "sales[sales.day == str(date)].groupby('day').n.sum().rolling(2, min_periods=1).mean()",
        "timed[timed.index >= date].rolling('2D').sum()",
        "timed[timed.index >= date.isoformat()].rolling('2D').sum()",
        "timed[timed.index >= dt.date(date.year, date.month, date.day)].rolling('2D').sum()",
        "daily[daily.day == date].assign(n=lambda today: today.groupby('shop').n.diff())",
    ],
)
def test_a_filter_that_hides_earlier_days_from_a_window_fails(project, rows):
    errors = run(project, rows, 1)

    assert list(errors) == [f"out/{day}" for day in DAYS[1:]]
    assert all("runs before the window" in error for error in errors.values())


@pytest.mark.parametrize(
    ("rows", "is_refused"),
    [
        ("today.groupby('day', as_index=False).n.sum().assign(n=lambda days: days.n.diff())", True),
        ("today[['day', 'n']].assign(n=today.n.diff())", True),
        ("today.sort_values('ts').assign(n=lambda events: events.n.diff()).groupby('day')[['n']].sum()", False),
    ],
)
def test_events_are_a_window_over_days_once_they_are_summed_by_day(project, rows, is_refused):
    source = {"path": "{date}.csv", "columns": {"ts": "timestamp", "n": "int"}}
    models = {"out": {"kind": "partitioned", "lookback": 1, "date_column": "day"}}
    project.configure(start=DAYS[0], end=DAYS[1], sources={"sales": source}, models=models)
    today = "today = sales.assign(day=sales.ts.dt.date)[sales.ts.dt.date == date]"
    project.write("models/out.py", f"def model(sales, date):\n    {today}\n    return {rows}")
    for n, day in enumerate(DAYS):
        project.write(f"{day}.csv", f"ts,n\n{day} 09:30:00,{n}\n")

    errors = failed(project.run())

    assert ["runs before the window" in error for error in errors.values()] == [True] * is_refused


def test_a_total_with_no_start_fails(project):
    errors = run(project, TOTAL.format("sales.day <= date"), 1)

    assert list(errors) == [f"out/{DAYS[2]}"]
    assert "running total" in errors[f"out/{DAYS[2]}"]


def test_weights_are_measured_in_a_model_that_takes_no_date(project):
    errors = run(project, "total.ewm(com=3).mean()", 1, head=HEAD.replace("sales, date", "sales"))

    assert "lookback: 48 " in errors[f"out/{DAYS[2]}"]


@pytest.mark.parametrize("rows", ["total.diff()", "daily.assign(n=daily.groupby('shop').n.shift())"])
def test_a_window_over_days_needs_a_lookback(project, rows):
    errors = run(project, rows, 0)

    assert len(errors) == 2
    assert all("lookback: 1 and a date_column" in error for error in errors.values())


@pytest.mark.parametrize(
    ("rows", "lookback"),
    [
        ("total[total.index >= date - dt.timedelta(1)].cumsum()", 1),
        (f"dict(day=[date], n=({CALENDAR}.index == date - dt.timedelta(7)).sum())", 1),
        (TOTAL.format("sales.day.between(date - dt.timedelta(1), date)"), 1),
        (TOTAL.format("sales.day > date - dt.timedelta(2)"), 1),
        (TOTAL.format("sales.day >= pd.Timestamp('2020-01-01')"), 1),
        (TOTAL.format("sales.day < date"), 1),
        ("sales[sales.day >= date - dt.timedelta(30)].groupby('day').n.sum().diff()", 1),
        ("sales[sales.day >= date - dt.timedelta(30)]", 0),
        ("dict(day=[date], n=sales[sales.day <= date].n.min())", 1),
        ("total.diff() + total.expanding().max() + total.rolling(2).sum() + timed.rolling('2D').sum().values", 1),
        (f"{CALENDAR}.rolling(2).sum()", 1),
        ("total.diff()[total.index == date]", 1),
        ("sales[sales.day == date].assign(n=lambda today: today.groupby('shop').n.diff())", 1),
        ("daily[daily.day == date].assign(n=lambda today: today.groupby(['shop', 'day']).n.diff())", 1),
        ("daily.sort_values(['day', 'shop']).set_index('day').n.shift(2)", 1),
        ("sales.assign(n=sales.n.rolling(3).sum())", 1),
        ("sales.assign(n=sales.groupby(['day', 'shop']).n.shift(5))", 1),
        ("sales.assign(n=sales.groupby('shop').n.diff())", 0),
        (f"{SCHEDULES}.groupby('loan').left.diff()", 0),
        ("dict(n=[pd.Series(n, pd.date_range(day, periods=3)).shift().sum() for day, n in total.items()])", 0),
        ("daily.assign(n=daily.groupby(['shop', 'day']).n.diff())", 0),
    ],
)
def test_a_window_that_fits_or_counts_events_is_published(project, rows, lookback):
    assert run(project, rows, lookback) == {}


@pytest.mark.parametrize("rows", ["total.diff()", "timed.rolling('7D').sum()"])
def test_a_file_that_brings_its_own_history_needs_no_lookback(project, rows):
    assert run(project, rows, 0, history=1) == {}
