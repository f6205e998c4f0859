"""A store or target outside the pipeline's folder serves the registry that knows its last publication."""

import os
import shutil
import time

import duckdb
import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.engine.executor import LocalExecutor
from partita.inspect.plan import plan
from partita.maintenance.adopt import adopt
from partita.maintenance.gc import collect
from tests.support.iceberg import iceberg_settings
from tests.support.project import Project, failed, published
from tests.support.shelf import MAY_1, MAY_2, query
from tests.targets.conftest import Reader


def set_up(project, *targets):
    source = {"path": "data/{date}.csv", "columns": {"id": "int"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"orders": source}, targets=list(targets))
    project.write(f"data/{MAY_1}.csv", "id\n1\n")
    project.write(f"data/{MAY_2}.csv", "id\n2\n")
    return project


def copy_of(project, *leaving_out):
    folder = project.folder.with_name("copy")
    return Project(shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns(*leaving_out)))


def correct(project, number):
    project.write(f"data/{MAY_2}.csv", f"id\n{number}\n")
    return project.run()


@pytest.fixture
def shared(reader, tmp_path):
    """A target outside the pipeline's folder."""
    shared = Reader(reader.kind, tmp_path / "shared", reader.url)
    if "path" in shared.settings:
        shared.settings["path"] = str(shared.folder / shared.settings["path"])
    if shared.kind == "iceberg":
        shared.settings = iceberg_settings(shared.folder / "lake")
    return shared


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.cluster)])
def store(request, tmp_path, monkeypatch):
    location = request.getfixturevalue("s3_url") if request.param == "s3" else str(tmp_path / "store")
    monkeypatch.setenv("PARTITA_STORE", location)


def forget_the_publication(shared):
    """As release 0.1.0 left its targets. It had no Iceberg target."""
    if shared.url:
        query(shared.url, "DELETE FROM _partita_test WHERE name = ''")
    elif shared.kind == "parquet":
        (shared.folder / "out/.partita-test.index").unlink()
    elif shared.kind == "duckdb":
        with duckdb.connect(shared.folder / "warehouse.duckdb") as db:
            db.execute("COMMENT ON VIEW orders IS 'Published by the partita pipeline test'")


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_fresh_clone_is_refused_a_target_and_nothing_changes(project, shared, is_marked):
    set_up(project, shared.settings).run()
    if not is_marked:
        forget_the_publication(shared)
    clone = copy_of(project, ".partita")

    with pytest.raises(PartitaError, match="partita adopt"):
        clone.run(MAY_2)

    assert shared.ids("orders") == [1, 2]
    with clone.open() as workspace:
        assert not workspace.registry.has_runs()
        assert "partita adopt" in str(plan(workspace, clone.request(Command.RUN))["warnings"])
    assert failed(clone.run(dry_run=True)) == failed(correct(project, 3)) == {}
    assert shared.ids("orders") == [1, 3]


def test_a_copy_that_missed_a_rollback_is_refused_until_it_adopts_the_target(project, shared):
    set_up(project, shared.settings).run()
    correct(project, 3)
    copy = copy_of(project)
    project.rollback()

    for command in (copy.run, copy.rollback, copy.reprocess, lambda: collect(copy.location)):
        with pytest.raises(PartitaError, match="partita adopt"):
            command()
    assert shared.ids("orders") == [1, 2]

    assert len(adopt(copy.location)) == 1
    assert adopt(copy.location) == []
    assert failed(correct(copy, 4)) == {}
    assert shared.ids("orders") == [1, 4]
    with pytest.raises(PartitaError, match="partita adopt"):
        project.run()


def test_a_copy_that_missed_a_close_cannot_change_the_closed_rows(project, shared):
    set_up(project, shared.settings).run()
    copy = copy_of(project)
    project.close(MAY_2)

    for command in (lambda: correct(copy, 3), lambda: copy.close(MAY_1)):
        with pytest.raises(PartitaError, match="took the close of"):
            command()

    assert failed(project.run()) == {}
    assert shared.ids("orders") == [1, 2]
    adopt(copy.location)
    assert failed(copy.run()) == {}
    assert shared.ids("orders") == [1, 3]


@pytest.mark.usefixtures("store")
def test_a_copy_that_missed_a_close_is_refused_the_store(project):
    set_up(project).run()
    copy = copy_of(project)
    project.close(MAY_2)

    with pytest.raises(PartitaError, match="took the close of"):
        correct(copy, 3)


