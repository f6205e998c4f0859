"""A snapshot that was read while its writer paused at a line end, and one that has only grown."""

import os
from datetime import UTC, datetime

import pytest

from tests.support.project import failed


@pytest.fixture
def capture(project):
    source = {"path": "accounts.csv", "capture": "snapshot", "columns": {"balance": "int", "id": "int"}}
    history = {"kind": "scd2", "from": "accounts", "key": "id", "feed": "snapshot"}
    project.configure(start="2025-05-01", sources={"accounts": source}, models={"history": history}, targets=[])

    def capture(day, ids, balance=5, written_on=None):
        """Runs on the morning after that day of May, and gives the ids of each day."""
        project.now = datetime(2025, 5, day + 1, 6, tzinfo=UTC)
        path = project.write("accounts.csv", "balance,id\n" + "".join(f"{balance},{id_}\n" for id_ in ids))
        os.utime(path, (project.now.replace(day=(written_on or day) + 1).timestamp(),) * 2)
        assert not failed(project.run())
        days = "select string_agg(id, '' order by id) from accounts group by _partition order by _partition"
        return [ids for (ids,) in project.query(days)]

    return capture


@pytest.mark.parametrize(("cut", "day", "written_on"), [("12", 2, 2), ("12", 3, 2), ("1", 3, 3)])
def test_the_finished_file_brings_back_the_keys(project, capture, cut, day, written_on):
    capture(1, "123")
    capture(2, cut, balance=6)

    assert capture(day, "1234", balance=6, written_on=written_on)[:2] == ["123", "1234"]
    assert project.query("select count(*) from history where balance = 6 and valid_from = '2025-05-02'") == [(4,)]


def test_a_first_capture_is_finished_on_its_own_day(capture):
    capture(1, "1")

    assert capture(1, "123") == ["123"]


@pytest.mark.parametrize("days", [["1", "12", "123"], ["123", "13", "134"], ["123", "12", "124"], ["123", "12", "123"]])
def test_a_file_that_grows_from_day_to_day_keeps_its_history(capture, days):
    assert [capture(day, ids) for day, ids in enumerate(days, 1)][-1] == days


def test_a_key_that_is_added_after_the_capture_waits_for_the_next(capture):
    capture(1, "12")
    capture(2, "12")

    assert capture(2, "123") == ["12", "12"]
