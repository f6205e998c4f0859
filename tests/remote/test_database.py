import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.sources.database.ranges import only_filters
from tests.support.postgres import free_port
from tests.support.remote import Feed, refusal

EVENTS = {"id": "bigint", "at": "timestamptz"}
BETWEEN = 'select * from events where "at" >= :start and "at" < :end'
BY_DATE_COLUMN = pytest.mark.parametrize("origin", [{"table": "events"}, {"query": BETWEEN}], ids=["table", "query"])


def add_events(database, *moments, first_id=1):
    values = ", ".join(f"({id_}, {f'{at!r}' if at else 'null'})" for id_, at in enumerate(moments, first_id))
    database.run(f'create table if not exists events (id bigint, "at" timestamptz); insert into events values {values}')


def events(project, database, **keys):
    keys = keys if "query" in keys else {"table": "events"} | keys
    return Feed(project, **{"database": database.url, "date_column": "at", "columns": EVENTS} | keys)


@pytest.fixture
def scans():
    """The statements that read rows of `events`."""
    statements = []

    def note(connection, cursor, statement, *rest):
        if "events" in statement and "1 = 0" not in statement:
            statements.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    yield statements
    sa.event.remove(sa.Engine, "before_cursor_execute", note)


@BY_DATE_COLUMN
def test_rows_either_side_of_local_midnight_fall_on_their_own_days(project, database, origin):
    add_events(database, "2025-01-11T04:59:59Z", "2025-01-11T05:00:00Z", "2025-01-12 09:00:00+14:00")
    feed = events(project, database, timezone="America/New_York", **origin)

    assert feed.ids_by_day("2025-01-10", "2025-01-11") == [[1], [2, 3]]
    assert feed.ids_by_day("2025-01-10") + feed.ids_by_day("2025-01-11") == [[1], [2, 3]]


@BY_DATE_COLUMN
def test_a_year_of_hours_is_one_scan_with_a_short_and_a_long_day(project, database, origin, scans):
    first = datetime(2024, 12, 31, 23, tzinfo=UTC)
    add_events(database, *((first + timedelta(hours=hour)).isoformat() for hour in range(8760)))
    feed = events(project, database, timezone="Europe/Berlin", **origin)

    deliveries = feed.fetch(
        *[period.first_day for period in periods_between(date(2025, 1, 1), date(2025, 12, 31), Grain.DAY, "UTC")]
    )

    kept = {str(delivery.period): feed.kept(delivery) for delivery in deliveries}
    assert {day: len(rows) for day, rows in kept.items() if len(rows) != 24} == {"2025-03-30": 23, "2025-10-26": 25}
    assert sorted(row["id"] for rows in kept.values() for row in rows) == list(range(1, 8761))
    assert len([scan for scan in scans if "LIMIT" not in scan]) == 1


def test_big_integers_and_nulls_arrive_exactly(project, database):
    database.run("create table t (n bigint); insert into t values (9007199254740993), (null)")
    feed = Feed(project, database=database.url, table="t", columns={"n": "bigint"})

    assert feed.read(feed.one()) == [(9007199254740993,), (None,)]


@pytest.mark.parametrize(
    ("value", "declared", "expected"),
    [
        (
            "12345678901234567890.123456789012345678",
            "decimal(38,18)",
            Decimal("12345678901234567890.123456789012345678"),
        ),
        ("1.50::numeric(12,2)", "decimal(12,2)", Decimal("1.50")),
        ("1200::numeric(2,-2)", "int", 1200),
        (f"{10**50}.5", "text", f"{10**50}.5"),
        ("'NaN'::numeric(5,2)", "text", "NaN"),
        ("0.1::float8 + 0.2", "double", 0.1 + 0.2),
        ("19.99::real", "decimal(4,2)", Decimal("19.99")),
        ("'2025-10-26 02:30:00.000001'::timestamp", "timestamp", datetime(2025, 10, 26, 2, 30, 0, 1)),
        ("'2025-10-26 00:30Z'::timestamptz", "timestamptz", datetime(2025, 10, 26, 0, 30, tzinfo=UTC)),
        ("'0044-03-15 10:00 BC'::timestamp", "text", "0044-03-15 10:00:00 BC"),
        ("'\\x00ff5c'::bytea", "blob", b"\x00\xff\\"),
        ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "text", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("""'{"n": 0.12345678901234567890123}'::jsonb""", "text", '{"n": 0.12345678901234567890123}'),
        ("array[9007199254740993, null]", "text", "[9007199254740993, null]"),
        ("interval '1 month'", "text", "1 mon"),
        ("'infinity'::timestamp", "text", "infinity"),
        ("''", "text", ""),
        ("true", "boolean", True),
    ],
)
def test_postgres_values_arrive_exactly(project, postgres_server, value, declared, expected):
    query = f"select {value} as v, 'infinity'::date as undeclared, 1 as _version"
    feed = Feed(project, "Europe/Rome", database=f"{postgres_server}/postgres", query=query, columns={"v": declared})

    assert feed.read(feed.one()) == [(expected,)]


