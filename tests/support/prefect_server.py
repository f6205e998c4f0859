"""A real Prefect server shared by the tests, and the commands that a user would run beside it."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from partita.tasks import TELEMETRY_OFF
from tests.support.postgres import free_port

BIN = Path(sys.executable).parent
PATIENCE_SECONDS = 240


def wait_for(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return value


class Shell:
    """Runs `partita` and `prefect` with these variables."""

    def __init__(self, **variables):
        self.variables = {name: str(value) for name, value in variables.items()}

    def having(self, **variables):
        return Shell(**self.variables | variables)

    @property
    def env(self):
        return {**os.environ, **TELEMETRY_OFF, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **self.variables}

    def start(self, *command, output=subprocess.PIPE, cwd=None):
        words = [str(word) for word in command]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        # A shell's background job ignores Ctrl-C, and its children would too. A handler is not inherited.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        return subprocess.Popen(words, env=self.env, cwd=cwd, text=True, start_new_session=True, **pipes)

    def run(self, *command, cwd=None, status=0):
        return finish(self.start(*command, cwd=cwd), status)

    @contextmanager
    def background(self, *command, log, cwd=None):
        with log.open("w") as output:
            process = self.start(*command, output=output, cwd=cwd)
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == status, stdout + stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


class PatientClient(httpx.Client):
    """Prefect answers 503 while its SQLite database is locked, and its own client asks again too."""

    def request(self, *arguments, **options):
        def unless_busy():
            reply = httpx.Client.request(self, *arguments, **options)
            return reply.status_code != httpx.codes.SERVICE_UNAVAILABLE and reply

        return wait_for(unless_busy)


class Api:
    """What the Prefect UI would show."""

    def __init__(self, port, auth=None):
        self.url = f"http://127.0.0.1:{port}/api"
        self.http = PatientClient(base_url=self.url, auth=auth, timeout=60, trust_env=False)

    def wait_until_up(self, process, log):
        def is_up():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return self.http.get("/health").is_success

        wait_for(is_up)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def secret(self, value):
        """Saves a Secret block, and returns how a setting names it."""
        name, kind = f"test-{uuid.uuid4().hex}", self.get("/block_types/slug/secret")["id"]
        schemas = self.post("/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}})
        self.post(
            "/block_documents/", name=name, data={"value": value}, block_type_id=kind, block_schema_id=schemas[0]["id"]
        )
        return f"{{{{ prefect.blocks.secret.{name} }}}}"

    def deployment(self, name):
        return self.get(f"/deployments/name/{name}")

    def start_run(self, deployment, **body):
        path = f"/deployments/{self.deployment(deployment)['id']}/create_flow_run"
        return self.post(path, **{"state": {"type": "SCHEDULED"}} | body)["id"]

    def runs_of(self, deployment):
        wanted = {"id": {"any_": [self.deployment(deployment)["id"]]}}
        return self.post("/flow_runs/filter", deployments=wanted, sort="EXPECTED_START_TIME_ASC")

    def finished(self, run_id):
        """The flow run, once it has ended."""

        def if_ended():
            run = self.get(f"/flow_runs/{run_id}")
            return run["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and run

        return wait_for(if_ended)

    def tasks(self, run_id):
        return {task["name"]: task for task in self.post("/task_runs/filter", flow_runs={"id": {"any_": [run_id]}})}

    def task_states(self, run_id):
        return {name: task["state_name"] for name, task in self.tasks(run_id).items()}

    def log(self, run_id):
        return [line["message"] for line in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run_id]}})]

    def events(self, name, run_id):
        """Newest first."""
        wanted = {"event": {"name": [name]}, "related": {"id": [f"prefect.flow-run.{run_id}"]}}
        return self.post("/events/filter", filter=wanted)["events"]

    def retry(self, run_id):
        """As the UI's button does it. Returns the flow run once it has ended again."""
        self.post(f"/flow_runs/{run_id}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"})
        return self.finished(run_id)

    def artifacts(self, run_id):
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run_id]}})
        return {artifact["key"]: artifact["data"] for artifact in found}


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """An `Api`, whose `shell` runs commands on it. Mark its tests `xdist_group("prefect")`, so that one starts."""
    home, port = tmp_path_factory.mktemp("prefect"), free_port()
    api, log = Api(port), home / "server.log"
    api.home, api.shell = home, Shell(PREFECT_HOME=home, PREFECT_API_URL=api.url)
    api.ui = f"http://127.0.0.1:{port}/v2"
    shell = api.shell.having(
        PREFECT_UI_STATIC_DIRECTORY=home / "ui", PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false"
    )
    with shell.background("prefect", "server", "start", "--port", port, log=log) as process:
        api.wait_until_up(process, log)
        yield api
