import shutil
import subprocess
import sys
import uuid
from datetime import UTC, datetime, time
from decimal import Decimal

import pyarrow
import pytest
from pyiceberg.catalog import load_catalog

from partita.core.errors import PartitaError, UsageError
from partita.maintenance.adopt import adopt
from partita.maintenance.gc import collect
from partita.targets.iceberg import snapshots
from tests.support.iceberg import ask_clickhouse, iceberg_settings, read_iceberg
from tests.support.project import ROOT, failed
from tests.support.s3 import ACCESS_KEY, SECRET_KEY
from tests.support.shelf import MAY_1, MAY_2, MAY_3, ids, query
from tests.targets.test_ownership import copy_of, correct, set_up

KILLED_RUN = """
import os, signal, sys
from pathlib import Path
from pyiceberg.catalog.sql import SqlCatalog
from tests.support.project import Project

def write_and_die(*arguments, write=SqlCatalog._write_metadata, **options):
    write(*arguments, **options)
    os.kill(os.getpid(), signal.SIGKILL)

SqlCatalog._write_metadata = staticmethod(write_and_die)
Project(Path(sys.argv[1])).run()
"""


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def target(shelf, lake):
    return shelf.target(**iceberg_settings(lake))


def catalog_of(lake):
    lake.mkdir(exist_ok=True)
    return load_catalog(**iceberg_settings(lake)["catalog"])


def table_of(lake, name="orders"):
    with catalog_of(lake) as catalog:
        return catalog.load_table(("shop", name))


def ids_in(lake, table="orders", where="true"):
    return [number for (number,) in read_iceberg(lake / "shop" / table, "SELECT id FROM {} ORDER BY 1", where)]


def data_files(lake):
    return set(lake.glob("shop/*/data/*"))


def test_another_reader_finds_the_published_rows_after_a_correction_a_rollback_a_kill_and_gc(project, lake):
    set_up(project, iceberg_settings(lake))
    project.write("models/total.sql", "select sum(id) as id from orders")
    project.configure(models={"latest": {"kind": "upsert", "from": "orders", "key": "id"}})

    def found():
        return [ids_in(lake, table) for table in ("orders", "latest", "total")]

    runs = [project.run(), correct(project, 3)]
    assert found() == [[1, 3], [1, 3], [4]]
    runs.append(project.rollback())
    assert found() == [[1, 2], [1, 2], [3]]
    assert [each.summary["partita.run-id"] for each in table_of(lake).snapshots()] == [run["run_id"] for run in runs]

    # It dies with the metadata file written and the catalog not yet told.
    project.write(f"data/{MAY_2}.csv", "id\n5\n")
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, project.folder], cwd=ROOT, check=False).returncode == -9
    assert failed(project.rollback()) == {}
    assert found() == [[1, 2], [1, 2], [3]]

    assert failed(correct(project, 7)) == {}
    assert collect(project.location, keep_days=0)["bytes"] > 0
    shutil.rmtree(project.folder)
    assert found() == [[1, 7], [1, 7], [8]]


def test_a_new_day_and_a_new_column_write_only_that_day_in_one_snapshot(shelf, target, lake):
    shelf.publish("orders", MAY_1, ids(1))
    shelf.publish("other", MAY_1, ids(1))
    shelf.load(target)
    before = data_files(lake)
    shelf.publish("orders", MAY_2, "SELECT 2::BIGINT AS id, 'x' AS note")

    assert shelf.load(target) == "loaded 1 partition (1 row) into 1 table of namespace shop"

    assert [path.name[:10] for path in data_files(lake) ^ before] == [MAY_2]
    assert [each.summary.operation.value for each in table_of(lake).snapshots()] == ["append", "append"]
    assert len(table_of(lake, "other").snapshots()) == 1
    assert read_iceberg(lake / "shop/orders", "SELECT id, note FROM {} ORDER BY 1") == [(1, None), (2, "x")]


def test_a_column_that_leaves_and_comes_back_has_its_values(shelf, target, lake):
    first = shelf.publish("orders", MAY_1, "SELECT 1 AS id, 1.25 AS price")
    for select in ("SELECT 1 AS id", "SELECT 1 AS id, 1.5 AS price"):
        shelf.load(target)
        shelf.publish("orders", MAY_1, select)
    shelf.load(target)

    shelf.restore("orders", first)
    shelf.load(target)

    assert read_iceberg(lake / "shop/orders", "SELECT id, price FROM {}") == [(1, Decimal("1.25"))]


