"""Periods are cut by the newer of the system's zone rules and the tzdata package's."""

import shutil
import zoneinfo
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.resources import files

import pytest

from partita.core.zone_rules import prefer_newer_rules
from tests.support.project import failed


@contextmanager
def older_rules(folder):
    """Under these, Vancouver's clocks follow those of Los Angeles."""
    shutil.copytree(files("tzdata") / "zoneinfo", folder)
    shutil.copy(folder / "America/Los_Angeles", folder / "America/Vancouver")
    (folder / "tzdata.zi").write_text("# version 2020a\n")
    before = zoneinfo.TZPATH
    zoneinfo.reset_tzpath([folder])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        yield
    finally:
        zoneinfo.reset_tzpath(before)
        zoneinfo.ZoneInfo.clear_cache()


def test_a_month_ends_by_the_rules_that_its_sql_follows(project):
    columns = {"ts": "timestamptz", "amount": "int"}
    project.configure(
        timezone="America/Vancouver",
        start="2026-11-30",
        end="2026-12-01",
        sources={"sales": {"path": "sales.csv", "date_column": "ts", "columns": columns}},
    )
    # British Columbia stays at -07:00 from 2026, which the rules of 2025 do not know.
    project.write("sales.csv", "ts,amount\n2026-11-30T20:00Z,1\n2026-12-01T07:30Z,10\n2026-12-01T20:00Z,100\n")
    project.now = datetime(2026, 12, 5, tzinfo=UTC)
    project.run()

    assert project.query("select month(_partition), sum(amount) from sales group by 1 order by 1") == [
        (11, 1),
        (12, 110),
    ]


@pytest.mark.parametrize(
    ("version", "is_chosen", "is_kept"), [("2020a", False, False), ("2999a", False, True), ("2020a", True, True)]
)
def test_only_older_rules_that_nobody_chose_give_way(tmp_path, monkeypatch, version, is_chosen, is_kept):
    (tmp_path / "tzdata.zi").write_text(f"# version {version}\n")
    monkeypatch.delenv("PYTHONTZPATH", raising=False)
    if is_chosen:
        monkeypatch.setenv("PYTHONTZPATH", str(tmp_path))
    before = zoneinfo.TZPATH
    zoneinfo.reset_tzpath([tmp_path])
    try:
        prefer_newer_rules()
        assert bool(zoneinfo.TZPATH) == is_kept
    finally:
        zoneinfo.reset_tzpath(before)


SUMS = "select sum(amount) from sales group by _partition order by _partition"


@pytest.fixture
def sorted_by_older_rules(project, tmp_path):
    source = {"path": "*.csv", "date_column": "ts", "columns": {"ts": "timestamptz", "amount": "int"}}
    project.configure(timezone="America/Vancouver", start="2026-11-30", end="2026-12-01", sources={"sales": source})
    project.write("a.csv", "ts,amount\n2026-11-30T20:00Z,1\n2026-12-01T07:30Z,10\n")
    project.write("b.csv", "ts,amount\n2026-12-01T20:00Z,100\n")
    project.now = datetime(2026, 12, 5, tzinfo=UTC)
    with older_rules(tmp_path / "rules"):
        project.run()
    assert project.query(SUMS) == [(11,), (100,)]
    return project


@pytest.mark.parametrize("command", ["run", "reprocess"])
def test_rows_are_sorted_into_days_again_under_new_rules(sorted_by_older_rules, command):
    project = sorted_by_older_rules

    assert failed(getattr(project, command)(full_refresh=command == "reprocess")) == {}

    assert project.query(SUMS) == [(1,), (110,)]


def test_a_rebuild_from_raw_loses_no_row_to_new_rules(sorted_by_older_rules):
    project = sorted_by_older_rules
    for file in project.folder.glob("*.csv"):
        file.unlink()

    errors = failed(project.reprocess(full_refresh=True))

    assert "other time zone rules" in errors["sales/2026-11-30"]
    assert project.query(SUMS) == [(11,), (100,)]
