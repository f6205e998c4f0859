import gzip
import hashlib
import io
import json
import os
import pickle
import shutil
from pathlib import Path

import duckdb
import pyarrow.parquet
import pytest

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.storage.store import open_store, raw_key
from tests.support.postgres import free_port
from tests.support.project import failed, published
from tests.support.s3 import SECRET_KEY, s3_environment, write_object
from tests.support.shelf import MAY_1, MAY_2, Shelf, ids

pytestmark = pytest.mark.cluster


@pytest.fixture
def store(s3_url, tmp_path):
    (tmp_path / "pipeline").mkdir(exist_ok=True)
    return open_store(s3_url, tmp_path / "pipeline" / ".partita")


def keep(store, content):
    with store.scratch() as scratch, store.putting() as batch:
        return batch.keep_raw(io.BytesIO(content), scratch)[0]


def cut_the_network(monkeypatch):
    for name, value in s3_environment(f"http://127.0.0.1:{free_port()}").items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("size", [0, 10, 25 * 2**20])
def test_what_is_kept_can_be_listed_read_without_the_cache_and_deleted(store, s3, size):
    content = os.urandom(size)
    sha256 = keep(store, content)
    key = raw_key(sha256)
    write_object(s3, "raw/someone/else.csv", b"theirs")

    assert store.trim_cache({key}) == 0
    assert store.trim_cache(()) == size
    assert not store.is_local([key])
    assert store.raw(sha256).read_bytes() == content
    assert (list(store.sizes()), store.sha256(key)) == ([(key, size)], sha256)
    store.delete(key)
    store.delete(key)
    assert (store.exists(key), store.sha256(key), store.is_local([key])) == (False, None, False)
    with pytest.raises(PartitaError, match="gone from the store"):
        store.local(key)


def test_a_damaged_object_is_never_served_and_the_cache_does_not_hide_it(store, s3):
    sha256 = keep(store, b"right")

    write_object(s3, raw_key(sha256), b"wrong")

    assert store.sha256(raw_key(sha256)) != sha256
    store.trim_cache(())
    for _ in range(2):
        with pytest.raises(PartitaError, match="is damaged"):
            store.raw(sha256)


def test_a_pickled_store_reads_the_same_objects_and_holds_no_secret(store):
    sha256, sent = keep(store, b"rows"), pickle.dumps(store)
    store.trim_cache(())

    assert pickle.loads(sent).raw(sha256).read_bytes() == b"rows"
    assert SECRET_KEY.encode() not in sent


def test_many_copies_are_fetched_at_once_and_one_that_is_gone_is_an_error(store):
    contents = [str(number % 15).encode() for number in range(20)]
    keys = [raw_key(keep(store, content)) for content in contents]
    store.trim_cache(())

    assert [Path(path).read_bytes() for path in store.locals(keys)] == contents
    store.delete(keys[7])
    with pytest.raises(PartitaError, match="gone from the store"):
        store.locals(keys)


def test_a_network_fault_is_transient_and_never_taken_for_absence(store, monkeypatch):
    key = raw_key(keep(store, b"rows"))
    store.trim_cache(())

    cut_the_network(monkeypatch)

    for call in (store.exists, store.sha256, store.local, store.delete, lambda _: keep(store, b"more")):
        with pytest.raises(TransientError):
            call(key)
    assert not store.is_local([raw_key(hashlib.sha256(b"more").hexdigest())])


