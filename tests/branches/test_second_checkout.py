"""Two folders that share only a registry and a store, with the default target, whose path is relative."""

import shutil
import socket
import subprocess

import duckdb
import pytest
import yaml

from partita.core.errors import PartitaError
from partita.maintenance.adopt import adopt
from partita.maintenance.gc import collect
from tests.support.git import commit
from tests.support.shop import MAY_1, MAY_2, Shop


@pytest.fixture
def production(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", f"sqlite:///{tmp_path}/registry.db")
    monkeypatch.setenv("PARTITA_STORE", str(tmp_path / "store"))
    shop = Shop(tmp_path / "production")
    shop.configure(end=MAY_2)
    shop.run(MAY_1)
    return shop


def served(shop):
    with duckdb.connect(shop.folder / "warehouse.duckdb", read_only=True) as db:
        return db.sql("select revenue from total").fetchall()[0][0]


def colleague_of(production):
    other = Shop(production.folder.with_name("colleague"))
    other.configure(end=MAY_2)
    return other


@pytest.mark.parametrize("host", [socket.gethostname(), "laptop"], ids=["this machine", "another"])
def test_it_cannot_change_main_and_leave_productions_targets_behind(production, monkeypatch, host):
    production.run()
    colleague = colleague_of(production)
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    colleague.fix_refunds()
    colleague.on("fix").reprocess()

    for command in (
        lambda: colleague.publish("fix"),
        colleague.reprocess,
        colleague.rollback,
        lambda: collect(colleague.location),
    ):
        with pytest.raises(PartitaError, match=f"warehouse.duckdb.* are in {production.folder}"):
            command()
    assert production.total() == served(production) == 25

    monkeypatch.setenv("PARTITA_STATE", str(production.folder / ".partita"))
    assert colleague.publish("fix")["failed"] == []
    assert production.total() == served(production) == 20


@pytest.mark.parametrize("how", ["adopted", "the old folder is gone", "a clone on another worker"])
def test_a_pipeline_that_has_moved_runs_in_its_new_folder(production, monkeypatch, how):
    moved = colleague_of(production)
    if how == "adopted":
        assert adopt(moved.location) == ["the targets with relative paths"]
    elif how == "the old folder is gone":
        shutil.rmtree(production.folder)
    else:
        monkeypatch.setattr(socket, "gethostname", lambda: "another-worker")

    assert (moved.run()["failed"], served(moved)) == ([], 25)


@pytest.fixture
def behind(shop, checkout):
    """A checkout that has not pulled the model `gross`."""
    other = checkout()
    shop.configure(models=dict.fromkeys(("lines", "daily", "gross"), "partitioned"))
    shop.write("models/gross.sql", "select sum(amount * rate) as amount from orders, rates")
    shop.run()
    return other


def test_its_rollback_covers_the_tables_that_it_has_not_pulled(shop, behind):
    shop.deliver(MAY_1, "1,1000,paid")
    shop.run()

    outcome = behind.rollback()

    assert shop.query("select sum(amount) from gross") == [(35,)]
    assert not any("has left the pipeline" in warning for warning in outcome["warnings"])


def test_its_close_covers_the_tables_that_it_has_not_pulled(shop, behind):
    behind.close(MAY_2)

    shop.write("rates.csv", "rate\n2\n")
    shop.run()
    shop.reprocess()

    assert shop.query("select amount from gross order by _partition") == [(10,), (15,), (20,)]


@pytest.mark.parametrize("has_git", [False, True])
def test_its_new_branch_keeps_the_tables_that_it_has_not_pulled(shop, behind, has_git):
    if has_git:
        commit(behind.folder)
    behind.fix_refunds()

    outcome = behind.on("fix").reprocess()
    behind.publish("fix")

    assert any(each.startswith("gross: the published code is used") for each in outcome["warnings"])
    assert (shop.total(), shop.query("select sum(amount) from gross")) == (30, [(35,)])


@pytest.mark.parametrize("is_committed", [False, True])
def test_its_branch_removes_the_tables_that_its_git_history_has_had(shop, checkout, is_committed):
    other = checkout()
    commit(other.folder)
    (other.folder / "models/total.sql").unlink()
    other.edit("models/lines.sql", "amount * rate as amount from orders, rates", "amount from orders")
    other.configure(
        sources={"orders": yaml.safe_load((shop.folder / "pipeline.yaml").read_text())["sources"]["orders"]}
    )
    if is_committed:
        commit(other.folder)

    other.on("less").reprocess()

    assert {name.partition("/")[0] for name in other.on("less").states()} == {"orders", "lines", "daily"}


def test_a_shallow_clone_keeps_the_tables_that_it_lacks(shop, behind, tmp_path):
    commit(behind.folder)
    clone = Shop(tmp_path / "shallow")
    shutil.rmtree(clone.folder)
    subprocess.run(["git", "clone", "-q", "--depth=1", behind.folder.as_uri(), clone.folder], check=True)
    clone.fix_refunds()

    clone.on("fix").reprocess()
    shop.publish("fix")

    assert (shop.total(), shop.query("select sum(amount) from gross")) == (30, [(35,)])


def test_outside_git_it_keeps_the_tables_of_a_shared_store_that_it_lacks(production):
    colleague = colleague_of(production)
    production.write("models/gross.sql", "select sum(amount) as amount from orders")
    production.run()
    colleague.fix_refunds()

    colleague.on("fix").reprocess()
    production.publish("fix")

    assert (production.total(), production.query("select amount from gross")) == (20, [(25,)])
