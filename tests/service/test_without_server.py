"""Runs with no Prefect server, and what a later server shows of them."""

import json
import sys
from datetime import datetime

import pytest

from partita import PartitaError, Pipeline
from partita.flows.environment import may_have_server
from tests.service.helpers import add_feed, announced, deliver, feed_calls, partita
from tests.support.project import failed, published

pytestmark = pytest.mark.xdist_group("prefect")

URL = "http://127.0.0.1:1/api"
PROFILES = f'active = "a"\n[profiles.a]\n[profiles.b]\nPREFECT_API_URL = "{URL}"\n'


@pytest.fixture
def shop(project, monkeypatch):
    monkeypatch.setattr("partita.flows.launch.may_have_server", lambda: False)
    return project.copy_example("shop")


@pytest.mark.parametrize(
    ("files", "variables", "expected"),
    [
        ({}, {}, False),
        ({"home/profiles.toml": PROFILES, ".env": "A=1", "pyproject.toml": "[project]"}, {}, False),
        ({}, {"PREFECT_API_URL": URL}, True),
        ({"home/profiles.toml": PROFILES}, {"PREFECT_PROFILE": "b"}, True),
        ({"other.toml": PROFILES.replace('"a"', '"b"')}, {"PREFECT_PROFILES_PATH": "other.toml"}, True),
        ({".env": f"PREFECT_API_URL={URL}"}, {}, True),
        ({"prefect.toml": f'api.url = "{URL}"'}, {}, True),
        ({"pyproject.toml": f'[tool.prefect]\napi.url = "{URL}"'}, {}, True),
    ],
)
def test_a_server_is_found_wherever_prefect_would_find_it(project, monkeypatch, files, variables, expected):
    from prefect.settings import Settings

    monkeypatch.chdir(project.folder)
    for name, value in {"PREFECT_HOME": str(project.folder / "home"), **variables}.items():
        monkeypatch.setenv(name, value)
    for name, text in files.items():
        project.write(name, text)

    assert bool(Settings().api.url) == expected
    monkeypatch.delitem(sys.modules, "prefect")
    assert may_have_server() == expected


def test_a_transient_error_is_retried_and_bad_data_is_tried_once(shop, monkeypatch):
    monkeypatch.setattr("partita.tasks.retries.RETRY_DELAYS_SECONDS", (0, 0, 0))
    add_feed(shop)
    shop.write("drop-2026-01-10", "")
    shop.write("bad-2026-01-11", "")

    with pytest.raises(PartitaError) as raised:
        Pipeline(shop.folder).run(select="feed")

    assert published(raised.value.result) == ["feed/2026-01-10"]
    assert "garbled" in failed(raised.value.result)["feed/2026-01-11"]
    assert sorted(day for day, _ in feed_calls(shop)) == ["2026-01-10", "2026-01-10", "2026-01-11"]


def test_a_model_may_ask_for_prefects_logger(shop):
    model = "from prefect import get_run_logger\ndef model(orders):\n    get_run_logger().info('hi')\n    return orders"
    shop.write("models/logged.py", model)

    assert "logged" in published(Pipeline(shop.folder).run())


def test_a_later_command_adds_each_run_to_prefect_once_and_its_id_there_rolls_it_back(prefect_server, shop):
    def shown():
        wanted = {"name": {"like_": " offline "}}
        return prefect_server.post("/flow_runs/filter", flow_runs=wanted, sort="EXPECTED_START_TIME_ASC")

    shop.configure(name="offline")
    pipeline = Pipeline(shop.folder)
    pipeline.backfill("2026-01-10", "2026-01-11")
    pipeline.check()
    deliver(shop, "2026-01-11", quantity=-2)
    with pytest.raises(PartitaError):
        pipeline.run("2026-01-11")
    deliver(shop, "2026-01-11", quantity=3)
    offline = pipeline.history()["runs"][-1]

    online = partita(prefect_server.shell, shop, "run", "--date", "2026-01-11")

    first, second, third = shown()
    assert [(run["name"], run["state_type"]) for run in (first, second, third)] == [
        ("backfill offline 2026-01-10..01-11", "COMPLETED"),
        ("run offline 2026-01-11", "FAILED"),
        ("run offline 2026-01-11", "COMPLETED"),
    ]
    assert third["id"] == online["run_id"]
    assert datetime.fromisoformat(first["expected_start_time"]) == datetime.fromisoformat(offline["started_at"])
    assert first["parameters"] == {
        "pipeline": str(shop.folder),
        "start": "2026-01-10",
        "end": "2026-01-11",
        "select": None,
        "atomic": False,
        "branch": None,
    }
    assert "quantity" in second["state"]["message"]
    assert offline["run_id"] in prefect_server.log(first["id"])[0]
    assert first["state"]["message"] in prefect_server.log(first["id"])
    assert "v1" in prefect_server.artifacts(first["id"])["offline-partitions"]

    days = ["2026-01-10", "2026-01-11"]
    assert announced(prefect_server, first["id"], 2) == [("daily_sales", days, "true"), ("orders", days, "true")]

    prefect_server.http.delete(f"/flow_runs/{second['id']}").raise_for_status()
    undone = partita(prefect_server.shell, shop, "rollback", first["id"], "--force")

    assert f"Rolled back run {offline['run_id']}." in undone["notes"]
    assert [run["id"] for run in shown()] == [first["id"], third["id"], undone["run_id"]]


def test_a_run_that_prefect_already_has_is_not_added_again(prefect_server, shop):
    """As the runs of 0.1.0 are, whose temporary servers wrote to the same database."""
    shop.configure(name="known")
    flow = prefect_server.post("/flows/", name="partita-run")
    known = prefect_server.post("/flow_runs/", flow_id=flow["id"], name="run known earlier")
    shop.run("2026-01-10", run_id=known["id"])

    later = partita(prefect_server.shell, shop, "run")

    runs = prefect_server.post("/flow_runs/filter", flow_runs={"name": {"like_": "run known"}})
    assert {run["id"] for run in runs} == {known["id"], later["run_id"]}
    assert "Prefect lacks" not in json.dumps(prefect_server.log(later["run_id"]))