def test_wrong_credentials_fail_for_good_and_are_not_shown(store, monkeypatch):
    key = raw_key(keep(store, b"rows"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")

    for call in (store.exists, store.sha256, lambda _: keep(store, b"more"), lambda _: list(store.sizes())):
        with pytest.raises(PartitaError, match="credentials") as raised:
            call(key)
        assert type(raised.value) is PartitaError
        assert "hunter2" not in str(raised.value)


def test_a_missing_bucket_is_named_and_not_taken_for_a_missing_file(s3_url, tmp_path):
    with pytest.raises(PartitaError, match="there is no bucket nowhere"):
        open_store("s3://nowhere/store", tmp_path).sha256(raw_key("0" * 64))


def test_a_location_with_no_bucket_is_refused(tmp_path):
    for location in ("s3://", "s3:///shop"):
        with pytest.raises(UsageError, match="is not an S3 location"):
            open_store(location, tmp_path)


def test_duckdb_views_read_the_cache_and_recover_when_it_is_trimmed(store, tmp_path):
    shelf = Shelf(tmp_path / "pipeline", store=store)
    shelf.publish("orders", MAY_1, ids(1))
    target = shelf.target(type="duckdb", path="warehouse.duckdb")
    shelf.load(target)

    store.trim_cache(())

    assert not target.is_current(shelf.catalog)
    shelf.load(target)
    with duckdb.connect(target.path, read_only=True) as db:
        assert db.sql("SELECT id FROM orders").fetchall() == [(1,)]


def test_a_parquet_target_on_s3_follows_changes_and_recovers(shelf, s3_url, s3, monkeypatch):
    target, day = shelf.target(type="parquet", path=f"{s3_url}/out/"), f"out/orders/partition={MAY_1}"
    shelf.publish("orders", MAY_1, ids(1, 2, 3))
    shelf.publish("orders", MAY_2, ids(4))
    shelf.publish("products", None, ids(5))
    shelf.load(target)
    write_object(s3, f"out/orders/partition={MAY_2}/_notes", b"mine")
    shelf.publish("orders", MAY_1, ids(1, 3))
    shelf.withdraw("orders", MAY_2)
    assert shelf.load(target) == f"wrote 1 partition to {s3_url}/out/ and removed 1"

    write_object(s3, f"{day}/data.parquet", b"junk")

    assert not target.is_current(shelf.catalog)
    shelf.load(target)
    assert pyarrow.parquet.read_table("out/orders", filesystem=s3)["id"].to_pylist() == [1, 3]
    manifest = json.loads(s3.open_input_file(f"{day}/_manifest.json").read())
    assert manifest["sha256"] == hashlib.sha256(s3.open_input_file(f"{day}/data.parquet").read()).hexdigest()
    assert s3.open_input_file(f"out/orders/partition={MAY_2}/_notes").read() == b"mine"
    cut_the_network(monkeypatch)
    assert not target.is_current(shelf.catalog)
    with pytest.raises(TransientError):
        target.load(shelf.catalog)


@pytest.fixture
def lake(project, s3_url, s3, monkeypatch):
    monkeypatch.setenv("LAKE", s3_url)
    monkeypatch.setenv("PARTITA_STORE", f"{s3_url}/store")
    write_object(s3, f"in/{MAY_1}/a b.csv.gz", gzip.compress(b"id\n1\n"))
    write_object(s3, f"in/{MAY_2}/a b.csv.gz", gzip.compress(b"id\n2\n"))
    project.write("models/total.sql", "SELECT sum(id) AS total FROM orders")

    def configure(path):
        source = {"path": "${LAKE}/in/" + path, "columns": {"id": "int"}, "missing": "skip"}
        targets = [{"type": "duckdb"}, {"type": "parquet", "path": "${LAKE}/out"}]
        project.configure(start=MAY_1, end="2025-05-03", sources={"orders": source}, targets=targets)

    return configure


@pytest.mark.parametrize("path", ["{date}/a b.csv.gz", "**/{date}/*.gz"])
def test_a_pipeline_runs_from_s3_to_s3_and_notices_a_correction_of_the_same_size(project, lake, s3, path):
    lake(path)
    assert published(project.run()) == [f"orders/{MAY_1}", f"orders/{MAY_2}", "total"]
    assert published(project.run()) == []
    shutil.rmtree(project.folder / ".partita" / "cache")

    write_object(s3, f"in/{MAY_2}/a b.csv.gz", gzip.compress(b"id\n7\n"))

    assert published(project.run()) == [f"orders/{MAY_2}", "total"]
    assert pyarrow.parquet.read_table("out/total", filesystem=s3)["total"].to_pylist() == [8]


@pytest.mark.parametrize("path", ["{date}/a b.csv.gz", "{date}/*.gz"])
def test_a_source_out_of_reach_fails_its_days_and_skips_none(project, lake, path, monkeypatch):
    lake(path)
    monkeypatch.delenv("PARTITA_STORE")
    cut_the_network(monkeypatch)

    errors = failed(project.run())

    assert "cannot be read" in errors[f"orders/{MAY_1}"]
    assert "skipped" not in project.states().values()
