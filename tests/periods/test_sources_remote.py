"""Databases, APIs and functions of every grain."""

from datetime import UTC, datetime

import pytest

from partita.core.errors import UsageError
from tests.remote import conftest, test_mysql
from tests.support.project import failed, published
from tests.support.remote import Feed, refusal

api, database, postgres, sqlite = conftest.api, conftest.database, conftest.postgres, conftest.sqlite
feed_of, socket = test_mysql.feed_of, test_mysql.socket

ROME = "Europe/Rome"
AUTUMN = ("2025-10-26T01+02:00", "2025-10-26T02+02:00", "2025-10-26T02+01:00", "2025-10-26T03+01:00")
TIMED = {"columns": {"id": "int", "at": "timestamptz"}, "date_column": "at"}
BETWEEN = "select * from events where at >= :start and at < :end"
WAYS = pytest.mark.parametrize("keys", [{"table": "events"}, {"query": BETWEEN}], ids=["table", "range"])


def fill(database, *times, type_="timestamptz"):
    rows = ", ".join(f"({number}, '{time}')" for number, time in enumerate(times, 1))
    database.run(f"create table events (id int, at {type_}); insert into events values {rows}")


@WAYS
def test_a_databases_rows_go_to_the_repeated_hours_by_instant(project, database, keys):
    fill(database, "2025-10-25T23:59:59Z", "2025-10-26 00:00:00Z", "2025-10-26T02:30:00+01:00", "2025-10-26T03:00:00Z")
    feed = Feed(project, ROME, database=database.url, every="hour", **TIMED, **keys)

    assert feed.ids_by_day(*AUTUMN) == [[1], [2], [3], None]
    assert feed.ids_by_day(AUTUMN[0]) == [[1]]


@WAYS
@pytest.mark.parametrize(
    ("every", "periods", "ids"),
    [("month", ["2025-01", "2025-02"], [[1, 2], [3, 4]]), ("week", ["2025-W01", "2025-W05"], [[1], [2, 3]])],
)
def test_a_database_gives_all_the_days_of_a_longer_period(project, database, keys, every, periods, ids):
    fill(database, "2024-12-31T23:00:00Z", "2025-01-31T22:59:59Z", "2025-01-31T23:00:00Z", "2025-02-28T22:00:00Z")

    assert Feed(project, ROME, database=database.url, every=every, **TIMED, **keys).ids_by_day(*periods) == ids


def test_the_bounds_of_a_repeated_hour_are_instants(project, postgres):
    fill(postgres, "2025-10-26T00:30:00Z", "2025-10-26T01:30:00Z")
    feed = Feed(project, ROME, database=postgres.url, every="hour", query=BETWEEN, columns={"id": "int"})

    assert feed.ids_by_day(*AUTUMN) == [None, [1], [2], None]


@WAYS
def test_a_local_time_in_the_repeated_hour_fails_both_hours(project, database, keys):
    fill(database, "2025-10-26 02:30:00", type_="timestamp")
    columns = {"id": "int", "at": "timestamp"}
    feed = Feed(project, ROME, database=database.url, every="hour", date_column="at", columns=columns, **keys)

    assert ["clocks of Europe/Rome repeat" in refusal(feed.one(hour)) for hour in AUTUMN[1:3]] == [True, True]


def test_sqlite_cannot_bound_an_hour_by_its_text(project, sqlite):
    fill(sqlite, "2025-10-26T01:30:00")

    with pytest.raises(UsageError, match="cannot bound an hour"):
        Feed(project, database=sqlite.url, every="hour", query=BETWEEN, columns={"id": "int"}).one("2025-10-26T01Z")


def test_a_row_that_its_offset_moves_fails_only_the_two_months(project, sqlite):
    fill(sqlite, "2025-01-31T23:30:00Z", "2025-03-15T12:00:00Z")
    feed = Feed(project, ROME, database=sqlite.url, every="month", query=f"{BETWEEN} limit 9", **TIMED)

    january, february, march = feed.fetch("2025-01", "2025-02", "2025-03")
    assert "asked for 2025-01, the query returned a row of 2025-02" in refusal(january) == refusal(february)
    assert feed.ids(march) == [2]


