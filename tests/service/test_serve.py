"""`partita serve` on the shared server: one service for the shop, and one that waits for its schedule meanwhile."""

import json
import shutil
import signal
from datetime import UTC, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import psutil
import pytest

from tests.service.helpers import (
    add_feed,
    alive,
    deliver,
    feed_calls,
    hanging_feed,
    history,
    partita,
    serving,
    start_afresh,
)
from tests.support.prefect_server import finish, wait_for
from tests.support.project import Project, failed, published

pytestmark = pytest.mark.xdist_group("prefect")

TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.fixture(scope="module")
def tokyo(prefect_server, tmp_path_factory):
    """Built up to six days ago. Then a run starts two days late, and then a schedule is added."""
    project = Project(tmp_path_factory.mktemp("served") / "tokyo").copy_example("shop")
    today = datetime.now(TOKYO).date()
    days = {offset: today + timedelta(offset) for offset in range(-6, 2)}
    project.configure(name="tokyo", timezone="Asia/Tokyo", start=days[-6], end=None)
    for day in days.values():
        deliver(project, day)
    with serving(prefect_server.shell, project) as service:
        partita(prefect_server.shell, project, "run", "--date", days[-6])
        due = {"scheduled_time": datetime.combine(days[-2], time(6), TOKYO).astimezone(UTC).isoformat()}
        late_run = prefect_server.start_run("partita-run/tokyo", state={"type": "SCHEDULED", "state_details": due})
        prefect_server.finished(late_run)
        project.configure(schedule="* * * * *")
        yield SimpleNamespace(project=project, days=days, late_run=late_run, service=service)


@pytest.fixture(scope="module")
def served(prefect_server, tokyo, tmp_path_factory):
    # Deeper than the address of a Unix socket may be long.
    project = Project(tmp_path_factory.mktemp("served") / ("deep " * 25) / "shop").copy_example("shop")
    project.configure(name="served")
    add_feed(project)
    pristine = shutil.copytree(project.folder, project.folder.with_name("pristine"))
    with serving(prefect_server.shell, project) as service:
        yield SimpleNamespace(project=project, pristine=pristine, service=service, shell=prefect_server.shell)


@pytest.fixture
def shop(served):
    """The served pipeline as it was delivered, and never run."""
    return start_afresh(served.project, served.pristine)


def days_written_by(project, run_id):
    rows = project.status().values()
    return sorted(row["partition"] for row in rows if row["table"] == "daily_sales" and row["run_id"] == run_id)


def test_a_late_run_catches_up_to_the_last_day_complete_at_its_scheduled_time(prefect_server, tokyo):
    run = prefect_server.finished(tokyo.late_run)

    assert (run["name"], run["state_type"]) == (f"run tokyo up to {tokyo.days[-3]}", "COMPLETED")
    assert days_written_by(tokyo.project, run["id"]) == [str(tokyo.days[offset]) for offset in (-5, -4, -3)]


def test_the_deployments_run_with_names_tasks_logs_and_artifacts(prefect_server, served, shop):
    def run(flow, *parameters):
        flags = [word for parameter in parameters for word in ("-p", parameter)]
        served.shell.run("prefect", "deployment", "run", f"partita-{flow}/served", *flags)
        return prefect_server.finished(prefect_server.runs_of(f"partita-{flow}/served")[-1]["id"])

    first = run("run", "date=2026-01-10", "select=orders+")
    backfill = run("backfill", "start=2026-01-10", "end=2026-01-11", 'select=["orders", "daily_sales"]')
    shop.edit("models/daily_sales.sql", "from orders\n", "from orders where status = 'paid'\n")
    reprocess = run("reprocess")
    fixed = shop.query("select sum(revenue) from daily_sales")
    rollback = run("rollback", "last=true")

    assert [(run["name"], run["state_type"]) for run in (first, backfill, reprocess, rollback)] == [
        ("run served 2026-01-10", "COMPLETED"),
        ("backfill served 2026-01-10..01-11", "COMPLETED"),
        ("reprocess served stale days", "COMPLETED"),
        ("rollback served last run", "COMPLETED"),
    ]
    assert (fixed, shop.query("select sum(revenue) from daily_sales")) == ([(1870000,)], [(1990000,)])
    steps = ["fetch orders", "extract orders", "gate orders", "transform daily_sales", "gate daily_sales"]
    names = [*(f"{step} 2026-01-10" for step in steps), "load duckdb warehouse.duckdb"]
    wait_for(lambda: prefect_server.task_states(first["id"]) == dict.fromkeys(names, "Completed"))
    assert [line.partition(":")[0] for line in prefect_server.log(first["id"])[1:-1]] == names
    assert "v1" in prefect_server.artifacts(first["id"])["served-partitions"]
    assert "order_id" in prefect_server.artifacts(first["id"])["served-checks"].replace("\\", "")
    assert "910000" in prefect_server.artifacts(reprocess["id"])["served-diff"]


