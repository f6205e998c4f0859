"""The skipped inputs that a model's partition does without. A key that it lacks may only be in one of those."""

from collections.abc import Iterable, Iterator

from partita.core.partition import Partition, SkippedInput
from partita.core.period import Period
from partita.pipeline.spec import Kind, Table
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
    """Those that were given up, or had no delivery. An upsert's empty period is neither, but its feed's may be."""
    tables, seen = state.pipeline.tables, set[Partition]()
    pending: list[tuple[str, PartitionStatus, Iterable[Partition], SkippedInput | None]]
    pending = [(table, status, _own_inputs(status), None)]
    while pending:
        reader, status, inputs, below = pending.pop()
        optional = () if below else tables[reader].model.optional_inputs or ()
        for partition in inputs:
            name, period = partition
            found, source = state.statuses(name).get(period), tables[name].source
            if not (period and found) or name in optional or partition in seen or (source and not source.spans(period)):
                continue
            is_absent = found.is_empty
            if through_published and not below:
                is_absent = _was_built_without(tables[reader], status, tables[name], found)
            if not (is_absent or through_published):
                continue
            seen.add(partition)
            skipped = (below or SkippedInput(reader, partition)) if is_absent else None
            if skipped and (source or not found.inputs.has_no_data):
                yield skipped, found
            elif skipped and tables[name].kind is Kind.SPLIT:
                pending.append((name, found, _feed_of(state, name, period), skipped))
            else:
                pending.append((name, found, _own_inputs(found), skipped))


def _was_built_without(reader: Table, status: PartitionStatus, read: Table, found: PartitionStatus) -> bool:
    """The input may have failed, come or gone since, while its reader keeps the rows that it had."""
    digest = dict(status.published.fingerprint.inputs).get(read.name) if status.published else None
    # That of several periods does not tell which of them were there.
    if digest and read.grain and reader.grain and not read.grain.is_finer_than(reader.grain):
        return False
    is_unpublished = digest is not None and found.published is None and not reader.model.partial
    return found.is_empty or digest == "" or is_unpublished


def _own_inputs(status: PartitionStatus) -> list[Partition]:
    reads = (read for read in status.inputs.reads if read.dependency.is_own_period and not read.dependency.is_sliced)
    return [Partition(read.table, period) for read in reads for period in read.triggers or ()]


def _feed_of(state: State, upsert: str, period: Period) -> list[Partition]:
    [whole] = state.pipeline.tables[upsert].inputs
    [feed] = state.pipeline.tables[whole].inputs
    calendar = state.calendar[feed]
    return [Partition(feed, each) for each in period.overlapping(calendar.grain, calendar.zone)]
