"""Pipelines and processes for the tests of the service."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress

import psutil

from partita import Pipeline
from tests.support.prefect_server import wait_for

HEADER = "order_id,order_date,quantity,unit_price,status\n"

# Each call leaves a line in calls.txt. Files beside it say how the function behaves.
FEED = """
    import os
    import time
    from pathlib import Path

    import pandas as pd

    HERE = Path({folder!r})

    def read(day):
        with (HERE / "calls.txt").open("a") as calls:
            print(day, os.getpid(), file=calls)
        while (HERE / "hang").exists():
            time.sleep(0.1)
        if (HERE / f"drop-{{day}}").exists():
            (HERE / f"drop-{{day}}").unlink()
            raise ConnectionError("the line dropped")
        if (HERE / f"bad-{{day}}").exists():
            raise ValueError("the feed is garbled")
        return pd.DataFrame({{"region": [os.environ.get("FEED_REGION", "none")]}})
"""


def deliver(project, day, quantity=1):
    project.write(f"data/orders/{day}.csv", f"{HEADER}1,{day},{quantity},100,paid\n")


def add_feed(project):
    """A Python source `feed`, which tests can make slow, flaky or wrong."""
    project.write("feed.py", FEED.format(folder=str(project.folder)))
    source = "sources:\n  feed: {python: 'feed:read', columns: {region: text}}\n"
    project.edit("pipeline.yaml", "sources:\n", source)


def feed_calls(project):
    """The day and the process id of each call so far."""
    path = project.folder / "calls.txt"
    lines = path.read_text().splitlines() if path.exists() else []
    return [(day, int(pid)) for day, pid in map(str.split, lines)]


@contextmanager
def hanging_feed(project):
    """Yields a function that waits for the next call, and returns the process that is stuck in it."""
    earlier, flag = len(feed_calls(project)), project.write("hang", "")
    try:
        yield lambda: psutil.Process(wait_for(lambda: feed_calls(project)[earlier:])[0][1])
    finally:
        flag.unlink()


@contextmanager
def hanging_target(project, name):
    """A run publishes, and then waits in its load. Yields a function that waits for the publication."""
    project.configure(targets=[{"type": "parquet", "path": "out"}])
    index = project.folder / "out" / f".partita-{name}.index"
    index.parent.mkdir()
    os.mkfifo(index)
    try:
        yield lambda: wait_for(lambda: any(run["published"] for run in history(project)))
    finally:
        index.unlink()


def history(project):
    return Pipeline(project.folder).history()["runs"]


def announced(api, run_id, number):
    """Waits for so many events of the flow run's publications. Each is its table, partitions and whether loaded."""
    events = wait_for(lambda: len(found := api.events("partita.table.published", run_id)) >= number and found)
    return sorted(
        (each["payload"]["table"], each["payload"]["partitions"], each["resource"]["partita.loaded"]) for each in events
    )


def partita(shell, project, *words, status=0):
    """The JSON of a command."""
    return json.loads(shell.run("partita", *words, "--json", "--pipeline", project.folder, status=status).stdout)


@contextmanager
def serving(shell, project, *options):
    log = project.folder.with_suffix(".log")
    with shell.background("partita", "serve", "--pipeline", project.folder, *options, log=log) as process:
        wait_for(lambda: process.poll() is not None or log.read_text().startswith("Ready"))
        assert process.poll() is None, log.read_text()
        process.log = log
        yield process


def start_afresh(project, pristine):
    """The old folder is moved, as `serve`'s spare process may be opening the registry, which adds files beside it."""
    project.folder.rename(tempfile.mkdtemp(dir=project.folder.parent))
    shutil.copytree(pristine, project.folder, dirs_exist_ok=True)
    return project


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]
