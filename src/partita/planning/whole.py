"""Which periods that were published as partial have all their data now. Their rows need not have changed."""

from collections.abc import Collection

from partita.core.partition import Partition
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState


def found_whole(partial: Collection[Partition], state: State, scope: Scope) -> set[Partition]:
    """Only a run that has looked at their sources can tell."""
    if not scope.reads_sources:
        return set()
    known = [each for each in partial if each.table in state.pipeline.tables]
    unseen = [each for each in known if not scope.covers(*each) or state.table(each.table).scan.error]

    def rests_on_unseen(partition: Partition) -> bool:
        name, period = partition
        tables = {name, *state.pipeline.ancestors(name)}
        return any(table in tables and not (period and key and not period.overlaps(key)) for table, key in unseen)

    return {each for each in known if _is_whole(each, state) and not rests_on_unseen(each)}


def _is_whole(partition: Partition, state: State) -> bool:
    status = state.statuses(partition.table).get(partition.period)
    if status is None or status.published is None or status.inputs.is_partial:
        return False
    return status.state in (PartitionState.CURRENT, PartitionState.CLOSED) or (
        status.state is PartitionState.STALE and status.reason in LEFT_FOR_REPROCESS
    )
