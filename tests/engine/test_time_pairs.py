"""Joins and windows over the rows within a length of time, which midnight would cut."""

from datetime import datetime
from itertools import pairwise

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
ALL_DAYS = [f"out/{day}" for day in DAYS]
LATER_DAYS = ALL_DAYS[1:]
JOIN = "select a.ts, count(*) as n from clicks a join views b on {} group by 1"
WINDOW = "select ts, count(*) over ({}) as n from clicks"
LAST_HOUR = "b.ts between a.ts - interval 1 hour and a.ts"
PYTHON = "import pandas as pd\ndef model(clicks, views):\n    {}\n"
PAIRS = "m = clicks.merge(views, on={}); m = m[(m.ts_x - m.ts_y).between(pd.Timedelta(0), pd.Timedelta('1h'))]; "
ASOF = "return pd.merge_asof(clicks, views, on='ts', tolerance=pd.Timedelta('1h'), allow_exact_matches=False{})"


def run(project, code, lookback=0, is_dated=True):
    columns = {"ts": "timestamp", "day": "date", "signup": "date", "shop": "int", "visit": "text"}
    source = {"path": "{date}.csv", "columns": columns} | ({"date_column": "ts"} if is_dated else {})
    model = {"kind": "partitioned"} | ({"lookback": lookback, "date_column": "ts"} if lookback else {})
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"clicks": source, "views": source}, models={"out": model})
    project.write(*(("models/out.sql", code) if code.startswith("select") else ("models/out.py", PYTHON.format(code))))
    for day in DAYS:
        rows = (f"{day} {time}:00,{day},2024-01-01,1,{day}\n" for time in ("00:10", "12:00", "23:50"))
        project.write(f"{day}.csv", "ts,day,signup,shop,visit\n" + "".join(rows))
    return failed(project.run())


@pytest.mark.parametrize(
    "code",
    [
        JOIN.format("b.ts <= a.ts and a.ts <= b.ts + interval 1 hour"),
        JOIN.format("b.ts <= a.ts and a.ts - b.ts < '30 min'"),
        JOIN.format("date_diff('minute', b.ts, a.ts) between 0 and 60"),
        JOIN.format("extract(epoch from a.ts - b.ts) / 60 between 0 and 60"),
        JOIN.format("epoch_ms(a.ts) - epoch_ms(b.ts) between 0 and 3600000"),
        JOIN.format("b.ts between date_add(a.ts, -to_minutes(60)) and a.ts"),
        JOIN.format("b.ts between a.ts - 30 * interval 1 minute and a.ts"),
        "select ts, count_if(gap < 3600) from (select a.ts, epoch(a.ts - b.ts) as gap from clicks a join views b "
        "on b.ts <= a.ts) group by 1",
        f"select ts, (select count(*) from views b where {LAST_HOUR}) from clicks a",
        WINDOW.format("order by ts range interval '1.5 hours' preceding"),
        WINDOW.format("order by ts range interval '1 hour 30 min' preceding"),
        WINDOW.format("order by ts range '01:00:00'::interval preceding"),
        WINDOW.format("order by date_trunc('hour', ts) range interval 3 hours preceding"),
    ],
)
def test_the_last_hour_needs_the_day_before(project, code):
    with pytest.raises(UsageError, match="reaches 1 before the day"):
        run(project, code)

    assert run(project, code, lookback=1) == {}
    assert project.query(f"select #2 from out where ts = '{DAYS[1]} 00:10'") == [(2,)]


def test_a_join_with_no_aggregate_needs_it_too(project):
    with pytest.raises(UsageError, match="reaches 1 before the day"):
        run(project, f"select ts from clicks a where not exists (from views b where {LAST_HOUR})")


def test_the_rows_decide_if_neither_table_has_a_date_column(project):
    assert list(run(project, JOIN.format(LAST_HOUR), is_dated=False)) == LATER_DAYS


@pytest.mark.parametrize(
    ("code", "lookback"),
    [
        (JOIN.format("b.ts between a.ts and a.ts + interval 1 hour"), 1),
        (JOIN.format("abs(date_diff('second', a.ts, b.ts)) <= 60"), 1),
        (WINDOW.format("order by ts range between current row and interval 1 hour following"), 0),
    ],
)
def test_no_lookback_shows_the_next_hour(project, code, lookback):
    with pytest.raises(UsageError, match="reads later days"):
        run(project, code, lookback)


