"""What a publish must build besides its branch, and whether the result is still what was reviewed."""

from collections.abc import Collection, Mapping

from partita.core.branch import Branch
from partita.core.changeset import Move
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import UNPUBLISHED, Failure, Head, Snapshot
from partita.pipeline.spec import PipelineSpec
from partita.planning.published_code import Code
from partita.planning.state import State
from partita.planning.status import PartitionState

Heads = Mapping[str, Mapping[PartitionKey, Head]]
"""Main's heads at the branch's base."""


def reviewed_heads(branch: Branch, base: Heads, now: Snapshot) -> dict[Partition, Head]:
    """The partitions that the branch has worked on, each with the head that it built, if it built one.

    Leaves out those that a rollback has put on hold since, which the branch was not meant to override.
    """
    reviewed = {}
    for name, changes in branch.changes.only(now.tables).tables.items():
        table = now.tables[name]
        failed = [key for key, each in changes.failures.items() if _is_own_fault(each, table.failures.get(key))]
        for period, head in (dict.fromkeys(failed, UNPUBLISHED) | dict(changes.heads)).items():
            before = base[name].get(period, UNPUBLISHED)
            if table.head(period).hold in (None, before.hold):
                reviewed[Partition(name, period)] = UNPUBLISHED if head.latest == before.latest else head
    return reviewed


def _is_own_fault(failure: Failure | None, on_main: Failure | None) -> bool:
    if failure is None or not failure.stage.is_fault:
        return False
    return on_main is None or (on_main.fingerprint, on_main.suite) != (failure.fingerprint, failure.suite)


def removals(code: Code, base: Heads) -> list[Move]:
    """The rows that main stops serving with the tables that a branch's `code` removes."""
    return [
        Move(Partition(name, period), base[name][period], UNPUBLISHED)
        for name in code
        for period in in_order(base.get(name, {}))
        if code[name] is None and base[name][period].latest
    ]


def gained_partitions(branch: Branch, base: Heads, state: State) -> frozenset[Partition]:
    """In the tables that the branch reaches, what main has published for the first time since the base."""

    def is_new(name: str, period: PartitionKey) -> bool:
        return period is not None and not base[name].get(period, UNPUBLISHED).latest

    gained = {name: {key for key in each.published() if is_new(name, key)} for name, each in state.base.tables.items()}
    # A table that is new on main has every period, which does not make those new to the other tables.
    periods = {period for name in gained if base[name] for period in gained[name]}
    changed = [
        name for name in state.pipeline.tables if public_name(name) in branch.code or name in branch.changes.tables
    ]
    reached = state.pipeline.dependants(changed).union(changed)
    return frozenset(
        Partition(name, own)
        for name in reached
        for period in filter(None, periods | gained[name])
        for own in period.overlapping(state.calendar[name].grain, state.pipeline.timezone)
        if is_new(name, own)
    )


def departures(branch: Branch, base: Heads, built: State, new_code: Collection[str]) -> list[Partition]:
    """The reviewed partitions that would be published with other rows. `new_code` names the tables whose code main has
    changed since the base, and the branch has not."""
    found, growing = [], _growing_tables(built.pipeline)
    for name, changes in branch.changes.only(built.snapshot.tables).tables.items():
        for period, head in changes.heads.items():
            was_rebuilt = head.latest != base[name].get(period, UNPUBLISHED).latest
            differs = _file(built.table(name).head(period)) != _file(head)
            may_grow = period is None or name in growing
            if was_rebuilt and differs and not (may_grow and _has_only_gained(name, branch, base, built, new_code)):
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


def _growing_tables(pipeline: PipelineSpec) -> set[str]:
    """The partitioned tables in which a new day changes periods that are published already."""
    partial = [name for name, table in pipeline.tables.items() if table.model.partial]
    return pipeline.dependants(partial).union(partial)


def _has_only_gained(name: str, branch: Branch, base: Heads, built: State, new_code: Collection[str]) -> bool:
    """Whether main has done nothing to a table's inputs but add periods, and restate some as the branch has."""
    has_gained, growing = False, _growing_tables(built.pipeline)
    for each in (*built.pipeline.ancestors(name), name):
        table, now = built.pipeline.tables[each], built.base.tables[each]
        if public_name(each) in new_code:
            return False
        follows_gains = each in growing or (table.inputs and not table.is_partitioned)
        for period in () if follows_gains else now.heads.keys() | base[each].keys():
            if table.inputs and not table.fits(period):
                # The branch replaces it with other periods, which follow the model's inputs.
                continue
            before, after = _file(base[each].get(period, UNPUBLISHED)), _file(now.head(period))
            reviewed = branch.changes.table(each).heads.get(period)
            if reviewed and _file(reviewed) == after:
                continue
            if before not in (None, after):
                return False
            has_gained |= before != after
    return has_gained


def _file(head: Head) -> object:
    return head.latest and head.latest.file
