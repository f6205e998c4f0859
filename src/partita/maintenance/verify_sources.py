"""`verify --sources`: asks databases, APIs and functions again, and compares what they give with what is published."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from partita.core.build import Build, Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, UsageError
from partita.core.observer import Observer
from partita.core.outcome import Difference, Remark, SourceComparison
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.engine import steps
from partita.engine.row_sets import read_again
from partita.engine.same_rows import same_rows
from partita.jobs import FetchJob
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.status import PartitionState, Statuses
from partita.reports.text import count
from partita.storage.relations import scan, scan_file
from partita.storage.session import DuckDBSession, open_session
from partita.storage.store import Store
from partita.workspace.workspace import Workspace

_ALL_GONE = "the source has no rows; once that is read, `partita accept` takes the loss"


def compare_sources(workspace: Workspace, state: State, scope: Scope, observer: Observer) -> SourceComparison:
    found = SourceComparison(asked=0, differences=[], unanswered=[])
    for name, table in state.pipeline.tables.items():
        source = table.source
        # Every command looks at files, and a capture's past cannot be asked for.
        if source and source.has_location and not (source.path or source.capture):
            statuses, known = scope.covered(name, state.statuses(name)), state.table(name).deliveries.newest
            if periods := tuple(period for period in statuses if period in known and source.spans(period)):
                observer.progress(f"ask {name}", 0, len(periods))
                _Comparison(workspace, state, table, statuses).add_to(found, periods)
                observer.progress(f"ask {name}", len(periods), len(periods))
    return found


class _Comparison:
    def __init__(self, workspace: Workspace, state: State, table: Table, statuses: Statuses) -> None:
        self._workspace = workspace
        self._table = table
        self._statuses = statuses
        self._snapshot = state.table(table.name)

    def add_to(self, found: SourceComparison, periods: tuple[PartitionKey, ...]) -> None:
        problems: dict[PartitionKey, str] = {}
        with self._workspace.context.store.scratch() as scratch:
            # A store of its own, so that no answer is kept.
            context = replace(self._workspace.context, store=Store(scratch))
            job = FetchJob(context, self._table, self._workspace.pipeline.folder, periods)
            with open_session(context) as session:
                for answer in _ask(job):
                    if isinstance(answer, Failed):
                        found["unanswered"].append(self._remark(answer.period, answer.error))
                    elif problem := self._difference(answer, session):
                        problems[answer.period] = problem
        found["asked"] += len(periods)
        commands = self._commands(problems)
        found["differences"] += (
            Difference(**self._remark(period, problem + self._obstacle(period)), command=commands[period])
            for period, problem in problems.items()
        )

    def _remark(self, period: PartitionKey, problem: str) -> Remark:
        return Remark(**Partition(self._table.name, period).to_json(), problem=problem)

    def _difference(self, answer: Delivery, session: DuckDBSession) -> str:
        published = self._snapshot.head(answer.period).latest
        if published is None:
            # The same answer as before is unpublished for a reason that `status` gives.
            is_new = answer.digest not in ("", self._snapshot.deliveries.newest[answer.period].digest)
            return "the source has rows, and none is published" if is_new else ""
        if answer.digest == published.fingerprint.delivery:
            return ""
        if not answer.digest:
            return _ALL_GONE if published.file.rows else ""
        return self._compare_rows(answer, published, session)

    def _compare_rows(self, answer: Delivery, published: Build, session: DuckDBSession) -> str:
        """A change in a column that is not declared changes the answer, but no row."""
        old, store = published.file, self._workspace.context.store
        if (new := read_again(self._table, [answer], session).get(answer.period)) is None:
            return "the source has other rows, which do not fit the declared columns"
        if new.rows != old.rows:
            return f"the source has {count(new.rows, 'row')}, and the table {old.rows:,}"
        if new.columns == old.columns and store.is_intact(old.key):
            # The other session may read only the answers.
            with open_session(self._workspace.context) as wider:
                if same_rows(wider.db, scan_file(store, old), scan(new.key), new.columns, forgive_rounding=False):
                    return ""
        return "the source has other values than those published"

    def _obstacle(self, period: PartitionKey) -> str:
        if self._snapshot.is_closed(period):
            return "; it is closed, so `partita reopen` it first"
        return "; a rollback holds it" if self._statuses[period].state is PartitionState.HELD else ""

    def _commands(self, differing: Collection[PartitionKey]) -> dict[PartitionKey, str]:
        """One backfill rebuilds only the periods that differ, and keeps a redated row from counting twice. It stops
        short of a period that it would fail, or release from a hold."""

        def may_span(period: PartitionKey) -> bool:
            status = self._statuses[period]
            is_plain = status.state is not PartitionState.HELD and not status.inputs.is_undelivered
            return period in differing or is_plain

        commands: dict[PartitionKey, str] = {}
        for _, stretch in groupby(self._statuses, may_span):
            if some := [period for period in stretch if period in differing]:
                verb = f"backfill --start {some[0]} --end {some[-1]}" if some[0] else "run"
                commands |= dict.fromkeys(some, f"partita {verb} --select {self._table.name}+")
        return commands


def _ask(job: FetchJob) -> Sequence[Delivery | Failed]:
    try:
        return steps.fetch(job)
    except UsageError:
        raise
    except (PartitaError, OSError) as error:
        return steps.fail_all(job, error)
