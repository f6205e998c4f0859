"""What an operator does in Prefect, with one `partita serve` on the shared server. The screens are Chromium's."""

import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from tests.report import chromium
from tests.service.helpers import (
    add_feed,
    announced,
    deliver,
    hanging_feed,
    hanging_target,
    history,
    serving,
    start_afresh,
)
from tests.support.prefect_server import PATIENCE_SECONDS, wait_for
from tests.support.project import ROOT, Project

pytestmark = pytest.mark.xdist_group("prefect")

DAYS = ["2026-01-10", "2026-01-11"]
# With no GPU, the run's timeline would keep a core busy.
FEW_FRAMES = "window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 2000)"


@pytest.fixture(scope="module")
def served(prefect_server, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("operated") / "desk").copy_example("shop")
    project.configure(name="desk")
    pristine = shutil.copytree(project.folder, project.folder.with_name("pristine"))
    with serving(prefect_server.shell, project) as service:
        yield SimpleNamespace(project=project, pristine=pristine, service=service)


@pytest.fixture
def shop(served):
    """The served pipeline as it was delivered, and never run."""
    yield start_afresh(served.project, served.pristine)
    assert "Traceback" not in served.service.log.read_text()


@pytest.fixture
def api(prefect_server, served):
    return prefect_server


@pytest.fixture(scope="module")
def ui(prefect_server, served):
    if not chromium.PATH:
        pytest.skip("chromium is not installed")
    with chromium.open_browser() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.add_init_script(FEW_FRAMES)
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(f"{prefect_server.ui}/settings")
        page.get_by_role("link", name="Deployments").wait_for()
        yield Screens(page, prefect_server)


class Screens:
    def __init__(self, page, api):
        self.page, self.api = page, api

    def _open(self, path):
        """As a link does it. Loading the application again would take seconds."""
        self.page.get_by_role("link", name="Settings").click()
        self.page.get_by_role("tablist").first.wait_for(state="hidden")
        self.page.evaluate("url => history.pushState({}, '', url)", f"{self.api.ui}/{path}")

    def choose(self, run_id, action):
        """From the menu of a run's page."""
        self._open(f"runs/flow-run/{run_id}")
        self.page.get_by_role("button", name="Open menu").first.click()
        self.page.get_by_role("menuitem", name=action).click()
        with self.page.expect_response(re.compile("/(set_state|resume)$")):
            dialog = self.page.get_by_role("dialog").or_(self.page.get_by_role("alertdialog"))
            dialog.get_by_role("button", name=re.compile(f"^{action}")).last.click()

    def roll_back(self, typed_id):
        """With the deployment's form. Returns the flow run once it has ended."""
        deployment = self.api.deployment("partita-rollback/desk")["id"]
        self._open(f"deployments/deployment/{deployment}/run")
        self.page.get_by_role("tab", name="str", exact=True).click()
        self.page.get_by_role("tabpanel", name="str", exact=True).get_by_role("textbox").fill(typed_id)
        with self.page.expect_response(re.compile("/create_flow_run$")) as reply:
            self.page.get_by_role("button", name="Submit").click()
        return self.api.finished(reply.value.json()["id"])

    def artifact(self, run_id, topic):
        """Its text, which has to fit the page."""
        wanted = {"flow_run_id": {"any_": [run_id]}, "key": {"any_": [f"desk-{topic}"]}}
        [found] = self.api.post("/artifacts/filter", artifacts=wanted)
        self._open(f"artifacts/artifact/{found['id']}")
        body = self.page.get_by_role("tabpanel", name="Artifact").locator(".prose")
        body.locator("p, h3").first.wait_for()
        too_wide = "body => [body, ...body.querySelectorAll('*')].filter(e => e.scrollWidth > e.clientWidth + 1).length"
        assert body.evaluate(too_wide) == 0
        assert self.page.evaluate("document.documentElement.scrollWidth") <= 1280
        return " ".join(body.inner_text().split())


def run(api, flow, **parameters):
    return api.finished(api.start_run(f"partita-{flow}/desk", parameters=parameters))


def fix_refunds(shop, condition="status = 'paid'"):
    shop.edit("models/daily_sales.sql", "from orders\n", f"from orders where {condition}\n")