@pytest.mark.parametrize(
    "code",
    [
        JOIN.format(f"a.day = b.day and {LAST_HOUR}"),
        JOIN.format(f"date_trunc('hour', a.ts) = date_trunc('hour', b.ts) and {LAST_HOUR}"),
        JOIN.format(f"strftime(a.ts, '%Y%m%d')::int = strftime(b.ts, '%Y%m%d')::int and {LAST_HOUR}"),
        JOIN.format("b.ts >= a.ts::date and b.ts < a.ts::date + 1"),
        JOIN.format("b.ts >= date_trunc('hour', a.ts) and b.ts < date_trunc('hour', a.ts) + interval 1 hour"),
        f"select a.ts, count(*) from clicks a join views b using (day) where {LAST_HOUR} group by 1",
        *(
            WINDOW.format(f"partition by {key} order by ts range interval 1 hour preceding")
            for key in ("day", "$date", "strftime(ts, '%Y-%m-%d')", "time_bucket(interval 6 hours, ts)")
        ),
        PAIRS.format("'day'") + "return m.groupby('ts_x').size().rename('n').reset_index()",
        "return clicks.set_index('ts').groupby('day').shop.rolling('1h').count().reset_index()",
    ],
)
def test_an_hour_may_be_kept_within_its_day(project, code):
    assert run(project, code) == {}


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(
    "code",
    [
        JOIN.format(f"a.signup = b.signup and {LAST_HOUR}"),
        WINDOW.format("partition by signup order by ts range interval 1 hour preceding"),
    ],
)
def test_another_date_does_not_keep_it_there(project, code, is_dated):
    errors = run(project, code, is_dated=is_dated)

    assert list(errors) == LATER_DAYS
    assert "is not its day" in errors[LATER_DAYS[0]]


@pytest.mark.parametrize(
    "code",
    [
        "return clicks.set_index('ts').shop.rolling('1h').count().reset_index()",
        ASOF.format(""),
        PAIRS.format("'shop'") + "return m.groupby('ts_x').size().rename('n').rename_axis('ts').reset_index()",
    ],
)
def test_the_last_hour_in_python_needs_the_day_before(project, code):
    assert list(run(project, code)) == LATER_DAYS
    assert run(project, code, lookback=1) == {}


def test_a_merge_with_the_next_hour_fails(project):
    errors = run(project, ASOF.format(", direction='forward'"))

    assert ["reads rows of later days" in errors.get(f"out/{day}", "") for day in DAYS] == [True] * 3


@pytest.mark.parametrize("declared", ["upsert", "unique"])
def test_a_join_of_a_table_to_itself_on_its_id_pairs_no_two_rows(project, declared):
    code = f"select a.ts, count(*) as n from events a join events b on a.{{0}} = b.{{0}} and {LAST_HOUR} group by 1"
    run(project, "select ts from clicks")
    events = {"kind": "upsert", "from": "feed", "key": "id"} if declared == "upsert" else {"kind": "partitioned"}
    project.configure(models={"out": "partitioned", "feed": "partitioned", "events": events | {"date_column": "ts"}})
    project.write("models/feed.sql", "select epoch(ts)::bigint as id, * from clicks")
    if declared == "unique":
        project.write("models/events.sql", "from feed")
        project.write("models/schema.yml", "models: [{name: events, columns: [{name: id, data_tests: [unique]}]}]")

    project.write("models/out.sql", code.format("id"))
    assert failed(project.reprocess()) == {}

    project.write("models/out.sql", code.format("shop"))
    with pytest.raises(UsageError, match="reaches 1 before the day"):
        project.reprocess()


def test_an_hourly_model_over_daily_files_is_not_cut_at_midnight(project):
    run(project, "select ts from clicks")
    project.write("models/out.sql", JOIN.format("date_diff('minute', b.ts, a.ts) between 0 and 90"))
    project.configure(models={"out": {"kind": "partitioned", "every": "hour", "date_column": "ts"}})

    with pytest.raises(UsageError, match="reaches 2 before the hour"):
        project.reprocess()


