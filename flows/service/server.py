"""Prefect servers: starting one on loopback, and checking that another can be used."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx
import prefect
from prefect.settings import get_current_settings

from partita.core.errors import PartitaError
from partita.core.network import network_variables_explained
from partita.flows.service.passwords import Password, private_home, server_password
from partita.tasks.prefect_adapter import reload_settings

LOOPBACK = "127.0.0.1"
_ANSWER_TIMEOUT_SECONDS = 15

_DEFAULTS = {
    # Writing each of a task's three states by itself costs the server more than a small task costs us.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "2",
    # Housekeeping that Prefect does every 5 seconds, on cores that the runs need.
    "PREFECT_SERVER_SERVICES_LATE_RUNS_LOOP_SECONDS": "30",
    "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS": "60",
    "PREFECT_SERVER_SERVICES_CLEANUP_RECONCILER_LOOP_SECONDS": "60",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_UI_API_URL": "/api",
}


class OwnServer:
    """It starts in the background: `wait_until_ready` before using it."""

    def __init__(self, listener: socket.socket, password: Password) -> None:
        self.password = password
        self.address = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        self.api_url = f"{self.address}/api"
        home = private_home()
        self._log = home / "partita-server.log"
        defaults = _DEFAULTS | {"PREFECT_SERVER_CORS_ALLOWED_ORIGINS": self.address}
        if not os.access(Path(prefect.__file__).parent, os.W_OK):
            defaults["PREFECT_UI_STATIC_DIRECTORY"] = str(home / "ui")
        fixed = {"PREFECT_SERVER_API_AUTH_STRING": password.text}
        self._log.touch(mode=0o600)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "partita.flows.service.server_process", str(listener.fileno())],
                env={**defaults, **os.environ, **fixed, **self.client_settings()},
                umask=0o077,
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Out of reach of Ctrl-C, as it has yet to record how the runs ended.
                start_new_session=True,
            )
        self._ready = False

    def client_settings(self) -> dict[str, str]:
        """The variables that point a client at this server, whose version is known to be ours."""
        return {
            "PREFECT_API_URL": self.api_url,
            "PREFECT_API_AUTH_STRING": self.password.text,
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
        }

    def wait_until_ready(self) -> None:
        assert self._process.stdout
        self._ready = b"ready\n" in self._process.stdout
        if not self._ready:
            raise PartitaError("the Prefect server did not start", f"{self._log} says why.")

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise PartitaError("the Prefect server has stopped", f"{self._log} may say why.")

    def stop(self) -> None:
        if not self._ready:
            self._process.kill()
        self._process.communicate()


@contextmanager
def start_server(port: int) -> Iterator[OwnServer]:
    """Port 0 takes any that is free."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else error
        raise PartitaError(
            f"port {port} cannot be used: {reason}",
            "Choose another with --port, or set PREFECT_API_URL to use a Prefect server that is already running.",
        ) from None
    with listener, server_password() as password:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = OwnServer(listener, password)
        listener.close()
        try:
            yield server
        finally:
            server.stop()


def current_settings() -> dict[str, str]:
    """The variables that point a client at the server that this process uses."""
    api = get_current_settings().api
    secrets = {"PREFECT_API_AUTH_STRING": api.auth_string, "PREFECT_API_KEY": api.key}
    return {"PREFECT_API_URL": api.url or ""} | {name: key.get_secret_value() for name, key in secrets.items() if key}


def is_ours_to_start(api_url: str, port: int) -> bool:
    """Whether this names the address that `partita serve` would take, and nothing is there yet."""
    if api_url.rstrip("/") not in (f"http://{host}:{port}/api" for host in (LOOPBACK, "localhost")):
        return False
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        return False
    return True


def using_server(settings: dict[str, str]) -> AbstractContextManager[None]:
    return with_variables(settings | bypassing_proxies(settings["PREFECT_API_URL"]))


def bypassing_proxies(api_url: str) -> dict[str, str]:
    """The variable that keeps requests to a server on loopback, and their password, away from a proxy."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if httpx.URL(api_url).host != LOOPBACK or direct == "*":
        return {}
    return {"no_proxy": ",".join(filter(None, (direct, LOOPBACK)))}


@contextmanager
def with_variables(variables: dict[str, str]) -> Iterator[None]:
    """Unlike Prefect's `temporary_settings`, this reaches every thread, and the processes that we start."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    reload_settings()
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
        reload_settings()


def check_server() -> None:
    """Refuse early, and in plain words, a server that does not answer or will not let us in."""
    url = get_current_settings().api.url or ""
    remedy = "Start it, correct PREFECT_API_URL (it ends in /api), or unset that to run without a server."
    try:
        with network_variables_explained():
            client = prefect.get_client(sync_client=True, httpx_settings={"timeout": _ANSWER_TIMEOUT_SECONDS})
        with client:
            client.hello().json()
    except httpx.HTTPStatusError as error:
        cause = f"answers {error.response.status_code} {error.response.reason_phrase}"
        if error.response.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            remedy = "Set PREFECT_API_AUTH_STRING to its user:password, or PREFECT_API_KEY for Prefect Cloud."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = f"cannot be reached: {error}"
    except ValueError:
        cause = "does not answer as Prefect's API does"
    else:
        return
    raise PartitaError(f"the Prefect server at {url} {cause}", remedy)


@contextmanager
def faults_explained() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise PartitaError(f"the Prefect server failed: {error}", "Check the server, then run this again.") from None
