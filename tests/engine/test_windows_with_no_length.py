"""Windows in time order that name no length, and so need every earlier row of their group."""

import random

import pytest

from tests.support.recurring_customers import BY, DAYS, TOTAL, days_with, orders_of, run

NTH = f"select day, id, row_number() {BY} as n from orders"
FRAME_NTH = "o.assign(n=by.cumcount() + 1)"
OPEN = [
    NTH,
    "select day, rank() over w as n from orders window w as (partition by {key} order by ts)",
    f"select day, id, row_number() {BY} = 1 as n from orders",
    f"select day, id from orders qualify row_number() {BY} = 3",
    f"select day, nth_value(amount, 2) {BY} as n from orders",
    "select day, ts = min(ts) over (partition by {key}) as n from orders",
    "select day, dense_rank() over (partition by {key} order by epoch(ts)) as n from orders",
    "select day, row_number() over (partition by {key} order by day) as n from orders group by day, {key}",
    TOTAL.format(f"row_number() {BY}"),
    FRAME_NTH,
    "orders.assign(n=orders.groupby(by.keys).cumcount())",
    "o.assign(n=by.amount.cumsum())",
    "o.assign(n=by.amount.cummin())",
    "o.assign(n=by.amount.transform(pd.Series.cumsum))",
    "o.assign(n=by.amount.transform(np.cumsum))",
    "o.assign(n=by.amount.transform(lambda n: np.cumprod(n)))",
    "o.assign(n=by.amount.transform(np.minimum.accumulate))",
    "o.assign(n=by.amount.expanding().mean().droplevel(0))",
    "o.assign(n=by.ts.rank(method='first'))",
    "o.assign(n=o.ts == by.ts.transform('min'))",
    "pd.DataFrame(dict(day=[date], n=(by.cumcount() == 0).sum()))",
]
STEPS = [
    f"select id, lag(amount) {BY} as n from orders",
    "select id, lead(amount) over (partition by {key} order by ts desc) as n from orders",
    "select id, sum(amount) over (partition by {key} order by ts rows 1 preceding) as n from orders",
    f"select $date as day, sum(n) as n from (select amount - lag(amount) {BY} as n from orders)",
    "o.assign(n=by.amount.shift())",
    "o.assign(n=by.ts.diff().dt.total_seconds())",
    "o.assign(n=by.amount.rolling(2, min_periods=1).sum().droplevel(0))",
    "pd.DataFrame(dict(day=[date], n=by.amount.diff().sum()))",
]


@pytest.mark.parametrize("code", OPEN + STEPS)
def test_a_day_fails_if_earlier_rows_would_change_its_window(project, code):
    assert days_with(run(project, code)) == DAYS[1:]


@pytest.mark.parametrize("code", OPEN + STEPS)
def test_groups_that_lie_within_a_day_are_published(project, code):
    assert run(project, code, key="visit") == {}


@pytest.mark.parametrize("code", [NTH, f"select day, sum(amount) {BY} as n from orders", FRAME_NTH])
def test_lookback_only_puts_the_failure_off(project, code):
    assert days_with(run(project, code, lookback=1)) == DAYS[2:]


@pytest.mark.parametrize(
    ("code", "key", "lookback", "numbers"),
    [
        (NTH, "customer, day", 0, [2, 2, 2]),
        (NTH, "customer, ts::date", 1, [2, 2, 2]),
        (NTH, "customer, $start", 0, [2, 2, 2]),
        (NTH + " where ts >= $start", "customer", 0, [2, 2, 2]),
        (NTH + " where day >= $date - 1", "customer", 1, [2, 4, 4]),
        ("o.assign(n=o.groupby(['customer', 'day']).cumcount() + 1)", "customer", 0, [2, 2, 2]),
        ("o.assign(n=o[o.day >= date].groupby('customer').cumcount() + 1)", "customer", 0, [2, 2, 2]),
        ("o.assign(n=o[o.day >= date - pd.Timedelta('1D')].groupby('customer').cumcount() + 1)", "day", 1, [2, 4, 4]),
    ],
)
def test_a_window_may_be_kept_to_the_days_that_it_sees(project, code, key, lookback, numbers):
    assert run(project, code, key, lookback) == {}
    assert project.query("select max(n) from out group by day order by day") == [(each,) for each in numbers]


def test_a_full_model_counts_all_orders(project):
    assert run(project, NTH, kind="full") == {}
    assert project.query("select max(n) from out") == [(6,)]


def test_a_model_that_reads_itself_carries_the_count_on(project):
    code = (
        f"with before as (select customer, max(n) as n from out group by 1) select customer, row_number() {BY} + "
        "coalesce(n, 0) as n from orders left join before using (customer) union all from before"
    )

    assert run(project, code, columns={"customer": "text", "n": "int"}) == {}
    assert project.query("select max(n) from out") == [(6,)]