def test_filters_find_their_rows_through_merged_manifests(shelf, target, lake, monkeypatch):
    monkeypatch.setattr(snapshots, "_MOST_MANIFESTS", 2)
    for number, day in enumerate((MAY_1, MAY_2, MAY_3), 1):
        values = f"{number} AS id, 'é{number}' AS s, -{number}.5 AS d, {number}e20::DECIMAL(30,2) AS big"
        shelf.publish("orders", day, f"SELECT {values}, DATE '{day}' + TIME '10:00' AS t")
        shelf.load(target)
    table = table_of(lake)

    assert len(table.current_snapshot().manifests(table.io)) == 1
    for where in ("id = 2", "s = 'é2'", "d = -2.5", f"_period = '{MAY_2}'", f"t = '{MAY_2}T10:00:00'"):
        assert ids_in(lake, where=where) == [2]
        assert len(list(table.scan(where).plan_files())) == 1
    assert ids_in(lake, where="big > 150000000000000000000") == [2, 3]


def test_values_keep_their_types_and_reserved_names_give_way(shelf, target, lake):
    shelf.publish(
        "t",
        None,
        "SELECT 18446744073709551615::UBIGINT AS big, 4294967295::UINTEGER AS u, 255::UTINYINT AS small, "
        "'{\"a\": 1}'::JSON AS j, TIME '10:00' AS clock, TIMESTAMPTZ '2025-05-01 10:00:00+00' AS moment, "
        f"'{uuid.UUID(int=1)}'::UUID AS id, '\\x00'::BLOB AS b, MAP {{'k': [{{'n': 1::TINYINT}}]}} AS m, "
        "'2025-05-01'::TIMESTAMP_MS AS ms, true AS _deleted, 1 AS _period",
    )

    shelf.load(target)

    assert table_of(lake, "t").scan().to_arrow().to_pylist() == [
        {"big": 2**64 - 1, "u": 2**32 - 1, "small": 255, "j": '{"a": 1}', "clock": time(10)}
        | {"moment": datetime(2025, 5, 1, 10, tzinfo=UTC), "id": uuid.UUID(int=1), "b": b"\0"}
        | {"m": [("k", [{"n": 1}])], "ms": datetime(2025, 5, 1), "_deleted_": True, "_period_": 1}
        | {"_version": "v1", "_run_id": "run-1"}
    ]


@pytest.mark.parametrize("value", ["INTERVAL 1 DAY", "[{'at': '2025-05-01'::TIMESTAMP_NS}]"])
def test_a_type_that_iceberg_lacks_is_refused_before_any_table_is_written(shelf, target, lake, value):
    shelf.publish("orders", MAY_1, ids(1))
    shelf.publish("waits", MAY_1, f"SELECT {value} AS wait")

    with pytest.raises(PartitaError, match="waits: Iceberg has no type for the column wait"):
        target.load(shelf.catalog)

    assert not (lake / "shop").exists()


def test_infinity_is_refused_and_leaves_no_files(shelf, target, lake):
    shelf.publish("t", MAY_1, "SELECT [DATE '9999-12-31'] AS until")
    shelf.publish("t", MAY_2, "SELECT ['infinity'::DATE] AS until")

    with pytest.raises(PartitaError, match=f"t/{MAY_2}: the column until.* holds infinity"):
        target.load(shelf.catalog)

    assert data_files(lake) == set()


def test_a_write_by_someone_else_does_not_last(shelf, target, lake):
    shelf.publish("orders", MAY_1, ids(1, 2))
    shelf.publish("orders", MAY_2, ids(3))
    shelf.load(target)
    table_of(lake).delete("id = 1")
    assert not target.is_current(shelf.catalog)

    assert "1 partition" in shelf.load(target)

    assert ids_in(lake) == [1, 2, 3]


@pytest.mark.parametrize("place", ["../lake", "lake"], ids=["shared", "in the folder"])
def test_someone_elses_table_is_left_alone(shelf, tmp_path, place):
    lake = (shelf.folder / place).resolve()
    target = shelf.target(**iceberg_settings(lake))
    with catalog_of(lake) as catalog:
        catalog.create_namespace("shop")
        catalog.create_table("shop.orders", pyarrow.schema({"id": "int32"}), str(tmp_path / "elsewhere"))
    shelf.publish("orders", MAY_1, ids(1))

    with pytest.raises(PartitaError, match="orders: this pipeline did not create it"):
        target.load(shelf.catalog)

    assert table_of(lake).snapshots() == []


@pytest.mark.parametrize("loss", ["entry", "catalog", "everything"])
def test_a_table_that_was_lost_is_loaded_again(shelf, target, lake, loss):
    for number in (1, 2):
        shelf.publish("orders", MAY_1, ids(number))
        shelf.load(target)
    if loss == "entry":
        with catalog_of(lake) as catalog:
            catalog.drop_table("shop.orders")
    else:
        (lake / "catalog.db").unlink() if loss == "catalog" else shutil.rmtree(lake)
    shelf.publish("orders", MAY_1, ids(3))

    shelf.load(target)

    assert ids_in(lake) == [3]


