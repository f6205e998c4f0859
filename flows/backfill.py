"""The flow `partita-backfill`."""

import datetime

from prefect import State

from partita.flows.performing import Selection, partita_flow, perform, selectors
from partita.request import Command, Outcome, Request


@partita_flow
def backfill(
    start: datetime.date, end: datetime.date, pipeline: str = ".", select: Selection = None, atomic: bool = False
) -> State[Outcome]:
    """Read the sources of a range of days again, and make those days current.

    Args:
        start: The first day.
        end: The last day, which is included.
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        select: Only these tables: `table`, `table+` with what reads it, `+table` with what it reads.
        atomic: Publish nothing if anything fails.
    """
    return perform(pipeline, Request(Command.BACKFILL, start=start, end=end, select=selectors(select), atomic=atomic))
