import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pymysql
import pytest
import sqlalchemy as sa
from pymysql.constants import CLIENT

from partita.core.delivery import Delivery
from partita.core.observer import Observer
from partita.sources.database import mysql
from partita.starter.inference.pipeline import write_inferred
from tests.support.mariadb import find_server, running_mariadb
from tests.support.project import Project, published
from tests.support.remote import Feed, refusal

ZONE = "America/New_York"
BETWEEN = "select * from `events` where at >= :start and at < :end"


@pytest.fixture(scope="module")
def socket():
    if not (program := find_server()):
        pytest.skip("MariaDB is not installed")
    with running_mariadb(program) as path:
        yield path


@pytest.fixture
def feed_of(project, socket):
    def create(script, **keys):
        name = f"test_{uuid.uuid4().hex}"
        with pymysql.connect(unix_socket=socket, user="root", client_flag=CLIENT.MULTI_STATEMENTS) as connection:
            cursor = connection.cursor()
            cursor.execute("set global time_zone = '+00:00', session time_zone = '+00:00'")
            cursor.execute(f"create database {name}; use {name}; {script}; commit")
            while cursor.nextset():
                pass
        url = f"mysql+pymysql://root@localhost/{name}?unix_socket={socket}"
        return Feed(project, ZONE, **{"database": url, "columns": {"id": "int", "at": "timestamptz"}} | keys)

    return create


def events(type_, *moments):
    rows = ", ".join(f"({id_}, '{at}')" for id_, at in enumerate(moments, 1))
    return f"create table events (id int, at {type_}); insert into events values {rows}"


@pytest.mark.parametrize("server_zone", ["+00:00", "+09:00"])
@pytest.mark.parametrize(
    "keys",
    [{"table": "events", "date_column": "at"}, {"query": BETWEEN, "date_column": "at"}, {"query": BETWEEN}],
    ids=["table", "range and date_column", "range"],
)
def test_a_timestamp_is_the_instant_that_was_stored(feed_of, keys, server_zone):
    script = events("timestamp(6)", "2025-01-11 02:00:00.000001")
    feed = feed_of(f"{script}; set global time_zone = '{server_zone}'", **keys)

    tenth, eleventh = feed.fetch("2025-01-10", "2025-01-11")

    assert (feed.read(tenth), feed.read(eleventh)) == ([(1, datetime(2025, 1, 11, 2, 0, 0, 1, UTC))], None)


@pytest.mark.parametrize("date_column", [None, "at"])
def test_a_datetime_stays_a_time_on_the_pipelines_clock(feed_of, date_column):
    script = events("datetime", "2025-03-09 00:30", "2025-03-09 23:30", "2025-03-10 00:30")

    assert feed_of(script, query=BETWEEN, date_column=date_column).ids_by_day("2025-03-09", "2025-03-10") == [
        [1, 2],
        [3],
    ]


AROUND_THE_LONG_DAY = events(
    "timestamp", "2025-11-02 03:30", "2025-11-02 04:30", "2025-11-03 04:30", "2025-11-03 05:30"
)
DAYS = ("2025-11-01", "2025-11-02", "2025-11-03")


def test_the_day_that_the_clocks_change_has_all_its_hours(feed_of):
    assert feed_of(AROUND_THE_LONG_DAY, query=BETWEEN, date_column="at").ids_by_day(*DAYS) == [[1], [2, 3], [4]]


def test_a_day_that_the_server_cannot_bound_fails_alone(feed_of):
    feed = feed_of(AROUND_THE_LONG_DAY, query=BETWEEN)

    before, long_day, after = feed.fetch(*DAYS)

    assert (feed.ids(before), feed.ids(after)) == ([1], [4])
    assert "time zone tables" in refusal(long_day)


def test_a_timestamp_declared_without_a_zone_is_what_the_server_shows(feed_of):
    feed = feed_of(events("timestamp", "2025-01-11 02:00"), table="events", columns={"at": "timestamp"})

    assert feed.read(feed.one()) == [(datetime(2025, 1, 11, 2),)]


