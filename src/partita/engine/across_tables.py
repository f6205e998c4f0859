"""The data tests that a table's own turn in a run does not settle."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from partita.core.changeset import Changeset, TableChanges
from partita.core.checks import CheckResult
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.period import PartitionKey, in_order
from partita.core.request import Command
from partita.core.snapshot import Stage, TableSnapshot
from partita.engine.context import Run
from partita.engine.data_tests import DataTestGate, validate_table
from partita.engine.repeated_keys import repeated_keys
from partita.engine.row_places import Results
from partita.engine.scheduler import run_table, settle
from partita.pipeline.spec import DataTest, DataTestKind, Table
from partita.planning.rollback import Rollback
from partita.planning.state import State
from partita.workspace.workspace import Workspace


def gate_on_dependants(state: State, run: Run) -> State:
    """Runs the tests that read a table built from their own. What was built on blocked rows is built again without."""
    if run.scope.request.command is Command.ROLLBACK:
        return state
    tables = [table for table in state.pipeline.tables.values() if table.late_tests]
    if run.scope.request.command is Command.CHECK:
        return reduce(lambda checked, table: _check_late_tests(table, checked, run), tables, state)
    # Heads only ever leave a table, unless one above it loses some.
    while retried := next(filter(None, (_without_failing(table, state, run) for table in tables)), None):
        state = retried
    return state


def _check_late_tests(table: Table, state: State, run: Run) -> State:
    """`check` builds nothing, so it has nothing to take back. On a branch, the changeset holds the branch's builds."""
    changes = state.changes.table(table.name)
    heads = {key: head for key, head in changes.heads.items() if Partition(table.name, key) in run.log.verdicts}
    gate = DataTestGate(table, state.table(table.name), state, run)
    tested = gate.apply(table.late_tests, TableChanges(heads, changes.failures), with_blocked=False)
    return state.apply(Changeset({table.name: tested} if tested else {}))


def _without_failing(table: Table, state: State, run: Run) -> State | None:
    changes = state.changes.table(table.name)
    gate = DataTestGate(table, _fetched_only(changes).apply_to(state.base.tables[table.name]), state, run)
    tested = gate.apply(table.late_tests, changes, with_blocked=False)
    if tested == changes:
        return None
    dependants = state.pipeline.dependants([table.name])
    kept = {
        name: _fetched_only(each) if name == table.name or name in dependants else each
        for name, each in state.changes.tables.items()
    }
    state = State(state.pipeline, state.base, state.calendar).apply(Changeset(kept))
    _forget(dependants, run)
    heads = {key: head for key, head in tested.heads.items() if head.latest or table.fits(key)}
    tested = settle(table, TableChanges(heads, tested.failures), state, run, with_blocked=False)
    state = state.apply(Changeset({table.name: tested}))
    for each in (each for name, each in state.pipeline.tables.items() if name in dependants):
        state = state.apply(run_table(each, state, run))
    return state


def _fetched_only(changes: TableChanges) -> TableChanges:
    failures = {key: each for key, each in changes.failures.items() if each and each.stage is Stage.FETCH}
    return replace(changes, heads={}, failures=failures)


def _forget(tables: Collection[str], run: Run) -> None:
    """What the log says of builds that are no longer part of the run."""
    for partition in [partition for partition in run.log.verdicts if partition.table in tables]:
        prefixes = tuple(f"{partition}: {result.check}" for result in run.log.verdicts.pop(partition))
        run.log.warnings[:] = [warning for warning in run.log.warnings if not warning.startswith(prefixes)]


def retest_published(state: State, run: Run) -> State:
    """Tests published rows again if the run has changed what they are compared with, whatever it has selected.

    A partition that fails keeps its rows, and every run comes back to it.
    """
    for table in state.pipeline.tables.values():
        if run.scope.request.command is Command.ROLLBACK and table.suite.data_tests:
            state = state.apply(_retest_restored_failures(table, state, run))
        tests = [test for test in table.suite.data_tests if _is_affected(test, table, state, run)]
        # A branch leaves this to its publish, which would otherwise take main's failures for its own.
        if tests and not run.workspace.location.branch:
            state = state.apply(_uncheck_failing(table, state))
        gate, found = DataTestGate(table, state.table(table.name), state, run), Results()
        for test in tests:
            if subjects := _to_retest(test, table, state, run):
                for period, results in gate.validate([test], state.table(table.name).published(), subjects).items():
                    found.setdefault(period, []).extend(results)
        if not found:
            continue
        builds, earlier = state.table(table.name).published(), _verdicts(state.table(table.name), found, run)
        names = {result.check for results in found.values() for result in results}
        found = {
            period: results
            for period, results in found.items()
            if any(each.check in names and not each.passed for each in (*results, *earlier[period]))
        }
        changes = gate.record(
            {period: builds[period] for period in found}, earlier, found, TableChanges(), has_passed=True
        )
        state = state.apply(Changeset({table.name: changes} if changes else {}))
    return state


