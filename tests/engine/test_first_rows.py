"""A group's first row is the period's own, as for an opening price, unless the model has a `lookback`."""

import pytest

from tests.support.recurring_customers import BY, DAYS, days_with, run

NUMBERED = f"(select *, row_number() {BY} as place from orders)"
FIRSTS = [
    f"select * from orders qualify row_number() {BY} = 1",
    f"select * from {NUMBERED} where place = 1",
    "select distinct on ({key}) * from orders order by {key}, ts",
    "select distinct on (1) {key}, ts as first, day, amount from orders order by 1, first",
    f"select day, {{key}}, first_value(amount) {BY} as amount from orders",
    "select day, {key}, arg_min(amount, ts) over (partition by {key}) as amount from orders",
    "select * from orders qualify ts = min(ts) over (partition by {key})",
    f"select day, {{key}}, max(amount) filter (place = 1) as amount from {NUMBERED} group by all",
    f"select day, {{key}}, max(case when place = 1 then amount end) as amount from {NUMBERED} group by all",
    "o.drop_duplicates(by.keys)",
    "o[~o.duplicated(by.keys)]",
    "by.head(1)",
    "o.assign(amount=by.amount.transform('first'))",
]


@pytest.mark.parametrize("code", FIRSTS)
def test_with_no_lookback_the_first_row_is_that_of_the_day(project, code):
    assert run(project, code) == {}
    assert project.query("select distinct amount from out where customer = 'ann' order by 1") == [(5,), (6,), (7,)]


@pytest.mark.parametrize(
    "code",
    [
        "select customer, min(ts) over w as a, max(ts) over w as z from orders window w as (partition by customer)",
        "o.assign(a=by.ts.transform('min'), z=by.ts.transform('max'))",
    ],
)
def test_a_first_time_beside_the_last_is_that_of_the_day(project, code):
    assert run(project, code) == {}
    assert project.query("select distinct epoch(z - a) from out where customer = 'ann'") == [(600,)]


@pytest.mark.parametrize("code", [each for each in FIRSTS if "group by" not in each])
def test_with_a_lookback_a_day_fails_if_the_first_row_lies_before_it(project, code):
    def with_a_day_off(place):
        name = "bob" if place == 1 else "ann"
        return [f"{place},{DAYS[place]} 08:00:00,{DAYS[place]},{name},,{place}"]

    assert days_with(run(project, code, lookback=1, rows=with_a_day_off)) == DAYS[2:]


@pytest.mark.parametrize(
    "code",
    [
        "select distinct on (customer) * from orders order by customer, ts desc",
        "select distinct on (customer) * from orders order by customer, amount, ts",
        "select distinct on (customer, day) * from orders order by ts",
        "select day, first_value(id) over (partition by customer order by amount, ts) as n from orders",
        "select day, first_value(id) over (partition by customer order by visit, ts) as n from orders",
        "o.drop_duplicates('customer', keep='last')",
        "o.drop_duplicates(['customer', 'day'])",
        "o.sort_values('amount', ascending=False).groupby('customer').head(1)",
        "o.sort_values(['amount', 'ts']).drop_duplicates('customer').assign(day=date)",
        "o.sort_values(['customer', 'amount', 'ts']).groupby('customer').head(1).assign(day=date)",
        "pd.DataFrame(dict(day=[date], n=len(o.drop_duplicates('customer'))))",
    ],
)
def test_the_newest_or_cheapest_row_of_the_days_that_it_sees_is_published(project, code):
    assert run(project, code, lookback=1) == {}
