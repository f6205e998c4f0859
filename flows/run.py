"""The flow `partita-run`."""

import datetime
from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import Selection, partita_flow, perform, selectors


@partita_flow
def run(
    pipeline: Path,
    date: datetime.date | None = None,
    select: Selection = None,
    atomic: bool = False,
    branch: str | None = None,
) -> State[Outcome]:
    """Build what is missing or corrected, up to the last complete day.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        date: Read this one day's sources again and make it current. Leave empty to catch up on every day.
        select: Only these tables: orders, or orders+ with all that reads it, or +orders with all that it reads.
        atomic: Publish nothing if anything fails.
        branch: Work on this branch, and leave main as it is.
    """
    return perform(
        pipeline, Request(Command.RUN, day=date, select=selectors(select), atomic=atomic, branch=branch or None)
    )
