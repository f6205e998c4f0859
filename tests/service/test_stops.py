"""A flow that is stopped from within, as on a worker or in a command's own process, and a cancel that comes late."""

from contextvars import copy_context

import pytest

from partita.core.observer import Observer
from partita.core.request import Command
from tests.service.helpers import history
from tests.support.prefect_server import wait_for
from tests.support.shop import FailingLoad

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture
def api(prefect_server, project):
    from partita.flows.service.server import with_variables
    from partita.tasks.prefect_adapter import flush

    project.copy_example("shop").configure(name="stopped")
    with with_variables(prefect_server.shell.variables):
        yield prefect_server
        flush()


def ending(api, project):
    """The run's state in Prefect, its status in history, and its artifact."""
    [run] = history(project)
    state = api.get(f"/flow_runs/{run['run_id']}")["state_name"]
    return state, run["status"], api.artifacts(run["run_id"])["stopped-partitions"]


def test_ctrl_c_cancels_the_run_in_prefect_and_in_history(api, project):
    from partita.flows.in_process import call_flow

    class Interrupter(Observer):
        def progress(self, step, done, total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call_flow(project.location, project.request(Command.RUN), Interrupter())

    state, status, artifact = ending(api, project)
    assert (state, status) == ("Cancelled", "cancelled")
    assert "It had published no rows" in artifact


def test_a_deployments_run_that_is_suspended_stops_before_its_next_task(api, project):
    from prefect import get_client
    from prefect.context import FlowRunContext
    from prefect.exceptions import Pause
    from prefect.flow_engine import run_flow

    from partita.flows.common import deployed_observer
    from partita.flows.run import run

    class Suspender(Observer):
        def progress(self, step, done, total):
            paused = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
            api.post(f"/flow_runs/{run_id}/set_state", state=paused, force=True)
            wait_for(FlowRunContext.get().flow_run_suspension_request.is_requested)

    api.post("/deployments/", name="stopped", flow_id=api.post("/flows/", name=run.name)["id"])
    run_id = api.start_run("partita-run/stopped", parameters={"pipeline": str(project.folder)})
    context = copy_context()
    context.run(deployed_observer.set, Suspender())

    with get_client(sync_client=True) as client, pytest.raises(Pause):
        context.run(run_flow, run, client.read_flow_run(run_id))

    state, status, artifact = ending(api, project)
    assert (state, status) == ("Suspended", "suspended")
    assert "Resume starts it again" in artifact


def start_served_run(api, project):
    """A flow run as `serve` leaves it while its process is at work."""
    flow_id, parameters = api.post("/flows/", name="partita-run")["id"], {"pipeline": str(project.folder)}
    run_id = api.post("/flow_runs/", flow_id=flow_id, parameters=parameters, state={"type": "RUNNING"})["id"]
    api.http.patch(f"/flow_runs/{run_id}", json={"infrastructure_pid": run_id}).raise_for_status()
    return run_id


def cancel_and_settle(api, run_id):
    """Returns the state's message."""
    from prefect import get_client

    from partita.flows.service.supervisor import Supervisor

    api.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"}, force=True)
    with get_client(sync_client=True) as client:
        Supervisor(client, None, {}, run_id, pytest.fail).settle_abandoned()
    return api.get(f"/flow_runs/{run_id}")["state"]["message"]


def test_a_cancel_that_comes_after_the_end_leaves_the_run_completed_with_its_artifacts_once(api, project):
    run_id = start_served_run(api, project)
    project.run(run_id=run_id)

    for _ in range(2):
        assert cancel_and_settle(api, run_id).startswith("Published 4 partitions")

    state, status, artifact = ending(api, project)
    assert (state, status) == ("Completed", "completed")
    assert "### Published" in artifact
    saved = api.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run_id]}})
    assert sorted(each["key"] for each in saved) == ["stopped-checks", "stopped-partitions"]


def test_a_run_that_is_cancelled_after_serve_has_died_says_what_it_had_published(api, project):
    run_id = start_served_run(api, project)
    with pytest.raises(SystemExit):
        project.run(run_id=run_id, steps=FailingLoad(SystemExit()))

    assert "It had published 4 partitions" in cancel_and_settle(api, run_id)
    assert ending(api, project)[:2] == ("Cancelled", "cancelled")