@pytest.mark.parametrize("is_moved", [False, True], ids=["copied", "moved"])
def test_a_lake_in_the_pipelines_folder_goes_with_it(project, is_moved):
    set_up(project, iceberg_settings("lake")).run()
    copy = copy_of(project)
    if is_moved:
        shutil.rmtree(project.folder)

    assert failed(correct(copy, 3)) == {}

    assert ids_in(copy.folder / "lake") == [1, 3]
    assert ids_in(project.folder / "lake") == ([] if is_moved else [1, 2])


@pytest.mark.parametrize("leaving_out", [(), (".partita", "catalog.db")], ids=["copy", "clone"])
def test_a_shared_warehouse_is_guarded_although_each_folder_has_its_own_catalog(project, lake, leaving_out):
    set_up(project, iceberg_settings(lake, uri="sqlite:///catalog.db")).run()
    other = copy_of(project, *leaving_out)
    correct(project, 3)

    with pytest.raises(PartitaError, match="partita adopt"):
        other.run()
    adopt(other.location)

    assert failed(correct(other, 4)) == {}
    assert ids_in(lake) == [1, 4]
    with pytest.raises(PartitaError, match="partita adopt"):
        project.run()


def test_a_dry_run_and_a_branch_write_nothing(project, lake):
    set_up(project, iceberg_settings(lake)).run(dry_run=True)
    assert not lake.exists()
    project.run()
    before = set(lake.rglob("*"))
    project.write("models/total.sql", "select sum(id) as id from orders")

    assert failed(project.on("totals").reprocess()) == {}

    assert set(lake.rglob("*")) == before


def test_a_catalog_in_postgresql_catches_up_after_a_failed_load_and_its_secrets_are_not_kept(
    project, lake, postgres_url, monkeypatch
):
    secrets = {"s3.secret-access-key": "written-out", "s3.sse.key": "${CIPHER}"}
    set_up(project, iceberg_settings(lake, uri="${LAKE}", **secrets))
    monkeypatch.setenv("CIPHER", "from-outside")
    monkeypatch.setenv("LAKE", f"{postgres_url}_written-out_from-outside")
    [error] = failed(project.run()).values()
    assert "***_***" in error

    monkeypatch.setenv("LAKE", postgres_url.replace("postgresql://", "postgres://"))
    assert failed(project.run()) == {}

    assert ids_in(lake) == [1, 2]
    assert query(postgres_url, "SELECT table_name FROM iceberg_tables") == [("orders",)]
    kept = b"".join(
        path.read_bytes() for path in (*project.folder.glob(".partita/**/*"), *lake.rglob("*")) if path.is_file()
    )
    assert b"written-out" not in kept
    assert b"from-outside" not in kept


@pytest.mark.cluster
def test_a_warehouse_on_s3_is_read_by_another_reader(project, s3_url, s3_server):
    set_up(project, iceberg_settings(".", warehouse=s3_url)).run()
    clone = copy_of(project, ".partita", "catalog.db")

    assert failed(correct(project, 3)) == {}

    url = f"{s3_server}/{s3_url.removeprefix('s3://')}/shop/orders"
    rows = ask_clickhouse(f"SELECT id FROM icebergS3('{url}', '{ACCESS_KEY}', '{SECRET_KEY}') ORDER BY id")
    assert rows["id"].to_pylist() == [1, 3]
    with pytest.raises(PartitaError, match="partita adopt"):
        clone.run()


def test_without_the_extra_a_run_says_how_to_install_it_and_changes_nothing(project, monkeypatch):
    set_up(project, iceberg_settings("lake"))
    monkeypatch.setitem(sys.modules, "pyiceberg", None)

    with pytest.raises(UsageError, match=r"pip install .*\[iceberg\]"):
        project.run()

    assert set(project.states().values()) == {"missing"}


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ({"namespace": "shop"}, "needs a catalog"),
        ({"catalog": {"name": "lake"}}, "needs a namespace"),
        ({"catalog": {"name": "lake"}, "namespace": "../shop"}, "cannot be the name of a namespace"),
        ({"catalog": {"uri": "sqlite:///catalog.db"}, "namespace": "shop"}, "needs a warehouse"),
        (iceberg_settings("lake") | {"mode": "append"}, "mode means nothing"),
    ],
)
def test_wrong_settings_are_named(project, target, error):
    with pytest.raises(UsageError, match=rf"pipeline.yaml:\d+: .*{error}"):
        set_up(project, {"type": "iceberg"} | target).run()
