"""The skipped inputs that a model's partition does without. A key that it lacks may only be in one of those."""

from collections.abc import Iterator

from partita.core.partition import Partition, SkippedInput
from partita.planning.state import State
from partita.planning.status import PartitionStatus


def lacks_rows(state: State, table: str, status: PartitionStatus, rows: int) -> bool:
    """Whether a build of that many rows is surely short. Under `missing: skip`, an input may also be optional."""
    is_sure = not rows or state.pipeline.tables[table].model.optional_inputs is not None
    skipped = _skipped(state, table, status, through_published=False)
    return any(is_sure or not each.inputs.has_no_data for _, each in skipped)


def first_skipped_input(state: State, table: str, status: PartitionStatus) -> SkippedInput | None:
    """However far upstream."""
    return next((found for found, _ in _skipped(state, table, status, through_published=True)), None)


def _skipped(
    state: State, table: str, status: PartitionStatus, through_published: bool
) -> Iterator[tuple[SkippedInput, PartitionStatus]]:
    """Those that were given up, or had no delivery. An upsert's period that has no rows is neither."""
    pending: list[tuple[str, PartitionStatus, SkippedInput | None]] = [(table, status, None)]
    seen = set[Partition]()
    while pending:
        reader, status, below = pending.pop()
        optional = () if below else state.pipeline.tables[reader].model.optional_inputs or ()
        for read in status.inputs.reads:
            if not read.dependency.is_own_period or read.dependency.is_sliced or read.table in optional:
                continue
            statuses, source = state.statuses(read.table), state.pipeline.tables[read.table].source
            for period in read.triggers or ():
                found = statuses.get(period)
                if not (period and found and (found.is_empty or through_published)):
                    continue
                if (partition := Partition(read.table, period)) in seen or (source and not source.spans(period)):
                    continue
                seen.add(partition)
                skipped = (below or SkippedInput(reader, partition)) if found.is_empty else None
                if skipped and (source or not found.inputs.has_no_data):
                    yield skipped, found
                else:
                    pending.append((read.table, found, skipped))
