"""Checks on months and hours, and on a period that is not whole."""

import json
from datetime import UTC, date, datetime, timedelta

from tests.periods.test_models import hourly
from tests.support.project import failed

NEAR = {"type": "expect_row_count_to_be_near_recent", "kwargs": {"periods": 1}}
FRESH = {"type": "expect_column_to_be_fresh", "kwargs": {"column": "day"}}


def suite(project, table, *checks):
    project.write(f"expectations/{table}.json", json.dumps({"expectations": checks}))


def query(text):
    return {"type": "expect_query_to_return_no_rows", "kwargs": {"query": text}}


def weeks(project, *checks, start=date(2026, 1, 5), last_row=date(2026, 2, 1), **source):
    """Weeks 2 to 5 of 2026, with a row a day. After `last_row` the days have no rows that the model keeps."""
    days = {"path": "days/{date}.csv", "columns": {"day": "date"}} | source
    model = {"kind": "partitioned", "every": "week", "partial": True}
    project.configure(start=start, sources={"days": days}, models={"weeks": model})
    for day in (start + timedelta(each) for each in range(28)):
        project.write(f"days/{day}.csv", f"day\n{day}\n")
    project.write("models/weeks.sql", f"from days where day <= '{last_row}'")
    suite(project, "weeks", *checks)


def run_on(project, day):
    project.now = datetime(2026, 1, day, 6, tzinfo=UTC)
    return failed(project.run())


def test_an_open_week_is_not_blocked_and_passes_in_full_once_it_is_whole(project):
    weeks(project, NEAR, FRESH)

    assert not run_on(project, 14)
    assert project.states()["weeks/2026-W03"] == "partial"
    assert not run_on(project, 19)
    assert set(project.states().values()) == {"current"}


def test_a_week_whose_last_rebuild_gave_the_same_file_gets_the_full_checks(project):
    weeks(project, NEAR, FRESH, last_row=date(2026, 1, 13))
    assert not run_on(project, 14)

    error = run_on(project, 19)["weeks/2026-W03"]

    assert "saw 2 rows, against a median of 7 over 1 earlier week" in error
    assert "5 days before the partition's last day" in error
    project.accept("weeks", "2026-W03")
    assert not run_on(project, 19)


def test_a_week_that_needs_no_rebuild_gets_the_full_checks(project):
    weeks(project, NEAR, end=date(2026, 1, 13))
    assert not run_on(project, 14)
    project.now = datetime(2026, 1, 19, 6, tzinfo=UTC)
    assert project.states()["weeks/2026-W03"] == "unchecked"

    assert "saw 2 rows, against a median of 7" in run_on(project, 19)["weeks/2026-W03"]


def test_a_week_that_lacks_days_is_no_baseline(project):
    weeks(project, NEAR)
    for day in range(14, 19):
        (project.folder / f"days/2026-01-{day}.csv").unlink()

    assert not [name for name in run_on(project, 26) if name.startswith("weeks")]
    assert [project.states()[f"weeks/2026-W0{week}"] for week in (3, 4)] == ["partial", "current"]


def test_a_week_that_start_cuts_is_no_baseline_but_its_columns_count(project):
    weeks(project, NEAR, {"type": "expect_schema_to_be_unchanged"}, start=date(2026, 1, 10))
    assert not run_on(project, 12)
    project.write("models/weeks.sql", "select *, 1 as extra from days")

    error = run_on(project, 19)["weeks/2026-W03"]

    assert "expected the previous week's columns; added extra since 2026-W02" in error
    assert "near_recent" not in error


def test_a_whole_period_waits_for_every_day_that_its_check_reads(project):
    weeks(project)
    project.configure(models={"weeks": {"kind": "partitioned", "every": "week"}})
    project.write("models/weeks.sql", "select $date as day")
    suite(project, "weeks", query("select count(*) from days having count(*) > 7"))
    (project.folder / "days/2026-01-07.csv").unlink()

    run_on(project, 19)

    assert [project.states()[f"weeks/2026-W0{week}"] for week in (2, 3)] == ["waiting", "current"]


def test_an_hour_is_checked_by_its_own_bounds_and_is_fresh_only_with_its_own_times(project):
    hourly(project, late={"kind": "partitioned", "every": "hour"})
    project.write("models/late.sql", "select least(ts, timestamptz '2026-11-01 01:59:00-04') as ts from hours")
    fresh = FRESH | {"kwargs": {"column": "ts"}}
    own_rows = "from events where ts >= $start and ts < $end"
    suite(project, "hours", fresh, NEAR, query(f"({own_rows} except from hours) union (from hours except {own_rows})"))
    suite(project, "late", fresh)

    errors = failed(project.run())

    assert len(errors) == 23
    assert all(name.startswith("late/") for name in errors)
    assert "01:59:00-04:00, 1 hour before the partition's hour" in errors["late/2026-11-01T01-05:00"]
