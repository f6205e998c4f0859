"""The flow `partita-publish`."""

from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import partita_flow, perform


@partita_flow
def publish(pipeline: Path, branch: str, restate_closed: bool = False, reason: str | None = None) -> State[Outcome]:
    """Make a branch's tables and code main's, in one step.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        branch: The branch, as `partita branch list` shows it.
        restate_closed: Let it change closed periods. It needs a reason.
        reason: Why closed periods are restated. It is recorded.
    """
    request = Request(Command.PUBLISH, branch=branch, restate_closed=restate_closed, reason=reason or None)
    return perform(pipeline, request)
