"""Old rows that change in a database: healed through a cursor, or found by `verify --sources`."""

import shlex
from datetime import UTC, datetime

import pytest

from partita import PartitaError, Pipeline, UsageError
from partita.core.request import Command
from partita.maintenance.verify import verify
from partita.reports.maintenance import damage_lines, verification_lines
from partita.sources.database import fetch
from tests.support.api import Answer
from tests.support.project import failed, published

COLUMNS = {"id": "int", "at": "timestamp", "amount": "int", "changed": "timestamp"}
TOTALS = "select day(_partition), sum(amount) from feed where day(_partition) < 4 group by all order by all"


def shop(project, database, **keys):
    """Days 1 to 3 have two rows each, and are long settled."""
    rows = [f"({n}, '2025-05-0{(n + 1) // 2} 10:00:00', {n}, '2025-05-04 00:00:00', null)" for n in range(1, 7)]
    database.run(
        "create table orders (id int, at timestamp, amount int, changed timestamp, note text); "
        f"insert into orders values {', '.join(rows)}, (7, '2025-05-09 10:00:00', 7, '2025-05-09 10:00:00', null)"
    )
    source = {"database": database.url, "table": "orders", "date_column": "at", "missing": "skip", "columns": COLUMNS}
    project.configure(start="2025-05-01", sources={"feed": source | keys}, targets=[])
    project.now = datetime(2025, 5, 10, 6, tzinfo=UTC)
    assert failed(project.run()) == {}


@pytest.fixture
def days_read(monkeypatch):
    days, keep = [], fetch.keep_by_period

    def noting(rows, source, periods):
        days.extend(period.first_day.day for period in periods)
        return keep(rows, source, periods)

    monkeypatch.setattr(fetch, "keep_by_period", noting)
    return days


def test_each_kind_of_change_heals_its_old_days_and_reads_no_others(project, database, days_read):
    shop(project, database, cursor="changed")

    for change, days, totals in [
        ("select 1", [], [3, 7, 11]),
        ("update orders set amount = 100, changed = '2025-05-10 01:00:00' where id = 1", [1], [102, 7, 11]),
        # Committed days after its cursor was set, and after a higher one was seen.
        ("update orders set amount = 30, changed = '2025-05-04 00:00:01' where id = 3", [2], [102, 34, 11]),
        ("update orders set at = '2025-05-03 09:00:00', amount = 200 where id = 1", [1, 3], [2, 34, 211]),
        ("delete from orders where id = 4", [2], [2, 30, 211]),
        ("insert into orders values (8, '2025-05-05 23:59:59', 8, null, null)", [5], [2, 30, 211]),
    ]:
        database.run(change)
        days_read.clear()

        outcome = project.run()

        assert (failed(outcome), published(outcome)) == ({}, [f"feed/2025-05-0{day}" for day in days]), change
        assert [day for day in days_read if day < 6] == days
        assert project.query(TOTALS) == list(enumerate(totals, 1))


def test_changes_are_filed_by_the_pipelines_hours_and_zone(project, postgres):
    postgres.run(
        "create table orders as select id, '2025-04-30 18:10Z'::timestamptz + id * interval '15 min' as at, 1 version "
        "from generate_series(1, 3) id"
    )
    source = {"database": postgres.url, "query": "select * from orders where at >= :start and at < :end"}
    source |= {"every": "hour", "date_column": "at", "cursor": "version", "missing": "skip", "late_days": 0}
    columns = {"id": "int", "at": "timestamptz", "version": "int"}
    project.configure(start="2025-04-30", timezone="Asia/Kolkata", sources={"feed": source | {"columns": columns}})
    project.now = datetime(2025, 4, 30, 23, tzinfo=UTC)
    project.run()

    postgres.run("update orders set version = 2 where id = 2")

    assert [name[:18] for name in published(project.run())] == ["feed/2025-05-01T00"]


def test_adding_a_cursor_corrects_the_past_and_makes_nothing_stale(project, sqlite):
    shop(project, sqlite)
    sqlite.run("update orders set amount = 100 where id = 1")
    assert published(project.run()) == []

    project.edit("pipeline.yaml", "table: orders", "table: orders\n    cursor: changed")

    assert set(project.states().values()) == {"current", "skipped"}
    assert published(project.run()) == ["feed/2025-05-01"]


