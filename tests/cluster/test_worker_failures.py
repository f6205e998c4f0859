"""What users meet when a cluster is set up wrongly, or falls apart."""

import shutil

import pytest

from tests.support.dask_cluster import relay_to
from tests.support.postgres import free_port
from tests.support.prefect_server import finish, wait_for
from tests.support.project import failed, published

pytestmark = pytest.mark.cluster


@pytest.fixture
def small(remote):
    remote.project.write("data/orders.csv", "amount\n1\n2\n")
    remote.project.write("models/total.sql", "select sum(amount) as total from orders")
    source = {"path": "data/orders.csv", "columns": {"amount": "int"}}
    remote.project.configure(start="2026-05-01", end="2026-05-01", sources={"orders": source})
    return remote


def test_a_scheduler_that_is_not_there_is_named(small):
    address = f"tcp://127.0.0.1:{free_port()}"

    assert f"the Dask scheduler at {address} cannot be reached" in small.refusal("run", PARTITA_DASK_ADDRESS=address)


def test_a_port_out_of_range_is_a_mistake_and_not_another_port(small, cluster):
    address = f"tcp://127.0.0.1:{cluster.port + 2**16}"

    assert "Write tcp://HOST:PORT" in small.refusal("run", status=2, PARTITA_DASK_ADDRESS=address)


def test_a_store_on_disk_is_refused_unless_the_workers_share_it(small, cluster, tmp_path, new_database):
    cluster.scale(2)
    # This path leads elsewhere in each process, as any does on another machine.
    message = small.refusal("run", PARTITA_STORE="/proc/self/cwd/store", PARTITA_REGISTRY_URL=new_database())

    assert "cannot see, or may not write to, the store in /proc/self/cwd/store" in message
    assert not list(cluster.folder.glob("*/store"))

    small.shell = small.shell.having(PARTITA_STORE=tmp_path / "shared")

    assert published(small.run("run")) == ["orders", "total"]
    assert small.query("select total from total") == [(3,)]


def test_workers_take_a_run_with_no_prefect_server_and_report_the_next_to_its_server(small, cluster, tmp_path):
    workers = cluster.scale(2)
    small.project.write("models/seen.py", "import os, pandas\ndef model(orders): return orders.assign(pid=os.getpid())")

    small.run("run", PREFECT_API_URL="", PREFECT_HOME=tmp_path)
    small.project.write("models/later.sql", "select * from seen")
    outcome = small.run("run")

    assert small.query("select pid from seen")[0][0] in [cluster.workers[name].pid for name in workers]
    assert list(small.workers_by_task(outcome["run_id"])) == ["transform later"]
    logs = "".join((cluster.folder / f"{name}.log").read_text() for name in workers)
    assert "failed to process" not in logs
    assert "Error logging to API" not in logs


def test_a_task_that_kills_its_workers_fails_alone(small, cluster):
    cluster.scale(2)
    small.project.write("models/fatal.py", "import os\ndef model(total): os._exit(1)")

    outcome = small.run("run", status=1)

    assert "each of the 2 Dask workers that took this task died" in failed(outcome)["fatal"]
    assert published(outcome) == ["orders", "total"]


def test_a_run_does_not_wait_for_workers_for_ever(small, cluster):
    cluster.scale(0)

    assert "has had no worker for 1 s" in small.refusal("run", PARTITA_DASK_WAIT=1)


def test_a_worker_with_other_code_builds_nothing_whether_it_joins_late_or_is_there(small, cluster, installed, tmp_path):
    shutil.copytree(installed, tmp_path / "other")
    with (tmp_path / "other/partita/tasks/extract.py").open("a") as module:
        module.write("FIXED = True\n")
    cluster.scale(0)
    wait_for(lambda: not cluster.has_tasks())
    command = small.start("run")
    wait_for(cluster.has_tasks)

    name = cluster.add_worker(PYTHONPATH=tmp_path / "other")

    try:
        assert f"the Dask worker {name} has partita" in finish(command, 1).stderr
        assert "the Dask worker at tcp://127.0.0.1" in small.refusal("run")
    finally:
        cluster.kill(name)


def test_a_worker_that_the_prefect_server_refuses_is_told_what_it_needs(small, cluster):
    cluster.scale(0)
    name = cluster.add_worker(PREFECT_API_AUTH_STRING="admin:outdated")

    try:
        assert "Give the workers PREFECT_API_AUTH_STRING" in small.refusal("run")
    finally:
        cluster.kill(name)


def test_a_lost_scheduler_ends_the_run_and_the_next_one_finishes_the_work(small, cluster):
    cluster.scale(1)
    cluster.set_trap("builds/total/")
    with relay_to(cluster) as relay:
        command = small.start("run", PARTITA_DASK_ADDRESS=relay.address)
        stuck = cluster.caught(command)

        relay.is_cut = True

        message = finish(command, 1).stderr
    cluster.kill(stuck)
    assert f"the connection to the Dask scheduler at {relay.address} was lost" in message
    assert "Traceback" not in message
    assert published(small.run("run", PARTITA_DASK_ADDRESS="")) == ["orders", "total"]
