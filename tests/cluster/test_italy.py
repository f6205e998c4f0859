import json
from fnmatch import fnmatch

import pytest

from tests.support.prefect_server import finish, wait_for
from tests.support.project import Project, failed

pytestmark = pytest.mark.cluster

ROWS = {"regions": 7203, "daily_totals": 343, "new_cases_7d": 7203, "monthly_summary": 12}
BACKFILL = ("backfill", "--start", "2020-02-24", "--end", "2021-01-31")


def tables_of(pipeline):
    return {table: pipeline.query(f"select * exclude (_run_id) from {table} order by all") for table in ROWS}


def finishers(remote, outcome, task):
    return [worker for name, worker in remote.workers_so_far(outcome["run_id"]).items() if fnmatch(name, task)]


@pytest.fixture(scope="module")
def local(tmp_path_factory, real_data):
    """The rows and the warnings of a run in this process, on SQLite and a folder."""
    project = Project(tmp_path_factory.mktemp("local")).copy_example("italy-covid")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ITALY_COVID_DATA", str(real_data / "italy-covid"))
        outcome = project.backfill("2020-02-24", "2021-01-31")
        tables = tables_of(project)
    assert {table: len(rows) for table, rows in tables.items()} == ROWS
    return tables, outcome["warnings"]


@pytest.fixture
def italy(remote, real_data):
    remote.project.copy_example("italy-covid")
    remote.shell = remote.shell.having(ITALY_COVID_DATA=real_data / "italy-covid")
    return remote


def test_two_workers_give_the_rows_and_warnings_of_a_local_run(italy, cluster, local):
    workers = cluster.scale(2)

    outcome = italy.run(*BACKFILL)

    assert (tables_of(italy), outcome["warnings"]) == local
    tasks = italy.workers_by_task(outcome["run_id"])
    assert set(tasks.values()) == workers
    assert {" ".join(name.split()[:2]) for name in tasks} == {
        *("extract regions", "gate regions"),
        *("transform daily_totals", "transform new_cases_7d", "transform monthly_summary"),
    }
    assert not [path for name in workers for path in (cluster.folder / name).rglob("*.parquet")]
    assert not list((italy.project.folder / ".partita").glob("*.db"))


def test_a_worker_killed_in_mid_task_costs_no_row(italy, cluster, local):
    cluster.scale(2)
    cluster.set_trap("builds/regions/2021-01-15")
    command = italy.start(*BACKFILL)
    victim = cluster.caught(command)

    cluster.kill(victim)

    outcome = json.loads(finish(command).stdout)
    assert failed(outcome) == {}
    assert (tables_of(italy), outcome["warnings"]) == local
    assert wait_for(lambda: finishers(italy, outcome, "extract regions *01-31")) == list(cluster.workers)
    italy.run("verify")
