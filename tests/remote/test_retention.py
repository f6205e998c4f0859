"""A database or API that keeps only its recent rows."""

from contextlib import nullcontext
from datetime import datetime, timedelta

import duckdb
import pytest

from partita.core.errors import PartitaError
from partita.engine.row_sets import RowSets
from tests.remote.test_runs import configure, on_may
from tests.support.project import failed

COUNTS = "select count(*) from feed group by _partition order by _partition"


def start(project, sqlite, days, kind="timestamp", **keys):
    """A row an hour, published for that many days."""
    sqlite.run("create table live (id int, ts text)")
    columns = {"id": "int", "ts": kind}
    configure(project, database=sqlite.url, table="live", date_column="ts", columns=columns, **keys)
    for day in range(1, days + 1):
        add(sqlite, day, "+00:00" if kind == "timestamptz" else "")
    on_may(project, days)


def add(sqlite, day, offset=""):
    hours = range(24 * day - 24, 24 * day)
    rows = (f"({hour}, '{datetime(2025, 5, 1) + timedelta(hours=hour)}{offset}')" for hour in hours)
    sqlite.run(f"insert into live values {', '.join(rows)}")


@pytest.mark.parametrize(("kept", "keys"), [(2, {}), (3, {}), (7, {"cursor": "id"})], ids=str)
def test_a_purge_of_old_rows_takes_none_that_are_published(project, sqlite, kept, keys):
    start(project, sqlite, kept, **keys)
    for day in range(kept + 1, kept + 4):
        add(sqlite, day)
        sqlite.run(f"delete from live where ts < '2025-05-0{day - kept} 03:00'")
        assert failed(on_may(project, day)) == {}

    assert project.query(COUNTS) == [(24,)] * (kept + 3)


def test_a_backfill_keeps_the_day_that_a_purge_has_cut_until_that_is_accepted(project, sqlite):
    start(project, sqlite, 3)
    sqlite.run("delete from live where ts < '2025-05-02 01:00'")

    warnings = project.backfill("2025-05-01", "2025-05-03")["warnings"]

    assert any("feed/2025-05-02: its delivery, or part of it, has vanished" in each for each in warnings)
    assert project.query(COUNTS) == [(24,), (24,), (24,)]
    project.accept("feed", "2025-05-02")
    project.run()
    assert project.query(COUNTS) == [(24,), (23,), (24,)]


@pytest.mark.parametrize("ids", [(0,), (24,), (24, 25, 26, 30), (30, 31, 32)], ids=str)
def test_other_deletions_are_corrections(project, sqlite, ids):
    start(project, sqlite, 2)
    sqlite.run(f"delete from live where id in ({', '.join(map(str, ids))})")

    assert on_may(project, 2)["warnings"] == []
    assert project.query("select count(*) from feed") == [(48 - len(ids),)]


@pytest.mark.parametrize("deleted", ["id < 3 or id = 15", "id < 54 or id in (60, 65)"])
def test_another_deletion_does_not_hide_a_purge(project, sqlite, deleted):
    start(project, sqlite, 3)
    sqlite.run(f"delete from live where {deleted}")

    for day in ("2025-05-03", "2025-05-01"):
        project.run(day)

    assert project.query(COUNTS) == [(24,)] * 3


def test_a_purge_is_found_with_no_date_column(project, sqlite):
    start(project, sqlite, 3)
    query = "select * from live where ts >= :start and ts < :end"
    configure(project, database=sqlite.url, query=query, columns={"id": "int", "ts": "timestamp"})
    project.backfill("2025-05-01", "2025-05-03")
    sqlite.run("delete from live where ts < '2025-05-01 12:00'")

    on_may(project, 3)

    assert project.query(COUNTS) == [(24,)] * 3


def test_allow_empty_lets_a_day_lose_its_rows_unless_all_before_it_have(project, sqlite):
    start(project, sqlite, 5, cursor="id", allow_empty=True)
    sqlite.run("delete from live where ts < '2025-05-03' or ts like '2025-05-04%'")

    on_may(project, 5)

    assert project.query("select distinct day(_partition) from feed order by 1") == [(1,), (2,), (3,), (5,)]


@pytest.mark.parametrize("first", ["2025-05-01", "2025-05-02"])
@pytest.mark.parametrize("spared", ["id % 12 = 0", "false"])
def test_a_purge_may_spare_some_rows_or_start_before_a_backfill(project, sqlite, first, spared):
    start(project, sqlite, 5, allow_empty=True)
    sqlite.run(f"delete from live where ts < '2025-05-04 01:00' and not {spared}")

    project.backfill(first, "2025-05-05")

    assert project.query(COUNTS) == [(24,)] * 5


def test_a_narrower_query_is_no_purge(project, sqlite):
    start(project, sqlite, 3)
    project.edit("pipeline.yaml", "table: live", "query: select * from live where id % 12 = 0")

    project.backfill("2025-05-01", "2025-05-03")

    assert project.query(COUNTS) == [(2,)] * 3


@pytest.mark.parametrize("columns", ["id: bigint", "id: int\n      note: text"])
def test_a_purge_is_found_beside_a_change_of_columns(project, sqlite, columns):
    start(project, sqlite, 2)
    sqlite.run("alter table live add note text default 'new'")
    sqlite.run("delete from live where ts < '2025-05-01 06:00'")
    project.edit("pipeline.yaml", "id: int", columns)

    project.backfill("2025-05-01", "2025-05-02")

    assert project.query(COUNTS) == [(24,)] * 2


