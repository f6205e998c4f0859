"""File sources of every grain: names, `date_column`, and the guards over both."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.pipeline.loader import load_pipeline
from tests.support.project import failed, published

ROME, LORD_HOWE = "Europe/Rome", "Australia/Lord_Howe"
TIMED = {"columns": {"id": "int", "at": "timestamptz"}, "date_column": "at"}
NAIVE = {"columns": {"id": "int", "at": "timestamp"}, "date_column": "at"}
DATED = {"columns": {"id": "int", "at": "date"}, "date_column": "at"}


def declare(project, every, path, zone="UTC", start="2025-01-01", now="2026-02-01", **keys):
    source = {"path": path, "every": every, "missing": "skip", "columns": {"id": "int"}} | keys
    project.configure(start=start, timezone=zone, sources={"events": source})
    project.now = datetime.fromisoformat(now).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)


def write_rows(project, *times, name="a.csv"):
    project.write(name, "id,at\n" + "".join(f"{number},{time}\n" for number, time in enumerate(times, 1)))


def ids_by_period(project):
    with project.open() as workspace:
        grain, zone = workspace.pipeline.tables["events"].grain, workspace.pipeline.timezone
    rows = project.query("select epoch(_partition), list(id order by id) from events group by all")
    clock = zone if grain is Grain.HOUR else "UTC"
    return {str(Period.at(datetime.fromtimestamp(start, UTC), grain, clock)): ids for start, ids in rows}


def errors_of(outcome):
    return "\n".join(failed(outcome).values())


@pytest.mark.parametrize(
    ("every", "path", "name", "key"),
    [
        ("hour", "{date}.csv", "2025-10-26T02+01:00.csv", "2025-10-26T02+01:00"),
        ("hour", "{date:%Y/%m/%d/%H%z}/*.csv", "2025/10/26/02+0200/a.csv", "2025-10-26T02+02:00"),
        ("hour", "*_{date:%Y-%m-%dT%H%:z}.csv", "a_2025-10-26T02+01:00.csv", "2025-10-26T02+01:00"),
        ("hour", "{date:%s}.csv", "1761440400.csv", "2025-10-26T02+01:00"),
        ("hour", "{utc:%Y-%m-%dT%H}.csv", "2025-10-25T22.csv", "2025-10-26T00+02:00"),
        ("hour", "{utc}.csv", "2025-10-26T01:00:00Z.csv", "2025-10-26T02+01:00"),
        ("hour", "{next_utc:%Y%m%d%H}.csv", "2025102601.csv", "2025-10-26T02+02:00"),
        ("hour", "{next_date}.csv", "2025-10-26T02+01:00.csv", "2025-10-26T02+02:00"),
        ("day", "{utc:%Y%m%d%H}_{next_utc:%Y%m%d%H}.csv", "2025102522_2025102623.csv", "2025-10-26"),
        ("week", "{date:%G-W%V}.csv", "2026-W01.csv", "2026-W01"),
        ("week", "{date}.csv", "2025-12-29.csv", "2026-W01"),
        ("month", "{date:%Y-%m}.csv", "2025-10.csv", "2025-10"),
        ("month", "{date:%Y-%m}-*.csv", "2025-10-30.csv", "2025-10"),
        ("month", "{next_date}.csv", "2025-11-01.csv", "2025-10"),
        ("quarter", "{date:%Y-Q%q}.csv", "2025-Q4.csv", "2025-Q4"),
        ("year", "{date:%Y}.csv", "2025.csv", "2025"),
    ],
)
def test_a_file_belongs_to_the_period_in_its_name(project, every, path, name, key):
    declare(project, every, path, ROME, start="2025-10-26", now="2025-10-27" if every == "hour" else "2026-01-06")
    project.write(name, "id\n1\n")

    assert published(project.run()) == [f"events/{key}"]


@pytest.mark.parametrize(
    ("every", "path", "zone", "message"),
    [
        ("hour", "{date:%Y-%m-%dT%H}", ROME, r"(?s)T02\+02:00 and .*T02\+01:00, as the clocks of Europe/Rome .*%z"),
        ("hour", "{date:%Y-%m-%dT%H}", LORD_HOWE, "clocks of Australia/Lord_Howe go back"),
        ("hour", "{date:%Y-%m-%dT%I}", "UTC", "T00.* and .*T12"),
        ("hour", "{date:%Y-%m-%d}", "UTC", r"(?s)several hours.*write \* in place of the date"),
        ("hour", "{utc:%Y-%m-%dT%H}", "Asia/Kathmandu", "do not change when .* starts in Asia/Kathmandu"),
        ("day", "{date:%Y-%m}", "UTC", "same on several days"),
        ("day", "{utc:%Y-%m-%d}", ROME, "do not change when"),
        ("week", "{date:%Y-W%V}", "UTC", "(?s)2024-W01 and 2025-W01.*%G-W%V"),
        ("week", "{date:%Y-W%U}", "UTC", "do not change when"),
        ("week", "{date:%Y-%m}", "UTC", "several weeks"),
        ("month", "{date:%B}", "UTC", "2024-01 and 2025-01"),
        ("quarter", "{date:%Y-Q%Q}", "UTC", "%Y-Q%q"),
        ("hour", "{UTC:%H}", "UTC", "is not understood"),
    ],
)
def test_a_path_that_does_not_name_each_period_is_a_definition_error(project, every, path, zone, message):
    declare(project, every, path, zone)

    with pytest.raises(UsageError, match=message) as raised:
        load_pipeline(project.folder)
    assert raised.value.where.startswith("pipeline.yaml:")


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "America/Sao_Paulo"])
def test_local_hours_need_no_offset_where_the_clocks_no_longer_go_back(project, zone):
    declare(project, "hour", "{date:%Y-%m-%dT%I%p}.csv", zone, now="2025-01-02")
    project.write("2025-01-01T01PM.csv", "id\n1\n")

    assert [name[:20] for name in published(project.run())] == ["events/2025-01-01T13"]


@pytest.mark.parametrize(
    ("every", "path", "first", "inner"),
    [
        ("month", "{date}.csv", "2025-01-01.csv", "2025-01-02.csv"),
        ("month", "{next_date}.csv", "2025-02-01.csv", "2025-01-31.csv"),
        ("week", "{date:%Y/%m/%d}/a.csv", "2025/01/06/a.csv", "2025/01/10/a.csv"),
        ("quarter", "{date:%Y-%m}_*.csv", "2025-01_a.csv", "2025-03_a.csv"),
        ("day", "{date:%Y-%m-%dT%H}.csv", "2025-01-01T00.csv", "2025-01-01T07.csv"),
        ("hour", "{utc:%Y%m%d%H%M}.csv", "202501010700.csv", "202501010715.csv"),
    ],
)
def test_a_file_named_for_a_moment_inside_a_period_is_never_passed_over(project, every, path, first, inner):
    declare(project, every, path, now="2025-01-02" if every in ("hour", "day") else "2025-04-02")
    project.write(first, "id\n1\n")
    assert len(published(project.run())) == 1

    project.write(inner, "id\n2\n")
    assert f"{inner}: it would never be read" in errors_of(project.run())


def test_first_date_takes_one_file_of_each_period(project):
    declare(project, "month", "{first_date}.csv")
    project.write("2025-01-01.csv", "id\n1\n")
    project.write("2025-01-02.csv", "id\n2\n")

    assert not failed(project.run())
    assert ids_by_period(project) == {"2025-01": [1]}


@pytest.mark.parametrize(
    ("zone", "day", "halves"),
    [
        ("America/New_York", "2025-03-09", [2] * 23),
        ("America/New_York", "2025-11-02", [2] * 25),
        (LORD_HOWE, "2025-04-06", [2, 2, 1] + [2] * 22),
        (LORD_HOWE, "2025-10-05", [2, 2, 1] + [2] * 21),
        ("Asia/Kathmandu", "2025-01-01", [2] * 24),
    ],
)
def test_instants_go_to_the_hours_of_the_zone(project, zone, day, halves):
    start, end = (bound.astimezone(UTC) for bound in Period.parse(day).bounds(zone))
    declare(project, "hour", "*.csv", zone, start=day, **TIMED)
    project.now = end
    write_rows(project, *(start + timedelta(minutes=30 * step) for step in range(sum(halves))))

    assert not failed(project.run())
    counts = project.query('select count(*), min("at") = _partition from events group by _partition order by min(id)')
    assert counts == [(count, True) for count in halves]


@pytest.mark.parametrize(
    ("every", "expected"),
    [
        ("week", {"2025-W14": [1, 2], "2026-W01": [3, 4]}),
        ("month", {"2025-03": [1], "2025-04": [2], "2025-12": [3], "2026-01": [4]}),
        ("quarter", {"2025-Q1": [1], "2025-Q2": [2], "2025-Q4": [3], "2026-Q1": [4]}),
        ("year", {"2025": [1, 2, 3], "2026": [4]}),
    ],
)
def test_instants_go_to_the_longer_periods_of_the_zone(project, every, expected):
    declare(project, every, "*.csv", ROME, now="2027-01-01", **TIMED)
    write_rows(project, "2025-03-31T21:59:59Z", "2025-03-31T22:00:00Z", "2025-12-31T22:59:59Z", "2025-12-31T23:00:00Z")

    project.run()
    assert ids_by_period(project) == expected


def test_local_times_go_to_the_hour_that_the_clock_shows(project):
    declare(project, "hour", "*.csv", LORD_HOWE, start="2025-04-06", now="2025-04-07", **NAIVE)
    write_rows(project, "2025-04-06 01:29:59", "2025-04-06 02:00:00", "2025-04-06 00:59:59.999")

    project.run()
    assert ids_by_period(project) == {
        "2025-04-06T00+11:00": [3],
        "2025-04-06T01+11:00": [1],
        "2025-04-06T02+10:30": [2],
    }


@pytest.mark.parametrize(
    ("every", "zone", "time", "verb"),
    [
        ("hour", ROME, "2025-10-26 02:00:00", "repeat"),
        ("hour", ROME, "2025-03-30 02:59:59", "skip"),
        ("hour", LORD_HOWE, "2025-04-06 01:30:00", "repeat"),
        ("hour", LORD_HOWE, "2025-10-05 02:15:00", "skip"),
        ("day", "Pacific/Apia", "2011-12-30 12:00:00", "skip"),
    ],
)
def test_a_local_time_with_no_one_period_is_an_error(project, every, zone, time, verb):
    declare(project, every, "*.csv", zone, now="2025-01-02", **NAIVE)
    write_rows(project, "2025-01-01 12:00:00", time)

    assert f"a.csv:3: at is {time}, which the clocks of {zone} {verb}" in errors_of(project.run())


def test_a_files_name_says_which_repeated_hour_its_local_times_are_in(project):
    declare(project, "hour", "{utc:%d%m%Y%H}.csv", ROME, start="2025-10-26", now="2025-10-27", **NAIVE)
    write_rows(project, "2025-10-26 02:30:00", name="2610202500.csv")
    write_rows(project, "2025-10-26 02:00:00", "2025-10-26 02:59:59", name="2610202501.csv")
    write_rows(project, "2025-10-26 04:00:00", name="2610202502.csv")

    assert "lies on 2025-10-26T04+01:00, but the file's name says 2025-10-26T03+01:00" in errors_of(project.run())
    assert ids_by_period(project) == {"2025-10-26T02+02:00": [1], "2025-10-26T02+01:00": [1, 2]}


@pytest.mark.parametrize("path", ["*.csv", "{date:%Y-%m}.csv"])
def test_a_month_that_start_cuts_keeps_all_its_rows(project, path):
    declare(project, "month", path, start="2025-01-15", now="2025-02-01", **DATED)
    write_rows(project, "2025-01-01", "2025-01-31", name="2025-01.csv")

    assert project.run()["warnings"] == []
    assert ids_by_period(project) == {"2025-01": [1, 2]}


def test_a_corrected_row_rebuilds_only_its_hour(project):
    declare(project, "hour", "*.csv", now="2025-01-02", **TIMED)
    write_rows(project, "2025-01-01T05:10Z", "2025-01-01T06:10Z")
    project.run()

    project.edit("a.csv", "06:10", "06:20")
    assert published(project.run()) == ["events/2025-01-01T06+00:00"]


@pytest.mark.parametrize("every", ["hour", "month"])
def test_a_copy_of_a_file_fails_its_period(project, every):
    declare(project, every, "*.csv", start="2025-01-31", now="2025-02-01", **TIMED)
    for name in ("a.csv", "b.csv"):
        write_rows(project, "2025-01-31T05:10Z", name=name)

    assert "b.csv has the same rows as a.csv" in errors_of(project.run())


def test_a_row_that_moves_to_another_hour_is_not_counted_twice(project):
    declare(project, "hour", "*.csv", now="2025-01-02", **TIMED)
    write_rows(project, "2025-01-01T05:10Z", "2025-01-01T06:10Z")
    project.run()

    project.edit("a.csv", "06:10", "07:10")
    assert "may now lie on other hours" in errors_of(project.run())
    assert project.query("select count(*) from events") == [(2,)]


@pytest.mark.parametrize("later", [["2025-01-20"], ["2025-01-20", "2025-01-21"], ["2025-02-01"]])
def test_an_export_of_the_last_days_does_not_take_rows_from_its_month(project, later):
    declare(project, "month", "a.csv", now="2025-02-01", **DATED)
    write_rows(project, "2025-01-10", "2025-01-15")
    project.run()

    project.now += timedelta(28)
    rows = ["2,2025-01-15", *(f"{number},{day}" for number, day in enumerate(later, 3))]
    project.write("a.csv", "\n".join(["id,at", *rows, ""]))
    assert "vanished" in " ".join(project.run()["warnings"])
    assert ids_by_period(project)["2025-01"] == [1, 2]


def test_a_month_takes_added_and_corrected_rows(project):
    declare(project, "month", "a.csv", now="2025-02-01", **DATED)
    write_rows(project, "2025-01-10", "2025-01-15")
    project.run()

    write_rows(project, "2025-01-11", "2025-01-15")
    assert published(project.run()) == ["events/2025-01"]
    write_rows(project, "2025-01-11", "2025-01-15", "2025-01-16")
    assert published(project.run()) == ["events/2025-01"]


def test_a_snapshot_is_filed_under_the_last_complete_period(project):
    declare(project, "hour", "a.csv", now="2025-01-01T05:30", capture="snapshot")
    project.write("a.csv", "id\n1\n")

    assert published(project.run()) == ["events/2025-01-01T04+00:00"]
