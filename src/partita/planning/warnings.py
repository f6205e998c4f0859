"""What a run has to say about the state in which it leaves the partitions that it covers."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from partita.core.partition import Partition, describe_partitions, public_name
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.snapshot import Stage
from partita.pipeline.spec import Kind
from partita.planning.overrides import is_skipped
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState, PartitionStatus, RebuildReason, Wait


def find_warnings(state: State, scope: Scope) -> Iterator[str]:
    for name in state.pipeline.tables:
        yield from state.planner(name).warnings(scope)
        yield from _not_built(name, state, scope)
        if name in scope.tables:
            yield from _still_stale(name, state, scope)


def find_absences(state: State, scope: Scope) -> Iterator[tuple[Partition, Stage, str]]:
    """The sources that cannot be scanned and the deliveries that are required and absent. Each fails the run."""
    for name, table in state.snapshot.tables.items():
        if table.scan.error:
            yield Partition(name, None), Stage.FETCH, table.scan.error
    for name in state.pipeline.tables:
        for period, error in state.planner(name).undelivered(scope).items():
            yield Partition(name, period), Stage.DELIVERY, error


def count_unchanged(state: State, scope: Scope) -> int:
    """Covered and published partitions that keep their build."""
    return sum(
        state.table(name).head(period).build == state.base.tables[name].head(period).build
        for name in state.pipeline.public_tables
        for period, status in state.statuses(name).items()
        if status.published and not status.is_blocked and scope.covers(name, period)
    )


def _not_built(name: str, state: State, scope: Scope) -> Iterator[str]:
    periods: dict[str, list[PartitionKey]] = defaultdict(list)
    early: dict[Partition, bool] = {}
    changing = [each for each in state.pipeline.tables[name].parents if state.planner(each).old_periods]
    is_restating = scope.request.command is Command.REPROCESS
    for period, status in state.statuses(name).items():
        if status.state is PartitionState.CURRENT or not scope.covers(name, period):
            continue
        if status.state is PartitionState.HELD and name in state.pipeline.public_tables:
            advice = f"`partita reprocess --select {name}+` overrides the hold."
            if period and is_skipped(state.table(name), period, status.wanted):
                advice = f"It is also skipped: `partita skip {name} DAY --undo --reason ...`, then {advice}"
            periods[f"held by a rollback. {advice}"].append(period)
        elif status.state is PartitionState.CLOSED and _stops_a_correction(status):
            advice = "`partita reprocess --branch NAME` shows what it would change."
            periods[f"closed, so a late correction is kept but not published. {advice}"].append(period)
        elif status.state is PartitionState.CLOSED and period and scope.picked is not None:
            periods["closed, so not built."].append(period)
        elif status.state is PartitionState.CLOSED and is_restating and status.own_reason in LEFT_FOR_REPROCESS:
            advice = "`partita reprocess --branch NAME` shows what would change."
            periods[f"closed, so not restated for today's code and lookup tables. {advice}"].append(period)
        elif period and scope.picked is not None and is_skipped(state.table(name), period, status.wanted):
            periods[f"skipped, so not built. `partita skip {name} DAY --undo --reason ...` ends that."].append(period)
        elif status.state is PartitionState.PARTIAL and status.inputs.lacks_inputs:
            periods["partial, as an input is missing."].append(period)
        elif status.state is PartitionState.WAITING and (wait := status.inputs.wait):
            awaited = public_name(wait.partition.table)
            if awaited != name or wait.partition.period:
                cause = _cause(wait, state, awaited in changing, early)
                periods[f"waiting for {awaited}, which {cause}."].append(period)
    for what, some in periods.items():
        yield f"{describe_partitions(name, some)}: {what}"


def _stops_a_correction(status: PartitionStatus) -> bool:
    """Whether it is the first closed partition in its way. A keyed table brings changes from open periods."""
    if not status.inputs.reads:
        return status.reason is RebuildReason.SOURCE
    is_own = status.own_reason in (RebuildReason.UPSTREAM, RebuildReason.MISSING)
    return is_own and status.reason is RebuildReason.UPSTREAM


def _cause(wait: Wait, state: State, has_old_periods: bool, early: dict[Partition, bool]) -> str:
    if has_old_periods:
        return "has yet to be reprocessed in its new periods"
    name, period = wait.partition
    awaited = state.statuses(name).get(period)
    if awaited is None and period and state.calendar[name].is_to_come(period):
        is_model = state.pipeline.tables[name].kind is Kind.PARTITIONED
        return f"is not over{'. With `partial: true`, it is built as it goes' * is_model}"
    if awaited and awaited.inputs.is_awaited and not wait.is_failing:
        return "is not due yet"
    if awaited and awaited.inputs.lacks_inputs and not awaited.is_blocked:
        return "is partial, as an input is missing"
    if awaited and awaited.state is PartitionState.HELD:
        return "is held by a rollback"
    cause = "has failed" if wait.is_failing else "is not due yet" if _is_early(wait, state, early) else "is missing"
    return f"waits for something that {cause}" if awaited and awaited.state is PartitionState.WAITING else cause


def _is_early(wait: Wait, state: State, known: dict[Partition, bool]) -> bool:
    """Whether the chain of waits ends at a period that is not over, or at a delivery within its `delay`.

    `known` has earlier answers, as a running total's chain may be a year of hours long.
    """
    chain, partition = [], wait.partition
    while partition not in known:
        name, period = partition
        status = state.statuses(name).get(period)
        if status is None:
            known[partition] = period is not None and state.calendar[name].is_to_come(period)
        else:
            known[partition] = status.inputs.is_awaited
            chain.append(partition)
            partition = status.inputs.wait.partition if status.inputs.wait else partition
    known.update(dict.fromkeys(chain, known[partition]))
    return known[partition]


def _still_stale(name: str, state: State, scope: Scope) -> Iterator[str]:
    if scope.request.command is Command.ROLLBACK or not (grain := state.pipeline.tables[name].grain):
        return
    if old := state.planner(name).old_periods:
        new = "the hours of another time zone" if old[0].grain is grain else f"{grain}s"
        yield (
            f"{name} is published in {old[0].grain}s, and its code now has {new}. "
            "It stays as it is until `partita reprocess` replaces them all."
            + f" That needs a {grain} that is over, or `partial: true`."
            * (not state.statuses(name))
        )
    statuses = [status for status in state.statuses(name).values() if status.state is not PartitionState.CLOSED]
    if source := state.pipeline.tables[name].source:
        stale = (key for key, each in state.statuses(name).items() if each.state is PartitionState.STALE)
        if outside := [period for period in stale if not source.spans(period)]:
            yield (
                f"{describe_partitions(name, outside)}: outside the source's `start` and `end`, but still published "
                "and counted by its readers. `partita reprocess` withdraws those rows."
            )
    today = state.table(name).version
    versions = Counter(status.published.version for status in statuses if status.published)
    if versions.keys() - {today}:
        counts = ", ".join(f"{version}: {grain.describe(count)}" for version, count in versions.items())
        verb = "would be" if scope.request.dry_run else "is"
        mixed = "in mixed versions" if len(versions) > 1 else "in another version than today's"
        behind = {status.state for status in statuses if status.own_reason is RebuildReason.CODE}
        advice = "`partita reprocess` restates what is stale."
        if behind and PartitionState.STALE not in behind:
            advice = f"The {grain}s left behind are {' or '.join(sorted(behind))}."
        yield f"{name} {verb} {mixed} ({counts}; today's is {today}). {advice}"
    if count := sum(
        each.own_reason is RebuildReason.LOOKUP and each.state is PartitionState.STALE for each in statuses
    ):
        yield f"{name} has {grain.describe(count)} built from an older lookup table. `partita reprocess` restates them."
