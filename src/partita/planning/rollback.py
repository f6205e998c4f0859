"""The inverse of a run's changeset, and the holds that it leaves."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from partita.core.build import Build, Fingerprint
from partita.core.changeset import Changeset, Move, TableChanges
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey, in_order
from partita.core.request import Command
from partita.core.snapshot import UNPUBLISHED, Head, Snapshot, TableSnapshot
from partita.planning.state import State
from partita.planning.status import PartitionStatus, RebuildReason
from partita.planning.table_planner import WHILE_WAITING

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
    versions: Mapping[str, tuple[str, set[str]]]
    """For each table whose version is undone, the version that comes back and those that are rejected."""
    leaves_holds: bool
    """Undoing a rollback restores the holds of before, and adds none."""
    overtaken: frozenset[Partition]
    """Restored partitions that have since gathered rows from other periods, which they must take in again."""
    outdated: frozenset[Partition]
    """Restored partitions whose code or lookups only other runs have changed. That change is not undone."""
    deliveries: Mapping[Partition, str]
    """The digests of those that the run published."""


def plan_rollback(run: UndoneRun, snapshot: Snapshot, force: bool, gathering: Collection[str]) -> Rollback:
    restored: dict[str, dict[PartitionKey, Head]] = defaultdict(dict)
    conflicts, changed_since, overtaken, outdated, restated = [], set(), set(), set(), set()
    rejected: dict[str, tuple[str, set[str]]] = {}
    in_use = {name: {build.version for build in table.published().values()} for name, table in snapshot.tables.items()}
    moved = {move.partition.table for move in run.moves}
    for partition, before, after in run.moves:
        name, period = partition
        if name not in snapshot.tables or _ids(before) == _ids(after):
            continue
        now = snapshot.tables[name].head(period)
        if _ids(now) == _ids(before):
            continue
        old, new, newest = (head.latest.version if head.latest else "" for head in (before, after, now))
        if is_recoded := old and new and old != new:
            others = rejected[name][1] if name in rejected else set()
            rejected[name] = old, {*others, new, newest} - {"", old}
        if _ids(now)[0] != _ids(after)[0]:
            if period is None and not (force and now.latest and now.latest.delivery_id):
                changed_since.add(partition)
                continue
            if name in gathering:
                overtaken.add(partition)
            if not (name in gathering and _has_only_followed_inputs(after, now)):
                conflicts.append(partition)
        if not is_recoded and _is_recoded_since(before, now, in_use[name]):
            outdated.add(partition)
        if _is_restated_since(before, after, now, moved):
            restated.add(partition)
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
            "Roll back the later run first, or add --force to discard its changes to these days. "
            "A model still follows what that run changed in a table which is not restored.",
        )
    inverse = Changeset({name: TableChanges(heads) for name, heads in restored.items()})
    rebuilt, leaves_holds = frozenset(changed_since.difference(conflicts)), run.command is not Command.ROLLBACK
    outdated = {each for each in outdated if each.table not in rejected} | restated
    deliveries = {partition: after.latest.fingerprint.delivery for partition, _, after in run.moves if after.latest}
    return Rollback(
        run.run_id,
        inverse,
        rebuilt,
        rejected,
        leaves_holds,
        frozenset(overtaken),
        frozenset(outdated),
        deliveries,
    )


def _is_recoded_since(before: Head, now: Head, versions_in_use: set[str]) -> bool:
    if not before.latest:
        return False
    if not now.latest:
        return bool(versions_in_use) and before.latest.version not in versions_in_use
    return before.latest.version != now.latest.version


def _is_restated_since(before: Head, after: Head, now: Head, moved: Collection[str]) -> bool:
    """Whether a later run restated it for a lookup. That is discarded only with a mere restatement for the same one."""
    if not (before.latest and after.latest and now.latest):
        return False
    old, new, newest = (build.fingerprint for build in (before.latest, after.latest, now.latest))
    later = dict(newest.lookups)
    # A lookup that only came along with a later correction was not meant to restate the period.
    return new.data == newest.data and any(
        old.version != new.version or name in moved or (name, digest) in old.lookups
        for name, digest in new.lookups
        if later.get(name, digest) != digest
    )


def _has_only_followed_inputs(then: Head, now: Head) -> bool:
    if not (then.latest and now.latest):
        return False
    old, new = then.latest.fingerprint, now.latest.fingerprint
    return old.version == new.version and old.inputs != new.inputs


def built_since(after: Mapping[str, Mapping[PartitionKey, Head]], snapshot: Snapshot) -> dict[Partition, Build]:
    """The periods that later runs have built. `after` has the heads that the undone run left."""
    return {
        Partition(name, period): build
        for name, table in snapshot.tables.items()
        for period, build in table.published().items()
        if period and build != after.get(name, {}).get(period, UNPUBLISHED).latest
    }


def builds_before(run: UndoneRun, after: Mapping[str, Mapping[PartitionKey, Head]]) -> dict[Partition, int]:
    """The ids of those that the run started from. `after` has the heads that it left."""
    heads = {Partition(name, period): head for name, table in after.items() for period, head in table.items()}
    heads |= {move.partition: move.before for move in run.moves}
    return {partition: head.latest.id for partition, head in heads.items() if head.latest}


def built_on_undone(
    later: Mapping[Partition, Build], rollback: Rollback, undone_code: Collection[tuple[str, str]], state: State
) -> set[Partition]:
    """Those of `later` that would go on showing what is rolled back, as no run follows a change of code or lookup.
    `undone_code` has each table with a version that is taken back."""
    moved = {*rollback.inverse.tables, *(each.table for each in rollback.changed_since)}
    readers = state.pipeline.dependants(moved & state.pipeline.tables.keys())

    def is_built_on_it(partition: Partition, build: Build) -> bool:
        name, period = partition
        if name not in state.pipeline.tables or period in rollback.inverse.table(name).heads:
            return False
        if (public_name(name), build.version) in undone_code:
            return True
        # One that is behind its lookups already would be restated for changes that are not the rollback's.
        status = state.statuses(name).get(period) if name in readers and build.fingerprint.lookups else None
        return status is not None and status.wanted == build.fingerprint

    return {partition for partition, build in later.items() if is_built_on_it(partition, build)}


def state_before(run: UndoneRun, after: Mapping[str, Mapping[PartitionKey, Head]], now: State) -> State:
    """The heads that the run started from, under today's code. `after` has those that it left."""
    heads = {name: dict(after.get(name, {})) for name in now.base.tables}
    for (name, period), before, _ in run.moves:
        if name in heads:
            heads[name][period] = _with_status(before)
    tables = {name: replace(table, heads=heads[name]) for name, table in now.base.tables.items()}
    return State(now.pipeline, replace(now.base, tables=tables), now.calendar)