@pytest.mark.parametrize(
    ("window", "fails"),
    [
        ("shop.rolling('1h', center=True).sum()", True),
        ("shop.rolling(3, center=True, min_periods=1).sum()", True),
        ("shop.shift(-1)", True),
        ("groupby('day').shop.shift(-1)", False),
        ("groupby('day').shop.rolling(3, center=True).sum()", False),
    ],
)
def test_lookback_does_not_help_a_pandas_window_over_later_rows(project, window, fails):
    errors = run(project, f"return clicks.set_index('ts').{window}.reset_index()", lookback=1)

    assert ("rows of later days" in errors.get(LATER_DAYS[1], "")) is fails
    assert fails or not errors


NEWEST_FIRST = "return clicks.sort_values('ts', ascending=False).set_index('ts')"


@pytest.mark.parametrize(
    ("code", "fails"),
    [
        (f"{NEWEST_FIRST}.shop.diff().reset_index()", True),
        (f"{NEWEST_FIRST}.shop.rolling(2).sum().reset_index()", True),
        ("c = clicks.sort_values('ts')[::-1]; return c.assign(gap=c.groupby('shop').ts.diff().dt.seconds)", True),
        (f"{NEWEST_FIRST}.shop.diff(-1).reset_index()", False),
        (f"{NEWEST_FIRST}.groupby('day').shop.diff().reset_index()", False),
        (f"{NEWEST_FIRST}.sort_index().shop.diff().reset_index()", False),
        (f"{NEWEST_FIRST}.sort_index().shop.rolling(2).sum().reset_index().tail(1)", False),
        (f"{NEWEST_FIRST}.shop.rolling(2).sum().shift(-1).reset_index()", False),
        (
            "c = clicks.groupby(['shop', 'day'], as_index=False).agg(ts=('ts', 'max'), n=('ts', 'size')); "
            "c['gain'] = c.groupby('shop').n.diff(); return c.sort_values('ts', ascending=False).head(1)",
            False,
        ),
        ("c = clicks.sort_values('shop', ascending=False); return c.assign(gap=c.shop.diff())", False),
    ],
)
def test_a_pandas_window_over_the_newest_rows_first_reads_later_ones(project, code, fails):
    errors = run(project, code, lookback=1)

    assert ("rows of later days" in errors.get(LATER_DAYS[1], "")) is fails
    assert fails or not errors


NEXT = "select {} from clicks a asof {} join views b on a.shop = b.shop and {}"


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(
    "code",
    [
        NEXT.format("a.ts, b.ts as seen", "left", "a.ts < b.ts"),
        NEXT.format("b.ts", "", "b.ts > a.ts"),
        NEXT.format("$date as day, sum(epoch(b.ts - a.ts))", "", "a.ts < b.ts"),
        NEXT.format("a.ts, b.ts as seen", "left", "a.ts < b.ts").replace("views", "clicks"),
        JOIN.format("b.ts >= a.ts"),
        "select ts, (select min(b.ts) from views b where b.ts > a.ts) as seen from clicks a",
        "return pd.merge_asof(clicks, views.assign(seen=views.ts), on='ts', direction='forward', "
        "allow_exact_matches=False)",
    ],
)
def test_the_next_row_may_come_after_midnight(project, code, is_dated):
    errors = run(project, code, is_dated=is_dated)

    assert ["reads rows of later days" in errors.get(f"out/{day}", "") for day in DAYS] == [True] * 3


@pytest.mark.parametrize(
    ("code", "lookback"),
    [
        (NEXT.format("a.ts, b.ts as seen", "left", "a.day = b.day and a.ts < b.ts"), 0),
        (NEXT.format("$date as day, count(*)", "left", "a.ts::date = b.ts::date and a.ts < b.ts"), 0),
        (NEXT.format("a.ts, b.ts as seen", "left", "a.ts < b.ts").replace("views", "(from views where ts < $end)"), 0),
        (NEXT.format("b.ts, a.ts as clicked", "", "a.ts < b.ts"), 1),
        (NEXT.format("$date as day, count(*)", "", "a.ts >= b.ts"), 0),
        (JOIN.format("a.day = b.day and b.ts >= a.ts"), 0),
        ("return pd.merge_asof(clicks, views, on='ts', by='day', direction='forward', allow_exact_matches=False)", 0),
    ],
)
def test_the_next_row_may_be_sought_within_the_day_or_from_the_later_one(project, code, lookback):
    assert run(project, code, lookback) == {}


