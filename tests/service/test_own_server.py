"""Commands and `partita serve` when nobody has started a Prefect server for them."""

import signal
import socket
from datetime import datetime

import psutil
import pytest

from partita import Pipeline
from tests.service.helpers import add_feed, alive, hanging_feed, partita, serving
from tests.support.postgres import free_port
from tests.support.prefect_server import Api, Shell, finish, wait_for

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return Shell(PREFECT_HOME=tmp_path_factory.mktemp("home"))


@pytest.fixture
def shop(project):
    return project.copy_example("shop")


def test_serve_shows_the_runs_that_were_made_before_it(shell, shop):
    before, port = shop.run(), free_port()
    api = Api(port, auth=("admin", "sesame"))

    with serving(shell.having(PREFECT_SERVER_API_AUTH_STRING="admin:sesame"), shop, "--port", port):
        [run] = wait_for(lambda: api.post("/flow_runs/filter"))
        run = wait_for(lambda: (found := api.finished(run["id"]))["total_run_time"] and found)

        [past] = Pipeline(shop.folder).history()["runs"]
        assert run["state_type"] == "COMPLETED"
        assert datetime.fromisoformat(run["start_time"]) == datetime.fromisoformat(past["started_at"])
        assert datetime.fromisoformat(run["end_time"]) == datetime.fromisoformat(past["ended_at"])
        assert Api(port).http.put("/partita/flow_run_times").status_code == 401
        assert before["run_id"] in api.log(run["id"])[0]


def test_a_server_that_is_down_gets_a_message_unless_there_is_nothing_to_do(shell, shop):
    shell = shell.having(PREFECT_API_URL=f"http://user:hunter2@127.0.0.1:{free_port()}/api")

    refused = shell.run("partita", "run", "--pipeline", shop.folder, status=1)
    shop.run()

    assert "cannot be reached" in refused.stderr
    assert "PREFECT_API_URL" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert "hunter2" not in refused.stderr
    assert partita(shell, shop, "run")["run_id"] is None


def test_a_port_in_use_gets_a_message(shell, shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        refused = shell.run("partita", "serve", "--port", port, "--pipeline", shop.folder, status=1)

    assert f"port {port} cannot be used: address already in use" in refused.stderr


def test_serve_leaves_no_process_and_no_run_in_limbo_however_it_ends(shell, shop):
    add_feed(shop)
    port = free_port()
    api = Api(port, auth=("admin", "sesame"))
    shell = shell.having(PREFECT_SERVER_API_AUTH_STRING="admin:sesame")

    with serving(shell, shop, "--port", port) as service, hanging_feed(shop) as stuck:
        abandoned = api.start_run("partita-run/shop")
        path = f"/deployments/{api.deployment('partita-run/shop')['id']}"
        api.http.post(f"{path}/schedules", json=[{"schedule": {"cron": "0 0 29 2 *"}}]).raise_for_status()
        stuck()
        family = psutil.Process(service.pid).children(recursive=True)
        listening = [each.laddr for process in family for each in process.net_connections() if each.status == "LISTEN"]
        service.kill()
        wait_for(lambda: not alive(family))
    assert listening == [("127.0.0.1", port)]

    with serving(shell, shop, "--port", port) as service, hanging_feed(shop) as stuck:
        assert api.finished(abandoned)["state"]["message"].startswith("partita serve died during the run.")
        assert "serving shop on 1 schedule added in Prefect" in service.log.read_text()
        assert "<html" in api.http.get(f"http://127.0.0.1:{port}/v2/", follow_redirects=True).text
        command = shell.start("partita", "run", "--pipeline", shop.folder)
        stuck()
        family = psutil.Process(service.pid).children(recursive=True)
        helpers = [each for each in family if each.ppid() == service.pid and "multiprocessing" in str(each.cmdline())]
        service.send_signal(signal.SIGTERM)
        assert service.wait() == 0
        assert not [process for process in alive(family) if process not in helpers]
        wait_for(lambda: not alive(family))
    assert "partita serve was stopped during the run" in finish(command, status=1).stderr
    assert "Crashed. partita serve was stopped during the run." in service.log.read_text().splitlines()[-1]
    assert [run["status"] for run in Pipeline(shop.folder).history()["runs"]] == ["crashed", "crashed"]
