"""The flow `partita-rollback`."""

from pathlib import Path

from prefect import State

from partita.core.outcome import Outcome
from partita.core.request import Command, Request
from partita.flows.common import partita_flow, perform, trimmed


@partita_flow
def rollback(pipeline: Path, run_id: str | None = None, last: bool = False, force: bool = False) -> State[Outcome]:
    """Undo what a run published.

    Args:
        pipeline: The folder that holds pipeline.yaml, on the machine that runs the flow.
        run_id: The run to undo: its Flow Run ID, or the id that `partita history` shows.
        last: Undo the newest run that published, in place of naming one.
        force: Go ahead even if that discards a later run's change to a day.
    """
    return perform(pipeline, Request(Command.ROLLBACK, undo_run_id=trimmed(run_id), last=last, force=force))