def test_a_late_row_does_not_hide_a_purge(project, sqlite):
    start(project, sqlite, 2)
    sqlite.run("delete from live where ts < '2025-05-01 06:00'")
    sqlite.run("insert into live values (99, '2025-05-01 20:30:00')")

    on_may(project, 2)

    assert project.query(COUNTS) == [(24,)] * 2


@pytest.mark.parametrize("is_purged", [True, False])
@pytest.mark.parametrize("renamed", ["source", "pipeline"])
def test_a_new_name_does_not_drop_the_days_that_were_purged(project, sqlite, renamed, is_purged):
    project.write("models/total.sql", "select count(*) as n from feed")
    start(project, sqlite, 3)
    sqlite.run(f"delete from live where ts < '2025-05-02' and {is_purged}")
    if renamed == "source":
        project.edit("pipeline.yaml", "feed:", "events:")
        project.edit("models/total.sql", "feed", "events")
    else:
        project.configure(name="other")

    for _ in range(2):
        with pytest.raises(PartitaError, match="no longer gives: feed 2025-05-01\n") if is_purged else nullcontext():
            on_may(project, 3)

    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("select n from total").fetchall() == [(72,)]


@pytest.mark.parametrize("is_purged", [True, False])
@pytest.mark.parametrize("first", ["reprocess", "one day", "outage"])
def test_a_new_name_is_not_taken_before_its_source_has_answered_for_the_old_days(project, sqlite, first, is_purged):
    start(project, sqlite, 3, missing="skip")
    sqlite.run(f"delete from live where ts < '2025-05-02' and {is_purged}")
    project.edit("pipeline.yaml", "feed:", "events:")
    sqlite.run("alter table live rename to away")

    with pytest.raises(PartitaError, match=r"(?s)yet to give again: feed 2025-05-01.*" + "live" * (first == "outage")):
        project.reprocess() if first == "reprocess" else project.run("2025-05-03" if first == "one day" else None)

    sqlite.run("alter table away rename to live")
    with pytest.raises(PartitaError, match="no longer gives: feed 2025-05-01\n") if is_purged else nullcontext():
        assert failed(project.run()) == {}


@pytest.mark.parametrize("is_known", [True, False])
def test_a_new_name_does_not_take_what_is_left_of_a_cut_day_until_that_is_accepted(project, sqlite, is_known):
    start(project, sqlite, 3)
    sqlite.run("delete from live where ts < '2025-05-01 12:00'")
    if is_known:
        on_may(project, 3)
    project.configure(name="other")

    with pytest.raises(PartitaError, match="no longer gives: feed 2025-05-01\n"):
        on_may(project, 3)

    project.configure(name="test")
    on_may(project, 3)
    project.accept("feed", "2025-05-01")
    project.configure(name="other")
    on_may(project, 3)
    assert project.query(COUNTS) == [(12,), (24,), (24,)]


@pytest.mark.parametrize("is_purged", [True, False])
@pytest.mark.parametrize("zone", ["Europe/Rome", "America/Sao_Paulo"])
def test_a_new_timezone_does_not_let_in_a_day_that_a_purge_has_cut(project, sqlite, zone, is_purged):
    start(project, sqlite, 4, kind="timestamptz")
    sqlite.run(f"delete from live where ts < '2025-05-02 12:00' and {is_purged}")
    project.configure(timezone=zone)

    outcome = on_may(project, 4)

    assert bool(failed(outcome)) == is_purged
    assert project.query("select count(*), count(distinct id) from feed where id between 3 and 93") == [(91, 91)]


def test_a_day_that_is_kept_does_not_hold_back_the_corrections_of_each_day_after_it(project, sqlite):
    start(project, sqlite, 2)
    sqlite.run("delete from live where id in (24, 25, 26)")
    add(sqlite, 3)
    on_may(project, 3)
    for day in (4, 5):
        add(sqlite, day)
        sqlite.run(f"delete from live where id = {24 * day - 35}")
        on_may(project, day)

    assert project.query(COUNTS) == [(24,), (24,), (23,), (23,), (24,)]


def test_a_purge_may_spare_the_first_row_of_the_day_that_it_cuts(project, sqlite):
    start(project, sqlite, 3)
    for end in ("2025-05-02", "2025-05-02 06:00"):
        sqlite.run(f"delete from live where ts < '{end}' and id % 12 > 0")
        on_may(project, 3)

    assert project.query(COUNTS) == [(24,)] * 3


@pytest.mark.parametrize("deleted", ["id % 24 = 13", "id % 12 > 0"])
def test_days_that_all_shrink_are_not_each_compared_with_all_the_others(project, sqlite, monkeypatch, deleted):
    start(project, sqlite, 8)
    sqlite.run(f"delete from live where {deleted}")
    read, stored = [], RowSets.stored
    monkeypatch.setattr(RowSets, "stored", lambda rows, builds: read.extend(builds) or stored(rows, builds))

    project.backfill("2025-05-01", "2025-05-08")

    assert len(read) < 8 * 10


def test_rows_that_are_redated_from_the_oldest_day_are_no_purge(project, sqlite):
    start(project, sqlite, 3)
    sqlite.run("update live set ts = '2025-05-03 12:30:00' where id < 20")

    assert on_may(project, 3)["warnings"] == []
    assert project.query(COUNTS) == [(4,), (24,), (44,)]
