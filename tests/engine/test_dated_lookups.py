"""A join on a date that lies before the day, such as a late sale's to the rate of its own day."""

import pytest

from tests.support.project import failed

TOTAL = "select $date as day, sum(n * rate) as n from sales s {}"
PYTHON = """import pandas as pd
def model(sales, rates, date):
    rows = sales[sales._partition == date].merge(rates, left_on="sold", right_on="day")
    return pd.DataFrame(dict(day=[date], n=[(rows.n * rows.rate).sum()]))
"""
JOIN = TOTAL.format("join rates r on r.day = s.sold where s._partition = $date")


def run(project, code, lookback=0, has_history=False):
    """The file of 4 May has a sale of 2 May."""
    columns = {"sales": {"sold": "date", "n": "int"}, "rates": {"day": "date", "rate": "int"}}
    sources = {name: {"path": name + "{date}.csv", "columns": each} for name, each in columns.items()}
    model = {"kind": "partitioned"} | ({"lookback": lookback, "date_column": "day"} if lookback else {})
    project.configure(start="2025-05-01", end="2025-05-04", sources=sources, models={"out": model}, targets=[])
    project.write("models/out.py" if "def " in code else "models/out.sql", code)
    for day in range(1, 5):
        project.write(f"sales2025-05-0{day}.csv", f"sold,n\n2025-05-0{day},1\n" + "2025-05-02,100\n" * (day == 4))
        rates = (f"2025-05-0{each},{each}\n" for each in range(1 if has_history else day, day + 1))
        project.write(f"rates2025-05-0{day}.csv", "day,rate\n" + "".join(rates))
    return failed(project.run())


@pytest.mark.parametrize(
    "code", [JOIN, PYTHON, TOTAL.format("left join (select day as sold, rate from rates) using (sold)")]
)
def test_a_late_row_does_not_lose_its_rate(project, code):
    errors = run(project, code)

    assert list(errors) == ["out/2025-05-04"]
    assert "the sold of sales goes back to 2025-05-02" in errors["out/2025-05-04"]


@pytest.mark.parametrize("code", [JOIN, PYTHON])
def test_lookback_may_cover_it(project, code):
    assert list(run(project, code, 1)) == ["out/2025-05-04"]
    assert run(project, code, 2) == {}
    assert project.query("select n from out where day = '2025-05-04'") == [(204,)]


def test_each_delivery_may_bring_the_earlier_rates(project):
    assert run(project, JOIN, has_history=True) == {}
    assert project.query("select n from out where day = '2025-05-04'") == [(204,)]


@pytest.mark.parametrize(
    "code",
    [
        JOIN + " and r.day >= $date",
        JOIN + " and s.sold = $date",
        JOIN + " and n < 100",
        "select sum(n * rate), count(*) filter (sold = day) from sales, rates",
        "select sum(n * rate), count(*) filter (sold = day) from sales, rates where day >= '2025-01-01'",
    ],
)
def test_a_join_that_needs_no_earlier_rate_passes(project, code):
    assert run(project, code) == {}
