"""The skipped inputs that a model's partition does without. A key that it lacks may only be in one of those."""

from collections.abc import Iterator

from partita.core.partition import Partition
from partita.planning.state import State
from partita.planning.status import PartitionStatus


def lacks_rows(state: State, status: PartitionStatus, rows: int) -> bool:
    """Whether a build of that many rows is surely short. Under `missing: skip`, an input may also be optional."""
    skipped = _skipped(state, status, through_published=False)
    return any(not (rows and each.inputs.has_no_data) for _, each in skipped)


def first_skipped_input(state: State, status: PartitionStatus) -> Partition | None:
    """However far upstream."""
    return next((partition for partition, _ in _skipped(state, status, through_published=True)), None)


def _skipped(
    state: State, status: PartitionStatus, through_published: bool
) -> Iterator[tuple[Partition, PartitionStatus]]:
    """Those that were given up, or had no delivery. An upsert's period that has no rows is neither."""
    pending, seen = [status], set[Partition]()
    while pending:
        for read in pending.pop().inputs.reads:
            if not read.dependency.is_own_period or read.dependency.is_sliced:
                continue
            statuses, source = state.statuses(read.table), state.pipeline.tables[read.table].source
            for period in read.triggers or ():
                found = statuses.get(period)
                if not (period and found and (found.is_empty or through_published)):
                    continue
                if (partition := Partition(read.table, period)) in seen or (source and not source.spans(period)):
                    continue
                seen.add(partition)
                if found.is_empty and (source or not found.inputs.has_no_data):
                    yield partition, found
                else:
                    pending.append(found)