def test_mysql_tells_the_repeated_hours_apart_only_by_a_date_column(project, feed_of):
    hours = ("2025-11-02T01-04:00", "2025-11-02T01-05:00", "2025-11-02T02-05:00")
    script = test_mysql.events("timestamp", "2025-11-02 05:30:00", "2025-11-02 06:30:00", "2025-11-02 07:30:00")
    keys = {"query": test_mysql.BETWEEN, "every": "hour"}
    dated = feed_of(script, date_column="at", **keys)
    assert dated.ids_by_day(*hours) == [[1], [2], [3]]

    feed = Feed(project, test_mysql.ZONE, database=dated.table.source.database, columns={"id": "int"}, **keys)
    first, second, after = feed.fetch(*hours)
    assert "repeat this hour" in refusal(first) == refusal(second)
    assert feed.ids(after) == [3]


def test_a_row_that_is_redated_from_a_settled_hour_leaves_it(project, sqlite):
    fill(sqlite, "2025-01-01T05:00:00Z", "2025-01-01T05:10:00Z")
    source = {"database": sqlite.url, "table": "events", "every": "hour", "missing": "skip", "late_days": 0}
    project.configure(start="2025-01-01", sources={"events": source | TIMED})
    project.now = datetime(2025, 1, 20, tzinfo=UTC)
    project.run()

    sqlite.run("update events set at = '2025-01-20T00:30:00Z' where id = 2")
    project.now = datetime(2025, 1, 20, 1, tzinfo=UTC)
    assert published(project.run()) == ["events/2025-01-01T05+00:00", "events/2025-01-20T00+00:00"]
    assert project.query("select id from events order by id") == [(1,), (2,)]


def test_changes_are_captured_by_the_hour(project, sqlite):
    fill(sqlite, "2025-01-01T04:10:00Z")
    source = {"database": sqlite.url, "table": "events", "every": "hour", "capture": "changes", "cursor": "at"}
    project.configure(start="2025-01-01", sources={"events": source | {"columns": TIMED["columns"]}})
    project.now = datetime(2025, 1, 1, 5, tzinfo=UTC)
    project.run()

    sqlite.run("insert into events values (2, '2025-01-01T05:20:00Z')")
    project.now = datetime(2025, 1, 1, 6, tzinfo=UTC)
    assert not failed(project.run())
    assert project.query("select id, hour(_partition) from events order by id") == [(1, 4), (2, 5)]


@pytest.mark.parametrize(
    ("every", "period", "query", "sent"),
    [
        ("hour", AUTUMN[1], "a={date}&b={next_date}", ["2025-10-26T02+02:00", "2025-10-26T02+01:00"]),
        ("hour", AUTUMN[1], "a={utc}&b={next_utc}", ["2025-10-26T00:00:00Z", "2025-10-26T01:00:00Z"]),
        ("month", "2025-10", "a={date}&b={next_date}", ["2025-10-01", "2025-11-01"]),
        ("month", "2025-10", "a={utc}&b={next_utc}", ["2025-09-30T22:00:00Z", "2025-10-31T23:00:00Z"]),
        ("quarter", "2025-Q4", "a={date:%Y}&b={date:%q}", ["2025", "4"]),
        ("week", "2026-W01", "a={first_date}", ["2025-12-29"]),
    ],
)
def test_an_api_is_asked_for_the_period(project, api, every, period, query, sent):
    api.script([{"id": 1}], [])
    feed = Feed(project, ROME, url=f"{api.url}/?{query}", every=every, columns={"id": "int"})

    assert feed.ids_by_day(period) == [[1]]
    assert list(api.asked[0].query.values()) == sent


@pytest.mark.parametrize(
    ("every", "path", "message"),
    [
        ("month", "{date}", "only the start of each month"),
        ("month", "{next_date}", "only the start of each month"),
        ("week", "{date:%Y-%m}", "same on several weeks"),
        ("hour", "{date:%F}/{next_date:%F}", "same on several hours"),
        ("hour", "{date:%FT%H}", "clocks of Europe/Rome go back"),
        ("day", "{utc:%Y-%m}", "same on several days"),
    ],
)
def test_a_url_whose_reply_may_lack_part_of_a_period_is_a_definition_error(project, api, every, path, message):
    with pytest.raises(UsageError, match=message):
        Feed(project, ROME, url=f"{api.url}/{path}", every=every, **TIMED)


