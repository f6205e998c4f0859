import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from partita.core.request import Command
from partita.pipeline.loader import read_settings
from partita.pipeline.prefect_yaml import prefect_yaml
from tests.service.helpers import partita
from tests.support.project import ROOT, Project

pytestmark = pytest.mark.xdist_group("prefect")


def test_the_committed_files_are_what_init_writes():
    assert (ROOT / "prefect.yaml").read_text() == prefect_yaml("shop", "examples/shop")
    assert (ROOT / "examples/shop/prefect.yaml").read_text() == prefect_yaml("shop")


def test_a_checkout_anywhere_deploys_to_a_process_worker_that_publishes_a_day(prefect_server, tmp_path):
    checkout, shell = tmp_path / "a checkout", prefect_server.shell
    shop = Project(checkout / "examples" / "shop").copy_example("shop")
    targets = [{"type": "duckdb", "path": prefect_server.secret("hidden.duckdb")}]
    shop.configure(schedule="30 2 29 2 *", targets=targets)
    shutil.copy(ROOT / "prefect.yaml", checkout)
    shell.run("prefect", "work-pool", "create", "partita", "--type", "process")

    shell.run("prefect", "--no-prompt", "deploy", "--all", cwd=checkout)
    shell.run("prefect", "deployment", "run", "partita-run/shop", "-p", "date=2026-01-10")
    shell.run("prefect", "worker", "start", "--pool", "partita", "--run-once", cwd=tmp_path)

    run = prefect_server.finished(prefect_server.runs_of("partita-run/shop")[0]["id"])
    assert run["state_type"] == "COMPLETED", run["state"]["message"]
    assert (shop.folder / "hidden.duckdb").exists(), "the worker reads a Secret block"
    rows = partita(shell, shop, "status")["partitions"]
    assert sorted((row["table"], row["partition"], row["run_id"]) for row in rows if row["state"] == "current") == [
        ("daily_sales", "2026-01-10", run["id"]),
        ("orders", "2026-01-10", run["id"]),
    ]
    flows = ("run", "backfill", "reprocess", "rollback")
    [entry], *others = [prefect_server.deployment(f"partita-{flow}/shop")["schedules"] for flow in flows]
    assert (entry["schedule"]["cron"], entry["schedule"]["timezone"]) == ("30 2 29 2 *", "Europe/Rome")
    assert entry["active"]
    assert others == [[], [], []]


def test_another_pipeline_is_not_deployed_under_this_ones_name(project, monkeypatch):
    from partita.flows.deploying import describe_pipeline

    project.copy_example("shop").configure(name="other")
    monkeypatch.setenv("PARTITA_PIPELINE", str(project.folder))

    assert describe_pipeline("other", "elsewhere")["folder"] == str(project.folder)
    with pytest.raises(ValueError, match=r"deploys shop, but the pipeline in .* is other"):
        describe_pipeline("shop", "examples/shop")


def test_an_outage_that_outlasts_the_planned_runs_is_caught_up_once(prefect_server, project):
    from prefect.client.orchestration import SyncPrefectClient

    from partita.flows.deploying import catch_up, deploy

    project.copy_example("shop").configure(name="outage", timezone="Asia/Tokyo", schedule="0 2 1 1 *")
    slot = datetime(datetime.now(UTC).year + 10, 1, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo"))

    def caught_up():
        runs = prefect_server.runs_of("partita-run/outage")
        return [datetime.fromisoformat(run["expected_start_time"]) for run in runs if not run["auto_scheduled"]]

    with SyncPrefectClient(prefect_server.url) as client:
        deployment_id = deploy(client, project.folder, read_settings(project.folder))[Command.RUN]
        catch_up(client, deployment_id, datetime.now(UTC))
        assert caught_up() == [], "a slot from before the first deployment was not missed"
        for hours in (4, 5):
            catch_up(client, deployment_id, slot + timedelta(hours=hours))
        assert caught_up() == [slot]

        [schedule] = client.read_deployment(deployment_id).schedules
        client.update_deployment_schedule(deployment_id, schedule.id, active=False)
        deploy(client, project.folder, read_settings(project.folder))
        catch_up(client, deployment_id, slot + timedelta(days=400))
        assert not client.read_deployment(deployment_id).schedules[0].active
        assert slot.replace(year=slot.year + 1) not in caught_up()