def restore_table(name: str, state: State, rollback: Rollback, before: State | None, is_new: bool) -> Changeset:
    """One table's part of the inverse, with its holds. `state` has its parents as the rollback leaves them.
    `before` is what the undone run started from, if anything has been published since. `is_new` says that the
    run added the table."""
    restored, snapshot = rollback.inverse.table(name).heads, state.table(name)
    if not (restored and rollback.leaves_holds):
        return Changeset.of(name, heads=restored)
    blank = {period: _with_status(head) for period, head in restored.items()}
    statuses = state.apply(Changeset.of(name, heads=blank)).statuses(name)
    # A table that the run built first has no earlier code with which to follow later runs.
    earlier = before.statuses(name) if before and before.table(name).published() else {}
    heads = {}
    for period, head in restored.items():
        now = snapshot.head(period)
        rejected = now.latest.fingerprint if now.latest else Fingerprint(snapshot.version)
        wanted = statuses[period].wanted if period in statuses else None
        if wanted and period in earlier:
            wanted = _without_later_changes(wanted, earlier[period].wanted, period)
        if wanted and head.latest and Partition(name, period) in rollback.outdated:
            # Today's code and lookups are not what is rejected.
            if name not in rollback.versions:
                rejected = rejected._replace(version=head.latest.version)
            wanted = wanted._replace(lookups=head.latest.fingerprint.lookups)
        if wanted and _has_only_waited(period, statuses[period], state, is_new):
            wanted = wanted._replace(inputs=wanted.inputs + WHILE_WAITING)
        undone = rollback.deliveries.get(Partition(name, period), "")
        # The source may still have, or send again, what another rollback rejected, which would pass for a correction.
        others = head.rejected_deliveries | now.rejected_deliveries | {undone}
        heads[period] = head._replace(
            hold=state.planner(name).hold_for(rejected, wanted) if wanted else None,
            also_rejected=tuple(sorted(others - {"", rejected.delivery})) if wanted else (),
        )
    return Changeset.of(name, heads=heads)


def _has_only_waited(period: PartitionKey, status: PartitionStatus, state: State, is_new: bool) -> bool:
    """Whether a restored model lacks sound inputs, which it took in only together with those that are undone."""
    if not status.published and status.inputs.wait:
        return True
    follows_lookups = not (period and status.published)
    reasons = (RebuildReason.UPSTREAM, RebuildReason.MISSING, *[RebuildReason.LOOKUP] * follows_lookups)
    reads = (read for read in status.inputs.reads if follows_lookups or not read.dependency.is_lookup)
    is_behind = status.own_reason in reasons and not is_new
    return is_behind and any(state.has_changed(read.table, read.triggers) for read in reads)


def _with_status(head: Head) -> Head:
    """A period outside the calendar with nothing published has a status only while it has some hold."""
    return head._replace(hold=Fingerprint(), also_rejected=())


def _without_later_changes(wanted: Fingerprint, before: Fingerprint, period: PartitionKey) -> Fingerprint:
    """What a later run changed in a model's inputs ends its hold, as it would have after the rollback. The restored
    rows lack that change, even if it made no difference to the rejected ones. Old periods do not follow a lookup."""
    return wanted._replace(inputs=before.inputs, lookups=wanted.lookups if period else before.lookups)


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


def _of_another_grain(table: TableSnapshot, restored: Mapping[PartitionKey, Head]) -> list[PartitionKey]:
    """What later runs have built since a change of `every` or `kind`. It cannot stay beside what comes back."""
    grains = {_grain(period) for period, head in restored.items() if head.latest}
    kept = table.published().keys() - restored.keys() if grains else ()
    return in_order([period for period in kept if _grain(period) not in grains])


def _replaced_grain(table: TableSnapshot, restored: Mapping[PartitionKey, Head]) -> tuple[str, set[str]] | None:
    """The versions before and after a change of `every` or `kind`, which no one partition has both of."""
    back = [head.latest for head in restored.values() if head.latest]
    for period, build in table.published().items() if back else ():
        if _grain(period) is not _grain(back[-1].period):
            return back[-1].version, {build.version}
    return None


def _grain(period: PartitionKey) -> Grain | None:
    return period.grain if period else None


def _ids(head: Head) -> tuple[int | None, int | None]:
    return head.build.id if head.build else None, head.latest.id if head.latest else None
