"""No Docker engine is needed: the image's own commands run here, with its folders moved under a temporary one."""

import json
import os
import re
import shlex
import shutil
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.support.postgres import free_port
from tests.support.prefect_server import Api, Shell, wait_for
from tests.support.project import ROOT

PASSWORDS = {"POSTGRES_PASSWORD": "p@ss/word", "PREFECT_PASSWORD": "sesame"}


@pytest.fixture
def compose():
    program = shutil.which("docker-compose", path=f"{os.environ['PATH']}{os.pathsep}{ROOT / '.tools/bin'}")
    if program is None:
        pytest.skip("docker-compose is not installed")

    def config(status=0, **variables):
        words = ("--env-file", os.devnull, "config", "--format", "json")
        return Shell(PWD=ROOT, **variables).run(program, *words, cwd=ROOT, status=status)

    return config


def instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


def install_image(root):
    """Follow the Dockerfile. Returns the variables and the command that a container would start with."""
    allowed = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    variables, folder = {}, root
    for word, text in instructions():
        text = re.sub("/opt/|/tmp/", lambda match: f"{root}{match[0]}", text)
        if word == "FROM":
            variables = {}
        elif word == "WORKDIR" and text.startswith(str(root)):
            folder = root / text
            folder.mkdir(parents=True)
        elif word in ("ARG", "ENV"):
            variables |= dict(pair.split("=", 1) for pair in shlex.split(os.path.expandvars(text)))
        elif word == "COPY" and not text.startswith("--from"):
            *sources, destination = text.split()
            assert set(sources) <= allowed
            for source in sources:
                copy_in(ROOT / source, folder / destination)
        elif word == "RUN" and not text.startswith("useradd"):
            # Compiling every library takes minutes. Those that are used compile as they load.
            Shell(**variables).having(UV_COMPILE_BYTECODE=0).run("sh", "-c", text, cwd=folder)
        elif word == "CMD":
            (root / "tmp").mkdir()
            return variables | {"PYTHONDONTWRITEBYTECODE": ""}, json.loads(text)
    raise AssertionError("the Dockerfile has no CMD")


def copy_in(source, destination):
    if source.is_dir():
        shutil.copytree(source, destination, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, destination)


def test_compose_publishes_on_loopback_only_and_has_no_password_of_its_own(compose):
    services = json.loads(compose(**PASSWORDS).stdout)["services"]

    ports = [(port["host_ip"], port["target"]) for service in services.values() for port in service.get("ports", [])]
    assert sorted(ports) == [("127.0.0.1", 4200), ("127.0.0.1", 5432)]
    for name in PASSWORDS:
        assert name in compose(status=1, **PASSWORDS | {name: ""}).stderr


@pytest.mark.setup
def test_the_images_commands_install_partita_and_run_a_deployment(compose, project, new_database, tmp_path):
    project.copy_example("shop")
    services = json.loads(compose(PARTITA_PIPELINE=project.folder, **PASSWORDS).stdout)["services"]
    image, worker_command = install_image(tmp_path / "image")
    port, registry, database = free_port(), new_database(), urlsplit(new_database())
    api, log = Api(port, auth=("admin", "sesame")), tmp_path / "server.log"
    # Only the addresses differ from those inside the containers' network.
    server = Shell(**image | services["prefect"]["environment"]).having(
        PREFECT_SERVER_API_HOST="127.0.0.1",
        PREFECT_SERVER_API_PORT=port,
        PREFECT_SERVER_DATABASE_HOST=database.hostname,
        PREFECT_SERVER_DATABASE_PORT=database.port,
        PREFECT_SERVER_DATABASE_NAME=database.path[1:],
    )
    worker = Shell(**image | services["worker"]["environment"]).having(
        PREFECT_API_URL=api.url, PARTITA_REGISTRY_URL=registry, PREFECT_WORKER_QUERY_SECONDS=1
    )

    with server.background(*services["prefect"]["command"], log=log) as process:
        api.wait_until_up(process, log)
        log = tmp_path / "worker.log"
        with worker.background(*worker_command, log=log, cwd=services["worker"]["working_dir"]) as process:
            wait_for(lambda: process.poll() is not None or "started!" in log.read_text())
            assert process.poll() is None, log.read_text()
            run = api.finished(api.start_run("partita-run/shop", parameters={"date": "2026-01-10"}))

    assert run["state_type"] == "COMPLETED", log.read_text()
    revenue = worker.run("partita", "query", "select revenue from daily_sales", "--format", "csv", cwd=project.folder)
    assert revenue.stdout.split() == ["revenue", "1030000.00"]
    with psycopg.connect(registry) as connection:
        assert connection.execute(
            "select count(*) from information_schema.tables where table_name like '%publication'"
        ).fetchone()[0]