SESSIONS = [
    "select $date as day, count(*) filter (coalesce(gap > interval 30 minutes, true)) as n "
    f"from (select ts - lag(ts) {BY} as gap from orders)",
    "pd.DataFrame(dict(day=[date], n=(~(by.ts.diff() <= pd.Timedelta('30min'))).sum()))",
]


@pytest.mark.parametrize("code", SESSIONS)
def test_sessions_fail_only_on_a_day_that_one_runs_into(project, code):
    times = [("08:00", "08:10", "12:00", "18:00"), ("08:00", "23:55", "12:00", "18:00"), ("00:05",) * 4]

    assert days_with(run(project, code, rows=lambda place: orders_of(place, times[place]))) == DAYS[2:]
    assert project.query("select n from out order by day") == [(3,), (4,)]


@pytest.mark.parametrize(
    "code",
    [
        "select * from orders qualify row_number() over (partition by customer order by ts desc) = 1",
        "select * from orders qualify row_number() over (order by amount desc, ts) <= 2",
        "select id, rank() over (order by ts - day::timestamp) as n from orders",
        "select hour(ts) as h, sum(count(*)) over (order by h) as n from orders group by h",
        "select customer, sum(sum(amount)) over (order by sum(amount) desc) as n from orders group by 1",
        "select id, amount / sum(amount) over (partition by customer) as n from orders",
        "o[o.sort_values('ts', ascending=False).groupby('customer').cumcount().reindex(o.index) == 0]",
        "o.assign(n=o[::-1].groupby('customer').cumcount())",
        "o.assign(n=o.sort_values('amount').groupby('customer').cumcount())",
        "o.assign(n=by.amount.rank(ascending=False))",
        "by.amount.sum().sort_values().cumsum().reset_index()",
        "by.amount.max().cumsum().reset_index()",
    ],
)
def test_the_newest_row_of_a_key_and_a_ranking_by_value_are_published(project, code):
    assert run(project, code) == {}


@pytest.mark.parametrize("code", [NTH, FRAME_NTH])
def test_a_full_list_brings_its_own_history(project, code):
    def full_list(place):
        rows = (row for each in range(place + 1) for row in orders_of(each))
        return [row.replace(f",{row.split(',')[2]},", f",{DAYS[place]},") for row in rows]

    assert run(project, code, rows=full_list) == {}
    assert project.query("select max(n) from out group by day order by day") == [(2,), (4,), (6,)]


@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
@pytest.mark.parametrize("code", [NTH, TOTAL.format(f"row_number() {BY}"), FRAME_NTH])
def test_a_late_row_changes_no_verdict(project, code, key, days):
    def with_late_row(place):
        day = DAYS[place]
        return [f"9{place},{['2025-04-30', *DAYS][place]} 23:00:00,{day},cy{day},ann{day},1", *orders_of(place)]

    assert days_with(run(project, code, key, rows=with_late_row)) == days


@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
@pytest.mark.parametrize("code", [STEPS[0], OPEN[4], STEPS[4]])
def test_rows_that_tie_change_no_verdict(project, code, key, days):
    def tied(place):
        day = DAYS[place]
        return [f"{at},{day} 0{at % 3}:00:00,{day},{at % 7},{at % 7} {day},{at * 7919 % 101}" for at in range(300)]

    assert days_with(run(project, code, key, rows=tied)) == days


@pytest.mark.parametrize(
    ("window", "lookback"),
    [
        ("lead(amount) over (partition by visit order by ts)", 0),
        ("lead(amount) over (partition by customer, ts::date order by ts)", 0),
        ("lag(amount) over (partition by customer order by day)", 1),
    ],
)
def test_rows_that_tie_are_not_taken_for_other_days(project, window, lookback):
    def tied(place):
        day, chance = DAYS[place], random.Random(place)
        keys = [chance.randrange(9) for _ in range(60)]
        return [f"{at},{day} 0{chance.randrange(9)}:00:00,{day},{key},{key} {day},{at}" for at, key in enumerate(keys)]

    assert run(project, f"select day, id, {window} as n from orders", lookback=lookback, rows=tied) == {}


def test_sessions_may_be_numbered_if_the_numbers_only_group_them(project):
    code = (
        f"with a as (select *, coalesce(ts - lag(ts) {BY} > interval 30 minutes, true)::int as is_new from orders), "
        f"b as (select *, sum(is_new) {BY} as session from a) "
        "select $date as day, count(distinct (customer, session)) as n from b"
    )

    assert run(project, code) == {}
    assert project.query("select n from out") == [(3,)] * 3


def test_a_window_over_a_joined_table_with_no_date_fails(project):
    for place, day in enumerate(DAYS):
        project.write(f"items/{day}.csv", "id,price\n" + "".join(f"{10 * place + at},2\n" for at in range(4)))
    items = {"path": "items/{date}.csv", "columns": {"id": "int", "price": "int"}}

    assert days_with(run(project, NTH + " join items using (id)", sources={"items": items})) == DAYS[1:]