def test_a_target_taken_during_a_run_is_not_loaded(project, shared):
    class Overtaken(LocalExecutor):
        def load(self, job):
            clone.run(MAY_1)
            return super().load(job)

    clone = copy_of(set_up(project, shared.settings))

    assert "partita adopt" in str(failed(project.run(steps=Overtaken())))
    assert shared.ids("orders") == [1]


def test_targets_in_the_folder_follow_a_registry_that_starts_anew(project):
    readers = [Reader(kind, project.folder, None) for kind in ("duckdb", "parquet", "iceberg")]
    set_up(project, *(reader.settings for reader in readers)).run()
    shutil.rmtree(project.folder / ".partita")

    assert failed(correct(project, 3)) == {}

    assert [reader.ids("orders") for reader in readers] == [[1, 3]] * 3


def test_a_copy_of_the_registry_is_refused_a_store_that_has_moved_on(project, store):
    set_up(project).run()
    copy = copy_of(project)
    correct(project, 3)

    for command in (lambda: collect(copy.location, keep_days=0), copy.run, lambda: copy.skip("orders", MAY_1)):
        with pytest.raises(PartitaError, match="partita adopt"):
            command()

    adopt(copy.location)
    assert collect(copy.location)["bytes"] == 0
    assert project.query("select id from orders order by 1") == [(1,), (3,)]
    assert failed(correct(copy, 4)) == {}


def test_gc_is_refused_what_another_registry_has_stored_and_not_published(project, store):
    set_up(project).run()
    copy = copy_of(project)
    assert failed(correct(project, "oops"))

    with pytest.raises(PartitaError, match="partita adopt"):
        collect(copy.location, keep_days=0)


def test_a_dry_run_in_a_copy_does_not_take_the_store(project, store):
    set_up(project).run()
    copy = copy_of(project)
    copy.write(f"data/{MAY_2}.csv", "id\n9\n")

    copy.run(dry_run=True)

    assert failed(correct(project, 3)) == {}


@pytest.mark.parametrize("leaving_out", [(), (".partita",)], ids=["copy", "clone"])
def test_a_store_without_marks_serves_the_registry_that_filled_it(project, tmp_path, monkeypatch, leaving_out):
    monkeypatch.setenv("PARTITA_STORE", str(tmp_path / "store"))
    set_up(project).run()
    other = copy_of(project, *leaving_out)
    correct(project, 3)
    shutil.rmtree(tmp_path / "store/test/marks")

    with pytest.raises(PartitaError, match="partita adopt"):
        other.run()

    assert failed(correct(project, 4)) == {}


def test_gc_frees_a_file_that_the_registry_does_not_know_only_when_it_is_old(project):
    set_up(project).run()
    young, old = (project.write(f".partita/store/builds/orders/whole-{64 * n}.parquet", n) for n in "01")
    os.utime(old, (time.time() - 31 * 86400,) * 2)

    collect(project.location)

    assert (young.exists(), old.exists()) == (True, False)


@pytest.mark.cluster
def test_a_fresh_clone_is_refused_a_parquet_target_on_s3(project, s3_url):
    set_up(project, {"type": "parquet", "path": s3_url}).run()
    clone = copy_of(project, ".partita")

    with pytest.raises(PartitaError, match="partita adopt"):
        clone.run(MAY_2)

    adopt(clone.location)
    assert failed(clone.run()) == {}


@pytest.mark.parametrize("has_old_copy", [False, True])
def test_a_run_that_forgot_its_store_is_refused(project, store, monkeypatch, has_old_copy):
    set_up(project)
    if has_old_copy:
        with monkeypatch.context() as before:
            before.delenv("PARTITA_STORE")
            project.run(MAY_1)
        assert len(adopt(project.location)) == 1
    project.run(MAY_2)

    with monkeypatch.context() as forgetful, pytest.raises(PartitaError, match=r"(?s)newest.*PARTITA_STORE"):
        forgetful.delenv("PARTITA_STORE")
        correct(project, 3)

    assert "orders/2025-05-02" in published(project.run())


def test_a_store_is_moved_by_copying_its_files(project, tmp_path, monkeypatch):
    set_up(project).run()
    monkeypatch.setenv("PARTITA_STORE", str(tmp_path / "store"))
    with pytest.raises(PartitaError, match="newest"):
        correct(project, 3)

    for area in ("raw", "builds"):
        shutil.copytree(project.folder / ".partita/store" / area, tmp_path / "store/test" / area)

    assert failed(project.run()) == {}
    assert project.query("select id from orders order by id") == [(1,), (3,)]
