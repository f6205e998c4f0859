"""Who may use the servers that partita starts, with no setting made."""

import json
import socket
import stat
from types import SimpleNamespace

import httpx
import pytest
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from tests.report import chromium
from tests.service.helpers import partita, serving
from tests.support.api import Answer, running_api
from tests.support.postgres import free_port
from tests.support.prefect_server import PATIENCE_SECONDS, Api, Shell, wait_for
from tests.support.project import Project

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("access"), free_port()
    home, project = folder / "home", Project(folder / "shop").copy_example("shop")
    home.mkdir(mode=0o755)
    profiles = home / "profiles.toml"
    profiles.write_text('active = "mine"\n[profiles.mine]\nPREFECT_LOGGING_LEVEL = "INFO"\n')
    shell = Shell(PREFECT_HOME=home)
    with serving(shell, project, "--port", port) as service:
        password = (home / "partita-password").read_text().strip()
        api = Api(port, auth=tuple(password.split(":")))
        yield SimpleNamespace(
            project=project, shell=shell, home=home, port=port, api=api, password=password, log=service.log
        )
    assert password not in profiles.read_text()
    assert "PREFECT_LOGGING_LEVEL" in profiles.read_text()


def websocket(served, **options):
    return connect(f"ws://127.0.0.1:{served.port}/api/events/out", proxy=None, **options)


def test_a_caller_without_the_password_is_refused(served):
    stranger = Api(served.port).http

    assert stranger.post("/logs/filter").status_code == httpx.codes.UNAUTHORIZED
    assert stranger.post("/flows/", json={"name": "x"}).status_code == httpx.codes.UNAUTHORIZED
    with pytest.raises(WebSocketException), websocket(served) as events:
        events.recv()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://shop.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "shop.example:PORT"}, 403),
        ({"Host": "localhost.example:PORT", "Origin": "http://localhost.example:PORT"}, 403),
        ({"Origin": "http://127.0.0.1:PORT"}, 200),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
    ],
)
def test_only_the_servers_own_pages_may_call_it_even_with_the_password(served, headers, status):
    headers = {name: value.replace("PORT", str(served.port)) for name, value in headers.items()}

    assert served.api.http.post("/flows/filter", content="{}", headers=headers).status_code == status


def test_only_the_servers_own_pages_may_open_a_websocket(served):
    with websocket(served, subprotocols=["prefect"], origin=f"http://127.0.0.1:{served.port}") as events:
        events.send(json.dumps({"type": "auth", "token": served.password}))
        assert json.loads(events.recv())["type"] == "auth_success"
    with pytest.raises(InvalidStatus, match="403"):
        websocket(served, subprotocols=["prefect"], origin="https://shop.example").close()
    with socket.create_connection(("127.0.0.1", served.port)) as loopback, pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://shop.example:{served.port}/api/events/out", sock=loopback, subprotocols=["prefect"]).close()


def test_the_password_and_the_history_are_in_files_that_only_the_owner_reads(served):
    for name in ("partita-password", "profiles.toml", "prefect.db", "partita-server.log"):
        assert stat.S_IMODE((served.home / name).stat().st_mode) == 0o600
    assert f"cat {served.home}/partita-password" in served.log.read_text()
    assert served.password not in served.log.read_text()


def test_the_owners_prefect_command_needs_no_new_step(served):
    shell = served.shell.having(PREFECT_API_URL=served.api.url)

    shell.run("prefect", "deployment", "run", "partita-run/shop", "-p", "date=2026-01-10")

    [run] = served.api.runs_of("partita-run/shop")
    assert served.api.finished(run["id"])["state_type"] == "COMPLETED"


def test_the_browser_signs_in_by_pasting_the_password(served):
    if not chromium.PATH:
        pytest.skip("chromium is not installed")
    with chromium.open_browser() as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(f"http://127.0.0.1:{served.port}")

        page.get_by_placeholder("admin:pass").fill(served.password)
        page.get_by_role("button", name="Login").click()
        page.get_by_role("link", name="Deployments").click()

        flow = page.get_by_text("partita-rollback").first
        flow.wait_for()
        assert flow.is_visible()


def test_a_handed_over_run_sees_the_commands_variables_and_prefect_sees_no_secret(served):
    model = """
        import os
        from prefect import get_run_logger

        def model(orders):
            url = os.environ["warehouse_url".upper()]
            get_run_logger().warning("using %s", url)
            raise ValueError(f"cannot use {url}")
    """
    served.project.write("models/leaky.py", model)
    shell = served.shell.having(WAREHOUSE_URL="postgresql://app:hunter2@db/shop")

    outcome = partita(shell, served.project, "run", "--select", "+leaky", status=1)

    api, run_id = served.api, outcome["run_id"]
    run = api.finished(run_id)
    wait_for(lambda: "Failed" in api.task_states(run_id).values() and "using ***" in api.log(run_id))
    assert "cannot use ***" in run["state"]["message"]
    assert not [note for note in outcome["notes"] if "did not hand" in note]
    assert "hunter2" not in str([outcome, run, api.tasks(run_id), api.log(run_id), api.artifacts(run_id)])


def test_prefect_sees_no_token_that_is_written_in_the_pipeline_and_echoed(served):
    with running_api() as vendor:
        vendor.answer = lambda asked: Answer([asked.query["api_key"], asked.headers["X-Shop"]], 400)
        source = {"url": vendor.url + "/{date}?api_key=hunter2-url", "headers": {"X-Shop": "hunter2-header"}}
        source["columns"] = {"id": "int"}
        served.project.edit("pipeline.yaml", "sources:\n", f"sources:\n  echoed: {json.dumps(source)}\n")

        run_id = partita(served.shell, served.project, "run", "--select", "echoed", status=1)["run_id"]

    api, run = served.api, served.api.finished(run_id)
    wait_for(lambda: "Failed" in api.task_states(run_id).values() and "***" in str(api.log(run_id)))
    assert '["***", "***"]' in run["state"]["message"]
    assert "hunter2" not in str([run, api.tasks(run_id), api.log(run_id), api.artifacts(run_id)])
