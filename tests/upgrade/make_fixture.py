"""Make the fixtures with the release's own code, taken from git: `python -m tests.upgrade.make_fixture`."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

import partita
from tests.support.postgres import find_binaries, running_postgres
from tests.support.project import ROOT, Project
from tests.upgrade import bakery, fixture


def run_in_the_release():
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(["git", "archive", fixture.RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        shutil.copytree(Path(__file__).parent, f"{checkout}/tests/upgrade")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PARTITA_")}
        command = [sys.executable, "-m", "tests.upgrade.make_fixture", fixture.FIXTURES]
        subprocess.run(command, cwd=checkout, env=environment | {"PYTHONPATH": f"{checkout}/src"}, check=True)


def make_both(destination):
    assert Path(partita.__file__).is_relative_to(ROOT), "another partita than the release's was imported"
    socket.gethostname = lambda: "localhost"  # The registry records where its last writer ran.
    shutil.rmtree(destination, ignore_errors=True)
    with running_postgres(find_binaries()) as server, tempfile.TemporaryDirectory() as scratch:
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            for name in ("first", "second", "registry"):
                connection.execute(f"CREATE DATABASE {name}")
        make(destination / "sqlite", Project(Path(scratch, "first")), f"{server}/first", "")
        make(destination / "postgres", Project(Path(scratch, "second")), f"{server}/second", f"{server}/registry")


def make(destination, project, warehouse_url, registry_url):
    os.environ.update(WAREHOUSE_URL=warehouse_url, PARTITA_REGISTRY_URL=registry_url)
    bakery.live_four_days(project)
    answers = {
        "status": bakery.ask(project, "status"),
        "history": bakery.ask(project, "history"),
        "explanations": bakery.explanations(project),
        "rows": bakery.published_rows(project),
        "rows of the first version": bakery.published_rows(project, "--as-of", bakery.run_id("day 4")),
    }
    fixture.save(destination, project.folder, warehouse_url, registry_url)
    bakery.deliver(project, 5)
    assert not project.run(run_id=bakery.run_id("day 5"))["failed"]
    fixture.save_answers(destination, answers | {"rows after day 5": bakery.published_rows(project)})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        make_both(Path(sys.argv[1]))
    else:
        run_in_the_release()