def test_decimals_times_and_zero_timestamps_arrive_as_stored(feed_of):
    script = "create table t (n decimal(9,3), span time, at timestamp null); insert into t values (1.234, '-1:00', 0)"
    columns = {"n": "decimal(9,3)", "span": "text", "at": "timestamptz"}
    feed = feed_of(script, table="t", columns=columns, decimal=",", thousands=".", nulls=["0000-00-00 00:00:00"])

    assert feed.read(feed.one()) == [(Decimal("1.234"), "-01:00:00", None)]


def test_a_bit_is_a_boolean_or_a_number(feed_of):
    script = "create table flags (yes bit(1), n bit(16)); insert into flags values (1, 49), (0, 258), (null, null)"
    feed = feed_of(script, table="flags", columns={"yes": "boolean", "n": "int"})

    assert feed.read(feed.one()) == [(False, 258), (None, None), (True, 49)]


def test_a_query_that_outlasts_the_timeout_fails_and_may_be_tried_again(feed_of):
    feed = feed_of("select 1", query="select sleep(30) id", timeout_seconds=1, columns={"id": "int"})

    assert "timeout_seconds" in refusal(feed.one(), transient=True)


def test_a_cursor_heals_an_old_day(project, feed_of, socket):
    script = "create table events (id int, at timestamp, v int); insert into events values (1, '2025-01-02 02:00', 1)"
    columns = {"id": "int", "at": "timestamptz", "v": "int"}
    feed = feed_of(script, query=BETWEEN, date_column="at", cursor="v", missing="skip", columns=columns)
    project.now = datetime(2025, 1, 10, tzinfo=UTC)
    project.run()
    with sa.create_engine(feed.table.source.database, poolclass=sa.NullPool).begin() as connection:
        connection.execute(sa.text("update events set id = 5, v = 2"))

    assert published(project.run()) == ["feed/2025-01-01"]
    assert project.query("select id from feed") == [(5,)]


FLOATS = "create table t (n float, fixed float(10,2)); insert into t values (12345.67, 1234567.88), (null, 19.99)"


@pytest.mark.parametrize(("type_", "number"), [("decimal(12,2)", Decimal), ("double", float)])
def test_a_float_keeps_more_than_the_six_digits_that_the_server_prints(feed_of, type_, number):
    feed = feed_of(FLOATS, table="t", columns={"n": type_, "fixed": type_})

    assert set(feed.read(feed.one())) == {(number("12345.67"), number("1234567.88")), (None, number("19.99"))}


def test_a_float_from_a_procedure_is_refused(feed_of):
    feed = feed_of(f"{FLOATS}; create procedure p() select n from t", query="call p()", columns={"n": "double"})

    assert "six digits" in refusal(feed.one())


def test_the_servers_limits_cut_no_answer_short(feed_of, project):
    url = feed_of("create table t (id int); insert into t values (100), (200), (300)", table="t").table.source.database
    url += "&init_command=set+sql_select_limit%3D2,group_concat_max_len%3D4"
    query = "select id, (select group_concat(id order by id) from t) ids from t"
    feed = Feed(project, ZONE, database=url, query=query, columns={"id": "int", "ids": "text"})

    assert sorted(feed.read(feed.one())) == [(id_, "100,200,300") for id_ in (100, 200, 300)]


def test_bounds_are_found_after_mysqls_own_comments_and_escapes(feed_of):
    query = "# today's rows\nselect * from events where 'o\\'clock' > '' and at >= :start and at < :end and 'a' = 'a'"

    assert feed_of(events("datetime", "2025-01-10", "2025-01-11"), query=query).ids_by_day("2025-01-10") == [[1]]


def test_init_takes_a_bit_for_a_number(feed_of, tmp_path):
    feed = feed_of("create table flags (yes bit(1), n bit(8)); insert into flags values (1, 49)", table="flags")
    started = Project(tmp_path / "started")

    write_inferred(started.folder, feed.table.source.database, date.today(), Observer())
    started.run()

    assert started.query("select yes, n from flags") == [(1, 49)]


EVENINGS = events("timestamp", "2025-01-11 02:00", "2025-07-11 04:30")
DATED = {"id": "int", "day": "date"}


@pytest.mark.parametrize("keys", [{"query": "select id, date(at) day from events"}, {"table": "days"}], ids=str)
def test_a_query_with_no_bounds_takes_days_in_the_pipelines_zone(feed_of, keys):
    script = f"{EVENINGS}; create view days as select id, date(at) day from events"
    feed = feed_of(script, columns=DATED, date_column="day", **keys)

    assert feed.ids_by_day("2025-01-10", "2025-01-11", "2025-07-11") == [[1], None, [2]]


