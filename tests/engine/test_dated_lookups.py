"""A join on a date that lies before or after the day, such as a late sale's to the rate of its own day."""

import pytest

from tests.support.project import failed

TOTAL = "select $date as day, sum(n * rate) as n from sales s {}"
PYTHON = """import pandas as pd
def model(sales, rates, date):
    rows = sales[sales._partition == date].merge(rates, left_on="sold", right_on="day")
    return pd.DataFrame(dict(day=[date], n=[(rows.n * rows.rate).sum()]))
"""
JOIN = TOTAL.format("join rates r on r.day = s.sold where s._partition = $date")
RATES = {"sales": {"sold": "date", "n": "int"}, "rates": {"day": "date", "rate": "int"}}


def define(project, code, columns, model="partitioned", start="2025-05-01", end="2025-05-04"):
    sources = {name: {"path": name + "{date}.csv", "columns": each} for name, each in columns.items()}
    project.configure(start=start, end=end, sources=sources, models={"out": model}, targets=[])
    project.write("models/out.py" if "def " in code else "models/out.sql", code)


def run(project, code, lookback=0, has_history=False):
    """The file of 4 May has a sale of 2 May."""
    model = {"kind": "partitioned"} | ({"lookback": lookback, "date_column": "day"} if lookback else {})
    define(project, code, RATES, model)
    for day in range(1, 5):
        project.write(f"sales2025-05-0{day}.csv", f"sold,n\n2025-05-0{day},1\n" + "2025-05-02,100\n" * (day == 4))
        rates = (f"2025-05-0{each},{each}\n" for each in range(1 if has_history else day, day + 1))
        project.write(f"rates2025-05-0{day}.csv", "day,rate\n" + "".join(rates))
    return failed(project.run())


