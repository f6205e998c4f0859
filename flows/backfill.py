"""The flow `partita-backfill`."""

import datetime
from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import Selection, partita_flow, perform, selectors


@partita_flow
def backfill(
    pipeline: Path,
    start: datetime.date,
    end: datetime.date,
    select: Selection = None,
    atomic: bool = False,
    branch: str | None = None,
) -> State[Outcome]:
    """Read the sources of a range of days again, and make those days current.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        start: The first day.
        end: The last day, which is included.
        select: Only these tables: orders, or orders+ with all that reads it, or +orders with all that it reads.
        atomic: Publish nothing if anything fails.
        branch: Work on this branch, and leave main as it is.
    """
    return perform(
        pipeline,
        Request(Command.BACKFILL, start=start, end=end, select=selectors(select), atomic=atomic, branch=branch or None),
    )
