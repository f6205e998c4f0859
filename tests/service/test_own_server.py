"""Commands and `partita serve` when nobody has started a Prefect server for them."""

import json
import signal
import socket
import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.service.helpers import add_feed, alive, hanging_feed, partita, serving
from tests.support.postgres import free_port
from tests.support.prefect_server import Api, Shell, finish, wait_for
from tests.support.project import Project, published

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return Shell(PREFECT_HOME=tmp_path_factory.mktemp("home"))


@pytest.fixture
def shop(project):
    return project.copy_example("shop")


def test_two_first_commands_at_once_are_quiet_and_keep_their_history(shell, shop, tmp_path):
    other = Project(tmp_path / "other").copy_example("shop")

    commands = [shell.start("partita", "run", "--json", "--pipeline", each.folder) for each in (shop, other)]
    servers = [wait_for(psutil.Process(command.pid).children)[0] for command in commands]
    results = [finish(command) for command in commands]

    assert [result.stderr for result in results] == ["", ""]
    assert [len(published(json.loads(result.stdout))) for result in results] == [4, 4]
    assert not alive(servers)
    with closing(sqlite3.connect(f"{shell.variables['PREFECT_HOME']}/prefect.db")) as history:
        assert history.execute("select state_name from flow_run").fetchall() == [("Completed",), ("Completed",)]
        loads = history.execute("select state_name from task_run where name like 'load%'").fetchall()
        assert loads == [("Completed",), ("Completed",)]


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
        stuck()
        family = psutil.Process(service.pid).children(recursive=True)
        listening = [each.laddr for process in family for each in process.net_connections() if each.status == "LISTEN"]
        service.kill()
        wait_for(lambda: not alive(family))
    assert listening == [("127.0.0.1", port)]

    with serving(shell, shop, "--port", port) as service, hanging_feed(shop) as stuck:
        assert api.finished(abandoned)["state"]["message"] == "partita serve died during the run."
        assert "<html" in api.http.get(f"http://127.0.0.1:{port}/v2/", follow_redirects=True).text
        command = shell.start("partita", "run", "--pipeline", shop.folder)
        stuck()
        family = psutil.Process(service.pid).children(recursive=True)
        service.send_signal(signal.SIGTERM)
        assert service.wait() == 0
        assert not alive(family)
    assert "partita serve was stopped during the run" in finish(command, status=1).stderr
    assert service.log.read_text().endswith("Crashed. partita serve was stopped during the run.\n")
