"""A numeric cursor that starts again below the highest one captured."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest


@pytest.fixture
def capture(project):
    """Changes the table, runs on the next day unless `again`, and gives the ids that were filed then."""
    path, days = project.folder / "app.db", []
    source = {"database": f"sqlite:///{path}", "table": "live", "capture": "changes", "cursor": "seq", "overlap": 10}
    project.configure(start="2025-05-01", sources={"live": source | {"columns": {"id": "int", "seq": "int"}}})

    def run(script, again=False):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
        days.extend([] if again else [script])
        project.now = datetime(2025, 5, (day := len(days)) + 1, 6, tzinfo=UTC)
        assert not project.run()["failed"]
        return [
            id_ for (id_,) in project.query(f"select id from live where _partition = '2025-05-{day:02}' order by 1")
        ]

    assert run("create table live (id int, seq int); insert into live values (1, 1), (2, 500), (3, 900)") == [1, 2, 3]
    return run


@pytest.mark.parametrize(
    "restart",
    [
        "delete from live; insert into live values (4, 1)",
        "delete from live where id = 3; insert into live values (4, 501)",
        "insert into live values (4, 1)",
        "insert into live values (4, 2)",
    ],
)
def test_rows_after_a_restart_are_captured_once(capture, restart):
    assert capture(restart) == [4]
    assert capture("insert into live values (5, 600)") == [5]
    assert capture("") == []
    assert capture("insert into live values (6, 700), (7, 901)") == [6, 7]


@pytest.mark.parametrize("change", ["", "delete from live where id = 3", "delete from live"])
def test_a_quiet_day_or_a_deletion_is_no_restart(capture, change):
    assert capture(f"update live set id = 9 where id = 1; {change}") == []
    assert capture("insert into live values (4, 901)") == [4]


def test_a_second_restart_is_found_below_the_rows_from_before_the_first(capture):
    assert capture("insert into live values (4, 400)") == [4]
    assert capture("insert into live values (5, 2)") == [5]


def test_a_restart_waits_for_a_period_with_no_higher_cursors_which_would_pass_for_later(capture):
    assert capture("update live set seq = 901 where id = 2") == [2]
    assert capture("update live set seq = 2 where id = 2", again=True) == [2]
    assert capture("") == [2]
