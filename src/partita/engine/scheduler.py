"""A run's work on one table: plan it, build it, gate it, and return the changes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from partita.core.changeset import Changeset, TableChanges
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.snapshot import UNPUBLISHED, Stage, TableSnapshot
from partita.engine.build import build_partitions
from partita.engine.builder import new_builds
from partita.engine.column_types import refuse_clashing_types
from partita.engine.context import Run
from partita.engine.data_tests import DataTestGate
from partita.engine.gate import gate_builds
from partita.engine.in_turn import run_in_turn
from partita.engine.kinds import builder_for
from partita.engine.withheld import dropped_periods
from partita.pipeline.spec import Table
from partita.planning.closed import RESTATE_REMEDY
from partita.planning.cutovers import refuse_double_periods
from partita.planning.grain_change import unreplaced_error
from partita.planning.state import State
from partita.planning.work import Action, Work, plan_table


def run_table(table: Table, state: State, run: Run) -> Changeset:
    if not (work := plan_table(table, state, run.scope)):
        return Changeset()
    is_sequential = state.planner(table.name).is_sequential
    if is_sequential:
        name = f"transform {table.name} from {work[0].period}"
        changes = run.executor.chain(
            name, lambda inner: run_in_turn(table, work[0], state, replace(run, executor=inner))
        )
    else:
        changes = _run_work(table, work, state, run)
    changes = settle(table, changes, state, run)
    return Changeset({table.name: changes} if changes else {})


def settle(table: Table, changes: TableChanges, state: State, run: Run, with_blocked: bool = True) -> TableChanges:
    """Takes out the heads that cannot stand beside the rest of the table, until none does."""
    changes = _without_refused(table, changes, state, run)
    tests = [test for test in table.suite.data_tests if test not in table.late_tests]
    while state.pipeline.is_tested_whole(table):
        tested = DataTestGate(table, state.table(table.name), state, run).apply(tests, changes, with_blocked)
        changes = tested if tested.heads == changes.heads else _without_refused(table, tested, state, run)
        if changes.heads == tested.heads:
            break
        with_blocked = False
    return changes | _withdraw_other_shape(table, changes, state)


def _without_refused(table: Table, changes: TableChanges, state: State, run: Run) -> TableChanges:
    withheld = {key: each for key, each in changes.failures.items() if each and not each.stage.is_fault}
    builder = builder_for(table, state.apply(Changeset.of(table.name, failures=withheld)), run.workspace.context)
    changes = _refuse(table, changes, builder.refusals(changes.heads), state, run)
    before = state.table(table.name)
    is_sequential = state.planner(table.name).is_sequential
    clashes = refuse_clashing_types(before, changes.apply_to(before), new_builds(before, changes.heads), is_sequential)
    changes = _refuse(table, changes, clashes, state, run)
    doubles = refuse_double_periods(table, new_builds(before, changes.heads), state, run.scope)
    changes = _refuse(table, changes, doubles, state, run)
    changes = _refuse(table, changes, _refuse_closed(before, changes), state, run)
    return _refuse(table, changes, _refuse_part_of_new_grain(table, changes, state, run), state, run)


def _run_work(table: Table, work: Sequence[Work], state: State, run: Run) -> TableChanges:
    tries = state.changes.table(table.name).failures
    work = [each for each in work if not ((failure := tries.get(each.period)) and failure.stage is Stage.FETCH)]
    builder = builder_for(table, state, run.workspace.context)
    built = build_partitions(builder, [each for each in work if each.action is Action.BUILD], run)
    withheld = builder.withheld(built.builds, run.scope)
    for build in (build for build in built.builds if build.period in withheld):
        built.failures[build.period] = run.failure(table, build.fingerprint, withheld[build.period], "withheld")
    builds = [build for build in built.builds if build.period not in withheld]
    withdrawn = [each.period for each in work if each.action is Action.WITHDRAW]
    cleared = dict.fromkeys(period for period in withdrawn if period in state.table(table.name).failures)
    heads = {key: state.table(table.name).head(key).withdrawn() if key else UNPUBLISHED for key in withdrawn}
    changes = TableChanges(heads, {**built.failures, **cleared})
    unchecked = [each.status.published for each in work if each.action is Action.CHECK and each.status.published]
    snapshot = changes.apply_to(state.table(table.name))
    planner = state.planner(table.name)
    suites = {each.period: planner.suite_digest(each.period, each.status.inputs) for each in work}
    return changes | gate_builds(builder, snapshot, [*builds, *unchecked], suites, built.reused, run)


def _refuse(
    table: Table, changes: TableChanges, errors: Mapping[PartitionKey, str], state: State, run: Run
) -> TableChanges:
    """Turn these partitions' new heads into failures."""
    failures = dict(changes.failures)
    for period, error in errors.items():
        build = changes.heads[period].latest
        fingerprint = build.fingerprint if build else state.statuses(table.name)[period].wanted
        failures[period] = run.failure(table, fingerprint, Stage.BUILD, error)
    return TableChanges({period: head for period, head in changes.heads.items() if period not in errors}, failures)


def _refuse_closed(before: TableSnapshot, changes: TableChanges) -> dict[PartitionKey, str]:
    """Only the repair of a damaged file builds a closed partition, and it must give the very same file."""
    error = f"it is closed and damaged, and a rebuild gives another file\n  {RESTATE_REMEDY}"
    return {
        key: error
        for key, head in changes.heads.items()
        if before.is_closed(key) and head.build != before.head(key).build
    }


def _refuse_part_of_new_grain(table: Table, changes: TableChanges, state: State, run: Run) -> dict[PartitionKey, str]:
    if not (changes.heads and state.planner(table.name).old_periods):
        return {}
    built = state.apply(Changeset({table.name: changes}))
    dropped = dropped_periods(table, built, run.workspace.context)
    is_let_in = run.scope.allows_rejected_delivery(table.name, None) or run.scope.request.command is Command.PUBLISH
    error = unreplaced_error(table.name, built, dropped, is_let_in)
    return dict.fromkeys(changes.heads if error else (), error)


def _withdraw_other_shape(table: Table, changes: TableChanges, state: State) -> TableChanges:
    """A table that has changed its grain, become partitioned or stopped being so must not serve both forms."""
    published = changes.apply_to(state.table(table.name)).published()
    others = [period for period in published if (period is not None) != table.is_partitioned]
    others += state.planner(table.name).old_periods if changes.heads else ()
    is_replaced = len(others) < len(published) or (others and changes.heads and _has_no_rows_left(table, state))
    return TableChanges(dict.fromkeys(others if is_replaced else (), UNPUBLISHED))


def _has_no_rows_left(table: Table, state: State) -> bool:
    return not table.source and all(status.inputs.has_no_data for status in state.statuses(table.name).values())
