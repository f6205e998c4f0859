"""What a publish must build besides its branch, and whether the result is still what was reviewed."""

from collections.abc import Collection, Mapping

from partita.core.branch import Branch
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey
from partita.core.snapshot import UNPUBLISHED, Head, Snapshot
from partita.planning.state import State
from partita.planning.status import PartitionState

Heads = Mapping[str, Mapping[PartitionKey, Head]]
"""Main's heads at the branch's base."""


def reviewed_heads(branch: Branch, base: Heads, now: Snapshot) -> dict[Partition, Head]:
    """Leaves out those that a rollback has put on hold since, which the branch was not meant to override."""
    return {
        Partition(name, period): head
        for name, changes in branch.changes.only(now.tables).tables.items()
        for period, head in changes.heads.items()
        if now.tables[name].head(period).hold in (None, base[name].get(period, UNPUBLISHED).hold)
    }


def gained_partitions(branch: Branch, base: Heads, state: State) -> frozenset[Partition]:
    """In the tables that the branch reaches, the periods that main has published since the base."""
    gained = {
        period
        for name, table in state.base.tables.items()
        for period in table.published()
        if period and not base[name].get(period, UNPUBLISHED).latest
    }
    changed = [
        name for name in state.pipeline.tables if public_name(name) in branch.code or name in branch.changes.tables
    ]
    reached = state.pipeline.dependants(changed).union(changed)
    return frozenset(Partition(name, period) for name in reached for period in gained)


def departures(branch: Branch, base: Heads, built: State, new_code: Collection[str]) -> list[Partition]:
    """The reviewed partitions that would be published with other rows. `new_code` names the tables whose code main has
    changed since the base."""
    found = []
    for name, changes in branch.changes.only(built.snapshot.tables).tables.items():
        for period, head in changes.heads.items():
            was_rebuilt = head.latest != base[name].get(period, UNPUBLISHED).latest
            differs = _file(built.table(name).head(period)) != _file(head)
            if was_rebuilt and differs and (period or not _has_only_gained(name, base, built, new_code)):
                found.append(Partition(name, period))
    return found


def left_waiting(built: State, covered: Collection[Partition]) -> list[Partition]:
    """Those that would keep rows of the old code, as the new code cannot build them yet."""
    statuses = ((each, built.statuses(each.table).get(each.period)) for each in sorted(covered, key=str))
    return [
        partition
        for partition, status in statuses
        if status and status.state is PartitionState.WAITING and status.published and not status.can_be_reproduced
    ]


def _has_only_gained(name: str, base: Heads, built: State, new_code: Collection[str]) -> bool:
    """Whether main has done nothing to an unpartitioned table's inputs but add periods."""
    has_gained = False
    for each in (*built.pipeline.ancestors(name), name):
        table, now = built.pipeline.tables[each], built.base.tables[each]
        if public_name(each) in new_code:
            return False
        for period in now.heads.keys() | base[each].keys() if table.is_partitioned or not table.inputs else ():
            before, after = _file(base[each].get(period, UNPUBLISHED)), _file(now.head(period))
            if before not in (None, after):
                return False
            has_gained |= before != after
    return has_gained


def _file(head: Head) -> object:
    return head.latest and head.latest.file