def test_a_sqlite_column_of_mixed_types_loses_nothing(project, sqlite):
    sqlite.run("create table t (v); insert into t values (9007199254740993), (0.1), ('007'), (x'c3a9'), ('ü'), (null)")
    feed = Feed(project, database=sqlite.url, table="t", columns={"v": "text"})

    assert feed.read(feed.one()) == [("0.1",), ("007",), ("9007199254740993",), ("é",), ("ü",), (None,)]


def test_a_days_digest_follows_its_rows_and_not_their_order_or_other_days(project, sqlite):
    sqlite.run("create table events (id, at); insert into events values (1, '2025-01-01'), (2, '2025-01-01')")
    feed = events(project, sqlite)
    before = feed.one("2025-01-01").digest

    sqlite.run("delete from events where id = 1; insert into events values ('x', '2025-01-02'), (1, '2025-01-01')")
    reordered = feed.fetch("2025-01-01", "2025-01-02")[0].digest
    sqlite.run("insert into events values (1, '2025-01-01'), (1, '2025-01-01')")

    assert before == reordered != feed.one("2025-01-01").digest


def test_null_and_text_that_looks_like_it_have_different_digests(project, sqlite):
    digests = {
        Feed(project, database=sqlite.url, query=f"select {a} a, {b} b", columns={"a": "text"}).one().digest
        for _ in [sqlite.run("create table t (x)")]
        for a, b in [("null", "''"), ("''", "null"), ("'null'", "''"), ("'a,b'", "''"), ("'a'", "'b,'")]
    }

    assert len(digests) == 5


@pytest.mark.parametrize(("allow_empty", "expected"), [(False, None), (True, [])])
@pytest.mark.parametrize("keys", [{}, {"query": BETWEEN, "date_column": None}], ids=["date_column", "bounds"])
def test_a_day_with_no_rows_is_no_delivery_unless_it_may_be_empty(project, database, keys, allow_empty, expected):
    add_events(database, "2025-01-01 10:00:00+00", "2025-01-03 10:00:00+00", "2025-03-01 10:00:00+00")
    feed = events(project, database, allow_empty=allow_empty, **keys)

    assert feed.ids_by_day("2025-01-01", "2025-01-02", "2025-03-01") == [[1], expected, [3]]
    assert feed.ids_by_day("2025-02-01") == [expected]


def test_a_row_with_a_null_date_fails_the_days_or_is_rejected(project, database):
    add_events(database, None, "2025-01-01 10:00:00+00")

    assert "at is empty" in refusal(events(project, database).one("2025-01-01"))
    feed = events(project, database, bad_rows=1)
    assert (feed.ids(feed.one("2025-01-01")), feed.rejected) == ([2], 1)
    assert "at is empty" in refusal(feed.one("2025-06-01"))


@pytest.mark.parametrize("written", ["soon", "2024-02-30", "03/04/2025", "2025-01-01 25:00"])
def test_an_unreadable_sqlite_date_is_named(project, sqlite, written):
    add_events(sqlite, "2025-01-01 10:00:00", written)

    assert written in refusal(events(project, sqlite).one("2025-01-01"))


