"""SQL and Python models on each grain, across New York's days of 23 and 25 hours."""

from datetime import UTC, date, datetime, timedelta

import duckdb
import pytest

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.core.sql import literal
from partita.storage.periods import period_start
from partita.workspace.state import read_state
from tests.support.project import failed

ZONE = "America/New_York"
HOURLY = {"kind": "partitioned", "every": "hour"}
MONTHLY = {"kind": "partitioned", "every": "month"}


def with_events(project, first, last, **models):
    """The source `events` has two rows an hour, in one file a day. The model `hours` cuts it into hours."""
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    source = {"path": "events/{date}.csv", "columns": {"ts": "timestamptz", "n": "int"}}
    project.configure(timezone=ZONE, start=first, end=last, sources={"events": source}, models=models)
    for day in periods_between(first, last, Grain.DAY, ZONE):
        times = [hour.value + timedelta(minutes=m) for hour in day.overlapping(Grain.HOUR, ZONE) for m in (0, 59)]
        project.write(f"events/{day}.csv", "ts,n\n" + "".join(f"{time},1\n" for time in times))
    if "hours" in models:
        project.write("models/hours.sql", "from events")
    project.now = datetime(2027, 2, 1, tzinfo=UTC)


def hourly(project, day="2026-11-01", **models):
    with_events(project, day, day, hours=HOURLY | {"date_column": "ts"}, **models)


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        (ZONE, "2026-11-01"),
        (ZONE, "2026-03-08"),
        ("Australia/Lord_Howe", "2026-04-05"),
        ("Australia/Lord_Howe", "2026-10-04"),
        ("Pacific/Chatham", "2026-04-05"),
        ("Pacific/Chatham", "2026-09-27"),
        ("Asia/Kathmandu", "2026-01-01"),
        ("America/Sao_Paulo", "2018-11-04"),
    ],
)
def test_sql_puts_the_first_and_last_instant_of_each_period_in_that_period(zone, day):
    day = date.fromisoformat(day)
    with duckdb.connect() as db:
        db.execute(f"set timezone = '{zone}'")
        for grain in Grain:
            rows = []
            for period in periods_between(day, day, grain, zone):
                start, end = (bound.astimezone(UTC) for bound in period.bounds(zone))
                rows += [f"({literal(t)}, {literal(period)})" for t in (start, end - timedelta(microseconds=1))]
            right = f"select bool_and({period_start('t', grain)} is not distinct from p)"
            assert db.sql(f"{right} from (values {', '.join(rows)}) v(t, p)").fetchall() == [(True,)]


@pytest.mark.parametrize(("day", "hours"), [("2026-11-01", 25), ("2026-03-08", 23)])
def test_a_day_is_cut_into_its_hours_and_summed_again(project, day, hours):
    hourly(project, day, days={"kind": "partitioned"})
    project.write(
        "models/days.sql",
        """select sum(n) as n, count(distinct _partition) as hours, min(_partition) = $start as starts,
        epoch($end) - epoch($start) as seconds, $date as day from hours where ts >= $start and ts < $end""",
    )

    assert not failed(project.run())

    assert project.query("select distinct count(*) from hours group by _partition") == [(2,)]
    assert project.query("select n, hours, starts, seconds, day::text from days") == [
        (2 * hours, hours, True, 3600 * hours, day)
    ]


def test_python_gets_the_bounds_unless_a_table_or_a_default_has_the_name(project):
    hourly(project, bounds=HOURLY, kept={"kind": "partitioned"})
    project.write(
        "models/bounds.py",
        """
        def model(events, start, end):
            return events[(events.ts >= start) & (events.ts < end)].assign(since=start)
        """,
    )
    project.write("models/kept.py", "def model(events, end=7):\n    return events.head(1).assign(n=end)")
    assert not failed(project.run())
    assert project.query("select count(*), count(distinct since), bool_and(since = _partition) from bounds") == [
        (50, 25, True)
    ]

    project.write("models/start.sql", "select 3 as n")
    project.write("models/kept.py", "def model(events, start, end=7):\n    return start.assign(m=end)")
    assert not failed(project.reprocess(select=("start", "kept")))
    assert project.query("select n, m from kept") == [(3, 7)]


@pytest.mark.parametrize(("file", "text"), [("m.sql", "select $end as e"), ("m.py", "def model(end): ...")])
def test_a_full_model_has_no_bounds(project, file, text):
    hourly(project)
    project.write(f"models/{file}", text)

    with pytest.raises(UsageError, match="end has no value in a full model"):
        project.run()


def test_a_date_cannot_be_the_date_column_of_hours(project):
    hourly(project, m=HOURLY | {"date_column": "day"})
    project.write("models/m.sql", "select $date as day from hours")

    errors = failed(project.run())

    assert len(errors) == 25
    assert all("does not tell a row's hour" in error for error in errors.values())