def test_a_window_over_a_lookup_sees_all_of_it(project):
    project.write("calendar.csv", "day\n" + "\n".join(DAYS))
    calendar = {"path": "calendar.csv", "columns": {"day": "date"}}
    code = "select id, n from orders join (select day, rank() over (order by day) as n from calendar) using (day)"

    assert run(project, code, sources={"calendar": calendar}) == {}


NEXT = [
    f"select id, lead(amount) {BY} as n from orders",
    f"select $date as day, sum(n) as n from (select lead(amount) {BY} as n from orders)",
    "o.assign(n=by.amount.shift(-1))",
    "pd.DataFrame(dict(day=[date], n=by.amount.shift(-1).sum()))",
]


@pytest.mark.parametrize(("key", "days"), [("customer", DAYS), ("visit", [])])
@pytest.mark.parametrize("code", NEXT)
def test_the_next_row_is_missed_from_the_first_day_and_in_a_total(project, code, key, days):
    assert days_with(run(project, code, key), "rows of later days") == days


@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
@pytest.mark.parametrize(
    "code",
    [
        "select id, row_number() over (partition by {key} order by id) as n from orders",
        "select id, sum(amount) over (partition by {key} order by id) as n from orders",
        "select id, lag(amount) over (partition by {key} order by id) as n from orders",
        "select id, sum(amount) over (partition by {key} order by {key}, ts) as n from orders",
    ],
)
def test_time_order_may_be_an_id_or_follow_the_key(project, code, key, days):
    assert days_with(run(project, code, key)) == days


def plain_dates(first_id):
    def rows(place):
        day, lines = DAYS[place], enumerate(("ann", "ann", "bob"))
        return [f"{first_id(place) + at},{day} 00:00:00,{day},{name},,{7 * place + at}" for at, name in lines]

    return rows


DAY_TOTALS = "(t := orders.groupby(['customer', 'day'], as_index=False).amount.sum())"


@pytest.mark.parametrize(
    ("code", "step", "days"),
    [
        ("orders.assign(n=orders.groupby('customer').amount.cumsum())", 10, DAYS[1:]),
        ("orders.assign(n=orders.groupby('customer').amount.cumsum())", 0, []),
        (DAY_TOTALS + ".assign(n=t.groupby('customer').amount.cumsum())", 0, DAYS[1:]),
        ("orders.assign(n=orders.groupby('id').amount.diff())", 0, DAYS[1:]),
    ],
)
def test_an_unsorted_frame_of_plain_dates_is_told_by_its_ids_and_groups(project, code, step, days):
    assert days_with(run(project, code, rows=plain_dates(lambda place: step * place))) == days


MERGED = """
def model(orders, before):
    o = orders.merge(before, on="customer").sort_values("ts")
    o["place"] = o.groupby("customer").cumcount()
    return o.assign(n=o.place + o["earlier"] + 1)
"""


@pytest.mark.parametrize("step", [2, 0])
@pytest.mark.parametrize(
    "code",
    [
        f"select day, earlier + row_number() {BY} as n from orders join before using (customer)",
        f"select day, n + coalesce(earlier, 0) as n from (select *, count(*) {BY} as n from orders) "
        "join before using (customer)",
        MERGED,
    ],
)
def test_another_table_may_carry_the_count_unless_it_never_moves(project, code, step):
    for place, day in enumerate(DAYS):
        project.write(f"before/{day}.csv", f"customer,earlier\nann,{step * place}\nbob,0\ncy,0\n")
    before = {"path": "before/{date}.csv", "columns": {"customer": "text", "earlier": "int"}}

    assert days_with(run(project, code, sources={"before": before})) == ([] if step else DAYS[1:])
    assert project.query("select max(n) from out group by day order by day") == [(2,), (4,), (6,)][: step + 1]


def test_a_number_may_start_again_in_a_text_with_the_date(project):
    assert run(project, "select $date || '-' || row_number() over (order by ts) as n from orders") == {}
    assert project.query("select max(n), count(distinct n) from out") == [("2025-05-03-4", 12)]


@pytest.mark.parametrize(("order", "days"), [("day, amount desc", []), ("day, id", []), ("day", DAYS[1:])])
def test_a_snapshot_may_be_ranked_after_its_own_date(project, order, days):
    def snapshot(place):
        return [f"{at},2025-01-01 00:00:00,{DAYS[place]},ann,,{at}" for at in range(3)]

    assert days_with(run(project, f"select id, rank() over (order by {order}) as n from orders", rows=snapshot)) == days


@pytest.mark.parametrize(("order", "days"), [("ts", DAYS[1:]), ("amount", [])])
@pytest.mark.parametrize("total", ["np.cumsum(n)[-1]", "np.maximum.accumulate(-n).iloc[-1]"])
def test_numpy_runs_over_a_column_as_pandas_does(project, total, order, days):
    code = f"pd.DataFrame(dict(day=[date], n=(lambda n: {total})(o.sort_values('{order}').amount)))"

    assert days_with(run(project, code)) == days