def test_text_dates_follow_the_date_format_and_the_columns_aliases(project, database):
    database.run("""create table events (id int, "Sold On" text); insert into events values (1, '2025-13-01')""")
    columns = {"id": "int", "at": {"type": "date", "aliases": ["sold on"]}}

    assert events(project, database, columns=columns, date_format="%Y-%d-%m").ids_by_day("2025-01-13") == [[1]]


@pytest.mark.parametrize(
    "query",
    [
        'select count(*) as id, :start as "at" from events where "at" >= :start and "at" < :end',
        'select count(*) as id, min("at") as "at" from events where "at" >= :start and "at" < :end',
        f'with d as ({BETWEEN}), g as (select count(*) as id, max("at") as "at" from d) select * from g',
    ],
)
def test_a_query_that_sums_over_its_bounds_gives_a_backfill_what_it_gives_single_days(project, database, query):
    add_events(database, "2025-01-01 10:00:00+00", "2025-01-02 10:00:00+00", "2025-01-02 11:00:00+00")

    assert events(project, database, query=query).ids_by_day("2025-01-01", "2025-01-02") == [[1], [2]]


def test_colons_percent_signs_and_comments_in_a_query_stay_as_written(project, postgres):
    query = "select ' :end 5%' || $$ :x$$ || :start::date::text as v /* :y */; -- it's :done"
    feed = Feed(project, "Asia/Tokyo", database=postgres.url, query=query, columns={"v": "text"})

    assert feed.read(feed.one("2025-01-02")) == [(" :end 5% :x2025-01-02",)]


def test_odd_table_and_column_names_are_quoted(project, database):
    schema = "main" if "sqlite" in database.url else "public"
    database.run(
        """create table "a :b%""; c" (id int, ":at %" date); insert into "a :b%""; c" values (1, '2025-01-01')"""
    )
    feed = events(
        project, database, table=f'{schema}.a :b%"; c', columns={"id": "int", ":at %": "date"}, date_column=":at %"
    )

    assert feed.ids_by_day("2025-01-01") == [[1]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"table": "evnts"}, "evnts"),
        ({"query": "select nope from events"}, "nope"),
        ({"query": "select from events"}, "query: "),
        ({"query": "select id from events"}, "there is no column at"),
        ({"query": "select *, id from events"}, "two columns are named id"),
    ],
)
def test_bad_sql_fails_for_good_with_its_cause(project, database, keys, cause):
    add_events(database, "2025-01-01 10:00:00+00")

    assert cause in refusal(events(project, database, **keys).one("2025-01-01"))


@pytest.mark.parametrize("query", ["delete from events returning *", "select 1 as id; commit; delete from events"])
def test_a_query_cannot_change_the_database(project, database, query):
    add_events(database, "2025-01-01 10:00:00+00")

    refusal(events(project, database, query=query, date_column=None).one())
    assert events(project, database).ids_by_day("2025-01-01") == [[1]]


def test_a_function_in_a_query_cannot_write_either(project, postgres):
    postgres.run("create sequence s")

    assert "read-only" in refusal(events(project, postgres, query="select nextval('s')", date_column=None).one())


def test_a_missing_sqlite_file_is_an_error_and_is_not_created(project, sqlite):
    assert "no SQLite file" in refusal(events(project, sqlite).one("2025-01-01"))
    assert not (project.folder / "app.db").exists()


def test_a_locked_database_is_a_transient_error(project, database):
    add_events(database, "2025-01-01 10:00:00+00")
    with closing(database.connect()) as writer:
        writer.execute("begin exclusive" if isinstance(writer, sqlite3.Connection) else "begin; lock table events")

        refusal(events(project, database, timeout_seconds=0.2).one("2025-01-01"), transient=True)


def test_a_connection_lost_midway_is_a_transient_error_and_no_short_day(project, postgres):
    query = "select n as id, n = 500 and pg_terminate_backend(pg_backend_pid()) from generate_series(1, 999) n"

    refusal(events(project, postgres, query=query, date_column=None).one(), transient=True)


