import shutil

import pytest

from partita.pipeline.prefect_yaml import prefect_yaml
from tests.service.helpers import announced, hanging_target, history, partita
from tests.support.prefect_server import wait_for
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


def test_on_a_worker_a_backfill_is_cancelled_after_it_has_published_and_retry_finishes_it(prefect_server, project):
    api, shop = prefect_server, project.copy_example("shop")
    shop.configure(name="pooled")
    shop.write("prefect.yaml", prefect_yaml("pooled").replace("name: partita\n", "name: pooled\n"))
    api.post("/work_pools/", name="pooled", type="process")
    shell = api.shell.having(PREFECT_WORKER_QUERY_SECONDS=1)
    days = ["2026-01-10", "2026-01-11"]

    with shell.background("prefect", "worker", "start", "--pool", "pooled", log=shop.folder.with_suffix(".log")):
        wait_for(lambda: api.get("/work_pools/pooled")["base_job_template"])
        shell.run("prefect", "--no-prompt", "deploy", "--all", cwd=shop.folder)
        with hanging_target(shop, "pooled") as published:
            run_id = api.start_run("partita-backfill/pooled", parameters={"start": days[0], "end": days[1]})
            published()
            api.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})
            assert api.finished(run_id)["state_type"] == "CANCELLED"
        assert "It had published 4 partitions" in wait_for(lambda: api.artifacts(run_id))["pooled-partitions"]

        assert api.retry(run_id)["state_type"] == "COMPLETED"

    assert [run["status"] for run in history(shop)] == ["completed", "cancelled"]
    assert (shop.folder / "out/daily_sales/partition=2026-01-11").is_dir()
    assert ("orders", days, "true") in announced(api, run_id, 4)


def test_another_pipeline_is_not_deployed_under_this_ones_name(project, monkeypatch):
    from partita.flows.deploying import describe_pipeline

    project.copy_example("shop").configure(name="other")
    monkeypatch.setenv("PARTITA_PIPELINE", str(project.folder))

    assert describe_pipeline("other", "elsewhere")["folder"] == str(project.folder)
    with pytest.raises(ValueError, match=r"deploys shop, but the pipeline in .* is other"):
        describe_pipeline("shop", "examples/shop")
