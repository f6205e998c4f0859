"""The many ways to put rows in time order, or to take the first of them, all need the rows before `lookback`."""

import pytest

from tests.support.project import failed
from tests.support.recurring_customers import DAYS, days_with, orders_of, run

BOTH = pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])


@BOTH
@pytest.mark.parametrize(
    "code",
    [
        "select id, if(lag({key}) over w = {key}, lag(amount) over w, null) as n from orders "
        "window w as (order by {key}, ts)",
        "select id, sum(amount) over (partition by {key} order by visit, ts) as n from orders",
        "select id, lag(amount) over (partition by {key} order by visit, id) as n from orders",
        "select nr, count(*) over (partition by {key} order by nr) as n from (select id as nr, {key} from orders)",
        "select id, rank() over (partition by {key} order by _partition) as n from orders",
        "select id, rank() over (partition by {key} order by year(ts), month(ts), day(ts)) as n from orders",
        "select count(*) as n from (select {key} from orders group by 1 having min(day) = $date)",
        "with f as (select {key}, min(ts) as first from orders group by 1) "
        "select id, first >= $start as is_new from orders join f using ({key})",
        "with f as (select {key}, min(ts)::date as cohort from orders group by all) "
        "select id, date_diff('day', cohort, day) as age from orders join f using ({key})",
        "select {key}, date_diff('day', min(ts), $date) as age from orders group by 1",
        "o.assign(n=by.amount.transform(lambda n: n.astype(float).ewm(span=3).mean()))",
        "o.assign(n=by.amount.ewm(span=3).mean().droplevel(0))",
    ],
)
def test_a_day_fails_if_its_groups_have_earlier_rows(project, code, key, days):
    assert days_with(run(project, code, key)) == days


@pytest.mark.parametrize(
    "code",
    [
        "select id, sum(amount) over (order by amount desc, ts) as n from orders",
        "select id, amount - lag(amount) over (order by amount, ts) as n from orders",
        "select id, sum(amount) over (partition by day order by customer, ts) as n from orders",
        "select id, sum(amount) over (order by customer, ts) as n from orders where ts >= $start",
        "select id, rank() over (partition by customer order by _partition desc) as n from orders",
        "select id, rank() over (partition by _partition, customer order by ts) as n from orders",
        "select id, lag(id) over (order by amount, ts) as n from orders",
        "select id, sum(amount) over (order by customer, id) as n from orders",
        "select customer, min(day) as day, min(ts) as first, max(ts) - min(ts) as n from orders group by 1",
        "select customer from orders group by 1 having min(ts) >= $start + interval 9 hours",
        "select customer, date_diff('minute', $start::timestamp, min(ts)) as n from orders group by 1",
        "select customer, $end::timestamp - min(ts) as n from orders group by 1",
        "with f as (select customer, min(ts) as first from orders group by 1) "
        "select id from orders join f using (customer) where date_trunc('hour', first) = date_trunc('hour', ts)",
    ],
)
def test_rankings_and_summaries_of_the_day_are_published(project, code):
    assert run(project, code) == {}


def test_an_ewm_over_events_is_published_once_the_unseen_weight_has_faded(project):
    def hourly(place):
        return [f"{at},{DAYS[place]} {at:02}:00:00,{DAYS[place]},ann,,{(at + place) ** 2 % 17}" for at in range(24)]

    code = "o.assign(n=by.amount.transform(lambda n: n.astype(float).ewm(span=3).mean()))"

    assert run(project, code, lookback=1, rows=hourly) == {}


@BOTH
def test_an_id_is_a_time_though_an_old_one_comes_again(project, key, days):
    def with_old_order(place):
        return [*orders_of(place), f"0,{DAYS[place]} 20:00:00,{DAYS[place]},old{place},old{place},1"]

    code = "select id, sum(amount) over (partition by {key} order by id) as n from orders"

    assert days_with(run(project, code, key, rows=with_old_order)) == days


@BOTH
@pytest.mark.parametrize("name", ["bill_no", "billId", "bill_ref"])
def test_a_text_id_is_a_time_if_it_rises(project, key, days, name):
    for place, day in enumerate(DAYS):
        project.write(f"bills/{day}.csv", f"{name},customer,visit\nB-{place}1,ann,{day}\nB-{place}2,ann,{day}\n")
    bills = {"path": "bills/{date}.csv", "columns": dict.fromkeys((name, "customer", "visit"), "text")}
    code = f"select {name}, row_number() over (partition by {key} order by {name}) as n from bills"

    assert days_with(run(project, code, key, sources={"bills": bills})) == days


@pytest.mark.parametrize(
    ("month", "order"),
    [
        ("year(day) as y, month(day) as m", "y, m"),
        ("extract(year from day) as y, extract(month from day) as m", "y, m"),
        ("strftime(day, '%Y-%m') as m", "m"),
        ("year(day) * 100 + month(day) as m", "m"),
    ],
)
def test_months_may_be_ordered_by_their_parts(project, month, order):
    sales = {"path": "{date}.csv", "columns": {"day": "date", "amount": "int"}, "missing": "skip"}
    models = {"out": {"kind": "partitioned", "every": "month"}}
    project.configure(start="2025-04-01", end="2025-05-31", sources={"sales": sales}, models=models)
    for day in "2025-04-02", "2025-05-02", "2025-05-31":
        project.write(f"{day}.csv", f"day,amount\n{day},1\n")
    totals = f"select {month}, sum(amount) as n from sales group by all"
    project.write("models/out.sql", f"select m, sum(n) over (order by {order}) as n from ({totals})")

    assert days_with(failed(project.run()), "window") == ["2025-05"]
