"""A flow that is stopped from within, as it is on a worker or in a command's own process."""

import pytest

from partita.core.observer import Observer
from partita.core.request import Command
from tests.service.helpers import history
from tests.support.prefect_server import wait_for

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture
def stopped(prefect_server, project):
    """Runs the shop until `stop` makes it raise. Gives the state in Prefect, the status in history and the artifact."""
    from partita.flows.in_process import call_flow
    from partita.flows.service.server import with_variables
    from partita.tasks.prefect_adapter import flush

    def run(stop, raised):
        ids = []

        class Stopper(Observer):
            def progress(self, step, done, total):
                stop(ids[0])

        project.copy_example("shop").configure(name="stopped")
        with with_variables(prefect_server.shell.variables), pytest.raises(raised):
            try:
                call_flow(project.location, project.request(Command.RUN), Stopper(), ids.append)
            finally:
                flush()
        assert "Traceback" not in "".join(prefect_server.log(ids[0]))
        state = prefect_server.get(f"/flow_runs/{ids[0]}")["state_name"]
        return state, history(project)[0]["status"], prefect_server.artifacts(ids[0])["stopped-partitions"]

    return run


def test_ctrl_c_cancels_the_run_in_prefect_and_in_history(stopped):
    def interrupt(run_id):
        raise KeyboardInterrupt

    state, status, artifact = stopped(interrupt, KeyboardInterrupt)

    assert (state, status) == ("Cancelled", "cancelled")
    assert "It had published no rows" in artifact


def test_a_suspended_run_stops_before_its_next_task(prefect_server, stopped):
    from prefect.context import FlowRunContext
    from prefect.exceptions import Pause

    def suspend(run_id):
        paused = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
        prefect_server.post(f"/flow_runs/{run_id}/set_state", state=paused, force=True)
        wait_for(FlowRunContext.get().flow_run_suspension_request.is_requested)

    state, status, artifact = stopped(suspend, Pause)

    assert (state, status) == ("Suspended", "suspended")
    assert "Resume starts it again" in artifact
