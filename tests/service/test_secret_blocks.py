"""Secret blocks on a real Prefect server, wherever a variable may stand."""

import json
import uuid

import psycopg
import pytest

from tests.service.helpers import partita, serving
from tests.support.api import Answer, running_api
from tests.support.prefect_server import Shell
from tests.support.project import failed, published

pytestmark = pytest.mark.xdist_group("prefect")


def test_blocks_serve_sources_and_targets_under_serve_and_from_plain_commands(
    prefect_server, project, postgres_url, tmp_path
):
    token, warehouse, folder = (prefect_server.secret(value) for value in ("plum pudding", postgres_url, "rates"))
    project.write("rates/rates.csv", "id\n5\n")
    without_server = Shell(PREFECT_HOME=tmp_path / "home")
    with running_api() as api:
        orders = {"url": f"{api.url}/?who={token}", "headers": {"X-Who": token}, "columns": {"id": "int"}}
        project.configure(
            name=f"blocks-{uuid.uuid4().hex[:8]}",
            start="2025-05-01",
            sources={"orders": orders, "costs": {"path": f"{folder}/*.csv", "columns": {"id": "int"}}},
            targets=[{"type": "postgres", "database": warehouse}],
        )
        api.script([{"id": 1}])
        refused = without_server.run("partita", "run", cwd=project.folder, status=2).stderr
        assert "there is no Prefect server" in refused

        with serving(prefect_server.shell, project):
            assert published(partita(without_server, project, "run")) == ["costs", "orders"]
            assert partita(without_server, project, "verify", "--sources")["sources"]["asked"] == 1
            api.script(Answer(b"plum pudding is not known here", 400))
            outcome = partita(without_server, project, "run", status=1)

    assert (api.asked[0].query["who"], api.asked[0].headers["X-Who"]) == ("plum pudding",) * 2
    assert "*** is not known here" in failed(outcome)["orders"]
    assert "pudding" not in json.dumps(
        [prefect_server.finished(outcome["run_id"]), prefect_server.log(outcome["run_id"])]
    )
    assert [path for path in project.folder.rglob("*") if path.is_file() and b"pudding" in path.read_bytes()] == []
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("select id from orders").fetchall() == [(1,)]


def test_a_block_that_the_server_lacks_is_named(prefect_server, project):
    source = {"database": "{{ prefect.blocks.secret.absent }}", "table": "t", "columns": {"id": "int"}}
    project.configure(start="2025-05-01", sources={"orders": source})

    refused = prefect_server.shell.run("partita", "run", cwd=project.folder, status=2).stderr

    assert "has no Secret block absent" in refused and "Traceback" not in refused


def test_a_server_that_does_not_answer_is_named_with_the_block(project, tmp_path):
    source = {"path": "{{ prefect.blocks.secret.folder }}/*.csv", "columns": {"id": "int"}}
    project.configure(start="2025-05-01", sources={"orders": source})
    with running_api() as api:
        api.script(Answer(status=401))
        shell = Shell(PREFECT_HOME=tmp_path, PREFECT_API_URL=f"{api.url}/api")
        done = shell.run("partita", "status", cwd=project.folder)

    assert "the Secret block folder cannot be read from the Prefect server" in done.stdout + done.stderr
