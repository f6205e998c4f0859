"""What `serve` does to its deployments each time it starts."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from partita.core.request import Command
from partita.pipeline.loader import read_settings

pytestmark = pytest.mark.xdist_group("prefect")

OURS, EDITED, THEIRS = "0 1 29 2 *", "0 2 29 2 *", "0 3 29 2 *"


@pytest.fixture
def deployed(prefect_server, project, request):
    from prefect.client.orchestration import SyncPrefectClient

    from partita.flows.deploying import deploy

    name = request.node.name[-40:]
    project.copy_example("shop").configure(name=name, timezone="UTC")

    def start(schedule):
        project.configure(schedule=schedule)
        with SyncPrefectClient(prefect_server.url) as client:
            deploy(client, project.folder, read_settings(project.folder))
        return prefect_server.deployment(f"partita-run/{name}")

    path, http = f"/deployments/{start(None)['id']}", prefect_server.http
    return SimpleNamespace(
        start=start,
        edit=lambda below="", **body: http.patch(path + below, json=body).raise_for_status(),
        add_schedule=lambda cron, **more: http.post(
            f"{path}/schedules", json=[{"schedule": {"cron": cron, "timezone": "UTC"}, **more}]
        ).raise_for_status(),
    )


def schedules(deployment):
    return sorted((each["schedule"]["cron"], each["active"], each["parameters"]) for each in deployment["schedules"])


def test_what_users_set_in_prefect_stays_whatever_becomes_of_our_schedule(deployed, project):
    deployed.add_schedule(THEIRS, parameters={"select": "orders"})
    deployed.edit(parameters={"pipeline": "/elsewhere", "atomic": True}, tags=["finance"], paused=True)
    theirs = (THEIRS, True, {"select": "orders"})

    added, edited, removed = deployed.start(OURS), deployed.start(EDITED), deployed.start(None)

    assert schedules(added) == [(OURS, True, {}), theirs]
    assert schedules(edited) == [(EDITED, True, {}), theirs]
    assert schedules(removed) == [theirs]
    assert removed["parameters"] == {"pipeline": str(project.folder), "atomic": True}
    assert (removed["tags"], removed["paused"]) == (["finance"], True)


def test_our_schedule_stays_paused_until_its_line_changes(deployed):
    [ours] = deployed.start(OURS)["schedules"]
    deployed.edit(f"/schedules/{ours['id']}", active=False, parameters={"atomic": True})

    assert schedules(deployed.start(OURS)) == [(OURS, False, {"atomic": True})]
    assert schedules(deployed.start(EDITED)) == [(EDITED, True, {"atomic": True})]


def test_the_schedule_of_the_first_release_becomes_ours_and_is_not_doubled(deployed):
    deployed.add_schedule(OURS, active=False)

    assert schedules(deployed.start(OURS)) == [(OURS, False, {})]
    assert schedules(deployed.start(None)) == []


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