def test_a_refused_connection_is_a_transient_error_that_shows_no_password(project, monkeypatch):
    monkeypatch.setenv("PASSWORD", "p@ss/w#rd")
    url = f"postgres://app:${{PASSWORD}}@127.0.0.1:{free_port()}/app"

    error = refusal(Feed(project, database=url, table="t", columns=EVENTS).one(), transient=True)

    assert "refused" in error
    assert "w#rd" not in error


def test_an_unknown_user_fails_for_good(project, postgres_url):
    feed = Feed(project, database=postgres_url.replace("partita@", "stranger@"), table="t", columns=EVENTS)

    assert "stranger" in refusal(feed.one())


@pytest.mark.parametrize("url", ["hunter22", "postgresql://app:hunter22/x", "nodriver://app:hunter22@127.0.0.1/x"])
def test_a_bad_url_is_explained_without_its_text(project, monkeypatch, url):
    monkeypatch.setenv("DATABASE", url)

    assert "hunter22" not in refusal(Feed(project, database="${DATABASE}", table="t", columns=EVENTS).one())


def test_an_unset_variable_is_wrong_usage(project):
    with pytest.raises(UsageError, match="NO_SUCH_VARIABLE"):
        Feed(project, database="${NO_SUCH_VARIABLE}", table="t", columns=EVENTS).one()


def test_a_grouping_sqlite_query_does_not_quietly_lose_rows_to_their_offsets(project, sqlite):
    add_events(sqlite, "2025-01-11T04:59:59Z", "2025-01-11T05:00:00Z")
    feed = events(project, sqlite, timezone="America/New_York", query=f"{BETWEEN} group by id")

    assert "a row of 2025-01-10" in refusal(feed.one("2025-01-11"))


def test_a_query_for_the_day_alone_is_asked_for_each_day(project, database):
    database.run("create table t (id int, day date); insert into t values (1, '2025-01-01'), (2, '2025-01-02')")
    source = {"query": "select * from t where day = :start", "date_column": "day"}
    feed = Feed(project, database=database.url, columns={"id": "int", "day": "date"}, **source)

    assert feed.ids_by_day("2025-01-01", "2025-01-02") == [[1], [2]]


@pytest.mark.parametrize("dialect", ["sqlite", "postgres"])
@pytest.mark.parametrize(
    ("query", "is_one_scan"),
    [
        ("select * from t where day >= :start and (paid and day < :end)", True),
        ("select * from t where day between :start and :end", True),
        ("select * from t where :start <= day and :end > day", True),
        ("select t.*, u.name from t join u using (id) where t.day >= cast(:start as date)", True),
        ("select cast(ts as date) as day from t where ts >= :start and ts < :end", True),
        ("select day from t where day >= :start union all select day from u where day >= :start", True),
        ("with u as (select id from v group by id) select t.* from t join u using (id) where day >= :start", True),
        ("select * from t where day > :start and day < :end", False),
        ("select * from t where day >= :start and day < date(:start, '+1 day')", False),
        ("select * from t where day >= :start or paid", False),
        ("select * from t where not day >= :start", False),
        ("select * from t where changed >= :start and changed < :end", False),
        ("select t.* from t join u using (id) where u.day >= :start", False),
        ("select t.day from t join u using (id) where u.day >= :start", False),
        ("select * from t left join (select * from u where day >= :start) u using (id)", False),
        ("select * from t where day >= :start limit 5", False),
        ("select day from t where day >= :start union all select day from u limit 5", False),
    ],
)
def test_only_a_plain_range_of_the_date_column_is_asked_for_in_one_scan(dialect, query, is_one_scan):
    assert only_filters(query, dialect, ["day"]) == is_one_scan


def test_a_day_whose_rows_sqlite_gives_to_its_neighbour_is_refused(project, sqlite):
    add_events(sqlite, "2025-01-10T14:00:00Z", "2025-01-11T01:30:00Z")
    feed = events(project, sqlite, timezone="America/New_York", query=f"with d as ({BETWEEN}) select * from d")

    first, second = feed.fetch("2025-01-10", "2025-01-11")

    for result in (first, second):
        assert "asked for 2025-01-11, the query returned a row of 2025-01-10" in refusal(result)
