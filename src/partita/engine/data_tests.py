"""A table's data tests, and a source's `key`. They see the whole table, so they run once all its builds are known."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from partita.core.build import Build
from partita.core.changeset import TableChanges
from partita.core.checks import BUILT_IN_CHECKS, CheckResult
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Head, Stage, TableSnapshot
from partita.engine.context import Run
from partita.engine.gate import blocking_error, replaced_rows
from partita.engine.inputs import InputResolver
from partita.engine.repeated_keys import repeated_keys
from partita.engine.row_places import Results, with_places
from partita.jobs import DataTestJob
from partita.pipeline.spec import DataTest, Table
from partita.planning.state import State
from partita.planning.status import PartitionState
from partita.storage.session import ExecutionContext
from partita.storage.store import explain_damage

Builds = Mapping[PartitionKey, Build]


class DataTestGate:
    def __init__(self, table: Table, before: TableSnapshot, others: State, run: Run) -> None:
        """`before` is the table without the changes that are to be tested. `others` has the other tables."""
        self._table = table
        self._before = before
        self._others = others
        self._run = run

    def apply(self, tests: Sequence[DataTest], changes: TableChanges, with_blocked: bool) -> TableChanges:
        """Turns the heads that fail into failures. `with_blocked` also tests the builds that the suite has blocked."""
        failures = changes.failures.items()
        blocked = {key: each.build for key, each in failures if each and each.build and each.stage is Stage.GATE}
        pending = {key: head.latest for key, head in changes.heads.items() if head.latest and key not in blocked}
        pending |= blocked if with_blocked else {}
        failed = set(blocked)
        # A blocked build gives way to the published one, which the rest have yet to be compared with.
        while pending:
            whole = {**changes.apply_to(self._before).published(), **pending}
            found = self.validate(tests, whole, pending, failed)
            published, context = self._before.published(), self._run.workspace.context
            for key, result in repeated_keys(self._table, whole, pending, published, self._others, context).items():
                found[key].append(result)
            failing = [key for key in in_order(pending) if key in blocked or any(each.blocks for each in found[key])]
            if failing and self._table.reads_itself:
                failing = failing[:1]
            failed.update(failing)
            decided = {key: pending.pop(key) for key in failing or in_order(pending)}
            earlier = {key: self._run.log.verdicts.get(Partition(self._table.name, key), []) for key in decided}
            changes = self.record(decided, earlier, {key: found[key] for key in decided}, changes)
            if failing and self._table.reads_itself and failing[0] not in changes.heads:
                changes = self._without_later(changes, failing[0])
                pending = {key: build for key, build in pending.items() if key in changes.heads}
        return changes

    def validate(
        self,
        tests: Sequence[DataTest],
        builds: Builds,
        subjects: Collection[PartitionKey],
        failed: Collection[PartitionKey] = (),
    ) -> Results:
        run, head = self._run, self._before.head(None)
        found, damaged = validate_table(
            self._table,
            tests,
            builds,
            subjects,
            self._before.published(),
            self._others,
            run.workspace.context,
            failed,
            head,
        )
        run.log.damaged.update(damaged)
        return found

    def record(
        self, builds: Builds, earlier: Results, found: Results, changes: TableChanges, has_passed: bool = False
    ) -> TableChanges:
        """Files `found` with `earlier`, the rest of each verdict. If that `has_passed`, only `found` can block."""
        table, run = self._table, self._run
        found = with_places(table, self._before, builds, found, run)
        heads, failures = dict(changes.heads), dict(changes.failures)
        verdicts: dict[str, dict[int, list[CheckResult]]] = defaultdict(dict)
        for period, build in builds.items():
            partition, head = Partition(table.name, period), self._before.head(period)
            suite = (failures.get(period) or heads.get(period, head)).suite
            results = verdicts[suite][build.id] = _merged(earlier[period], found[period])
            deciding = found[period] if has_passed else results
            error = blocking_error(partition, build, suite, deciding, self._before, run.log)
            run.log.verdicts[partition] = results
            if not error:
                continue
            if head.latest == build:
                heads[period] = head._replace(suite="")
            else:
                heads.pop(period, None)
            error = "\n".join([error, *self._doubts(found[period])])
            failures[period] = run.failure(table, build.fingerprint, Stage.GATE, error, build)._replace(suite=suite)
        for suite, by_build in verdicts.items():
            run.writer.add_verdicts(suite, by_build)
        return TableChanges(heads, failures, changes.fetched, changes.stored)

    def _doubts(self, results: Sequence[CheckResult]) -> Iterator[str]:
        """The cause may lie in the other table."""
        failing = {each.check for each in results if each.blocks}
        names = {name for test in self._table.suite.data_tests if test.name in failing for name in test.tables}
        for name in sorted(names & self._others.pipeline.tables.keys()):
            for period, status in self._others.statuses(name).items():
                if status.is_blocked or status.state in (PartitionState.MISSING, PartitionState.STALE):
                    cause = ": " + status.failure.error.partition("\n")[0] if status.failure else "."
                    yield f"  The test reads {Partition(name, period)}, whose state is {status.state}{cause}"
                    break

    def _without_later(self, changes: TableChanges, blocked: PartitionKey) -> TableChanges:
        """A model that reads itself has built them on the blocked rows."""
        later = {key for key in (*changes.heads, *changes.failures) if key and blocked and key > blocked}
        for key in later:
            self._run.log.verdicts.pop(Partition(self._table.name, key), None)
        heads = {key: head for key, head in changes.heads.items() if key not in later}
        return TableChanges(heads, {key: each for key, each in changes.failures.items() if key not in later})


def validate_table(
    table: Table,
    tests: Sequence[DataTest],
    builds: Builds,
    subjects: Collection[PartitionKey],
    published: Builds,
    others: State,
    context: ExecutionContext,
    failed: Collection[PartitionKey] = (),
    head: Head | None = None,
) -> tuple[Results, Collection[str]]:
    """Each subject's results, with `builds` as the whole table. Also returns the keys of any damaged files."""
    from partita.expectations.gate import unable_to_test, validate_data_tests

    if not tests:
        return {key: [] for key in subjects}, ()
    periods = [key for key in in_order(builds) if key in subjects or table.fits(key)]
    whole = tuple(builds[key] for key in periods)
    job = DataTestJob(context, table, tuple(tests), whole, frozenset(subjects), published, frozenset(failed))
    if head and None in subjects:
        job = job._replace(replaced=replaced_rows(table, builds[None], head, others))
    try:
        resolver = InputResolver(others, context)
        job = job._replace(others=tuple(map(resolver.whole, sorted({name for test in tests for name in test.tables}))))
    except PartitaError as error:
        return unable_to_test(job, error), ()
    if damaged := job.keys.difference(context.store.intact(job.keys)):
        return unable_to_test(job, explain_damage(min(damaged))), damaged
    return validate_data_tests(job), ()


def _merged(earlier: Sequence[CheckResult], found: Sequence[CheckResult]) -> list[CheckResult]:
    """A test that is run again keeps its place. The suite's results stay first, and the built-in checks last."""
    newer: dict[tuple[str, str], list[CheckResult]] = defaultdict(list)
    for result in found:
        newer[result.check, result.expected].append(result)
    merged = [same.pop(0) if (same := newer.get((each.check, each.expected))) else each for each in earlier]
    merged += [result for rest in newer.values() for result in rest]
    return sorted(merged, key=lambda result: result.check in BUILT_IN_CHECKS)
