"""A query's bounds give each row to one period."""

import pytest

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.sources.database.bounds import check_bounds
from tests.support.remote import Feed, refusal

DAYS = ("2025-05-01", "2025-05-02")
COLUMNS = {"id": "int", "day": "date"}


def orders(project, database, where, **keys):
    database.run("create table if not exists t (id int, day date); delete from t")
    database.run("insert into t values (1, '2025-05-01'), (2, '2025-05-02'), (3, '2025-05-03'), (4, '2025-05-04')")
    return Feed(project, database=database.url, query=f"select * from t where {where}", columns=COLUMNS, **keys)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("day between :start and :end", "count twice"),
        ("day >= date(:start) and :end >= day", "count twice"),
        ("day > :start and day < :end", "in no period"),
        ("day >= :start", "no upper bound"),
    ],
)
def test_bounds_that_double_or_drop_rows_are_refused(project, database, where, cause):
    error = refusal(orders(project, database, where).one(DAYS[0]))

    assert cause in error
    assert "day >= :start and day < :end" in error


@pytest.mark.parametrize(
    ("where", "keys", "ids"),
    [
        ("day between :start and :end", {"date_column": "day"}, [[1], [2]]),
        ("(id = 1 or id > 1) and day >= :start and day < :end", {}, [[1], [2]]),
        ("day >= :start and day < date(:start, '+1 day')", {}, [[1], [2]]),
        ("day = :start", {}, [[1], [2]]),
        ("not day <= :start and day <= :end", {}, [[2], [3]]),
        ("day <= :start", {}, [[1], [1, 2]]),
        ("not day < :start", {}, [[1, 2, 3, 4], [2, 3, 4]]),
    ],
)
def test_other_bounds_are_taken_as_written(project, sqlite, where, keys, ids):
    assert orders(project, sqlite, where, **keys).ids_by_day(*DAYS) == ids


@pytest.mark.parametrize(
    ("end", "dialect", "grain"),
    [
        (":start + interval '1 day'", "postgres", Grain.DAY),
        ("(:start + '24 hours'::interval)::date", "postgres", Grain.DAY),
        (":start::date + 7", "postgres", Grain.WEEK),
        ("date_add(:start, interval 1 month)", "mysql", Grain.MONTH),
        ("date(:start, '+1 day')", "sqlite", Grain.DAY),
    ],
)
def test_a_period_after_the_start_is_the_end(end, dialect, grain):
    for where in (f"day between :start and {end}", f"day >= :start and day <= {end}"):
        with pytest.raises(PartitaError, match="count twice"):
            check_bounds(f"select * from t where {where}", dialect, False, grain)
        check_bounds(f"select * from t where {where} - interval '1' second", dialect, False, grain)
        check_bounds(f"select * from t where {where}", dialect, False, Grain.YEAR)
    check_bounds(f"select * from t where day >= :start and day < {end}", dialect, False, grain)


def test_an_or_that_bypasses_the_bounds_is_refused(project, sqlite):
    feed = orders(project, sqlite, "id = 4 or id < 4 and day >= :start and day < :end")

    assert "in every period" in refusal(feed.one(DAYS[0]))


def test_a_bounded_capture_of_changes_covers_the_days_with_no_run(project, database):
    feed = orders(project, database, "day >= :start and day < :end", capture="changes", cursor="day")

    assert feed.ids(feed.one("2025-05-04", previous=feed.one(DAYS[0]))) == [2, 3, 4]


@pytest.mark.parametrize("where", ["day = :start", "day <= :start", "day = :start or id = 3"])
def test_a_capture_of_one_day_at_a_time_covers_the_days_with_no_run(project, database, where):
    feed = orders(project, database, where, capture="changes", cursor="day")
    first = feed.one(DAYS[0])

    caught_up = feed.one("2025-05-04", previous=first)

    assert sorted(feed.ids(first) + feed.ids(caught_up)) == [1, 2, 3, 4]
    assert feed.one("2025-05-04", previous=caught_up) == caught_up


