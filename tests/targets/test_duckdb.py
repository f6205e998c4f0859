import shutil
import subprocess
import sys
from datetime import date, timedelta
from unittest import mock

import duckdb
import pytest

from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.targets import duckdb_schema
from tests.support.shelf import MAY_1, MAY_2, Shelf, ids


@pytest.fixture
def target(shelf):
    shelf.publish("orders", MAY_1, ids(1))
    return shelf.target(type="duckdb", path="warehouse.duckdb")


def read(path, sql="SELECT id FROM orders ORDER BY id"):
    with duckdb.connect(path, read_only=True) as db:
        return db.sql(sql).fetchall()


def test_views_label_their_rows_and_open_from_any_folder(shelf, target, tmp_path):
    shelf.publish("orders", MAY_2, ids(2), version="v2")
    shelf.publish("products", None, "SELECT 'tea' AS name")

    assert shelf.load(target) == "wrote 2 views to warehouse.duckdb"

    copy = shutil.copy(target.path, tmp_path / "elsewhere.duckdb")
    assert read(copy, "FROM orders") == [(1, date(2025, 5, 1), "v1", "run-1"), (2, date(2025, 5, 2), "v2", "run-2")]
    assert read(copy, "FROM products") == [("tea", "v1", "run-3")]
    assert sorted(path.name for path in shelf.folder.iterdir()) == [".partita", "warehouse.duckdb"]


@pytest.mark.parametrize("later", ["CREATE TABLE mine AS SELECT 7", "SELECT 7"])
def test_work_that_a_writer_does_after_a_load_is_kept_aside(shelf, target, later):
    shelf.load(target)
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); db.execute(input()); db.close()"
    command = [sys.executable, "-c", script, target.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        for number in (2, 3):
            shelf.publish("orders", MAY_2, ids(number))
            shelf.load(target)
        user.communicate(later.encode())

    line = shelf.load(target)

    kept = [path for path in shelf.folder.iterdir() if path.name not in (".partita", "warehouse.duckdb")]
    assert [(read(path, "FROM mine"), path.name in line) for path in kept] == [([(7,)], True)] * ("mine" in later)
    assert read(target.path, "SELECT id FROM orders") == [(1,), (3,)]


@pytest.mark.parametrize("has_written", [False, True])
def test_work_that_this_process_does_after_a_load_is_kept_aside(shelf, target, has_written):
    shelf.load(target)
    script = "import sys, pathlib, partita.targets.duckdb_held as held; print(held.released(pathlib.Path(sys.argv[1])))"
    with duckdb.connect(target.path) as db:
        db.execute("CREATE TABLE early AS SELECT 6" if has_written else "SELECT 6")
        for number in (2, 3):
            shelf.publish("orders", MAY_2, ids(number))
            shelf.load(target)
        assert subprocess.check_output([sys.executable, "-c", script, target.path], text=True) == "[]\n"
        db.execute("CREATE TABLE mine AS SELECT 7")

    line = shelf.load(target)

    assert read(shelf.folder / line.split()[-1], "FROM mine") == [(7,)]
    assert read(target.path, "SELECT id FROM orders") == [(1,), (3,)]


def test_a_reader_in_this_process_leaves_no_file_behind(shelf, target):
    shelf.load(target)
    shelf.publish("orders", MAY_2, ids(2))

    with duckdb.connect(target.path, read_only=True):
        shelf.load(target)

    assert sorted(path.name for path in shelf.folder.iterdir()) == [".partita", "warehouse.duckdb"]


def test_a_writer_that_holds_the_file_blocks_nothing_and_its_work_is_kept_aside(shelf, target):
    shelf.load(target)
    script = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); db.sql('CREATE TABLE mine AS SELECT 7'); "
    command = [sys.executable, "-c", script + "print(flush=True); sys.stdin.read()", target.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        assert (shelf.folder / "warehouse.duckdb.wal").exists()
        shelf.publish("orders", MAY_2, ids(2))

        line = shelf.load(target)

        assert read(target.path) == [(1,), (2,)]
    shelf.load(target)
    assert target.is_current(shelf.catalog)
    assert read(shelf.folder / line.split()[-1], "FROM mine") == [(7,)]


def test_every_day_of_a_long_history_keeps_its_own_labels(shelf, target):
    builds = [shelf.tables["orders"][Period.parse(MAY_1)], shelf.publish("orders", MAY_2, ids(2))]
    days = [date(2025, 5, 1) + timedelta(number) for number in range(1100)]
    for number, day in enumerate(days):
        shelf.restore("orders", builds[number % 2]._replace(period=Period(day), run_id=f"r{number}"))

    shelf.load(target)

    expected = [(number % 2 + 1, day, f"r{number}") for number, day in enumerate(days)]
    assert read(target.path, "SELECT id, _partition, _run_id FROM orders ORDER BY 2") == expected
    assert read(target.path, f"SELECT _run_id FROM orders WHERE _partition = '{days[700]}'") == [("r700",)]


def test_a_long_history_follows_each_change_also_when_attached_under_another_name(shelf, target, monkeypatch):
    monkeypatch.setattr(duckdb_schema, "_BUILDS_PER_PART", 2)
    days = [f"2025-05-0{number}" for number in range(1, 6)]

    def load():
        assert "kept" not in shelf.load(target)
        with duckdb.connect() as db:
            db.execute(f"ATTACH '{target.path}' AS other (READ_ONLY)")
            return [row[:-3] for row in db.sql("FROM other.orders ORDER BY _partition").fetchall()]

    for number, day in enumerate(days, 1):
        shelf.publish("orders", day, ids(number))
        assert load() == [(each + 1,) for each in range(number)]
    shelf.publish("orders", days[2], ids(30))
    assert load() == [(1,), (2,), (30,), (4,), (5,)]
    shelf.withdraw("orders", days[0])
    shelf.publish("orders", days[4], "SELECT 5 AS id, 'x' AS note")
    assert load() == [(2, None), (30, None), (4, None), (5, "x")]
    target.stamp.unlink()
    assert len(load()) == 4
    for day in days[2:]:
        shelf.withdraw("orders", day)
    assert load() == [(2,)]
    assert read(target.path, "FROM duckdb_functions() WHERE NOT internal") == []


def test_a_load_writes_only_the_part_of_a_view_that_changed(shelf, target, monkeypatch):
    monkeypatch.setattr(duckdb_schema, "_BUILDS_PER_PART", 1)
    shelf.publish("orders", MAY_2, ids(2))
    shelf.publish("products", None, ids(3))
    shelf.load(target)
    corrected = shelf.publish("orders", MAY_2, ids(4))

    with mock.patch.object(duckdb_schema, "select_published", wraps=duckdb_schema.select_published) as select:
        shelf.load(target)

    assert [call.args[1] for call in select.call_args_list] == [[corrected]]
    assert read(target.path, "SELECT id FROM orders UNION SELECT id FROM products ORDER BY 1") == [(1,), (3,), (4,)]


def drop_the_view(path):
    with duckdb.connect(path) as db:
        db.sql("DROP VIEW orders")


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda path: path.unlink(), id="deleted"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[:5000]), id="cut short"),
        pytest.param(lambda path: path.write_text("junk"), id="overwritten"),
        pytest.param(lambda path: path.with_suffix(".duckdb.wal").write_text("junk" * 99), id="stray log"),
        pytest.param(lambda path: path.with_name("backup").replace(path), id="restored"),
        pytest.param(drop_the_view, id="view dropped"),
    ],
)
def test_a_damaged_file_recovers(shelf, target, harm):
    shelf.load(target)
    shutil.copy(target.path, shelf.folder / "backup")
    shelf.publish("orders", MAY_2, ids(2))
    shelf.load(target)

    harm(target.path)

    assert not target.is_current(shelf.catalog)
    shelf.load(target)
    assert read(target.path) == [(1,), (2,)]