def test_an_unpartitioned_query_fails_only_if_summer_time_changes_its_rows(feed_of):
    def read(query, script=EVENINGS, **columns):
        feed = feed_of(script, query=query, columns=columns)
        return feed.read(result) if isinstance(result := feed.one(), Delivery) else refusal(result)

    assert read("select date(at) day from events where id = 1", day="date") == [(date(2025, 1, 10),)]
    assert "time zone tables" in read("select date(at) day from events", day="date")
    assert read("select at from events where id = 1", at="timestamp") == [(datetime(2025, 1, 11, 2),)]
    for type_ in ("timestamp", "datetime"):
        recent = f"create table t (at {type_}); insert into t select now() - interval seq minute from seq_1_to_2000"
        assert len(read("select count(*) n from t where at > now() - interval 1 day", recent, n="int")) == 1


def test_a_row_that_commits_between_the_two_offsets_fails_nothing(feed_of, monkeypatch):
    feed = feed_of(EVENINGS, query="select id from events", columns={"id": "int"})
    set_zone = mysql.Clock.set

    def insert_and_set(clock, zone):
        with sa.create_engine(feed.table.source.database, poolclass=sa.NullPool).begin() as connection:
            connection.execute(sa.text("insert into events (id) values (3)"))
        set_zone(clock, zone)

    monkeypatch.setattr(mysql.Clock, "set", insert_and_set)

    assert set(feed.ids(feed.one())) == {1, 2, 3}


@pytest.mark.parametrize("value", ["uuid()", "now(6)", "sysdate(6)", "rand()"])
def test_a_value_that_is_new_in_every_answer_says_nothing_of_the_zone(feed_of, value):
    feed = feed_of(EVENINGS, query=f"select id, {value} n from events", columns={"id": "int", "n": "text"})
    dated = feed_of(EVENINGS, query=f"select id, date(at) day, {value} n from events", columns=DATED)

    assert "time zone tables" in refusal(dated.one())
    assert [id_ for id_, n in feed.read(feed.one()) if n] == [1, 2]


def test_an_offset_that_the_server_does_not_take_is_explained(project, feed_of):
    url = feed_of(EVENINGS, table="events").table.source.database
    feed = Feed(project, "Pacific/Kiritimati", database=url, query="select id from events", columns={"id": "int"})

    assert "time zone tables" in refusal(feed.one())


def test_a_date_in_text_is_not_filed_under_the_day_before(feed_of):
    script, columns = events("varchar(10)", "2025-01-10", "2025-01-11"), {"id": "int", "at": "date"}

    assert "as written" in refusal(feed_of(script, query=BETWEEN, columns=columns).one("2025-01-10"))
    feed = feed_of(script, query=BETWEEN, columns=columns, date_column="at")
    assert feed.ids_by_day("2025-01-10", "2025-01-11") == [[1], [2]]


def test_a_row_in_a_days_last_second_is_not_lost(feed_of):
    script = events("datetime(3)", "2025-01-10 23:59:59", "2025-01-11 23:59:59.5")
    feed = feed_of(script, query="select * from events where at between :start and date_sub(:end, interval 1 second)")

    assert feed.ids_by_day("2025-01-10") == [[1]]
    assert "at < :end" in refusal(feed.one("2025-01-11"))


@pytest.mark.parametrize("type_", ["int", "char(8)"])
def test_a_date_key_is_not_compared_with_a_bare_bound(feed_of, type_):
    def feed(query):
        return feed_of(events(type_, "20250501", "20250502"), query=query, columns={"id": "int"})

    converted = BETWEEN.replace(":start", "date_format(:start, '%Y%m%d')").replace(
        ":end", "date_format(:end, '%Y%m%d')"
    )

    assert "date_format(:start, '%Y%m%d')" in refusal(feed(BETWEEN).one("2025-05-01"))
    assert feed(converted).ids_by_day("2025-05-01") == [[1]]


def test_a_year_may_be_compared_with_a_bare_bound(feed_of):
    feed = feed_of(events("int", "2025", "2026"), query=BETWEEN, every="year", columns={"id": "int"})

    assert feed.ids_by_day("2025") == [[1]]