@pytest.mark.parametrize("where", ["day = :start", "date(:start) = day"])
@pytest.mark.parametrize("keys", [{}, {"date_column": "day"}, {"capture": "changes", "cursor": "day"}], ids=str)
def test_one_day_is_not_published_as_its_month(project, database, where, keys):
    assert "only the first day" in refusal(orders(project, database, where, every="month", **keys).one("2025-05"))


def test_a_month_may_be_named_by_its_first_day(project, postgres):
    def ids(where):
        return orders(project, postgres, where, every="month").ids_by_day("2025-05")

    assert ids("date_trunc('month', day) = :start::date and 'a:b%' like 'a%'") == [[1, 2, 3, 4]]
    assert ids("day between :start and :start") == ids("id = 1 and day = :start") == [[1]]
    for fields, cause in (("max(id) id", "only the first day"), ("min(id) id, clock_timestamp() at", None)):
        query = f"select {fields} from t where day = :start::date"
        result = Feed(project, database=postgres.url, query=query, every="month", columns={"id": "int"}).one("2025-05")
        assert cause in refusal(result) if cause else result.digest


def in_sqlite(project, sqlite, where, type_, *times):
    sqlite.run(f"create table t (id, at); insert into t values {str(list(enumerate(times, 1)))[1:-1]}")
    query = f"select * from t where {where}"
    return Feed(project, "Europe/Rome", database=sqlite.url, query=query, columns={"id": "int", "at": type_})


@pytest.mark.parametrize("where", ["at >= :start and at < :end", "date(at) = :start"])
def test_sqlite_files_no_instant_under_the_day_that_it_is_written_with(project, sqlite, where):
    times = "2025-05-01T23:00:00Z", "2025-05-02T10:00:00Z", "2025-05-03T10:00:00Z"
    feed = in_sqlite(project, sqlite, where, "timestamptz", *times)

    assert all("`date_column: at`" in refusal(each) for each in feed.fetch(*DAYS))
    assert feed.ids_by_day("2025-05-03") == [[3]]


def test_sqlite_files_no_date_under_the_day_before(project, sqlite):
    feed = in_sqlite(project, sqlite, "at >= datetime(:start) and at < datetime(:end)", "date", *DAYS)

    assert "as written" in refusal(feed.one(DAYS[0]))


def test_sqlite_may_give_a_day_all_the_rows_up_to_its_end(project, sqlite):
    assert in_sqlite(project, sqlite, "at < :end", "date", *DAYS).ids_by_day(*DAYS) == [[1], [1, 2]]


def test_postgres_files_no_date_in_text_under_the_day_before(project, postgres):
    postgres.run("create table t (id int, day text); insert into t values (1, '2025-05-01'), (2, '2025-05-02')")

    def feed(where):
        return Feed(project, database=postgres.url, query=f"select * from t where {where}", columns=COLUMNS)

    assert "as written" in refusal(feed("day >= :start::text and day < :end::text").one(DAYS[0]))
    assert feed("day::date >= :start and day::date < :end").ids_by_day(*DAYS) == [[1], [2]]


@pytest.mark.parametrize(
    "where",
    [
        "at between :start and :end - interval '1 second'",
        "at >= :start and at <= (:end - interval '1 second')",
        "at >= :start and at < :start + interval '24 hours'",
    ],
)
def test_an_end_that_is_nearly_the_days_fails_where_it_loses_a_row(project, postgres, where):
    postgres.run("create table t (id int, at timestamptz)")
    postgres.run("insert into t values (1, '2025-10-25 23:59:59+02'), (2, '2025-10-26 23:59:59.5+01')")
    query = f"select * from t where {where}"
    feed = Feed(project, "Europe/Rome", database=postgres.url, query=query, columns={"id": "int"})

    assert feed.ids_by_day("2025-10-25") == [[1]]
    assert "at < :end" in refusal(feed.one("2025-10-26"))


