"""Bounds that a query converts or moves before it compares them, and those that a URL writes as instants."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from partita.core.errors import PartitaError, UsageError
from partita.core.grain import Grain
from partita.sources.database.bounds import check_bounds
from tests.support.remote import Feed, refusal

ZONE = "America/New_York"
DAYS = ("2025-05-01", "2025-05-02")
TIMES = ("2025-05-01 00:00:00", "2025-05-01 22:30:00", "2025-05-02 00:00:00", "2025-05-31 12:00:00")


def sales(project, database, where, zone=ZONE, **keys):
    epochs = (int(datetime.fromisoformat(at).replace(tzinfo=ZoneInfo(zone)).timestamp()) for at in TIMES)
    rows = ", ".join(str((n, at, at[:10], e)) for n, (at, e) in enumerate(zip(TIMES, epochs, strict=True), 1))
    database.run(f"create table t (id int, sold timestamp, day date, e bigint); insert into t values {rows}")
    source = {"database": database.url, "query": f"select * from t where {where}", "columns": {"id": "int"}}
    return Feed(project, zone, **source | keys)


@pytest.mark.parametrize(
    ("dialect", "bound"),
    [
        ("postgres", "to_char({}, 'YYYYMMDD')::int"),
        ("postgres", "extract(epoch from {}) * 1000"),
        ("postgres", "({} at time zone 'UTC')"),
        ("postgres", "date_trunc('day', {})"),
        ("sqlite", "datetime({})"),
        ("sqlite", "julianday({})"),
        ("sqlite", "cast(strftime('%s', {}) as integer)"),
        ("mysql", "unix_timestamp({})"),
        ("mysql", "date_format({}, '%Y%m%d')"),
        ("mysql", "convert_tz({}, '+01:00', '+00:00')"),
    ],
)
def test_a_converted_bound_is_checked_as_a_plain_one_is(dialect, bound):
    def check(where):
        query = f"select * from t where {where.format(bound.format(':start'), bound.format(':end'))}"
        check_bounds(query, dialect, False, Grain.DAY)

    check("k >= {} and k < {}")
    with pytest.raises(PartitaError, match="count twice"):
        check("k between {} and {}")
    with pytest.raises(PartitaError, match="no upper bound"):
        check("k >= {}")


def test_a_value_and_its_date_are_one_value():
    with pytest.raises(PartitaError, match="count twice"):
        check_bounds("select * from t where sold >= :start and sold::date <= :end", "postgres", False, Grain.DAY)


@pytest.mark.parametrize(
    "where",
    [
        "sold >= date_trunc('month', :start) and sold < :end",
        "sold >= date_trunc('month', :start) and sold <= :end",
        "month between to_char(:start, 'YYYYMM') and to_char(:end, 'YYYYMM')",
        "birthday >= to_char(:start, 'MMDD')",
    ],
)
def test_a_bound_that_is_made_coarser_than_the_period_is_not_checked(where):
    check_bounds(f"select * from t where {where}", "postgres", False, Grain.DAY)


@pytest.mark.parametrize(
    ("kind", "end", "period"),
    [
        ("postgres", "<= :end - interval '1 day'", "2025-05-01"),
        ("postgres", "<= :end::date - 1", "2025-05"),
        ("postgres", "<= :start + interval '1 month' - interval '1 day'", "2025-05"),
        ("postgres", "< :start + interval '30 days'", "2025-05"),
        ("postgres", "< :start + interval '1 day'", "2025-05"),
        ("postgres", "<= :start + interval '6 days'", "2025-W18"),
        ("sqlite", "<= date(:end, '-1 day')", "2025-05"),
        ("sqlite", "<= date(:start, '+1 month', '-1 day')", "2025-05"),
    ],
)
def test_a_range_that_ends_early_fails_if_it_loses_rows(request, project, kind, end, period):
    database, every = request.getfixturevalue(kind), "week" if "W" in period else "day" if period in DAYS else "month"
    feed = sales(project, database, f"sold >= :start and sold {end}", every=every)
    database.run("insert into t values (5, '2025-05-04 12:00:00', '2025-05-04', 0)")

    assert "not quite that of the" in refusal(feed.one(period))


@pytest.mark.parametrize(
    ("kind", "where", "ids"),
    [
        ("postgres", "day between :start and :end - interval '1 day'", [[1, 2], [3]]),
        ("postgres", "sold::date between :start and :end::date - 1", [[1, 2], [3]]),
        ("postgres", "sold <= :end - interval '1 day'", [[1], [1, 2, 3]]),
        ("postgres", "sold >= :start and sold < :start + interval '30 days'", [[1, 2, 3], [3, 4]]),
        ("sqlite", "day between :start and date(:end, '-1 day')", [[1, 2], [3]]),
    ],
)
def test_dates_may_end_on_the_last_day_and_a_window_anywhere(request, project, kind, where, ids):
    assert sales(project, request.getfixturevalue(kind), where).ids_by_day(*DAYS) == ids


@pytest.mark.parametrize("zone", [ZONE, "UTC"])
@pytest.mark.parametrize(
    "where",
    [
        "e >= unixepoch(:start) and e < unixepoch(:end)",
        "e * 1000 >= strftime('%s', :start) * 1000 and e * 1000 < strftime('%s', :end) * 1000",
        "date(e, 'unixepoch') = :start",
    ],
)
def test_sqlite_does_not_cut_a_local_day_of_epochs_in_utc(project, sqlite, where, zone):
    feed = sales(project, sqlite, where, zone, date_format="epoch", columns={"id": "int", "e": "timestamptz"})

    if zone == "UTC":
        assert feed.ids_by_day(*DAYS) == [[1, 2], [3]]
    else:
        assert "returned a row of 2025-05-01" in refusal(feed.one(DAYS[0]))


@pytest.mark.parametrize(
    ("format_", "text"),
    [("%s", "1746072000"), ("%Y-%m-%dT%H:%M%z", "2025-05-01T00:00-0400"), ("%F%:z", "2025-05-01-04:00")],
)
def test_a_days_instant_in_a_url_is_in_the_pipelines_zone(project, api, format_, text):
    Feed(project, ZONE, url=f"{api.url}/?at={{date:{format_}}}", columns={"id": "int"}).one(DAYS[0])

    assert api.asked[0].query == {"at": text}


@pytest.mark.parametrize("time", ["{{{}:%Y-%m-%dT%H:%M:%SZ}}", "{{{}:%Y-%m-%dT%H}}:00:00Z"])
def test_a_local_hour_is_not_sent_as_utc(project, api, time):
    url = f"{api.url}/?from={time.format('date')}&to={time.format('next_date')}"
    Feed(project, "UTC", url=url, every="hour", columns={"id": "int"})

    with pytest.raises(UsageError, match="marks it as UTC"):
        Feed(project, "Asia/Tokyo", url=url, every="hour", columns={"id": "int"})


@pytest.mark.parametrize("time", ["{{{}}}T00:00:00Z", "{{{}:%Y-%m-%dT00:00:00.000Z}}", "{{{}}}T00%3A00%3A00%2B00%3A00"])
def test_a_local_day_is_not_asked_for_as_a_day_of_utc(project, api, time):
    def feed(zone, first="date", **keys):
        url = f"{api.url}/?from={time.format(first)}&to={time.format('next_date')}"
        return Feed(project, zone, url=url, columns={"id": "int", "at": "timestamptz"}, **keys)

    for zone in (ZONE, "Europe/London"):
        with pytest.raises(UsageError, match=r"(?s)marks it as UTC.*first_date"):
            feed(zone)
    feed("UTC")
    feed(ZONE, date_column="at")
    feed(ZONE, "first_date").one(DAYS[0])

    assert [time[:13] for time in api.asked[0].query.values()] == [f"{day}T00" for day in DAYS]


@pytest.mark.parametrize("key", ["20250501", "'20250501'", "1746100000", "2460796.5", "'05/01/2025'", "'2025/05/01'"])
@pytest.mark.parametrize("where", ["k >= :start and k < :end", "k = date(:start)"])
def test_sqlite_compares_no_bound_with_a_date_in_another_form(project, sqlite, key, where):
    sqlite.run(f"create table t (id, k); insert into t values (1, null), (2, {key})")
    query = f"with u as (select * from t) select count(*) id from u where {where}"

    assert "another form" in refusal(
        Feed(project, database=sqlite.url, query=query, columns={"id": "int"}).one(DAYS[0])
    )


def test_a_stray_number_among_dates_is_no_other_form(project, sqlite):
    sqlite.run("create table t (id, k); insert into t values (1, 0), (2, '2025-05-01')")
    query = "select * from t where k >= :start and k < :end"

    assert Feed(project, database=sqlite.url, query=query, columns={"id": "int"}).ids_by_day(DAYS[0]) == [[2]]


@pytest.mark.parametrize(
    ("kind", "where", "period", "unit"),
    [
        ("postgres", "day = :start::date", "2025-05-01T10-04:00", "day"),
        ("postgres", "day >= :start::date and day < :start::date + 1", "2025-05-01T10-04:00", "day"),
        ("postgres", "date_trunc('month', sold) = date_trunc('month', :start)", "2025-05-01", "month"),
        ("postgres", "date_trunc('week', sold) = date_trunc('week', :start::date)", "2025-05-01", "week"),
        ("postgres", "to_char(sold, 'YYYY-MM') = to_char(:start, 'YYYY-MM')", "2025-05-01", "month"),
        ("postgres", "extract(year from day) = extract(year from :start)", "2025-05", "year"),
        ("sqlite", "strftime('%Y-%m', day) = strftime('%Y-%m', :start)", "2025-05-01", "month"),
        ("sqlite", "date(day, 'start of month') = date(:start, 'start of month')", "2025-05-01", "month"),
    ],
)
def test_a_longer_periods_rows_are_not_published_for_each_of_its_parts(request, project, kind, where, period, unit):
    database, every = request.getfixturevalue(kind), "hour" if "T" in period else "day" if period in DAYS else "month"

    assert f"gives the rows of a whole {unit}" in refusal(sales(project, database, where, every=every).one(period))
    database.run("drop table t")
    assert sales(project, database, where, every=every, allow_duplicates=True).ids_by_day(period)[0][:2] == [1, 2]


@pytest.mark.parametrize(
    "where",
    [
        "month = date_trunc('month', :start) and day = :start",
        "year(day) = year(:start) and month(day) = month(:start) and day(day) = day(:start)",
        "to_char(day, 'MMDD') = to_char(:start, 'MMDD')",
        "opened < date_trunc('month', :start) and closed >= date_trunc('month', :start)",
        "month <= date_trunc('month', :start)",
    ],
)
def test_a_longer_period_may_be_looked_up_or_be_part_of_the_date(where):
    check_bounds(f"select * from t where {where}", "postgres", False, Grain.DAY)


@pytest.mark.parametrize(
    ("kind", "where"),
    [
        ("postgres", "date_trunc('day', sold) = date_trunc('day', :start)"),
        ("postgres", "to_char(sold, 'YYYYMMDD')::int = to_char(:start, 'YYYYMMDD')::int"),
        ("sqlite", "strftime('%Y%m%d', sold) = strftime('%Y%m%d', :start)"),
    ],
)
def test_a_converted_first_day_is_not_published_as_its_month(request, project, kind, where):
    database = request.getfixturevalue(kind)

    assert "only the first day" in refusal(sales(project, database, where, every="month").one("2025-05"))
    database.run("drop table t")
    assert sales(project, database, where).ids_by_day(*DAYS) == [[1, 2], [3]]


@pytest.mark.parametrize(("length", "every", "period"), [("1 hour", "day", DAYS[0]), ("1 month", "quarter", "2025-Q2")])
def test_a_shorter_periods_length_fails_if_it_loses_rows(project, postgres, length, every, period):
    feed = sales(project, postgres, f"sold >= :start and sold < :start + interval '{length}'", every=every)

    assert "not quite that of the" in refusal(feed.one(period))