def test_a_row_that_is_there_only_while_its_day_is_read_does_not_stay(project, sqlite, monkeypatch):
    shop(project, sqlite, cursor="changed")
    answers = fetch._Fetch._answers

    def racing(self, periods):
        sqlite.run("insert into orders values (9, '2025-05-01 11:00:00', 50, null, null)")
        return answers(self, periods)

    with monkeypatch.context() as patch:
        patch.setattr(fetch._Fetch, "_answers", racing)
        project.run("2025-05-01")
    sqlite.run("delete from orders where id = 9")

    project.run()

    assert project.query(TOTALS)[0] == (1, 3)


def test_a_day_whose_last_rows_are_redated_is_not_counted_twice(project, sqlite):
    shop(project, sqlite, cursor="changed")
    sqlite.run("update orders set at = '2025-05-03 09:00:00' where id < 3")

    assert "partita accept feed 2025-05-01" in failed(project.run())["feed/2025-05-03"]
    assert project.query(TOTALS) == [(1, 3), (2, 7), (3, 11)]

    project.accept("feed", "2025-05-01")
    project.run()
    assert project.query(TOTALS) == [(2, 7), (3, 14)]


def test_a_run_fails_if_it_cannot_look_for_changes(project, sqlite):
    shop(project, sqlite, cursor="changed")
    sqlite.run("alter table orders drop column changed")

    assert "no column changed" in failed(project.run())["feed/2025-05-09"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"overlap": 60}, "however late it commits"),
        ({"columns": COLUMNS | {"changed": "date"}}, "is a date"),
        ({"table": None, "query": "select * from orders where at >= :start and at < :end limit 9"}, "in one scan"),
    ],
)
def test_a_cursor_that_could_miss_a_change_is_refused(project, sqlite, keys, cause):
    with pytest.raises(UsageError, match=cause):
        shop(project, sqlite, cursor="changed", **keys)


def compare(project):
    with project.open() as workspace:
        return verify(workspace, project.request(Command.CHECK), False, sources=True)


def test_verify_names_the_days_that_differ_and_a_command_that_corrects_them(project, database):
    shop(project, database)
    database.run(
        "update orders set amount = 100 where id = 1; update orders set note = 'undeclared' where id = 3; "
        "delete from orders where id = 5; insert into orders values (8, '2025-05-05 10:00:00', 8, null, null)"
    )
    kept = sorted(project.folder.glob(".partita/store/raw/*/*"))

    found = compare(project)

    assert list(damage_lines(found)) == [
        "Differs: feed/2025-05-01: the source has other values than those published",
        "Differs: feed/2025-05-03: the source has 1 row, and the table 2",
        "Differs: feed/2025-05-05: the source has rows, and none is published",
        "  Correct it with: partita backfill --start 2025-05-01 --end 2025-05-05 --select feed+",
    ]
    assert list(verification_lines(found, False))[-1] == "Asked the sources for 9 partitions: 3 differ."
    assert sorted(project.folder.glob(".partita/store/raw/*/*")) == kept

    _, _, _, start, _, end, _, select = shlex.split(found["sources"]["differences"][0]["command"])
    project.backfill(start, end, select=(select,))
    assert compare(project)["sources"]["differences"] == []


def test_verify_fails_for_an_api_that_differs_or_does_not_answer(project, api):
    source = {"url": api.url + "/{date}", "columns": {"id": "int"}}
    project.configure(start="2025-05-01", end="2025-05-03", sources={"feed": source}, targets=[])
    api.script([{"id": 1}])
    project.run()
    assert Pipeline(project.folder).verify(sources=True)["sources"] == {"asked": 3, "differences": [], "unanswered": []}
    api.script([{"id": 1}], [{"id": 2}], Answer(status=400))

    assert Pipeline(project.folder).verify()["passed"] and api.asked == []
    with pytest.raises(PartitaError) as error:
        Pipeline(project.folder).verify(sources=True)

    compared = error.value.result["sources"]
    assert [each["partition"] for each in compared["differences"]] == ["2025-05-02"]
    assert [each["partition"] for each in compared["unanswered"]] == ["2025-05-03"]
