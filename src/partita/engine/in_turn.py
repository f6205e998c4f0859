"""A model that reads itself, whose partitions must be built one after another.

Recording and gating one partition costs several times what building it does. So a batch is built as if each would
pass, and then gated together. It is cut after the first that does not pass: nothing is kept of those that follow.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from partita.core.build import Build, Failed
from partita.core.changeset import Changeset, TableChanges
from partita.core.checks import Verdict
from partita.core.period import PartitionKey
from partita.core.snapshot import UNPUBLISHED, Head
from partita.engine.build import BuildResults, attempt_builds, record_builds
from partita.engine.context import Run
from partita.engine.executor import BUILDS_PER_JOB
from partita.engine.gate import apply_verdicts, find_verdicts, passes
from partita.engine.kinds import builder_for
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.planning.work import Action, Work, plan_table
from partita.storage.session import sharing_sessions

_BATCH_GROWTH = 4
"""A batch starts as one partition, and again after a failure, so that little is built in vain."""


class _Step(NamedTuple):
    work: Work
    result: Build | Failed | None
    """What is to be gated, unless it has failed. None for a withdrawal."""
    reused: dict[PartitionKey, Build]
    suite: str


def run_in_turn(table: Table, first: Work, state: State, run: Run) -> TableChanges:
    changes, work, size = TableChanges(), [first], 1
    built_before = run.workspace.registry.built_periods(table.name, first.status.wanted.version)
    while work:
        with sharing_sessions():
            steps = list(islice(_build_ahead(table, work, built_before, state, run), size))
        kept, verdicts = _gate_in_order(table, steps, state, run)
        batch = _record(table, kept, verdicts, state, run)
        changes |= batch
        state = state.apply(Changeset({table.name: batch} if batch else {}))
        size = 1 if any(batch.failures.values()) else min(size * _BATCH_GROWTH, BUILDS_PER_JOB)
        work = plan_table(table, state, run.scope, after=kept[-1].work.period)
    return changes


def _build_ahead(
    table: Table, work: Sequence[Work], built_before: Container[PartitionKey], state: State, run: Run
) -> Iterator[_Step]:
    """Leaves no trace but files in the store. It ends with a failed build."""
    while work:
        [each], reused = work, dict[PartitionKey, Build]()
        period, status = each.period, each.status
        result: Build | Failed | None = status.published if each.action is Action.CHECK else None
        if each.action is Action.BUILD:
            builder = builder_for(table, state, run.workspace.context)
            answers = attempt_builds(builder, {period: status}, reused, run, may_reuse=period in built_before)
            [result] = [answer for some in answers for answer in some]
        suite = state.planner(table.name).suite_digest(period, status.inputs)
        yield _Step(each, result, reused, suite)
        if isinstance(result, Failed):
            return
        head = Head(result, result, suite) if result else UNPUBLISHED
        if each.action is Action.CHECK:
            head = state.table(table.name).head(period)._replace(suite=suite)
        state = state.apply(Changeset.of(table.name, heads={period: head}, failures={period: None}))
        work = plan_table(table, state, run.scope, after=period)


def _gate_in_order(
    table: Table, steps: Sequence[_Step], state: State, run: Run
) -> tuple[Sequence[_Step], list[Verdict | Failed]]:
    """The steps up to the first that does not pass, and their verdicts."""
    builder = builder_for(table, state, run.workspace.context)
    withdrawn = {step.work.period: UNPUBLISHED for step in steps if step.result is None}
    snapshot = TableChanges(withdrawn, dict.fromkeys(withdrawn)).apply_to(state.table(table.name))
    builds = [step.result for step in steps if isinstance(step.result, Build)]
    suites = {step.work.period: step.suite for step in steps}
    reused = {period: build for step in steps for period, build in step.reused.items()}
    found = {
        each.period: each for some in find_verdicts(builder, snapshot, builds, suites, reused, run) for each in some
    }
    verdicts = []
    for count, step in enumerate(steps, 1):
        if isinstance(step.result, Build):
            verdicts.append(found[step.work.period])
            if not passes(builder, snapshot, step.result, step.suite, verdicts[-1]):
                return steps[:count], verdicts
    return steps, verdicts


def _record(
    table: Table, steps: Sequence[_Step], verdicts: Sequence[Verdict | Failed], state: State, run: Run
) -> TableChanges:
    builder, before, built = builder_for(table, state, run.workspace.context), state.table(table.name), BuildResults()
    statuses = {step.work.period: step.work.status for step in steps}
    results = [step.result for step in steps if step.result and step.work.action is Action.BUILD]
    record_builds(builder, results, statuses, built, run)
    checked = [step.result for step in steps if isinstance(step.result, Build) and step.work.action is Action.CHECK]
    withdrawn = [step.work.period for step in steps if step.result is None]
    cleared = dict.fromkeys(period for period in withdrawn if period in before.failures)
    changes = TableChanges(dict.fromkeys(withdrawn, UNPUBLISHED), {**built.failures, **cleared})
    suites = {step.work.period: step.suite for step in steps}
    return changes | apply_verdicts(
        builder, changes.apply_to(before), [*built.builds, *checked], suites, [verdicts], run
    )
