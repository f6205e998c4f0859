"""Which days a plain run asks for again, where the source stalls or purges."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed

HOURS = range(24)


@pytest.fixture
def feed(project, sqlite):
    sqlite.run("create table t (at text, n int)")

    def declare(n="int", **settings):
        source = {"database": sqlite.url, "table": "t", "date_column": "at", "columns": {"at": "timestamp", "n": n}}
        project.configure(start="2025-05-01", sources={"feed": source | settings})

    return declare


def add(sqlite, day, hours=HOURS, n=1):
    sqlite.run("insert into t values " + ", ".join(f"('2025-05-{day:02} {hour:02}:30:00', {n})" for hour in hours))


def run_after(project, day):
    project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
    return project.run()


def counts(project):
    return dict(project.query("select day(_partition), count(*) from feed group by 1"))


@pytest.mark.parametrize(
    ("settings", "hours_before"), [({}, 9), ({"missing": "skip"}, 9), ({"allow_empty": True}, 24)], ids=str
)
def test_a_source_that_stalls_past_its_late_days_loses_no_rows(project, sqlite, feed, settings, hours_before):
    feed(**settings)
    add(sqlite, 1)
    add(sqlite, 2, HOURS[:hours_before])
    for day in range(2, 8):
        run_after(project, day)

    sqlite.run("delete from t where at > '2025-05-02'")
    for day in range(2, 9):
        add(sqlite, day)
    run_after(project, 8)

    assert counts(project) == dict.fromkeys(range(1, 9), 24)


@pytest.mark.parametrize("settings", [{}, {"missing": "skip"}, {"allow_empty": True}], ids=str)
def test_a_failed_day_is_published_whole_though_its_source_has_cut_it_since(project, sqlite, feed, settings):
    feed(**settings)
    for day in range(1, 9):
        add(sqlite, day, n=2.5 if day == 6 else 1)
        sqlite.run(f"delete from t where at < date('2025-05-{day:02}', '-2 days') || ' 06:00'")
        outcome = run_after(project, day)
    assert "partita backfill --start 2025-05-06 --end 2025-05-06" in str(outcome["warnings"])

    feed(n="double", **settings)

    assert failed(run_after(project, 8)) == {}
    assert counts(project) == dict.fromkeys(range(1, 9), 24)


def test_a_failed_day_follows_a_correction_at_a_source_that_purges_nothing(project, sqlite, feed):
    feed()
    for day in range(1, 4):
        add(sqlite, day, n=2.5 if day == 1 else 1)
    run_after(project, 3)

    sqlite.run("update t set n = 1")

    assert failed(run_after(project, 3)) == {}


@pytest.mark.parametrize("first", ["2025-05-08", "2025-05-03"])
def test_naming_days_after_an_outage_hides_no_late_row_from_before_it(project, sqlite, feed, first):
    feed()
    add(sqlite, 1, HOURS[:20])
    add(sqlite, 2)
    run_after(project, 2)
    add(sqlite, 1, HOURS[20:])
    for day in range(3, 9):
        add(sqlite, day)

    project.now = datetime(2025, 5, 9, 6, tzinfo=UTC)
    project.backfill(first, "2025-05-08")
    assert counts(project)[1] == 20
    project.run()

    assert counts(project) == dict.fromkeys(range(1, 9), 24)
