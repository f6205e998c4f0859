"""Balances and totals to date in a monthly model, over files that no `date_column` ties to their months."""

import pytest

from tests.support.project import failed

TOTAL = "select $date as day, {} from ledger"
MONTHS = (
    "select make_date(y, m, 1) as day, sum(n) over (partition by y order by m) as n "
    "from (select year(day) as y, {} as m, sum(amount) as n from ledger group by all)"
)
FIXED = "pd.Timestamp(2026, 1, 1).date()"
FRAME = "import pandas as pd\n\ndef model(ledger, start, end):\n    return pd.DataFrame({{'n': [{}.amount.sum()]}})"


def run(project, code, lookback=0):
    ledger = {"path": "{date:%Y-%m}.csv", "every": "month", "columns": {"day": "date", "amount": "int"}}
    model = {"kind": "partitioned", "every": "month"}
    model |= {"lookback": lookback, "date_column": "day"} if lookback else {}
    project.configure(start="2026-01-01", end="2026-03-31", sources={"ledger": ledger}, models={"m": model})
    for month, amount in enumerate((1, 10, 100), 1):
        project.write(f"2026-0{month}.csv", f"day,amount\n2026-0{month}-15,{amount}\n")
    project.write("models/m.py" if "def " in code else "models/m.sql", code)
    return failed(project.run())


@pytest.mark.parametrize(
    ("code", "lookback", "cause"),
    [
        (TOTAL.format("sum(amount)") + " where day <= last_day($date)", 0, "back to the first month"),
        (TOTAL.format("sum(amount) filter (day < $start) as opening"), 0, "back to the first month"),
        (TOTAL.format("sum(case when day < $date then amount end) as brought_forward"), 0, "back to the first month"),
        (TOTAL.format("sum(amount) filter (day < $end) as closing_balance"), 0, "back to the first month"),
        (TOTAL.format("sum(amount) as balance") + " where day < $date", 0, "back to the first month"),
        (TOTAL.format("arg_max(amount, day) filter (day < $date) as opening_rate"), 0, "Set lookback: 1 "),
        (TOTAL.format("sum(amount)") + " where quarter(day) = quarter($date)", 1, "at least 2 before the month"),
        (MONTHS.format("month(day)"), 0, "Set lookback: 11 "),
        (MONTHS.format("extract(month from day)"), 0, "Set lookback: 11 "),
        (FRAME.format("ledger[ledger.day < end.date()]"), 0, "back to the first month"),
        (FRAME.format(f"ledger[(ledger.day >= {FIXED})\n & (ledger.day < end.date())]"), 0, "back to the first month"),
    ],
)
def test_a_month_that_lacks_earlier_months_fails(project, code, lookback, cause):
    assert cause in run(project, code, lookback)["m/2026-03"]


@pytest.mark.parametrize(
    ("code", "lookback", "march"),
    [
        (TOTAL.format("sum(amount) as n") + " where day between $date and last_day($date)", 0, 100),
        (TOTAL.format("sum(amount) as n") + " where day >= $date and day <= last_day($date)", 0, 100),
        (TOTAL.format("sum(amount) filter (day < $date) as late_amount, sum(amount) as n"), 0, 100),
        (TOTAL.format("5 as opening, opening + sum(amount) filter (day < $end) as closing, closing as n"), 0, 105),
        (TOTAL.format("arg_max(amount, day) filter (day < $end) as closing, closing as n"), 0, 100),
        (TOTAL.format("sum(amount) filter (day <= $date) as opening, sum(amount) as n"), 0, 100),
        (TOTAL.format("arg_max(amount, day) filter (day < $date) as opening, opening as n"), 1, 10),
        (TOTAL.format("sum(amount) as n") + " where quarter(day) = quarter($date)", 2, 111),
        (MONTHS.format("month(day)"), 11, 111),
        (FRAME.format("ledger[(ledger.day >= start.date()) & (ledger.day < end.date())]"), 0, 100),
    ],
)
def test_a_month_that_sees_all_it_needs_is_published(project, code, lookback, march):
    assert not run(project, code, lookback)
    assert project.query("select n from m where _partition = '2026-03-01'") == [(march,)]
