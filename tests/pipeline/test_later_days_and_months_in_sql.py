"""SQL that needs later days, or the rest of its month, is refused when the pipeline is read."""

import pytest


def dated(folder, lookback):
    folder.settings(
        "  sales: {path: sales.csv, date_column: day, columns: {id: int, day: date, month: date, n: int}}\n"
        f"models: {{m: {{kind: partitioned, date_column: day{f', lookback: {lookback}' * bool(lookback)}}}}}"
    )


@pytest.mark.parametrize(
    "text",
    [
        "select a.day, count(b.id) from sales a left join sales b on b.id = a.id and b.day = a.day + 1 group by 1",
        "select a.day, count(b.id) from sales a left join sales b on b.id = a.id and b.day > a.day group by 1",
        "select a.day from sales a where not exists (from sales b where b.id = a.id and b.day = a.day + 7)",
        "select a.day, b.n from sales a left join (select day - 1 as day, n from sales) b using (day)",
    ],
)
def test_a_join_to_a_later_day_is_refused(folder, text):
    dated(folder, 7)

    assert "reads later days" in folder.model_refusal(text)


@pytest.mark.parametrize(
    ("text", "lookback"),
    [
        ("select a.day, b.n from sales a left join (select day + 1 as day, n from sales) b using (day)", 1),
        ("select b.day, count(*) from sales a join sales b on b.id = a.id and b.day = a.day + 1 group by 1", 1),
        ("select day, n / sum(n) over (partition by date_trunc('month', day)) from sales", 30),
    ],
)
def test_a_shifted_join_or_a_share_of_the_month_needs_its_days(folder, text, lookback):
    dated(folder, lookback - 1)
    assert f"lookback: {lookback}" in folder.model_refusal(text)
    dated(folder, lookback)
    assert folder.model(text).inputs == ("sales",)


@pytest.mark.parametrize("keys", ["month", "date_trunc('month', month)", "date_trunc('month', day), day"])
def test_a_share_of_the_day_needs_no_other(folder, keys):
    dated(folder, 0)

    assert folder.model(f"select day, n / sum(n) over (partition by {keys}) from sales").inputs == ("sales",)


MONTHS = "(select date_trunc('month', day)::date as m, sum(n) as total from sales group by 1)"


@pytest.mark.parametrize(
    ("text", "lookback"),
    [
        (f"select day, n / total from sales join {MONTHS} on m = date_trunc('month', day)", 30),
        (f"select day, n / total, $start from sales join {MONTHS} on m = date_trunc('month', day)", 30),
        ("select a.day, b.n from sales a, sales b where a.id = b.id and b.day = a.day - 2", 2),
        ("select a.day, b.n from sales a join sales b on b.day in (a.day, a.day - 1, a.day - 3)", 3),
        ("select a.day, b.n from sales a join sales b on year(a.day) = year(b.day) and week(a.day) = week(b.day)", 6),
        ("select day, (select sum(n) from sales b where month(b.day) = month(a.day)) from sales a", 30),
        ("select day from sales a where not exists (from sales b where b.id = a.id and b.day = a.day - 1)", 1),
        (
            "select day from sales qualify row_number() over (partition by id, week(day) order by day) = 1",
            6,
        ),
        ("select day, rank() over (partition by strftime(day, '%Y-%m') order by n desc) from sales", 30),
        ("select day, $start, sum(n) over (partition by date_trunc('month', day)) from sales", 30),
    ],
)
def test_a_subquery_a_join_or_a_rank_needs_the_days_that_it_names(folder, text, lookback):
    dated(folder, 0)
    assert f"lookback: {lookback}" in folder.model_refusal(text)
    dated(folder, lookback)
    assert folder.model(text).inputs == ("sales",)


@pytest.mark.parametrize(
    "text",
    [
        "select day from sales a where not exists (from sales b where b.id = a.id and b.day = a.day + 1)",
        "select a.day, count(b.id) from sales a left join sales b on b.id = a.id and b.day >= a.day group by 1",
        "select a.day, b.n from sales a join sales b on b.day in (a.day, a.day + 1)",
        "select day, sum(n) over (order by day desc) from sales",
        "select day, sum(n) over (order by day rows between current row and unbounded following) from sales",
    ],
)
def test_later_days_are_refused_with_no_lookback_too(folder, text):
    dated(folder, 0)

    assert "reads later days" in folder.model_refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "select day, sum(n) over (partition by year(day), month(day), day(day)) from sales",
        "select day, sum(n) over (partition by year(day), dayofyear(day)) from sales",
        "select day, sum(n) over (partition by strftime(day, '%Y-%m-%d')) from sales",
        "select day, row_number() over (partition by id, date_trunc('month', day) order by day desc) from sales",
        "select a.day, b.n from sales a join sales b on month(a.day) = month(b.day) and a.day = b.day",
        "select a.day, b.n from sales a join sales b on month(a.day) = month(b.day) and day(a.day) = day(b.day)",
        "select a.day, b.n from sales a join sales b on date_trunc('month', a.day) = b.month",
        "select a.day, b.n from sales a join sales b on b.day >= a.day and b.day <= $date",
        "select day, n / (select sum(n) from sales b where b.day = a.day) from sales a",
    ],
)
def test_keys_that_stay_within_the_day_need_no_lookback(folder, text):
    dated(folder, 0)

    assert folder.model(text).inputs == ("sales",)


@pytest.mark.parametrize(
    ("window", "lookback"),
    [
        ("sum(n) over (partition by date_trunc('month', day) order by id)", 30),
        ("median(n) over (partition by date_trunc('month', day) order by day)", 30),
        ("stddev(n) over (partition by month(day))", 30),
        ("lag(n) over (partition by yearweek(day) order by id)", 6),
        ("sum(n) over (partition by left(day::text, 7))", 30),
        ("sum(n) over (partition by substr(day::text, 1, 4))", 365),
        ("count(*) over (partition by time_bucket(interval 7 days, day) order by id)", 6),
    ],
)
def test_a_window_within_a_month_needs_it_in_any_order_or_spelling(folder, window, lookback):
    dated(folder, 0)
    assert f"lookback: {lookback}" in folder.model_refusal(f"select day, {window} from sales")
    dated(folder, lookback)
    assert folder.model(f"select day, {window} from sales").inputs == ("sales",)


@pytest.mark.parametrize("keys", ["day, month(day)", "left(day::text, 10)", "time_bucket(interval 1 day, day)"])
def test_a_running_total_within_the_day_needs_no_other(folder, keys):
    dated(folder, 0)

    assert folder.model(f"select day, sum(n) over (partition by {keys} order by id) from sales").inputs == ("sales",)


@pytest.mark.parametrize(
    "text",
    [
        "select day, lag(n, -1) over (order by day) from sales",
        "select a.day, b.n from sales a asof left join (from sales where isodow(day) < 6) b on a.day <= b.day",
    ],
)
def test_the_next_row_lies_in_a_later_day(folder, text):
    dated(folder, 1)

    assert "reads later days" in folder.model_refusal(text)
