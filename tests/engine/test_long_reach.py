"""Lengths that reach past `lookback` in a spelling that only a trial run shows."""

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed
from tests.support.windowed import DAYS, WEEK, run

TOTAL = "select $date as day, sum(n) as n from sales "


@pytest.mark.parametrize(
    ("code", "back"),
    [
        (TOTAL + "where day >= date_add($date, -6)", 2),
        (TOTAL + "where strftime(day, '%Y-%m') = strftime($date, '%Y-%m')", 2),
        (TOTAL + "where day in ($date, $date - interval 1 week)", 7),
        (TOTAL + "where _partition >= date_add($date, -6)", 2),
        (TOTAL + "where month(day) = month($date) and _partition is not null", 2),
        ("sales[sales._partition.dt.month == date.month].n.sum()", 2),
        ("select a.day, sum(b.n) from sales a join sales b on (a.day - b.day) // 7 = 0 group by 1", 2),
        ("select $date as day, sum(n), rank() over (order by sum(n)) from sales where day >= $date - 6", 2),
        ("select distinct $date as day, n from sales where day >= $date - 6", 2),
        ("select $date as day, count(*) filter (day < $date - 30) from sales", 3),
        ("select a.day, b.n from sales a asof left join sales b on b.day <= a.day - 7", 3),
        ("select max(day) as day, sum(n) from sales group by date_trunc('month', day)", 2),
        ("select day + k::int as day, sum(n) from sales, range(7) t(k) group by 1", 2),
        ("select day, sum(n) over (order by epoch_ms(day) range 518400000 preceding) from sales", 2),
        ("select day, sum(n) over (order by julian(day) range between 6 preceding and current row) from sales", 2),
        ("select day, sum(n) over (order by day - date '2000-01-01' range 2 * 3 preceding) from sales", 2),
        ("daily.set_axis(pd.to_datetime(daily.index)).resample('MS').sum().iloc[-1]", 2),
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


@pytest.mark.parametrize(
    ("keys", "failures"), [("sales.day.dt.month", 2), ("[sales.day.dt.month, sales.day]", 0), ("'shop'", 0)]
)
def test_a_month_to_date_in_python_needs_a_lookback(project, keys, failures):
    assert len(run(project, f"sales.groupby({keys}).n.cumsum().iloc[-1]", 0)) == failures


WINDOW = "select day, sum(n) over ({} preceding) from sales"


@pytest.mark.parametrize(("frame", "needed"), [("epoch(day) range 518400", 6), ("day range interval 36 hours", 2)])
def test_a_range_of_hours_or_seconds_needs_the_days_that_it_touches(project, frame, needed):
    code = WINDOW.format(f"order by {frame}")

    with pytest.raises(UsageError, match=f"reaches {needed} before the day"):
        run(project, code, needed - 1, type_="timestamp")
    assert run(project, code, needed, type_="timestamp") == {}


@pytest.mark.parametrize(
    "code",
    [
        WINDOW.format("order by epoch(day) range 60 * 60"),
        WINDOW.format("order by day range interval '30 minutes'"),
        "select a.day, sum(b.n) from sales a, sales b where b.day between a.day - interval 1 hour and a.day group by 1",
    ],
)
def test_a_rolling_hour_is_not_cut_at_midnight(project, code):
    assert list(run(project, code, 0, type_="timestamp")) == [f"out/{day}" for day in DAYS[1:]]


@pytest.mark.parametrize("day", ["day::date", "date_trunc('day', day)"])
def test_a_rolling_hour_may_start_again_each_day(project, day):
    code = WINDOW.format(f"partition by {day} order by day range interval 1 hour")

    assert run(project, code, 0, type_="timestamp") == {}


@pytest.mark.parametrize(
    "since",
    ["day >= make_date(year($date), 1, 1)", "_partition >= make_date(year($date) - (month($date) < 2)::int, 2, 1)"],
)
def test_a_length_of_months_is_found(project, since):
    code = f"{TOTAL} where {since}"

    assert list(run(project, code, 1, "month", ["2025-03-01", "2025-04-01", "2025-05-01"])) == ["out/2025-05"]


@pytest.mark.parametrize(
    ("code", "lookback"),
    [
        (TOTAL + "where day >= date_add($date, -1)", 1),
        (TOTAL + "where day >= $date - interval (2 - 1) day", 1),
        (TOTAL, 1),
        (TOTAL + "where _partition >= date_add($date, -1)", 1),
        (TOTAL + "where _partition = (select min(_partition) from sales)", 1),
        (TOTAL + "where _partition = $date and day >= date_add($date, -30)", 1),
        ("select day, sum(n) over (order by epoch(day) range 86400 preceding) from sales", 1),
        ("select day, count(*) over (order by n range 50 preceding) from sales", 1),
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


LATEST = "select $date as day, sum(n) as n from ({})"


@pytest.mark.parametrize("lookback", [0, 1])
@pytest.mark.parametrize(
    ("code", "back"),
    [
        (LATEST.format("from sales order by day desc limit 7"), 6),
        (LATEST.format("select day as d, sum(n) as n from sales group by 1 order by 1 desc limit 7"), 6),
        (LATEST.format("select n from sales order by _partition desc limit 1 offset 7"), 7),
        (LATEST.format("from sales qualify row_number() over (order by day desc) <= 7"), 6),
        (LATEST.format("from (select n, dense_rank() over (order by day desc) as r from sales) where r < 8"), 6),
        ("select $date as day, list_sum(max_by(n, day, 7)) from sales", 6),
        ("select $date as day, list_sum(list(n order by day desc)[1:7]) from sales", 6),
        ("select day, sum(n) over (order by day, n rows 6 preceding) from sales", 6),
        ("select day, lag(n, 7) over (order by strftime(day, '%Y%m%d')) from sales", 7),
        ("daily.tail(7).mean()", 6),
        ("daily.tail(730).sum()", 729),
        (LATEST.format("from sales order by day desc limit 1095"), 1094),
        ("daily.to_numpy()[-7:].sum()", 6),
        ("daily.sort_index(ascending=False).head(7).sum()", 6),
        ("daily.iloc[-8] if len(daily) > 7 else 0", 7),
    ],
)
def test_a_count_of_periods_that_lookback_cuts_off_fails(project, code, back, lookback):
    errors = run(project, code, lookback)

    assert list(errors) == [f"out/{day}" for day in DAYS[lookback + 1 :]]
    assert f"reaches at least {back} before the day" in errors[f"out/{DAYS[2]}"]


@pytest.mark.parametrize("rows", ["where day > (select max(day) from sales) - 7", "qualify day > max(day) over () - 7"])
def test_a_length_from_the_latest_date_needs_a_lookback(project, rows):
    assert len(run(project, LATEST.format(f"from sales {rows}"), 0)) == 2


@pytest.mark.parametrize(("count", "keys", "fails"), [(2, "baa", False), (2, "aba", True), (7, "aba", True)])
@pytest.mark.parametrize(
    "code",
    [
        LATEST.format("from sales qualify row_number() over (partition by shop order by day desc) <= {}"),
        "sales.sort_values('day').groupby('shop').tail({}).n.sum()",
    ],
)
def test_a_count_is_found_though_its_groups_miss_days(project, code, count, keys, fails):
    assert list(run(project, code.format(count), 1, keys=keys)) == [f"out/{DAYS[2]}"] * fails


@pytest.mark.parametrize(
    "code",
    [
        "sales.set_index('day').groupby('shop').n.rolling(3, min_periods=1).sum().iloc[-1]",
        "sales.set_index('day').groupby('shop').n.rolling('3D').sum().iloc[-1]",
        "sales.groupby('shop').rolling('3D', on='day').n.sum().iloc[-1]",
        "daily.rolling('3D').sum().iloc[-1]",
    ],
)
def test_a_window_rolls_over_plain_dates_within_lookback(project, code):
    assert run(project, code, 2, days=WEEK[:5]) == {}
    assert project.query("select n from out order by day") == [(1,), (3,), (6,), (9,), (12,)]
    assert "lookback" in run(project, code.replace("3", "4"), 2, days=WEEK)[f"out/{WEEK[-1]}"]


PAIRS = "(pairs := sales.merge(sales, on='shop'))"


@pytest.mark.parametrize(
    ("total", "fails"),
    [
        ("[pairs.day_y <= pairs.day_x].groupby('day_x').n_y.sum()", True),
        ("[pairs['day_x'] >= pairs['day_y']].groupby('day_x').size()", True),
        (".query('day_y <= day_x').groupby('day_x').n_y.sum()", True),
        (".query('day_y <= day_x').groupby('day_x').n_y.max()", False),
        ("[(pairs.day_y <= pairs.day_x) & ((pairs.day_x - pairs.day_y).dt.days < 2)].groupby('day_x').size()", False),
    ],
)
def test_a_merge_with_all_earlier_rows_is_a_total_with_no_start(project, total, fails):
    errors = run(project, f"{PAIRS}{total}[date]", 1)

    assert {name: "running total" in error for name, error in errors.items()} == (
        {f"out/{DAYS[2]}": True} if fails else {}
    )


def test_weights_reach_as_far_as_they_count(project):
    assert "lookback: 48 " in run(project, "daily.ewm(span=7).mean().iloc[-1]", 1)[f"out/{DAYS[2]}"]
    assert run(project, "daily.ewm(span=1).mean().iloc[-1]", 1) == {}


@pytest.mark.parametrize(
    ("weights", "needed"),
    [
        ("alpha=0.1", 131),
        ("com=3", 48),
        ("halflife=7", 139),
        ("halflife='7D', times=pd.to_datetime(daily.index)", 139),
        ("alpha=0.7", 11),
        ("halflife='12h', times=pd.to_datetime(daily.index)", 9),
    ],
)
def test_weights_count_however_they_are_given(project, weights, needed):
    errors = run(project, f"daily.reset_index(drop=True).ewm({weights}).mean().iloc[-1]", 1)

    assert [f"lookback: {needed} " in each for each in errors.values()] == [True]


def test_a_model_that_reads_itself_carries_its_weighted_mean_on(project):
    code = "pd.concat([out.set_index('day').n, daily]).astype(float).ewm(alpha=0.25, adjust=False).mean().iloc[-1]"

    assert run(project, code, 0, columns={"day": "date", "n": "double"}) == {}
    assert project.query("select n from out order by day") == [(1,), (1.25,), (1.6875,)]


OWN = {"day": "date", "n": "bigint"}
BALANCE = "select $date as day, (select coalesce(sum(n), 0) from out) + {} as n from sales"


@pytest.mark.parametrize("lookback", [0, 1])
@pytest.mark.parametrize(
    "code",
    [
        "out.n.sum() + daily.rolling(7, min_periods=1).sum().iloc[-1]",
        "out.n.sum() + sales[sales.day >= date - dt.timedelta(6)].n.sum()",
        "out.n.sum() + daily.tail(7).sum()",
        BALANCE.format("sum(n) filter (day >= date_add($date, -6))"),
    ],
)
def test_a_model_that_reads_itself_is_held_to_its_lookback(project, code, lookback):
    assert "before the day" in run(project, code, lookback, columns=OWN)[f"out/{DAYS[lookback + 1]}"]


@pytest.mark.parametrize(
    ("code", "lookback", "columns"),
    [
        ("out.n.sum() + sales[sales.day <= date].n.sum()", 0, OWN),
        ("out[out.day == date - dt.timedelta(1)].n.sum() + daily.sum()", 0, OWN),
        ("pd.concat([out.set_index('day').n, daily]).rolling(2, min_periods=1).sum().iloc[-1]", 0, OWN),
        (BALANCE.format("sum(n) filter (day > date_add($date, -2))"), 1, OWN),
        (
            "select day as since, n, sum(n) over () as week from (select since as day, n from out "
            "union all select day, n from sales) where day >= date_add($date, -6)",
            0,
            {"since": "date", "n": "int"},
        ),
    ],
)
def test_a_model_that_reads_itself_may_carry_earlier_days_along(project, code, lookback, columns):
    assert run(project, code, lookback, columns=columns) == {}


def test_a_count_of_an_hours_events_is_published(project):
    source = {"path": "all.csv", "every": "hour", "date_column": "ts", "columns": {"ts": "timestamptz", "n": "int"}}
    models = {"out": {"kind": "partitioned", "every": "hour"}}
    project.configure(start=DAYS[0], end=DAYS[0], sources={"sales": source}, models=models)
    project.write("all.csv", "ts,n\n" + "".join(f"{DAYS[0]}T{hour:02}:10:00Z,{hour}\n" for hour in range(24)))
    project.write("models/out.sql", "select sum(n) as n from (from sales order by ts desc limit 3)")

    assert failed(project.run()) == {}


@pytest.mark.parametrize(
    "code",
    [
        LATEST.format("select day::date as d, sum(n) as n from sales group by 1 order by d desc limit 7"),
        TOTAL + "where day >= date_add($date, -6)",
    ],
)
def test_hours_with_no_rows_around_midnight_hide_no_reach(project, code):
    columns = {"day": "timestamptz", "n": "int"}
    source = {"path": "all.csv", "every": "hour", "date_column": "day", "missing": "skip", "columns": columns}
    models = {"out": {"kind": "partitioned", "lookback": 1, "date_column": "day"}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"sales": source}, models=models)
    project.write("all.csv", "day,n\n" + "".join(f"{day}T12:10:00Z,{n}\n" for n, day in enumerate(DAYS, 1)))
    project.write("models/out.sql", code)

    assert list(failed(project.run())) == [f"out/{DAYS[2]}"]


def test_a_count_of_months_is_found(project):
    errors = run(project, "daily.tail(12).sum()", 1, "month", ["2025-03-01", "2025-04-01", "2025-05-01"])

    assert "at least 11 before the month" in errors["out/2025-05"]


def test_a_count_of_days_is_found_over_timestamps(project):
    code = LATEST.format("select day::date as d, sum(n) as n from sales group by 1 order by d desc limit 7")

    assert list(run(project, code, 1, type_="timestamp")) == [f"out/{DAYS[2]}"]


@pytest.mark.parametrize(
    ("code", "lookback", "type_"),
    [
        (LATEST.format("from sales order by day desc limit 2"), 1, "date"),
        (LATEST.format("from sales order by n desc limit 7"), 1, "date"),
        (LATEST.format("from sales order by day limit 7"), 1, "date"),
        (LATEST.format("from sales order by day desc limit 7"), 1, "timestamp"),
        ("select * from sales order by day desc limit 7", 0, "date"),
        ("select n, lag(n, 2) over (partition by day::date order by day) from sales", 0, "timestamp"),
        ("daily.tail(2).sum()", 1, "date"),
        ("sum(sorted(daily)[-7:])", 1, "date"),
        ("sum(sorted(daily)[:7])", 1, "date"),
    ],
)
def test_a_count_that_fits_or_is_not_of_the_latest_periods_is_published(project, code, lookback, type_):
    assert run(project, code, lookback, type_=type_) == {}


def test_a_window_over_another_needs_the_days_of_both(project):
    frame = "over (order by day range interval 1 day preceding)"
    code = f"select day, avg(n) {frame} as n from (select day, sum(n) {frame} as n from sales)"

    assert list(run(project, code, 1)) == [f"out/{DAYS[2]}"]
    assert run(project, code, 2) == {}
    assert project.query(f"select n from out where day = '{DAYS[2]}'") == [(4,)]


def test_a_python_window_over_another_needs_the_days_of_both(project):
    code = "daily.rolling('2D').sum().rolling('2D').mean().iloc[-1]"

    assert list(run(project, code, 1)) == [f"out/{DAYS[2]}"]
    assert run(project, code, 2) == {}


@pytest.mark.parametrize(
    ("code", "failures"),
    [
        ("sales.groupby(sales.day.dt.strftime('%Y-%W')).n.cumsum().iloc[-1]", 2),
        ("(m := sales.day.dt.month).map(sales.groupby(m).n.sum()).iloc[-1]", 2),
        ("sales.day.dt.month.iloc[-1] + sales.day.map(daily).iloc[-1]", 0),
    ],
)
def test_a_total_by_week_or_mapped_to_its_rows_needs_a_lookback(project, code, failures):
    assert len(run(project, code, 0)) == failures
