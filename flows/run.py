"""The flow `partita-run`."""

import datetime

from prefect import State

from partita.flows.performing import Selection, partita_flow, perform, selectors
from partita.request import Command, Outcome, Request


@partita_flow
def run(
    pipeline: str = ".", date: datetime.date | None = None, select: Selection = None, atomic: bool = False
) -> State[Outcome]:
    """Build what is missing or corrected, up to the last complete day.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        date: Read this one day's sources again and make it current. Leave empty to catch up on every day.
        select: Only these tables: `table`, `table+` with what reads it, `+table` with what it reads.
        atomic: Publish nothing if anything fails.
    """
    return perform(pipeline, Request(Command.RUN, day=date, select=selectors(select), atomic=atomic))
