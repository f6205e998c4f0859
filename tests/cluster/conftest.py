"""One Prefect server with a password, and one Dask cluster, for all of these tests."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path
from unittest import mock

import pytest

import partita
from tests.support.dask_cluster import DaskCluster
from tests.support.postgres import free_port
from tests.support.prefect_server import Api, Shell, finish, wait_for
from tests.support.project import Project
from tests.support.s3 import s3_environment

LOGIN = "admin:prefect-password"


class Remote:
    """A pipeline whose commands run on the cluster."""

    def __init__(self, project, shell, api):
        self.project, self.shell, self.api = project, shell, api

    def start(self, *words, **variables):
        return self.shell.having(**variables).start("partita", *words, "--json", cwd=self.project.folder)

    def run(self, *words, status=0, **variables):
        return json.loads(finish(self.start(*words, **variables), status).stdout)

    def refusal(self, *words, status=1, **variables):
        """What the command says on standard error."""
        message = finish(self.start(*words, **variables), status).stderr
        assert "Traceback" not in message
        return message

    def query(self, sql):
        with mock.patch.dict(os.environ, self.shell.variables):
            return self.project.query(sql)

    def workers_so_far(self, run_id):
        """Who ran each build and gate task, by Prefect's log."""
        lines = (re.match(r"(.+?): .* on the Dask worker (\w+) \(", line) for line in self.api.log(run_id))
        return {line[1]: line[2] for line in lines if line}

    def workers_by_task(self, run_id):
        """The same, once the server has heard that every task completed."""

        def look():
            workers, states = self.workers_so_far(run_id), self.api.task_states(run_id)
            sent = {name for name in states if name.startswith(("extract", "transform", "gate"))}
            ended = any(name.startswith("load") for name in states) and set(states.values()) == {"Completed"}
            return ended and sent == set(workers) and workers

        return wait_for(look)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A copy of the package, so that saving a file during the tests does not put the workers out of date."""
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(Path(partita.__file__).parent, folder / "partita")
    return folder


@pytest.fixture(scope="session")
def pipelines(tmp_path_factory):
    """Workers can open nothing in here."""
    return tmp_path_factory.mktemp("pipelines")


@pytest.fixture(scope="session")
def guarded_prefect(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("prefect"), free_port()
    api, log = Api(port, tuple(LOGIN.split(":"))), home / "server.log"
    api.shell = Shell(PREFECT_HOME=home, PREFECT_API_URL=api.url, PREFECT_API_AUTH_STRING=LOGIN)
    server = api.shell.having(PREFECT_SERVER_API_AUTH_STRING=LOGIN)
    with server.background("prefect", "server", "start", "--port", port, "--no-ui", log=log) as process:
        api.wait_until_up(process, log)
        yield api


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, pipelines, installed, s3_server):
    variables = s3_environment(s3_server) | {"PYTHONPATH": installed, "PREFECT_API_AUTH_STRING": LOGIN}
    with DaskCluster(tmp_path_factory.mktemp("dask"), pipelines, variables) as cluster:
        yield cluster


@pytest.fixture
def remote(cluster, guarded_prefect, pipelines, installed, s3_url, postgres_url):
    shell = guarded_prefect.shell.having(
        PYTHONPATH=installed,
        PARTITA_DASK_ADDRESS=cluster.address,
        PARTITA_STORE=f"{s3_url}/store",
        PARTITA_REGISTRY_URL=postgres_url.replace("partita@", "partita:registry-password@"),
    )
    return Remote(Project(pipelines / uuid.uuid4().hex), shell, guarded_prefect)
