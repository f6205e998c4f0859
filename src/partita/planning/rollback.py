"""The inverse of a run's changeset, and the holds that it leaves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from partita.core.build import Fingerprint
from partita.core.changeset import Changeset, Move, TableChanges
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.request import Command
from partita.core.snapshot import UNPUBLISHED, Head, Snapshot, TableSnapshot
from partita.planning.state import State

_CONFLICTS_SHOWN = 8


@dataclass(frozen=True)
class UndoneRun:
    run_id: str
    moves: Sequence[Move]
    last_changed_by: Mapping[Partition, str]
    """The id of the run that put each partition's present rows in place."""
    command: Command


@dataclass(frozen=True)
class Rollback:
    run_id: str
    inverse: Changeset
    changed_since: frozenset[Partition]
    """Unpartitioned tables that a later run has changed. They are rebuilt, as the older build lacks the later days."""
    versions: Mapping[str, tuple[str, str]]
    """For each table whose version is undone, the version that comes back and the one that is rejected."""
    leaves_holds: bool
    """Undoing a rollback restores the holds of before, and adds none."""


def plan_rollback(run: UndoneRun, snapshot: Snapshot, force: bool) -> Rollback:
    restored: dict[str, dict[PartitionKey, Head]] = defaultdict(dict)
    conflicts, changed_since, rejected = [], set(), {}
    for partition, before, after in run.moves:
        name, period = partition
        if name not in snapshot.tables or _ids(before) == _ids(after):
            continue
        now = snapshot.tables[name].head(period)
        if _ids(now) == _ids(before):
            continue
        if before.latest and after.latest and before.latest.version != after.latest.version:
            rejected[name] = before.latest.version, after.latest.version
        if _ids(now)[0] != _ids(after)[0]:
            if period is None and not (force and now.latest and now.latest.delivery_id):
                changed_since.add(partition)
                continue
            conflicts.append(partition)
        restored[name][period] = before
    for name, heads in restored.items():
        for period in _of_another_grain(snapshot.tables[name], heads):
            conflicts.append(Partition(name, period))
            heads[period] = UNPUBLISHED
        if versions := _replaced_grain(snapshot.tables[name], heads):
            rejected[name] = versions
    if conflicts and not force:
        listed = [f"{each} by run {run.last_changed_by.get(each, run.run_id)}" for each in conflicts[:_CONFLICTS_SHOWN]]
        more = [f"and {len(conflicts) - len(listed):,} more"] if len(conflicts) > len(listed) else []
        raise PartitaError(
            f"rolling back run {run.run_id} would discard later changes: {'; '.join(listed + more)}",
            "Roll back the later run first, or add --force to discard its changes to these days.",
        )
    inverse = Changeset({name: TableChanges(heads) for name, heads in restored.items()})
    return Rollback(run.run_id, inverse, frozenset(changed_since), rejected, run.command is not Command.ROLLBACK)


def restore_table(name: str, state: State, rollback: Rollback) -> Changeset:
    """One table's part of the inverse, with its holds. `state` has its parents as the rollback leaves them."""
    restored, snapshot = rollback.inverse.table(name).heads, state.table(name)
    if not (restored and rollback.leaves_holds):
        return Changeset.of(name, heads=restored)
    # A period outside the calendar with nothing published has a status only while it has some hold.
    blank = {period: head._replace(hold=Fingerprint()) for period, head in restored.items()}
    statuses = state.apply(Changeset.of(name, heads=blank)).statuses(name)
    heads = {}
    for period, head in restored.items():
        undone = snapshot.head(period).latest
        rejected = undone.fingerprint if undone else Fingerprint(snapshot.version)
        hold = state.planner(name).hold_for(rejected, statuses[period].wanted) if period in statuses else None
        heads[period] = head._replace(hold=hold)
    return Changeset.of(name, heads=heads)


def rejected_periods(table: TableSnapshot) -> list[PartitionKey]:
    """The held partitions on which a rollback took back today's version."""
    holds = {key: head.hold for key, head in table.heads.items() if head.hold and head.hold.version == table.version}
    if not holds:
        return []
    in_use = {build.version for build in table.published().values()}

    def is_rejected(period: PartitionKey, hold: Fingerprint) -> bool:
        if restored := table.head(period).latest:
            return restored.version != table.version
        # Of a first run, whose inputs were withdrawn too, it is not known whether the code was at fault.
        has_inputs = any(digest for _, digest in hold.inputs + hold.lookups)
        return table.version not in in_use and (bool(in_use) or has_inputs)

    return [period for period, hold in holds.items() if is_rejected(period, hold)]


def _of_another_grain(table: TableSnapshot, restored: Mapping[PartitionKey, Head]) -> list[Period]:
    """What later runs have added since a change of `every`. It cannot stay beside the periods that come back."""
    grains = {period.grain for period, head in restored.items() if period and head.latest}
    kept = filter(None, table.published().keys() - restored.keys()) if grains else ()
    return sorted(period for period in kept if period.grain not in grains)


def _replaced_grain(table: TableSnapshot, restored: Mapping[PartitionKey, Head]) -> tuple[str, str] | None:
    """The versions before and after a change of `every`, which no one partition has both of."""
    back = [head.latest for head in restored.values() if head.latest and head.latest.period]
    for period, build in table.published().items() if back else ():
        if period and back[-1].period and period.grain is not back[-1].period.grain:
            return back[-1].version, build.version
    return None


def _ids(head: Head) -> tuple[int | None, int | None]:
    return head.build.id if head.build else None, head.latest.id if head.latest else None