def revenue(shop):
    return shop.query("select sum(revenue) from daily_sales")[0][0]


def test_a_backfill_cancelled_after_it_has_published_says_so_and_retry_finishes_it(api, ui, shop):
    with hanging_target(shop, "desk") as published:
        run_id = api.start_run("partita-backfill/desk", parameters={"start": DAYS[0], "end": DAYS[1]})
        published()
        ui.choose(run_id, "Cancel")
        ended = api.finished(run_id)

    assert (ended["state_type"], history(shop)[0]["status"]) == ("CANCELLED", "cancelled")
    assert "It had published 4 partitions" in ended["state"]["message"]
    shown = ui.artifact(run_id, "partitions")
    assert shown.startswith("The run was cancelled in Prefect. It had published 4 partitions.")
    assert "daily_sales v1 2 rows 2026-01-10, 2026-01-11" in shown
    assert announced(api, run_id, 2) == [("daily_sales", DAYS, "false"), ("orders", DAYS, "false")]

    ui.choose(run_id, "Retry")

    assert api.finished(run_id)["state_type"] == "COMPLETED"
    assert (shop.folder / "out/daily_sales/partition=2026-01-11").is_dir()
    assert ("orders", DAYS, "true") in announced(api, run_id, 4)


def test_a_suspended_run_is_so_in_history_and_resume_starts_it_again(api, ui, served, shop):
    add_feed(shop)
    with hanging_feed(shop) as stuck:
        run_id = api.start_run("partita-run/desk")
        stuck()
        ui.choose(run_id, "Pause")
        wait_for(lambda: "Suspended. The run was suspended in Prefect." in served.service.log.read_text())

    assert (api.get(f"/flow_runs/{run_id}")["state_name"], history(shop)[0]["status"]) == ("Suspended", "suspended")
    assert "Resume starts it again. It had published no rows." in api.log(run_id)[-1]

    ui.choose(run_id, "Resume")

    assert api.finished(run_id)["state_type"] == "COMPLETED"
    assert revenue(shop) == 1990000
    assert "Traceback" not in "".join(api.log(run_id))


def test_the_rollback_form_names_its_fields_takes_a_pasted_id_and_shows_what_was_undone(api, ui, shop):
    shop.run(DAYS[0])
    deliver(shop, DAYS[0])
    undone = shop.backfill(*DAYS)["run_id"]

    refused, done = run(api, "rollback", run_id=" "), ui.roll_back(f" {undone} ")

    assert refused["state"]["message"].endswith("Give either a run's id or `last`.")
    assert (done["name"], done["state_type"]) == (f"rollback desk {undone}", "COMPLETED")
    shown = ui.artifact(done["id"], "partitions")
    assert shown.startswith(f"Rolled back run {undone}: 2 partitions restored, 2 withdrawn")
    assert "Restored table version rows days orders v1 4 rows 2026-01-10 daily_sales" in shown
    assert "Withdrawn table days orders 2026-01-11 daily_sales 2026-01-11" in shown
    assert "Published" not in shown


def test_the_diff_of_a_failed_atomic_reprocess_is_held_back_and_long_lines_wrap(api, ui, shop):
    shop.run()
    comment = f"/* {'a long comment ' * 12}{'a/long/path/' * 12} */"
    fix_refunds(shop, f"status = 'paid' and if(order_date = '{DAYS[1]}', status::int > 0, true) {comment}")

    ended = run(api, "reprocess")

    diff = ui.artifact(ended["id"], "diff")
    assert diff.startswith("Held back: none of these changes was published")
    assert "1030000 910000" in diff
    assert "a long comment " * 12 in diff
    assert "Could not convert string 'paid' to INT32" in ui.artifact(ended["id"], "partitions")
    assert revenue(shop) == 1990000