def test_views_follow_a_pipeline_that_moved(shelf, target, tmp_path):
    shelf.load(target)

    shelf.move(tmp_path / "it's [new]*")
    moved = shelf.target(type="duckdb", path="warehouse.duckdb")

    assert not moved.is_current(shelf.catalog)
    shelf.load(moved)
    assert read(moved.path) == [(1,)]


@pytest.mark.parametrize("sql", ["CREATE TABLE mine AS SELECT 7", "CREATE MACRO twice(x) AS 2 * x", None])
def test_a_file_that_partita_did_not_create_is_left_alone(shelf, target, sql):
    if sql:
        with duckdb.connect(target.path) as db:
            db.sql(sql)
    else:
        target.path.write_text("my notes")
    before = target.path.read_bytes()

    with pytest.raises(PartitaError, match=r"warehouse\.duckdb: this is not a database that partita created"):
        target.load(shelf.catalog)

    assert target.path.read_bytes() == before


def test_another_pipelines_file_is_left_alone(shelf, target, tmp_path):
    shelf.load(target)
    other = Shelf(tmp_path / "other", "other")

    with pytest.raises(PartitaError, match="belongs to the pipeline shop"):
        other.target(type="duckdb", path=str(target.path)).load(other.catalog)


def test_an_empty_database_left_by_an_early_reader_is_replaced(shelf, target):
    duckdb.connect(target.path).close()

    shelf.load(target)

    assert read(target.path) == [(1,)]


def test_a_path_that_cannot_be_written_is_a_plain_error(shelf):
    (shelf.folder / "out").write_text("a file, not a folder")
    target = shelf.target(type="duckdb", path="out/warehouse.duckdb")

    assert not target.is_current(shelf.catalog)
    with pytest.raises(PartitaError, match=r"out/warehouse\.duckdb: cannot load the target"):
        target.load(shelf.catalog)