def test_a_days_reply_is_asked_for_once_and_split_into_hours(project, api):
    api.script([{"id": 1, "at": "2025-01-01T05:00:00Z"}, {"id": 2, "at": "2025-01-01T07:00:00Z"}])
    source = {"url": api.url + "/{date:%F}", "every": "hour", "missing": "skip"}
    project.configure(start="2025-01-01", sources={"events": source | TIMED})
    project.now = datetime(2025, 1, 2, tzinfo=UTC)

    outcome = project.run()
    assert published(outcome) == ["events/2025-01-01T05+00:00", "events/2025-01-01T07+00:00"]
    assert outcome["warnings"] == []
    assert len({asked.target for asked in api.asked}) == len(api.asked) == 3  # With the days on either side.


def test_an_hours_reply_with_a_row_that_no_hour_would_have_fails(project, api):
    rows = {"01": [{"id": 1, "at": "2025-01-01T02:30:00Z"}], "02": []}
    api.answer = lambda asked: rows[asked.target[-2:]]
    feed = Feed(project, url=api.url + "/{utc:%FT%H}", every="hour", **TIMED)

    assert "so no hour would have them" in refusal(feed.one("2025-01-01T01Z"))


def function(project, parameters, result, zone=ROME, **keys):
    project.write("vendor.py", f"def fetch({parameters}):\n    return {result}\n")
    return Feed(project, zone, **{"python": "vendor:fetch", "columns": {"v": "text"}} | keys)


@pytest.mark.parametrize(
    ("every", "period", "parameters", "value", "expected"),
    [
        ("hour", AUTUMN[1], "start, end", "start, end - start", "2025-10-26 02:00:00+02:00 1:00:00"),
        ("hour", AUTUMN[2], "date, *, start", "date, start", "2025-10-26 2025-10-26 02:00:00+01:00"),
        ("day", "2025-10-26", "start, end", "end - start,", "1 day, 1:00:00"),
        ("day", "2025-10-26", "start, end=None", "start, end", "2025-10-26 None"),
        ("month", "2025-10", "first", "first,", "2025-10-01"),
        ("month", "2025-10", "end, date", "date, end", "2025-10-01 2025-11-01 00:00:00+01:00"),
    ],
)
def test_a_function_is_given_its_period(project, every, period, parameters, value, expected):
    feed = function(project, parameters, f"[{{'v': ' '.join(map(str, ({value})))}}]", every=every)

    assert feed.read(feed.one(period)) == [(expected,)]


def test_an_hourly_function_that_takes_only_the_day_needs_a_date_column(project):
    rows = "[{'id': 1, 'at': f'{day}T00:30:00Z'}, {'id': 2, 'at': f'{day}T01:30:00Z'}]"

    assert "`start` and `end`" in refusal(function(project, "day", rows, every="hour").one(AUTUMN[0]))
    assert function(project, "day", rows, every="hour", **TIMED).ids_by_day(*AUTUMN) == [None, [1], [2], None]


def test_the_cut_follows_what_decides_a_periods_rows(project, api):
    def cuts(**source):
        return {Feed(project, zone, **source).table.fetch_settings.cut for zone in ("UTC", ROME)}

    naive = {"path": "*.csv", "columns": {"at": "timestamp"}, "date_column": "at"}
    assert len(cuts(**naive) | cuts(**naive, every="day")) == 1
    assert len(cuts(**naive) | cuts(**naive, every="month") | cuts(**naive, every="hour")) == 4
    assert len(cuts(url=api.url + "/{utc}/{next_utc}", columns={"v": "text"})) == 2
    for parameters, count in (("day", 1), ("start, end", 2)):
        project.write("vendor.py", f"def fetch({parameters}): ...\n")
        assert len(cuts(python="vendor:fetch", columns={"v": "text"})) == count


def test_a_new_grain_asks_the_database_for_its_own_periods_only(project, sqlite):
    fill(sqlite, "2025-01-05T05:00:00Z", "2025-01-06T05:00:00Z")
    source = {"database": sqlite.url, "table": "events", "missing": "skip"} | TIMED
    project.configure(start="2025-01-01", sources={"events": source})
    project.now = datetime(2025, 2, 1, tzinfo=UTC)
    project.run()

    project.configure(sources={"events": source | {"every": "month"}})
    assert not failed(project.reprocess())
    assert project.query("select _partition::text, count(*) from events group by all") == [("2025-01-01", 2)]
