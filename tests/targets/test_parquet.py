import json
import os
import shutil
from itertools import count

import duckdb
import pandas
import pyarrow.dataset
import pytest

from partita.core.checks import CheckResult
from partita.core.errors import PartitaError
from partita.storage.durable import sha256_of
from tests.support.shelf import MAY_1, MAY_2, MAY_3, Shelf, ids

DAY = f"orders/partition={MAY_1}"
INDEX = ".partita-shop.index"


@pytest.fixture
def target(shelf):
    shelf.publish("orders", MAY_1, ids(1, 2, 3), rows_in=5, rows_dropped=2, seconds=0.5)
    return shelf.target(type="parquet", path="out")


@pytest.fixture
def out(shelf):
    return shelf.folder / "out"


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def read(folder):
    return sorted(pandas.read_parquet(folder)["id"])


def manifest(folder):
    return json.loads((folder / "_manifest.json").read_text())


def test_each_partition_has_a_file_and_a_manifest_that_describes_it(shelf, target, out):
    shelf.publish("products", None, ids(7))
    shelf.checks[1] = [CheckResult("expect_x", "id", "warning", False, False, 3, "none", "one", ("2",))]

    assert shelf.load(target) == "wrote 2 partitions to out"

    names = ("_manifest.json", "data.parquet")
    assert files(out) == [INDEX, *(f"{folder}/{name}" for folder in (DAY, "products") for name in names)]
    expected = {"partition": MAY_1, "version": "v1", "run_id": "run-1", "rows_in": 5, "rows_out": 3, "rows_dropped": 2}
    expected |= {"sha256": sha256_of(out / DAY / "data.parquet"), "seconds": 0.5}
    assert expected.items() <= manifest(out / DAY).items()
    assert [(check["check"], check["passed"]) for check in manifest(out / DAY)["checks"]] == [("expect_x", False)]
    assert manifest(out / "products")["partition"] is None


def test_only_changed_days_are_written_and_new_checks_change_only_a_manifest(shelf, target, out):
    shelf.load(target)
    before = (out / DAY / "data.parquet").stat()
    shelf.publish("orders", MAY_2, ids(4))
    shelf.suites[1] = "new"
    shelf.checks[1] = [CheckResult("expect_x", None, "critical", True, False, 3, "", "")]

    assert shelf.load(target) == "wrote 1 partition to out"

    assert (out / DAY / "data.parquet").stat().st_ctime_ns == before.st_ctime_ns
    assert len(manifest(out / DAY)["checks"]) == 1


def test_all_days_share_one_schema_so_that_a_dataset_loses_no_column(shelf, target, out):
    shelf.publish("orders", MAY_2, "SELECT 4 AS id, 1 AS fee")
    shelf.load(target)
    shelf.publish("orders", MAY_3, "SELECT 2 ** 40 // 1 AS fee, 5::BIGINT AS id, 'x' AS note")

    shelf.load(target)

    dataset = pyarrow.dataset.dataset(out / "orders", partitioning="hive")
    assert len({fragment.physical_schema.remove_metadata() for fragment in dataset.get_fragments()}) == 1
    assert dataset.to_table()["fee"].to_pylist() == [None, None, None, 1, 2**40]
    assert list(pandas.read_parquet(out / "orders")["note"].dropna()) == ["x"]


def edit_in_place(out):
    path = out / DAY / "data.parquet"
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"\0" * 60)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def restore_backup(out):
    shutil.rmtree(out)
    out.with_name("backup").rename(out)


@pytest.mark.parametrize(
    "harm",
    [
        edit_in_place,
        restore_backup,
        shutil.rmtree,
        pytest.param(lambda out: shutil.copytree(out.with_name("backup"), out, dirs_exist_ok=True), id="overlaid"),
        pytest.param(lambda out: (out / DAY / "data.parquet").unlink(), id="no data"),
        pytest.param(lambda out: (out / DAY / "_manifest.json").unlink(), id="no manifest"),
        pytest.param(lambda out: (out / DAY / "_manifest.json").write_text("[{"), id="bad manifest"),
        pytest.param(lambda out: (out / INDEX).write_bytes(b"\xff"), id="bad index"),
    ],
)
def test_a_damaged_folder_recovers_and_the_store_is_untouched(shelf, target, out, harm):
    shelf.publish("orders", MAY_2, ids(4))
    shelf.load(target)
    shutil.copytree(out, out.with_name("backup"))
    shelf.withdraw("orders", MAY_2)
    build = shelf.publish("orders", MAY_1, ids(5))
    shelf.load(target)

    harm(out)

    assert not target.is_current(shelf.catalog)
    shelf.load(target)
    assert read(out / "orders") == [5]
    assert manifest(out / DAY)["sha256"] == sha256_of(out / DAY / "data.parquet")
    assert shelf.context.store.sha256(build.file.key) == build.file.sha256


