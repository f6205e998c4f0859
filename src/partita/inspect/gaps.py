"""What is absent: the inputs that a published partition does without, and the one that holds up a waiting partition."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.pipeline.spec import Table
from partita.planning.overrides import is_skipped
from partita.planning.state import State
from partita.planning.status import PartitionState, PartitionStatus


class Gap(NamedTuple):
    table: str
    periods: tuple[Period, ...]
    is_skipped: bool
    """Nobody expects them any more."""


def find_gaps(state: State) -> dict[str, dict[PartitionKey, list[Gap]]]:
    """By table, for each published partition that was built over any."""
    skipped: dict[str, dict[Period, None]] = {}
    found: dict[str, dict[PartitionKey, list[Gap]]] = {}
    with_holes: set[str] = set()
    for name, table in state.pipeline.tables.items():
        skipped[name], found[name] = {}, {}
        if not all(status.published for status in state.statuses(name).values()):
            with_holes.add(name)
        if with_holes.isdisjoint((name, *table.inputs)):
            continue
        for period, status in state.statuses(name).items():
            if status.published and (gaps := list(_gaps_of(status, skipped))):
                found[name][period] = gaps
            elif period and status.is_empty and _was_given_up(state, table, period, skipped):
                skipped[name][period] = None
    return found


def _gaps_of(status: PartitionStatus, skipped: Mapping[str, Collection[Period]]) -> Iterator[Gap]:
    for read in status.inputs.reads:
        if not (read.gaps or skipped[read.table]):
            continue
        # A read says what a build would find today, which the published one did only if the digests agree.
        built_from = status.published and status.published.fingerprint
        if built_from and (read.dependency.name, read.digest) in (*built_from.inputs, *built_from.lookups):
            if absent := tuple(filter(None, read.gaps)):
                yield Gap(read.table, absent, is_skipped=False)
            if given_up := _among(read.triggers, skipped[read.table]):
                yield Gap(read.table, given_up, is_skipped=True)


def _among(read: Collection[PartitionKey] | None, periods: Collection[Period]) -> tuple[Period, ...]:
    return tuple(periods) if read is None else tuple(sorted(each for each in read if each and each in periods))


def _was_given_up(state: State, table: Table, period: Period, skipped: Mapping[str, Collection[Period]]) -> bool:
    """A capture between two runs, or an upsert's period with no rows, is empty too, but lacks nothing."""
    status = state.statuses(table.name)[period]
    if is_skipped(state.table(table.name), period, status.wanted):
        return True
    if table.source:
        return not table.source.capture and table.source.spans(period)
    return any(
        _among(read.triggers, skipped[read.table]) for read in status.inputs.reads if read.dependency.is_own_period
    )


def find_blockers(state: State) -> dict[Partition, Partition]:
    """For each partition that waits for another, the one at the end of the chain."""
    blockers: dict[Partition, Partition] = {}
    for name in state.pipeline.tables:
        for period, status in state.statuses(name).items():
            if status.state is PartitionState.WAITING and (wait := status.inputs.wait):
                blockers[Partition(name, period)] = blockers.get(wait.partition, wait.partition)
    return blockers