def test_a_time_without_a_zone_stays_in_its_hour_or_fails_where_it_could_be_in_two(project):
    hourly(project, own=HOURLY | {"date_column": "ts"}, cut=HOURLY | {"date_column": "ts"})
    project.write("models/own.sql", "select ts::timestamp as ts from hours")
    project.write("models/cut.sql", "select ts::timestamp as ts from events")

    errors = failed(project.run())

    assert sorted(errors) == ["cut/2026-11-01T01-04:00", "cut/2026-11-01T01-05:00"]
    assert all("show 2026-11-01 01:00:00 twice" in error for error in errors.values())
    assert project.query("select count(*), count(distinct _partition) from own") == [(50, 25)]


@pytest.mark.slow
def test_an_hour_whose_rows_date_trunc_gives_to_its_repetition_fails_and_is_not_left_empty(project):
    hourly(project, **dict.fromkeys(("cut", "own", "bucket", "all", "mended"), HOURLY | {"date_column": "ts"}))
    select = "select {} as ts, sum(n) as n from {} where ts >= $start and ts < $end group by 1".format
    project.write("models/cut.sql", select("date_trunc('hour', ts)", "events"))
    project.write("models/own.sql", select("date_trunc('hour', ts)", "hours"))
    project.write("models/bucket.sql", select("$start", "events"))
    of_the_day = "select {} as ts, sum(n) as n from events group by 1".format
    project.write("models/all.sql", of_the_day("date_trunc('hour', ts)"))
    project.write("models/mended.sql", of_the_day("ts - (ts::timestamp - date_trunc('hour', ts::timestamp))"))

    errors = failed(project.run())

    first_hours = {f"{name}/2026-11-01T01-04:00" for name in ("all", "cut", "own")}
    assert errors.keys() == {*first_hours, "all/2026-11-01T01-05:00"}
    assert all("date_trunc" in error and "$start" in error for error in errors.values())
    for name in ("bucket", "mended"):
        assert project.query(f"select count(*), sum(n) from {name}") == [(25, 50)]


def test_a_row_outside_the_coarser_period_that_brought_it_is_not_dropped(project):
    hourly(project)
    project.edit("events/2026-11-01.csv", "ts,n\n", "ts,n\n2026-10-31 12:00:00-04:00,1\n")

    assert "is another hour, such as 2026-10-31 12:00:00-04" in failed(project.run())["hours/2026-11-01T00-04:00"]


def test_windows_and_running_totals_count_hours_through_the_repeated_one(project):
    window = HOURLY | {"date_column": "hour", "lookback": 2}
    hourly(project, rolling=window, total=HOURLY | {"columns": {"n": "int"}})
    project.write(
        "models/rolling.sql",
        """select _partition as hour, sum(sum(n)) over (order by _partition range interval 2 hours preceding) as n
        from hours group by _partition""",
    )
    project.write("models/total.sql", "select sum(n) as n from (select n from total union all select n from hours)")

    assert not failed(project.run())

    assert project.query("select list(n order by hour) from rolling") == [([2, 4] + [6] * 23,)]
    assert project.query("select list(n order by _partition) from total") == [(list(range(2, 52, 2)),)]


def test_months_sum_their_days_and_a_day_reads_its_month_as_a_lookup(project):
    with_events(
        project,
        "2026-10-30",
        "2026-11-02",
        months=MONTHLY | {"date_column": "ts"},
        growth=MONTHLY | {"date_column": "month", "lookback": 1},
        total=MONTHLY | {"columns": {"n": "int"}},
        shares={"kind": "partitioned"},
    )
    project.write("models/months.sql", "from events")
    project.write(
        "models/growth.sql",
        "select _partition as month, sum(n) - lag(sum(n)) over (order by _partition) as n from months group by 1",
    )
    project.write("models/total.sql", "select sum(n) as n from (select n from total union all select n from events)")
    project.write("models/shares.sql", "select sum(n) as n, (select sum(n) from months) as of from events")

    assert not failed(project.run())

    assert project.query("select n from growth order by month") == [(None,), (2,)]
    assert project.query("select n from total order by _partition") == [(96,), (194,)]
    assert project.query("select n, of from shares order by _partition") == [(48, 96), (48, 96), (50, 98), (48, 98)]
    with project.open() as workspace:
        state = read_state(workspace)
    counts = {
        name: [(build.rows_in, build.rows_dropped) for _, build in sorted(state.table(name).published().items())]
        for name in ("months", "growth", "shares")
    }
    assert counts == {
        "months": [(96, 0), (98, 0)],
        "growth": [(96, 95), (98, 97)],
        "shares": [(48, 47), (48, 47), (50, 49), (48, 47)],
    }
