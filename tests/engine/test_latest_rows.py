"""A lookup of the latest row, such as Friday's rate for Sunday's sales."""

import pytest

from tests.support.project import failed

ASOF = "select s.day, s.n * r.rate as n from sales s asof left join rates r on s.day >= r.day"
PYTHON = """import pandas as pd
def model(sales, rates):
    sold, known = (each.assign(at=pd.to_datetime(each.day)).sort_values("at") for each in (sales, rates))
    known = rates.assign(at=pd.to_datetime(rates.day)).sort_values("at").drop(columns="day")
    return {}[["day", "rate"]]
"""
LOOKUPS = [
    ASOF,
    "with r as (from rates) select $date as day, sum(n * rate) from sales s asof join r on s.day >= r.day "
    "where s.day = $date",
    "select day, (select rate from rates r where r.day <= s.day order by r.day desc limit 1) as n from sales s",
    "select day, (select arg_max(rate, day) from rates where day <= $date) as n from sales",
    "select s.day, arg_max(rate, r.day) from sales s join rates r on s.day >= r.day group by 1",
    "select s.day, rate from sales s join rates r on r.day = (select max(day) from rates where day <= s.day)",
    "select s.day, last(rate order by r.day) from sales s join rates r on r.day <= s.day group by 1",
    "select s.day, arg_min(rate, s.day - r.day) from sales s join rates r on r.day::date <= s.day group by 1",
    "select s.day, rate from sales s join rates r on r.day <= s.day qualify rank() over (order by s.day - r.day) = 1",
    "with j as (select s.day, rate, r.day as set_on from sales s join rates r on r.day <= s.day) "
    "select day, first(rate order by set_on desc) from j group by 1",
    "with known as (from rates where day <= $date) select day, (select arg_max(rate, day) from known) from sales",
    "with r as (select *, lead(day, 1, date '9999-01-01') over (order by day) as until from rates) "
    "select s.day, rate from sales s join r on s.day >= r.day and s.day < until",
    "pd.merge_asof(sold, known, on='at')",
]
FILLS = [
    "select day, last_value(rate ignore nulls) over (order by day) from sales left join rates using (day)",
    "sold.merge(known, on='at', how='left').ffill()",
]


def run(project, code, lookback):
    """The days that fail. There are no rates on 3 and 4 May."""
    sources = {
        name: {"path": name + "{date}.csv", "missing": "skip", "columns": {"day": "date", column: "int"}}
        for name, column in (("sales", "n"), ("rates", "rate"))
    }
    model = {"kind": "partitioned"} | ({"lookback": lookback, "date_column": "day"} if lookback else {})
    project.configure(start="2025-05-01", end="2025-05-05", sources=sources, models={"out": model}, targets=[])
    is_sql = code.startswith(("select", "with"))
    project.write(*(("models/out.sql", code) if is_sql else ("models/out.py", PYTHON.format(code))))
    for day in range(1, 6):
        project.write(f"sales2025-05-0{day}.csv", f"day,n\n2025-05-0{day},{day}\n")
        if day not in (3, 4):
            project.write(f"rates2025-05-0{day}.csv", f"day,rate\n2025-05-0{day},{10 - day}\n")
    errors = failed(project.run())
    assert all("a lookup of the latest row of rates" in error for error in errors.values())
    return [int(name[-1]) for name in errors]


@pytest.mark.parametrize("code", LOOKUPS)
def test_with_no_lookback_each_day_of_a_gap_fails(project, code):
    assert run(project, code, 0) == [3, 4]


@pytest.mark.parametrize("code", [ASOF, LOOKUPS[-1], *FILLS])
@pytest.mark.parametrize(("lookback", "days"), [(1, [4]), (2, [])])
def test_lookback_must_cover_the_gap(project, code, lookback, days):
    assert run(project, code, lookback) == days


@pytest.mark.parametrize(
    ("code", "lookback"),
    [
        (ASOF.replace("join rates", "join (from rates where day >= $date - 1)"), 1),
        ("select $date as day, max(day), sum(rate) from rates where day <= $date and day >= $date - 1", 1),
        ("select max(a.n), count(distinct b.n) from sales a asof left join sales b on a.day >= b.day", 0),
        ("select n, rate from sales left join rates using (day) qualify row_number() over (order by day desc) = 1", 0),
    ],
)
def test_a_lookup_that_is_meant_to_end_passes(project, code, lookback):
    assert run(project, code, lookback) == []


@pytest.mark.parametrize(
    ("every", "files"),
    [("month", {"04-01": "2025-04-29", "05-01": "2025-05-02"}), ("day", {"04-30": "2025-04-28"})],
    ids=["in the month before", "dated before its delivery"],
)
def test_the_row_may_have_come_for_any_earlier_period(project, every, files):
    sales = {"path": "sales{date}.csv", "missing": "skip", "columns": {"day": "date", "n": "int"}}
    rates = sales | {"path": "rates{date}.csv", "every": every, "columns": {"day": "date", "rate": "int"}}
    sources = {"sales": sales, "rates": rates}
    project.configure(start="2025-04-30", end="2025-05-01", sources=sources, models={"out": "partitioned"})
    project.write("models/out.sql", ASOF)
    project.write("sales2025-05-01.csv", "day,n\n2025-05-01,1\n")
    for name, day in files.items():
        project.write(f"rates2025-{name}.csv", f"day,rate\n{day},2\n")

    assert list(failed(project.run())) == ["out/2025-05-01"]
