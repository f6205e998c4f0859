"""`upsert` and `scd2` on feeds of hours and months."""

from datetime import UTC, date, datetime

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed, published

FIRST, SECOND = "2026-11-01 01:10:00-04:00", "2026-11-01 01:10:00-05:00"
READ = "select string_agg(id || v, ' ' order by id) as seen from k"
SCD2 = {"kind": "scd2", "feed": "changes"}


def with_feed(project, rows, keyed, every="hour", days=("2026-11-01", "2026-11-02"), readers=()):
    """`rows` are (time of delivery, id, v, effective time). The model `feed` cuts them into periods."""
    columns = {"ts": "timestamptz", "id": "int", "v": "text", "since": "timestamptz"}
    models = {
        "feed": {"kind": "partitioned", "every": every, "date_column": "ts"},
        "k": {"from": "feed", "key": "id"} | keyed,
    }
    for grain in readers:
        models[f"by_{grain}"] = {"kind": "partitioned", "every": grain}
        project.write(f"models/by_{grain}.sql", READ + " where is_current" * (keyed["kind"] == "scd2"))
    first, last = map(date.fromisoformat, days)
    sources = {"log": {"path": "log.csv", "columns": columns}}
    project.configure(timezone="America/New_York", start=first, end=last, sources=sources, models=models)
    project.write("log.csv", "ts,id,v,since\n" + "".join(",".join(map(str, (*row, "")[:4])) + "\n" for row in rows))
    project.write("models/feed.sql", "from log")
    project.now = datetime(2027, 2, 1, tzinfo=UTC)


def changes(project, table):
    """The partitions of a reader that differ from the one before."""
    query = (
        f"select _partition::text, seen from {table} qualify seen is distinct from lag(seen) over (order by _partition)"
    )
    return project.query(f"{query} order by _partition")


def versions(project):
    return project.query("select id, v, valid_from::text, valid_to::text from k order by id, k.valid_from")


@pytest.mark.parametrize("keyed", [{"kind": "upsert"}, SCD2 | {"track": ["v"]}], ids=["upsert", "scd2"])
def test_the_later_hour_wins_and_each_reader_sees_the_end_of_its_period(project, keyed):
    rows = [
        (FIRST, 1, "a"),
        (SECOND, 1, "b"),
        ("2026-11-01 23:30:00-05:00", 2, "c"),
        ("2026-11-02 00:00:00-05:00", 1, "d"),
    ]
    with_feed(project, rows, keyed, readers=("hour", "day", "month"))
    project.now = datetime(2026, 11, 1, 6, 5, tzinfo=UTC)
    assert not failed(project.run())
    project.now = datetime(2026, 11, 2, 6, 5, tzinfo=UTC)
    later = project.run()

    assert not failed(later)
    assert "by_hour/2026-11-01T01-04:00" not in published(later)
    assert changes(project, "by_hour") == [
        ("2026-11-01 01:00:00-04", "1a"),
        ("2026-11-01 01:00:00-05", "1b"),
        ("2026-11-01 23:00:00-05", "1b 2c"),
        ("2026-11-02 00:00:00-05", "1d 2c"),
    ]
    project.now = datetime(2026, 11, 3, 6, tzinfo=UTC)
    assert not failed(project.run())
    assert changes(project, "by_day") == [("2026-11-01", "1b 2c"), ("2026-11-02", "1d 2c")]
    assert changes(project, "by_month") == [("2026-11-01", "1d 2c")]

    full = project.reprocess(select=("k",), full_refresh=True)
    assert not failed(full)
    assert not published(full)
    assert set(project.states().values()) == {"current"}

    project.edit("log.csv", ",1,a,", ",1,z,")
    corrected = published(project.run()) + published(project.reprocess())
    assert [name for name in corrected if name.startswith("by_")] == ["by_hour/2026-11-01T01-04:00"]


def test_a_tie_names_its_hour(project):
    with_feed(project, [(SECOND, 1, "a"), (SECOND, 1, "b")], {"kind": "upsert"}, days=["2026-11-01"] * 2)

    assert "tie on their hour but disagree, in feed/2026-11-01T01-05:00" in failed(project.run())["k"]


