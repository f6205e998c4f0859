"""The scenarios in partita."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import httpx

from benchmarks.measuring import Project, Seconds
from benchmarks.workload import CORRECTION, LAST_DAY, Workload

STARTER = "the starter's first run"
_DAY = timedelta(1)
_SETTLING_SECONDS = 3
"""Lets a server finish recording one run before the next is timed."""


def shop(parent: Path, workload: Workload) -> Project:
    project = Project.copy("partita", parent, {"SHOP_YEAR": workload.folder})
    project.environment["PREFECT_HOME"] = str(project.folder / ".prefect")
    project.edit("pipeline.yaml", "start: 2025-01-01", f"start: {workload.first_day}")
    return project


def timed(project: Project, *arguments: object) -> float:
    time.sleep(_SETTLING_SECONDS)
    return project.time("partita", *arguments)


def backfill(project: Project, workload: Workload, days_left: int = 1) -> float:
    last = LAST_DAY - _DAY * days_left
    seconds = timed(project, "backfill", "--start", workload.first_day, "--end", last)
    project.require_revenue(workload.revenue(last))
    return seconds


def with_serve(parent: Path, workload: Workload) -> Seconds:
    project = shop(parent, workload)
    with serving(project):
        seconds = {"backfill": backfill(project, workload), "new day": timed(project, "run")}
        project.require_revenue(workload.revenue())
        seconds["nothing to do"] = timed(project, "run")
        with workload.corrected():
            seconds["corrected day"] = timed(project, "run")
            project.require_revenue(workload.revenue() + CORRECTION)
            project.fix_refunds()
            seconds["refund fix"] = timed(project, "reprocess")
            project.require_revenue(workload.revenue(refunds=False) + CORRECTION)
    return seconds


def without_serve(parent: Path, workload: Workload) -> Seconds:
    """A Prefect server runs for the backfill and the new day, and nothing after."""
    project = shop(parent, workload)
    with _prefect_server(project):
        seconds = {"backfill": backfill(project, workload), "new day": timed(project, "run")}
    seconds |= {
        "status": timed(project, "status"),
        "nothing to do": timed(project, "run"),
        "plan": timed(project, "plan"),
    }
    project.require_revenue(workload.revenue())
    with workload.corrected():
        seconds["corrected day"] = timed(project, "run")
        project.require_revenue(workload.revenue() + CORRECTION)
    return seconds | {STARTER: _starter(parent)}


def _starter(parent: Path) -> float:
    """With no registry, and a Prefect home that does not exist yet."""
    folder = parent / "starter"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    project = Project.at(folder, {"PREFECT_HOME": folder / ".prefect"})
    project.run("partita", "init", ".")
    seconds = timed(project, "run")
    if {row["state"] for row in json.loads(project.run("partita", "status", "--json"))["partitions"]} != {"current"}:
        raise SystemExit("the starter is not current after its first run")
    return seconds


@contextmanager
def serving(project: Project) -> Iterator[None]:
    with _started(project, "partita", "serve", "--port", _free_port(), output=subprocess.PIPE) as process:
        if not any(line.startswith("Ready") for line in process.stdout or ()):
            raise SystemExit("partita serve did not start")
        yield


@contextmanager
def _prefect_server(project: Project) -> Iterator[None]:
    port = _free_port()
    url = project.environment["PREFECT_API_URL"] = f"http://127.0.0.1:{port}/api"
    with _started(project, "prefect", "server", "start", "--host", "127.0.0.1", "--port", port) as process:
        while not _answers(f"{url}/health"):
            if process.poll() is not None:
                raise SystemExit("the Prefect server did not start")
            time.sleep(0.2)
        yield
    del project.environment["PREFECT_API_URL"]


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def _started(
    project: Project, program: str, *arguments: object, output: int = subprocess.DEVNULL
) -> Iterator["subprocess.Popen[str]"]:
    command = project.command(program, *arguments)
    with subprocess.Popen(command, cwd=project.folder, env=project.environment, stdout=output, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
