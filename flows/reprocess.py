"""The flow `partita-reprocess`."""

from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import PeriodKey, Selection, key_of, partita_flow, perform, trimmed


@partita_flow
def reprocess(
    pipeline: Path,
    dry_run: bool = False,
    date: PeriodKey | None = None,
    start: PeriodKey | None = None,
    end: PeriodKey | None = None,
    dates_from: str | None = None,
    select: Selection = None,
    full_refresh: bool = False,
    atomic: bool = True,
    branch: str | None = None,
) -> State[Outcome]:
    """Rebuild what is stale from the kept deliveries with today's code, and show what changes.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        dry_run: Show the diff, under Artifacts, and publish nothing.
        date: Only this day, or a key such as 2026-01.
        start: Only periods from this one on.
        end: Only periods up to and including this one.
        dates_from: Only the days that this SQL query over the published tables returns.
        select: Only these tables: orders, or orders+ with all that reads it, or +orders with all that it reads.
        full_refresh: Rebuild current periods too.
        atomic: Publish nothing if anything fails.
        branch: Create this branch, or bring it up to date, and leave main as it is. Its diff is under Artifacts.
    """
    request = Request(
        Command.REPROCESS,
        day=key_of(date),
        start=key_of(start),
        end=key_of(end),
        dates_from=trimmed(dates_from),
        atomic=atomic,
        dry_run=dry_run,
        full_refresh=full_refresh,
        branch=branch,
    )
    return perform(pipeline, request, select)