def test_a_copied_folder_is_checked_but_not_rewritten(shelf, target, out):
    shelf.load(target)
    shutil.copytree(out, out.with_name("copy"))

    assert shelf.load(shelf.target(type="parquet", path="copy")) == "wrote 0 partitions to copy"


def load_and_die(target, catalog, renames, monkeypatch):
    """Whether the load needed more renames than this."""
    replace, done = os.replace, count()

    def dying_replace(*paths):
        if next(done) == renames:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", dying_replace)
        try:
            target.load(catalog)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize("renames", range(6))
def test_a_load_that_dies_leaves_whole_days_and_recovers_even_after_a_rollback(
    shelf, target, out, renames, monkeypatch
):
    shelf.load(target)
    shelf.publish("orders", MAY_1, ids(4, 5, 6, 7))
    shelf.publish("orders", MAY_2, ids(8))

    assert load_and_die(target, shelf.catalog, renames, monkeypatch)

    assert read(out / DAY) in ([1, 2, 3], [4, 5, 6, 7])
    assert not target.is_current(shelf.catalog)
    shelf.restore("orders", shelf.history["orders"][0])
    shelf.withdraw("orders", MAY_2)
    shelf.load(target)
    assert read(out / "orders") == [1, 2, 3]
    assert manifest(out / DAY)["sha256"] == sha256_of(out / DAY / "data.parquet")


def test_users_own_files_and_copies_are_never_deleted(shelf, target, out):
    shelf.load(target)
    shutil.copytree(out / "orders", out / "orders_backup")
    shutil.copytree(out / DAY, out / f"{DAY}.old")
    (out / DAY / "notes.txt").write_text("mine")
    (out / INDEX).unlink()
    before = files(out)
    shelf.tables.clear()
    shelf.removals = frozenset({"orders"})

    assert shelf.load(target) == "wrote 0 partitions to out and removed 1"

    assert set(before) - set(files(out)) == {f"{DAY}/data.parquet", f"{DAY}/_manifest.json"}


def test_a_file_that_partita_did_not_write_is_not_overwritten(shelf, target, out):
    (out / DAY).mkdir(parents=True)
    (out / DAY / "data.parquet").write_text("mine")

    with pytest.raises(PartitaError, match="holds files that partita did not write"):
        target.load(shelf.catalog)

    assert (out / DAY / "data.parquet").read_text() == "mine"


def test_two_pipelines_share_a_folder_but_not_a_table(shelf, target, out, tmp_path):
    shelf.load(target)
    other = Shelf(tmp_path / "other", "other")
    other.publish("visits", MAY_1, ids(9))
    theirs = other.target(type="parquet", path=str(out))
    other.load(theirs)
    assert target.is_current(shelf.catalog)

    other.publish("orders", MAY_2, ids(9))

    with pytest.raises(PartitaError, match="belongs to the pipeline shop"):
        theirs.load(other.catalog)
    assert read(out / "orders") == [1, 2, 3]


def test_a_column_named_partition_keeps_its_values_with_a_readers_defaults(shelf, target, out):
    shelf.load(target)
    shelf.publish("orders", MAY_2, "SELECT 4 AS id, 7 AS partition, 8 AS Partition_")

    shelf.load(target)

    assert read(out / "orders") == [1, 2, 3, 4]
    assert list(pandas.read_parquet(out / "orders")["partition"].dropna()) == [7]
    with duckdb.connect() as db:
        assert db.sql(f"SELECT partition, partition_ FROM '{out}/orders/*/*.parquet' WHERE id = 4").fetchall() == [
            (7, 8)
        ]
