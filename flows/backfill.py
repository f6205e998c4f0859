"""The flow `partita-backfill`."""

from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import PeriodKey, Selection, key_of, partita_flow, perform


@partita_flow
def backfill(
    pipeline: Path,
    start: PeriodKey,
    end: PeriodKey,
    select: Selection = None,
    atomic: bool = False,
    branch: str | None = None,
) -> State[Outcome]:
    """Read the sources of a range of periods again, and make those current.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        start: The first day, or a key such as 2026-01.
        end: The last day or key, which is included.
        select: Only these tables: orders, or orders+ with all that reads it, or +orders with all that it reads.
        atomic: Publish nothing if anything fails.
        branch: Work on this branch, and leave main as it is.
    """
    request = Request(
        Command.BACKFILL,
        start=key_of(start),
        end=key_of(end),
        atomic=atomic,
        branch=branch,
    )
    return perform(pipeline, request, select)