def _retest_restored_failures(table: Table, state: State, run: Run) -> Changeset:
    """A rollback may bring back rows that had failed, and the run that it undoes has cleared their failure."""
    snapshot = state.table(table.name)
    heads = state.changes.table(table.name).heads
    unchecked = {key: head.latest for key, head in heads.items() if head.latest and not head.suite and table.fits(key)}
    planner, statuses = state.planner(table.name), state.statuses(table.name)
    suites = {key: planner.suite_digest(key, statuses[key].inputs) for key in unchecked if key in statuses}
    stored: dict[int, list[CheckResult]] = {}
    for suite in set(suites.values()):
        stored |= run.workspace.registry.checks([unchecked[key].id for key in suites if suites[key] == suite], suite)
    builds = {key: build for key, build in unchecked.items() if any(each.blocks for each in stored.get(build.id, ()))}
    if not builds:
        return Changeset()
    gate = DataTestGate(table, snapshot, state, run)
    found = gate.validate(table.suite.data_tests, snapshot.published(), builds)
    passing = TableChanges({key: heads[key]._replace(suite=suites[key]) for key in builds}, dict.fromkeys(builds))
    earlier = {key: stored[build.id] for key, build in builds.items()}
    return Changeset({table.name: gate.record(builds, earlier, found, passing)})


def _uncheck_failing(table: Table, state: State) -> Changeset:
    """Rows that a newer try has failed to replace are tested if that try is given up."""
    snapshot = state.table(table.name)
    failing = (key for key in snapshot.failures if snapshot.head(key).suite and _is_failing(key, table, state))
    return Changeset.of(table.name, heads={key: snapshot.head(key)._replace(suite="") for key in failing})


def _verdicts(table: TableSnapshot, periods: Collection[PartitionKey], run: Run) -> Results:
    verdicts, builds = Results(), table.published()
    for suite in {table.head(period).suite for period in periods}:
        ids = {period: builds[period].id for period in periods if table.head(period).suite == suite}
        stored = run.workspace.registry.checks(ids.values(), suite)
        verdicts |= {period: stored.get(id_, []) for period, id_ in ids.items()}
    return verdicts


def _is_affected(test: DataTest, table: Table, state: State, run: Run) -> bool:
    if any(name in state.pipeline.tables and state.has_changed(name, None) for name in test.tables):
        return True
    # Restored rows were tested against the other tables of their time, and counted with the other partitions.
    is_restored = run.scope.request.command is Command.ROLLBACK and (bool(test.tables) or test.has_thresholds)
    return (is_restored or test.names_own_table(table.name)) and state.has_changed(table.name, None)


def _to_retest(test: DataTest, table: Table, state: State, run: Run) -> list[PartitionKey]:
    """Those that have passed today's checks in an earlier run."""
    snapshot, heads = state.table(table.name), state.changes.table(table.name).heads
    is_rollback = run.scope.request.command is Command.ROLLBACK
    gated = {key for key in heads if Partition(table.name, key) in run.log.verdicts}
    if test in table.late_tests and (is_rollback or not all(state.changes.table(name).heads for name in test.tables)):
        gated = set()
    periods = [
        key
        for key in in_order(snapshot.heads)
        if (head := snapshot.heads[key]).latest and head.suite.startswith(table.suite.digest) and table.fits(key)
        if key not in gated and not _is_failing(key, table, state)
    ]
    if test.kind is DataTestKind.SQL:
        return [] if gated else periods[-1:]
    return periods


def _is_failing(period: PartitionKey, table: Table, state: State) -> bool:
    """Its failure is about a newer try, and must not be overwritten."""
    snapshot = state.table(table.name)
    if period not in snapshot.failures or snapshot.has_failing_rows(period):
        return False
    status = state.statuses(table.name).get(period)
    return status is None or status.failure is not None or not snapshot.failures[period].stage.is_fault


def require_unique_values(rollback: Rollback, state: State, workspace: Workspace) -> None:
    """Refuses a rollback that would restore a value which a later run has given to another partition."""
    for name, changes in rollback.inverse.tables.items():
        if (table := state.pipeline.tables.get(name)) is None:
            continue
        tests = [each for each in table.suite.data_tests if each.kind is DataTestKind.UNIQUE]
        restored = {key: head.latest for key, head in changes.heads.items() if head.latest}
        if not ((tests or state.pipeline.checked_key(table)) and restored and table.is_partitioned):
            continue
        then = workspace.registry.heads(workspace.registry.find_run(rollback.run_id)[2])[1][name]
        later = {
            key: build
            for key, build in state.table(name).published().items()
            if key not in changes.heads and not (key in then and (old := then[key].latest) and old.file == build.file)
        }
        if not later:
            continue
        alone, together = (
            validate_table(table, tests, {**restored, **rest}, restored, {}, state, workspace.context)[0]
            for rest in ({}, later)
        )
        earlier = {key: old for key in later if key in then and (old := then[key].latest)}
        for found, rest in (alone, earlier), (together, later):
            repeats = repeated_keys(table, restored | rest, restored, rest, state, workspace.context)
            for period, result in repeats.items():
                found[period].append(result)
        for period, results in together.items():
            for result in (each for each in results if each.blocks and each not in alone[period]):
                raise PartitaError(
                    f"run {rollback.run_id} cannot be rolled back, as {Partition(name, period)} would fail {result}",
                    "Nothing was changed. Roll back the later run first, or correct the data.",
                )
