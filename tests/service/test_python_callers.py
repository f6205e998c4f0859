"""`partita.Pipeline` in a process of the user's own."""

import json
import textwrap

import pytest

from tests.support.prefect_server import Shell, wait_for

pytestmark = pytest.mark.xdist_group("prefect")

OBSERVED = """
    import asyncio, gc, logging, os, signal, sys
    from partita import Pipeline

    for name in [name for name in os.environ if "TRACK" in name or "ANALYTICS" in name or "TELEMETRY" in name]:
        del os.environ[name]
    logging.basicConfig(filename="own.log", filemode="w", level=logging.ERROR)

    def settings():
        root = logging.getLogger()
        collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
        logs = root.level, root.handlers[:], logging.raiseExceptions, logging.root.manager.disable
        return dict(os.environ), collector, logs, os.getcwd(), signal.getsignal(signal.SIGINT)

    async def as_in_a_notebook():
        before = settings()
        assert len(Pipeline().run()["published"]) == 4
        assert Pipeline().query("from daily_sales").num_rows == 2
        assert settings() == before, [pair for pair in zip(before, settings()) if pair[0] != pair[1]]

    asyncio.run(as_in_a_notebook())
    logging.error("still open")
    assert "still open" in open("own.log").read()
    print("prefect" in sys.modules)
"""


@pytest.fixture
def shop(project):
    return project.copy_example("shop")


def python(shell, shop, script):
    return shell.run("python", "-c", textwrap.dedent(script), cwd=shop.folder)


def test_a_run_with_no_server_imports_no_prefect_and_changes_no_setting(shop, tmp_path):
    done = python(Shell(PREFECT_HOME=tmp_path / "home"), shop, OBSERVED)

    assert (done.stdout, done.stderr) == ("False\n", "")
    assert not (tmp_path / "home").exists()


def test_a_run_on_a_server_changes_no_setting(prefect_server, shop):
    done = python(prefect_server.shell, shop, OBSERVED)

    assert (done.stdout, done.stderr) == ("True\n", "")


def test_a_run_inside_a_flow_is_a_subflow_and_prefect_never_sees_its_registry(prefect_server, shop):
    script = """
        import json
        from prefect import flow, runtime
        from partita import Pipeline

        @flow(retries=1)
        def nightly():
            outcome = Pipeline(registry="sqlite:///hidden.db").run()
            print(json.dumps([runtime.flow_run.id, outcome["run_id"], len(outcome["published"])]))
            assert runtime.flow_run.run_count > 1, "a later step fails once"

        nightly()
    """

    first, retried = map(json.loads, python(prefect_server.shell, shop, script).stdout.splitlines())

    parent_id, run_id, count = first
    run = prefect_server.finished(run_id)
    assert (run["state_type"], count, retried[2]) == ("COMPLETED", 4, 0)
    assert prefect_server.get(f"/task_runs/{run['parent_task_run_id']}")["flow_run_id"] == parent_id
    wait_for(lambda: "load duckdb warehouse.duckdb" in prefect_server.tasks(run_id))
    assert (shop.folder / "hidden.db").exists()
    assert "hidden.db" not in str([run, prefect_server.tasks(parent_id), prefect_server.log(run_id)])