NEXT_EVENT = [
    "select ts, lead(ts) over (partition by {} order by ts) as seen from clicks",
    "select ts, lag(ts) over (partition by {} order by ts desc) as seen from clicks",
    "select ts, max(ts) over (partition by {} order by ts rows between current row and 1 following) from clicks",
    "select ts::date, sum(n) from (select ts, epoch(lead(ts) over w - ts) as n from clicks "
    "window w as (partition by {} order by ts)) group by 1",
    "return clicks.assign(seen=clicks.sort_values('ts').groupby('{}').ts.shift(-1))",
]


@pytest.mark.parametrize("code", NEXT_EVENT)
def test_the_next_event_of_a_group_that_lasts_may_come_after_midnight(project, code):
    errors = run(project, code.format("shop"))

    assert ["reads rows of later days" in errors.get(name, "") for name in LATER_DAYS] == [True] * 2


@pytest.mark.parametrize("key", ["day", "visit"])
@pytest.mark.parametrize("code", NEXT_EVENT)
def test_a_group_that_ends_with_its_day_has_no_next_event(project, code, key):
    assert run(project, code.format(key)) == {}


NEXT_ROWS = [NEXT_EVENT[0], NEXT.format("a.ts, b.ts as seen", "left", "a.{0} = b.{0} and a.ts < b.ts")]


@pytest.mark.parametrize(("key", "fails"), [("shop", True), ("ts::date", False)])
@pytest.mark.parametrize("code", NEXT_ROWS)
def test_a_late_event_in_each_file_changes_no_verdict(project, code, key, fails):
    run(project, "select ts from clicks", is_dated=False)
    for before, day in pairwise(["2025-04-30", *DAYS]):
        project.edit(f"{day}.csv", "visit\n", f"visit\n{before} 23:55:00,{day},2024-01-01,2,late\n")
    project.write("models/out.sql", code.format(key))
    errors = failed(project.run()) | failed(project.reprocess())

    assert ("reads rows of later days" in errors.get(LATER_DAYS[1], "")) is fails


@pytest.mark.parametrize(("key", "failing"), [("shop", ["out/2025-05-03T23+00:00"]), ("day", [])])
@pytest.mark.parametrize("code", NEXT_ROWS)
def test_the_last_hour_of_a_daily_file_lacks_the_next_event(project, code, key, failing):
    run(project, "select ts from clicks")
    project.write("models/hourly.sql", code.format(key))
    hourly = {"kind": "partitioned", "every": "hour", "date_column": "ts"}
    project.configure(models={"out": "partitioned", "hourly": hourly})

    assert [name.replace("hourly", "out") for name in failed(project.run()) if DAYS[-1] in name] == failing


def test_a_lead_over_dates_fails_though_no_date_column_is_named(project):
    code = "select ts, lead(day) over (partition by {} order by day) as seen from clicks"

    assert list(run(project, code.format("shop"), is_dated=False)) == ALL_DAYS


@pytest.mark.parametrize(
    ("type_", "form", "day"),
    [
        ("int", lambda time: int(time.timestamp()), "ts // 86400"),
        ("bigint", lambda time: int(time.timestamp()) * 1_000_000 + 7, "make_timestamp(ts)::date"),
        ("text", lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}", "left(ts, 10)"),
    ],
    ids=["seconds", "microseconds", "text"],
)
@pytest.mark.parametrize("is_cut", [True, False])
def test_the_time_of_an_event_may_be_an_epoch_or_text(project, type_, form, day, is_cut):
    source = {"path": "{date}.csv", "columns": {"ts": type_, "shop": "int"}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"clicks": source}, models={"out": "partitioned"})
    project.write("models/out.sql", NEXT_EVENT[0].format("shop" if is_cut else f"shop, {day}"))
    for each in DAYS:
        times = (datetime.fromisoformat(f"{each} {hour}:10Z") for hour in ("00", "23"))
        project.write(f"{each}.csv", "ts,shop\n" + "".join(f"{form(time)},1\n" for time in times))

    assert list(failed(project.run())) == ALL_DAYS * is_cut