def test_a_deployment_leaves_a_draft_alone_until_its_branch_is_published(prefect_server, served, shop):
    def run(flow, **parameters):
        ended = prefect_server.finished(prefect_server.start_run(f"partita-{flow}/served", parameters=parameters))
        assert ended["state_type"] == "COMPLETED", ended["state"]["message"]
        return ended["id"], shop.query("select sum(revenue) from daily_sales")[0][0]

    shop.run("2026-01-10", select=("orders+",))
    shop.edit("models/daily_sales.sql", "from orders\n", "from orders where status = 'paid'\n")
    [(first_day,)] = shop.query("select sum(revenue) from daily_sales")

    review, reviewed = run("reprocess", branch="fix/refunds")
    nightly, with_draft = run("run", select="orders+")
    _, with_fix = run("publish", branch="fix/refunds")

    assert (reviewed, with_draft, with_fix) == (first_day, 1990000, 1870000)
    assert "status = 'paid'" in prefect_server.artifacts(review)["served-diff"]
    wait_for(lambda: any("is a draft" in line for line in prefect_server.log(nightly)))


def test_an_unknown_parameter_fails_the_run_and_is_named(prefect_server, served):
    run = prefect_server.finished(prefect_server.start_run("partita-run/served", parameters={"day": "2026-01-10"}))

    assert run["state_type"] == "FAILED", run["state"]["message"]
    assert (
        run["state"]["message"] == "partita-run has no parameter day. It takes pipeline, date, select, atomic, branch."
    )


def test_every_parameter_is_described_and_days_are_dates(prefect_server, served):
    for flow in ("run", "backfill", "reprocess", "rollback", "publish"):
        schema = prefect_server.deployment(f"partita-{flow}/served")["parameter_openapi_schema"]
        assert schema["properties"]
        for name, parameter in schema["properties"].items():
            assert parameter["description"]
            assert ("'format': 'date'" in str(parameter)) == (name in ("date", "start", "end"))


def test_a_failed_gate_fails_the_flow_run_in_plain_words_and_emits_an_event(prefect_server, served, shop):
    deliver(shop, "2026-01-11", quantity=-2)

    outcome = partita(served.shell, shop, "run", "--select", "orders+", status=1)

    assert published(outcome) == ["daily_sales/2026-01-10", "orders/2026-01-10"]
    run = prefect_server.finished(outcome["run_id"])
    assert run["state_type"] == "FAILED"
    assert run["state"]["message"].startswith("orders/2026-01-11: ")
    assert "quantity" in run["state"]["message"]
    assert "-2" in run["state"]["message"]
    [event] = wait_for(lambda: prefect_server.events("partita.gate.failed", run["id"]))
    assert (event["payload"]["table"], event["payload"]["partitions"]) == ("orders", ["2026-01-11"])
    [gate] = wait_for(
        lambda: [task for task in prefect_server.tasks(run["id"]).values() if task["state_name"] == "Failed"]
    )
    assert gate["name"].startswith("gate orders")
    assert gate["run_count"] == 1
    log = "\n".join(wait_for(lambda: prefect_server.log(run["id"])))
    assert "failed: orders/2026-01-11" in log
    assert "Traceback" not in log


def test_a_transient_error_is_retried_and_bad_data_is_tried_once(served, shop):
    shop.write("drop-2026-01-10", "")
    shop.write("bad-2026-01-11", "")

    outcome = partita(served.shell, shop, "run", "--select", "feed", status=1)

    assert published(outcome) == ["feed/2026-01-10"]
    assert "garbled" in failed(outcome)["feed/2026-01-11"]
    assert sorted(day for day, _ in feed_calls(shop)) == ["2026-01-10", "2026-01-10", "2026-01-11"]


def test_a_refusal_keeps_its_message_and_exit_status_through_the_service(prefect_server, served, shop):
    refused = served.shell.run("partita", "run", "--select", "ordres", "--pipeline", shop.folder, status=2)
    run = prefect_server.finished(prefect_server.start_run("partita-run/served", parameters={"select": "ordres"}))

    assert "Did you mean orders?" in refused.stderr
    assert run["state_type"] == "FAILED"
    assert "Did you mean orders?" in run["state"]["message"]
    assert "Traceback" not in refused.stderr + "".join(wait_for(lambda: prefect_server.log(run["id"])))


def test_a_command_whose_variables_differ_works_by_itself_on_the_services_server(prefect_server, served, shop):
    shell = served.shell.having(FEED_REGION="north", PREFECT_API_URL="")

    outcome = partita(shell, shop, "run", "--date", "2026-01-10", "--select", "feed")

    assert shop.query("select region from feed") == [("north",)]
    assert "they differ in FEED_REGION" in outcome["notes"][-1]
    assert prefect_server.finished(outcome["run_id"])["state_type"] == "COMPLETED"