def readings(project, database, where, **keys):
    database.run(
        "create table t (id int, taken timestamp, day date); insert into t values "
        "(1, '2025-05-01 00:00:00', '2025-05-01'), (2, '2025-05-01 00:30:00', '2025-05-01')"
    )
    return Feed(project, database=database.url, query=f"select * from t where {where}", columns={"id": "int"}, **keys)


@pytest.mark.parametrize("where", ["taken = :start", "taken = date(:start)"])
def test_midnight_is_not_published_as_its_day(project, database, where):
    assert "only the first instant of the day" in refusal(readings(project, database, where).one(DAYS[0]))


def test_the_full_hour_is_not_published_as_its_hour(project, postgres):
    feed = readings(project, postgres, "taken = :start", every="hour")

    assert "only the first instant of the hour" in refusal(feed.one("2025-05-01T00Z"))


@pytest.mark.parametrize("where", ["day = :start", "date(taken) = :start", "date(taken) = date(:start)"])
def test_a_day_may_be_named_by_its_date(project, database, where):
    assert readings(project, database, where).ids_by_day(*DAYS) == [[1, 2], None]


@pytest.mark.parametrize("keys", [{}, {"date_column": "day"}], ids=str)
@pytest.mark.parametrize("where", ["day > :start and day <= :end", "date(:start) < day and :end >= day"])
def test_a_date_is_not_filed_under_the_day_before(project, database, where, keys):
    feed = orders(project, database, where, **keys)

    assert all("under the day before" in refusal(each) for each in feed.fetch("2025-05-03", "2025-05-04"))


def test_a_range_may_include_its_end_while_no_row_lies_on_an_edge(project, postgres):
    feed = readings(project, postgres, "taken > :start and taken <= :end")
    postgres.run("delete from t where id = 1")

    assert feed.ids_by_day(DAYS[0]) == [[2]]


def test_a_comment_after_the_semicolon_leaves_a_range_plain(project, sqlite):
    sqlite.run("create table t (id int, at text); insert into t values (1, '2025-05-01 23:00:00-04:00')")
    query = "select * from t where at >= :start and at < :end; -- all orders"
    feed = Feed(project, database=sqlite.url, query=query, date_column="at", columns={"id": "int", "at": "timestamptz"})

    assert feed.ids_by_day(DAYS[1]) == [[1]]


def test_a_comment_after_the_semicolon_hides_no_row_that_its_offset_moves(project, sqlite):
    sqlite.run("create table t (id int, at text); insert into t values (1, '2025-05-01 23:00:00-04:00')")
    query = "select * from t where at >= :start and at < :end; -- all orders"
    feed = Feed(project, database=sqlite.url, query=query, columns={"id": "int", "at": "timestamptz"})

    assert "times as written" in refusal(feed.one(DAYS[0]))


@pytest.mark.parametrize(
    ("test", "is_refused"),
    [
        ("day >= :start and not day > :end", True),
        ("day >= :start and not (day > :end)", True),
        ("day <@ daterange(cast(:start as date), cast(:end as date), '[]')", True),
        ("day <@ daterange(cast(:start as date), cast(:end as date))", False),
        ("day in (select generate_series(:start, :end, interval '1 day'))", True),
        ("day in (select d from generate_series(:start, :end, interval '1 day') d)", True),
        ("day in (select d from generate_series(:start, :end, interval '1 day') d where d < :end)", False),
        ("day in (select generate_series(:start, :end - interval '1 day', interval '1 day'))", False),
    ],
)
def test_an_end_is_not_included_by_a_range_a_series_or_a_negation(project, postgres_url, test, is_refused):
    orders = "(values (1, date '2025-05-01'), (2, date '2025-05-02')) orders (id, day)"
    feed = Feed(project, database=postgres_url, query=f"select * from {orders} where {test}", columns={"id": "int"})

    if is_refused:
        assert "would count twice" in refusal(feed.one("2025-05-01"))
    else:
        assert feed.ids_by_day("2025-05-01", "2025-05-02") == [[1], [2]]
