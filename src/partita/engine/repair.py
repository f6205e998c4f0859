"""Repairs the damaged files of the store that a run has come upon."""

from partita.core.partition import Partition, describe_all
from partita.engine.context import Run
from partita.jobs import FetchJob
from partita.planning.state import State
from partita.planning.status import PartitionState
from partita.storage.store import raw_key


def find_closed_damage(state: State, run: Run) -> None:
    """A full refresh repairs by rebuilding, but builds no closed partition. So it checks their files instead."""
    store, lost = run.workspace.context.store, []
    for name in state.pipeline.tables:
        for period, status in state.statuses(name).items():
            if status.state is PartitionState.CLOSED and status.published and run.scope.covers(name, period):
                stored = state.table(name).deliveries.behind(status.published)
                keys = {*status.published.keys, *(raw_key(part.sha256) for part in (stored.parts if stored else ()))}
                damaged = keys.difference(store.intact(keys))
                run.log.damaged.update(damaged)
                if not (status.can_be_reproduced or damaged.isdisjoint(status.published.keys)):
                    lost.append(Partition(name, period))
    if lost:
        run.log.warnings.append(
            f"{describe_all(lost)}: closed and damaged, and built from other code or inputs than today's. Restore "
            "the files that `partita verify` names from a backup, or `partita reopen` and reprocess them."
        )


def restore_raw_files(state: State, run: Run) -> bool:
    """Copy them again from sources that still have the same bytes. Says whether any came back."""
    store, damaged = run.workspace.context.store, {key for key in run.log.damaged if key.startswith("raw/")}
    damaged -= set(store.intact(damaged))
    for name, table in state.pipeline.tables.items() if damaged else ():
        stored = state.table(name).deliveries.by_digest.values()
        lost = {each.period: each for each in stored if any(raw_key(part.sha256) in damaged for part in each.parts)}
        if lost and table.source and table.source.path:
            # Only for its effect on raw. What the source holds now is not recorded as a delivery.
            deliveries = tuple(each.as_delivery() for each in lost.values())
            job = FetchJob(run.workspace.context, table, state.pipeline.folder, tuple(lost), deliveries)
            list(run.executor.fetch([job]))
    return bool(store.intact(damaged))


def damaged_partitions(state: State, run: Run) -> frozenset[Partition]:
    """Those whose published files are damaged, and that a build today would give again."""
    damaged = run.log.damaged.difference(run.workspace.context.store.intact(run.log.damaged))
    return frozenset(
        Partition(name, period)
        for name in state.pipeline.tables
        for period, status in state.statuses(name).items()
        if status.published and status.can_be_reproduced and not damaged.isdisjoint(status.published.keys)
    )