@pytest.mark.parametrize(
    ("stop", "state", "words"),
    [
        pytest.param(lambda command, worker, cancel: command.send_signal(signal.SIGINT), "CANCELLED", "", id="ctrl-c"),
        pytest.param(lambda command, worker, cancel: command.kill(), "CANCELLED", "", id="command killed"),
        pytest.param(lambda command, worker, cancel: cancel(), "CANCELLED", "cancelled in Prefect", id="cancelled"),
        pytest.param(lambda command, worker, cancel: worker.kill(), "CRASHED", "signal 9", id="run killed"),
    ],
)
def test_a_run_handed_to_the_service_can_be_stopped(prefect_server, served, shop, stop, state, words):
    running = {"state": {"type": {"any_": ["RUNNING"]}}, "name": {"like_": "run served"}}
    with hanging_feed(shop) as stuck:
        shell = served.shell.having(UNRELATED="differs")
        command = shell.start("partita", "run", "--select", "feed", "--pipeline", shop.folder)
        worker = stuck()
        assert psutil.Process(served.service.pid) in worker.parents()
        [run] = prefect_server.post("/flow_runs/filter", flow_runs=running)

        cancelling = {"type": "CANCELLING"}
        stop(command, worker, lambda: prefect_server.post(f"/flow_runs/{run['id']}/set_state", state=cancelling))

        _, errors = command.communicate()
        assert prefect_server.finished(run["id"])["state_type"] == state
        assert not alive([worker])
    assert command.returncode != 0
    assert words in errors
    assert "Traceback" not in errors
    assert shop.states()["feed/2026-01-10"] == "missing"
    assert history(shop)[0]["status"] == state.lower()
    assert "published no rows" in prefect_server.artifacts(run["id"])["served-partitions"]


def test_a_model_that_reads_itself_is_one_task_that_shows_its_failed_day(prefect_server, served, shop):
    shop.edit("pipeline.yaml", "models:\n", "models:\n  balance: {kind: partitioned, columns: {total: int}}\n")
    total = "(coalesce((from balance select total), 0) + sum(quantity))::int as total"
    shop.write("models/balance.sql", f"select {total} from orders")
    check = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "total", "max_value": 6}}
    shop.write("expectations/balance.json", json.dumps({"expectations": [check]}))

    outcome = partita(served.shell, shop, "run", "--select", "+balance", status=1)

    assert shop.query("select total from balance") == [(6,)]
    name = "transform balance from 2026-01-10"
    wait_for(lambda: prefect_server.task_states(outcome["run_id"]).get(name) == "Failed")
    assert prefect_server.tasks(outcome["run_id"])[name]["state"]["message"].startswith("balance/2026-01-11: ")


def test_a_second_ctrl_c_stops_a_command_that_works_by_itself_in_a_long_task(served, shop):
    model = f"import time\ndef model(orders):\n    open({str(shop.folder / 'begun')!r}, 'w')\n    time.sleep(999)\n"
    shop.write("models/slow.py", model)
    shell = served.shell.having(PARTITA_WORKERS=1)
    command = shell.start("partita", "run", "--select", "+slow", "--pipeline", shop.folder)
    wait_for((shop.folder / "begun").exists)

    command.send_signal(signal.SIGINT)
    advice = command.stderr.readline()
    command.send_signal(signal.SIGINT)

    assert "Ctrl-C again" in advice
    assert finish(command, status=-signal.SIGINT).stderr == ""


def test_a_second_service_for_a_pipeline_is_refused(served, shop):
    second = finish(served.shell.start("partita", "serve", "--pipeline", shop.folder), status=1)

    assert f"as process {served.service.pid}" in second.stderr


def test_a_schedule_added_while_serving_fires_and_survives_a_broken_edit(prefect_server, tokyo):
    def first_fired():
        return next((run for run in prefect_server.runs_of("partita-run/tokyo") if run["auto_scheduled"]), None)

    def schedules():
        return [entry["schedule"] for entry in prefect_server.deployment("partita-run/tokyo")["schedules"]]

    run = prefect_server.finished(wait_for(first_fired)["id"])

    today = datetime.fromisoformat(run["expected_start_time"]).astimezone(TOKYO).date()
    expected = [str(day) for day in tokyo.days.values() if tokyo.days[-3] < day < today]
    assert run["state_type"] == "COMPLETED"
    assert days_written_by(tokyo.project, run["id"]) == expected
    assert [(entry["cron"], entry["timezone"]) for entry in schedules()] == [("* * * * *", "Asia/Tokyo")]

    tokyo.project.configure(schedule="nightly")
    wait_for(lambda: "The schedule stays as it was" in tokyo.service.log.read_text())
    assert [entry["cron"] for entry in schedules()] == ["* * * * *"]
    tokyo.project.configure(schedule=None)
    wait_for(lambda: not schedules())