@pytest.mark.parametrize(
    ("flow", "parameters", "expected"),
    [
        ("run", {"date": DAYS[1]}, 1030100),
        ("backfill", {"start": DAYS[0], "end": DAYS[1]}, 1030100),
        ("reprocess", {}, 1870000),
        ("publish", {"branch": " fix "}, 1870000),
        ("rollback", {"last": True}, 1030000),
    ],
)
def test_retry_loads_the_target_that_was_down_and_publishes_nothing_twice(api, shop, flow, parameters, expected):
    shutil.rmtree(shop.folder / "expectations")
    shop.run(DAYS[0])
    shop.run(DAYS[1])
    shop.configure(targets=[{"type": "parquet", "path": "out"}])
    obstacle = shop.write("out", "not a folder")
    if flow in ("reprocess", "publish"):
        fix_refunds(shop)
    elif flow != "rollback":
        deliver(shop, DAYS[1])
    if flow == "publish":
        shop.on("fix").reprocess()

    first = run(api, flow, **parameters)
    assert first["state_type"] == "FAILED"
    assert first["state"]["message"].startswith("target parquet out: ")
    obstacle.unlink()
    second = api.retry(first["id"])

    assert second["state_type"] == "COMPLETED", second["state"]["message"]
    retried, tried = history(shop)[:2]
    assert (retried["run_id"], retried["published"], bool(tried["published"])) == (first["id"], [], True)
    assert revenue(shop) == expected
    assert (shop.folder / f"out/daily_sales/partition={DAYS[0]}").is_dir()


def add_documented_automation(api, tmp_path, name, **values):
    [text] = re.findall(rf"```yaml\n(name: {name}\n.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)
    for placeholder, value in {"shop": "desk", **values}.items():
        text = text.replace(placeholder, value)
    (tmp_path / "automation.yaml").write_text(text)
    api.shell.run("prefect", "automation", "create", "--from-file", tmp_path / "automation.yaml")


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_failed_gate_shows_its_rows_and_the_documented_alert_reaches_a_webhook(api, ui, shop, webhook, tmp_path):
    kind = api.get("/block_types/slug/custom-webhook")["id"]
    [schema, *_] = api.post("/block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}})
    data = {"name": "pager", "url": f"http://127.0.0.1:{webhook.server_port}"}
    data["json_data"] = {"subject": "{{subject}}", "body": "{{body}}"}
    block = api.post("/block_documents/", name="pager", data=data, block_type_id=kind, block_schema_id=schema["id"])
    add_documented_automation(api, tmp_path, "A gate failed", BLOCK_ID=block["id"])
    deliver(shop, DAYS[1], quantity=-2)

    ended = run(api, "run")

    [alert] = wait_for(lambda: webhook.received)
    assert alert["subject"] == "desk: orders failed its gate"
    assert "2026-01-11.csv:2" in alert["body"]
    assert "2026-01-11.csv:2" in ui.artifact(ended["id"], "partitions")
    assert "expect_column_values_to_be_between (quantity) critical 1 1" in ui.artifact(ended["id"], "checks")


def test_the_documented_automation_starts_another_deployment_for_each_publication(api, shop, tmp_path):
    def started():
        return sorted(run["parameters"]["days"] for run in api.runs_of("refresh-dashboard/sales"))

    deployment = api.post("/deployments/", name="sales", flow_id=api.post("/flows/", name="refresh-dashboard")["id"])
    add_documented_automation(api, tmp_path, "Daily sales were published", DEPLOYMENT_ID=deployment["id"])
    for day in DAYS:
        shop.run(day)
    fix_refunds(shop)

    run(api, "reprocess", dry_run=True)
    run(api, "reprocess")

    wait_for(lambda: len(started()) >= 3)
    assert started() == [[DAYS[0]], [DAYS[0]], [DAYS[1]]]


def test_a_model_that_kills_its_process_is_named(api, shop):
    shop.write("models/fatal.py", "import os\ndef model(orders):\n    os.kill(os.getpid(), 9)\n")

    ended = run(api, "run", select="+fatal")

    assert ended["state_type"] == "CRASHED"
    assert "signal 9 (perhaps for lack of memory) during transform fatal." in ended["state"]["message"]


def test_a_deleted_deployment_comes_back_and_serve_says_so(api, served, shop):
    api.http.delete(f"/deployments/{api.deployment('partita-run/desk')['id']}").raise_for_status()

    wait_for(lambda: "partita-run/desk was deleted in Prefect, and is back" in served.service.log.read_text())

    assert run(api, "run", date=DAYS[0])["state_type"] == "COMPLETED"
