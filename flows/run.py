"""The flow `partita-run`."""

from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import PeriodKey, Selection, key_of, partita_flow, perform


@partita_flow
def run(
    pipeline: Path,
    date: PeriodKey | None = None,
    select: Selection = None,
    atomic: bool = False,
    branch: str | None = None,
) -> State[Outcome]:
    """Build what is missing or corrected, up to the last period that is over.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        date: A day, or a key such as 2026-01, to read again and make current. Leave empty to catch up on everything.
        select: Only these tables: orders, or orders+ with all that reads it, or +orders with all that it reads.
        atomic: Publish nothing if anything fails.
        branch: Work on this branch, and leave main as it is.
    """
    return perform(pipeline, Request(Command.RUN, day=key_of(date), atomic=atomic, branch=branch), select)