def test_an_hourly_snapshot_closes_a_key_in_the_first_hour_without_it(project):
    rows = [(FIRST, 1, "a", FIRST), (FIRST, 2, "b", SECOND), (SECOND, 1, "a", FIRST)]
    with_feed(project, rows, SCD2 | {"feed": "snapshot", "effective": "since", "track": ["v"]}, days=["2026-11-01"] * 2)

    assert not failed(project.run())

    assert versions(project) == [
        (1, "a", "2026-11-01 01:00:00-04", "2026-11-01 02:00:00-05"),
        (2, "b", "2026-11-01 01:00:00-04", "2026-11-01 01:00:00-05"),
    ]


def test_a_backdated_change_starts_with_its_hour_and_python_reads_the_open_version(project):
    rows = [(SECOND, 1, "b", SECOND), ("2026-11-01 09:00:00-05:00", 1, "a", FIRST)]
    with_feed(project, rows, SCD2 | {"effective": "since"}, days=["2026-11-01"] * 2)
    project.write("models/copy.py", "def model(k):\n    return k[k.valid_to.dt.year == 9999]")

    assert not failed(project.run())

    assert versions(project) == [
        (1, "a", "2026-11-01 01:00:00-04", "2026-11-01 01:00:00-05"),
        (1, "b", "2026-11-01 01:00:00-05", "9999-12-31 00:00:00-05"),
    ]
    assert project.query("select v, valid_to::date::text from copy") == [("b", "9999-12-31")]


def test_an_hourly_history_has_no_inclusive_end(project):
    with_feed(project, [], SCD2 | {"valid_to": "inclusive"})

    with pytest.raises(UsageError, match="inclusive names a last day, and feed has hours"):
        project.run()


@pytest.mark.parametrize("keyed", [{"kind": "upsert"}, SCD2 | {"feed": "snapshot"}], ids=["upsert", "scd2"])
def test_the_rows_of_a_monthly_feed_hold_from_the_first_of_the_month(project, keyed):
    rows = [("2026-10-31 12:00:00Z", 1, "a"), ("2026-11-02 12:00:00Z", 1, "b")]
    with_feed(project, rows, keyed, "month", ("2026-10-30", "2026-11-02"), ("day", "month"))

    assert not failed(project.run())

    assert changes(project, "by_day") == [("2026-10-30", "1a"), ("2026-11-01", "1b")]
    assert changes(project, "by_month") == [("2026-10-01", "1a"), ("2026-11-01", "1b")]


@pytest.mark.parametrize(
    ("every", "before", "left", "joined", "start"),
    [
        ("hour", FIRST, "2026-11-01T01-04:00", "2026-11-02T08-05:00", "2026-11-02 08:00:00-05"),
        ("week", FIRST, "2026-W44", "2026-W45", "2026-11-02"),
        ("month", "2026-10-31 23:59:00-04:00", "2026-10", "2026-11", "2026-11-01"),
    ],
)
def test_a_row_moves_between_the_periods_of_a_partitioned_upsert(project, every, before, left, joined, start):
    rows = [(FIRST, 1, "a", before), (FIRST, 2, "c", before), ("2026-11-02 12:00:00Z", 1, "b", "2026-11-02 13:30:00Z")]
    with_feed(project, rows, {"kind": "upsert", "date_column": "since", "every": every}, "day")
    project.now = datetime(2026, 11, 2, 6, tzinfo=UTC)
    assert not failed(project.run())
    project.now = datetime(2027, 2, 1, tzinfo=UTC)

    moved = project.run()

    assert not failed(moved)
    assert {f"k/{left}", f"k/{joined}"} <= set(published(moved))
    assert project.query("select id, v from k order by id") == [(1, "b"), (2, "c")]
    assert project.query("select _partition::text from k where id = 1") == [(start,)]
    assert not published(project.reprocess(full_refresh=True))


@pytest.mark.parametrize(("type_", "cause"), [("date", "does not tell a row's hour"), ("timestamp", "show twice")])
def test_an_hourly_upsert_refuses_a_time_that_does_not_tell_its_hour(project, type_, cause):
    with_feed(project, [(FIRST, 1, "a", FIRST)], {"kind": "upsert", "date_column": "since", "every": "hour"}, "day")
    project.write("models/feed.sql", f"select * replace (since::{type_} as since) from log")

    assert cause in failed(project.run())["k"]