@pytest.mark.parametrize(
    "code",
    [
        JOIN,
        PYTHON,
        TOTAL.format("left join (select day as sold, rate from rates) using (sold)"),
        TOTAL.format("join rates r on r._partition = sold"),
        TOTAL.format("join rates on sold >= day and sold < day + 1"),
        "select n from sales where sold in (select day from rates)",
    ],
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


SHIPPED = "select o.id, e.n from orders o {} join events e on e.day = o.ship"
MERGED = "def model(orders, events):\n    return orders.merge(events, left_on={}, right_on={})[['id', 'n']]\n"


def run_orders(project, code, has_plan=False, model="partitioned"):
    """The order of 2 May ships on 4 May, and the others on their own day. An event is that of a day's shipment."""
    columns = {"orders": {"id": "int", "ship": "date"}, "events": {"day": "date", "order_id": "int", "n": "int"}}
    define(project, code, columns, model)
    for day in range(1, 5):
        project.write(f"orders2025-05-0{day}.csv", f"id,ship\n{day},2025-05-0{day}\n" + "9,2025-05-04\n" * (day == 2))
        events = (f"2025-05-0{each},{each},{each}\n" for each in range(day, 5 if has_plan else day + 1))
        project.write(f"events2025-05-0{day}.csv", "day,order_id,n\n" + "".join(events))
    return failed(project.run())


@pytest.mark.parametrize(
    "code",
    [
        SHIPPED.format(""),
        SHIPPED.format("left") + " and e.order_id = o.id",
        "select id, n from events join orders on ship = day and id = order_id",
        "select $date as day, sum(n) from orders, events where ship = day and id = order_id",
        SHIPPED.format("").replace("e.day", "e._partition"),
        "select id, n from orders join events on ship between day and day",
        "select id from orders where ship in (select day from events)",
        MERGED.format("'ship'", "'day'"),
        MERGED.format(["id", "ship"], ["order_id", "day"]),
    ],
)
def test_a_date_in_a_later_day_does_not_lose_its_row(project, code):
    errors = run_orders(project, code)

    assert list(errors) == ["out/2025-05-02"]
    assert "the ship of orders goes on to 2025-05-04" in errors["out/2025-05-02"]


def test_a_natural_join_on_a_later_date_does_not_lose_its_row(project):
    run_orders(project, "select id from orders")
    project.configure(models={"out": "partitioned", "due": "partitioned"})
    project.write("models/due.sql", "select id, ship as day from orders")
    project.write("models/out.sql", "select id, n from due natural join events")

    assert list(failed(project.reprocess())) == ["out/2025-05-02"]


def test_a_date_that_stands_for_never_needs_no_row(project):
    run_orders(project, SHIPPED.format("left"))
    project.edit("orders2025-05-02.csv", "2025-05-04", "9999-12-31")

    assert failed(project.run()) == {}


def test_each_delivery_may_bring_the_later_days(project):
    assert run_orders(project, SHIPPED.format(""), has_plan=True) == {}
    assert project.query("select n from out where id = 9") == [(4,)]


def test_the_later_day_may_look_back(project):
    model = {"kind": "partitioned", "lookback": 2, "date_column": "day"}

    assert run_orders(project, SHIPPED.format("").replace("o.id", "e.day, o.id"), model=model) == {}
    assert project.query("select day::text, n from out where id = 9") == [("2025-05-04", 4)]


@pytest.mark.parametrize(
    "code",
    [
        SHIPPED.format("left") + " and e.day <= $date",
        SHIPPED.format("") + " where o.ship = $date",
        SHIPPED.format("") + " where o.id < 9",
        "select sum(n), count(*) filter (ship = day) from orders, events",
    ],
)
def test_a_join_that_needs_no_later_day_passes(project, code):
    assert run_orders(project, code) == {}


def test_a_date_in_a_later_month_does_not_lose_its_row(project):
    sources = {
        "orders": {"path": "{date}.csv", "columns": {"id": "int", "due": "date"}},
        "rates": {"path": "rates{date}.csv", "every": "month", "columns": {"month": "date", "rate": "int"}},
    }
    project.configure(start="2025-05-01", end="2025-05-31", sources=sources, models={"out": "partitioned"}, targets=[])
    project.write("models/out.sql", "select id, rate from orders join rates on month = date_trunc('month', due)")
    project.write("rates2025-05-01.csv", "month,rate\n2025-05-01,2\n")
    for day in range(1, 32):
        project.write(f"2025-05-{day:02}.csv", f"id,due\n{day},{'2025-07-15' if day == 2 else '2025-05-31'}\n")

    assert list(failed(project.run())) == ["out/2025-05-02"]


@pytest.mark.parametrize("days", [range(-3, 1), range(4)], ids=["rates", "plan"])
@pytest.mark.parametrize(
    "code",
    [
        "with r as (from rates) select sum(n * rate) as n from sales join r on r.day = sold",
        PYTHON.replace("[sales._partition == date]", "").replace("day=[date], ", ""),
    ],
)
def test_a_series_that_each_delivery_brings_needs_no_other_days_facts(project, code, days):
    define(project, code, RATES, start="2025-05-04", end="2025-05-07")
    for day in range(4, 8):
        project.write(f"sales2025-05-0{day}.csv", f"sold,n\n2025-05-0{day},1\n2025-05-0{day},2\n")
        project.write(f"rates2025-05-0{day}.csv", "day,rate\n" + "".join(f"2025-05-{day + n:02},5\n" for n in days))

    assert failed(project.run()) == {}
    assert project.query("select n from out") == [(15,)] * 4


@pytest.mark.parametrize(("type_", "form"), [("text", "2025-05-0{}"), ("int", "2025050{}")])
@pytest.mark.parametrize(("stray", "days"), [(1, ["out/2025-05-03"]), (4, ["out/2025-05-03"]), (3, [])])
def test_a_date_may_be_stored_as_text_or_a_key(project, type_, form, stray, days):
    columns = {"sales": {"sold_on": type_, "n": "int"}, "rates": {"day": type_, "rate": "int"}}
    define(project, TOTAL.format("join rates r on r.day = s.sold_on"), columns)
    for day in range(1, 5):
        late = f"{form.format(stray)},100\n" * (day == 3)
        project.write(f"sales2025-05-0{day}.csv", f"sold_on,n\n{form.format(day)},1\n{late}")
        project.write(f"rates2025-05-0{day}.csv", f"day,rate\n{form.format(day)},{day}\n")

    assert list(failed(project.run())) == days
