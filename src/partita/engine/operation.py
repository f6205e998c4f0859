"""What sets one kind of run apart: where it starts, and what becomes of its changeset."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from partita.core.changeset import Changeset, Move
from partita.core.code import PROTECTION, TableCode
from partita.core.partition import Partition
from partita.core.request import Command, Request
from partita.engine.context import Run
from partita.engine.cut_periods import cut_builds
from partita.engine.load import load_targets
from partita.engine.log import RunLog
from partita.inspect.status_cache import save_status
from partita.planning.published_code import Code, Published, code_after_run, code_in, tables_read_by
from partita.planning.scope import Retry, Scope, with_windows
from partita.planning.state import State
from partita.planning.warnings import find_warnings
from partita.planning.whole import found_whole
from partita.registry.partial import published_as_partial
from partita.workspace.catalog import catalog_of, read_catalog
from partita.workspace.code import code_of
from partita.workspace.home import record_home, require_home
from partita.workspace.lookup_files import unread_edit_warnings
from partita.workspace.served import served_moves
from partita.workspace.state import main_state, scope_for
from partita.workspace.superseded import superseded_deliveries
from partita.workspace.targets import require_targets
from partita.workspace.workspace import Workspace


class Operation:
    """A run, backfill, reprocess or check on main. `rollback.py`, `branch.py` and `publish.py` have the others.

    Making one raises every refusal that needs no work to find.
    """

    undoes: str | None = None
    """The id of the run that it rolls back."""

    def __init__(self, workspace: Workspace, request: Request, retry: Retry | None = None) -> None:
        self.workspace = workspace
        self.request = request
        scope = resolve(workspace, request)
        self.state = main_state(workspace, scope)
        scope = with_windows(scope, self.state.pipeline, self.state.snapshot)
        self.scope = replace(scope, retry=retry, superseded=superseded_deliveries(workspace, self.state, scope))

    @property
    def delivery_branch(self) -> str | None:
        """The id of the branch that alone sees what the run fetches."""
        return None

    def require_targets(self) -> None:
        if self.request.dry_run:
            return
        require_targets(self.workspace, catalog_of(self.workspace, self.state.snapshot))
        if self.request.command is not Command.CHECK:
            require_home(self.workspace)
            record_home(self.workspace)

    def before_table(self, name: str, state: State) -> Changeset:
        return Changeset()

    def review(self, built: State, log: RunLog) -> None:
        """Add to the log what it has to say of the result. A failure there aborts an atomic run."""
        self.workspace.renames.require_answers(built, self.scope, partial(cut_builds, context=self.workspace.context))
        if self.scope.retry:
            log.notes.append(
                f"Run {self.scope.retry.run_id} had published already, so only what was left has been done."
            )

    def is_aborted(self, built: State, log: RunLog) -> bool:
        return self.request.atomic and bool(log.failed(built.changes))

    def warnings(self, final: State, is_aborted: bool) -> list[str]:
        """Of the state in which the run leaves the tables."""
        return [*find_warnings(final, self.scope), *unread_edit_warnings(self.workspace, final, self.scope)]

    @property
    def shows_diff(self) -> bool:
        return self.request.command is Command.REPROCESS

    def moves_to_show(self, built: State) -> list[Move]:
        published, code = self.workspace.code.published, self.code_to_show(built)
        return served_moves(
            self.workspace.registry, built.changes.moves(built.base), published, code, built.base.number
        )

    def code_to_show(self, built: State) -> Code:
        return {name: each.code for name, each in self.code_to_publish(built).items()}

    def commit(self, state: State, run: Run, is_aborted: bool) -> bool:
        """Says whether heads were published."""
        if self.request.dry_run:
            return False
        code = {} if is_aborted else self.code_to_publish(state)
        whole = set() if is_aborted else self.found_whole(state)
        changes = state.changes | Changeset(code=code)
        number = run.writer.commit(changes, state.base, is_partial=self.partial_in(state), whole=whole)
        save_status(self.workspace, state)
        self.load(state, number, run)
        if is_aborted:
            run.log.notes.append("Nothing was published: the run is atomic, and part of it failed.")
        return not is_aborted

    def partial_in(self, state: State) -> Callable[[Partition], bool]:
        """Tells whether the rows that it publishes in a partition are partial."""
        return state.is_partial

    def found_whole(self, state: State) -> set[Partition]:
        return found_whole(published_as_partial(self.workspace.registry), state, self.scope)

    def load(self, state: State, number: int | None, run: Run) -> None:
        if number is None:
            catalog = read_catalog(self.workspace)
        else:
            catalog = catalog_of(self.workspace, replace(state.snapshot, number=number))
        load_targets(self.workspace, run.writer, catalog, run.executor, run.log)

    def code_to_publish(self, state: State) -> Published:
        """The folder's code becomes the published code once it stands behind published rows, or there are none."""
        chosen = self.workspace.code
        if self.request.command is Command.CHECK or self.scope.retry:
            return {}
        folder = code_of(state.pipeline, self.workspace.registry)
        used: dict[str, TableCode | None] = {PROTECTION: folder.get(PROTECTION)}
        known = code_in(chosen.published).keys()
        # The published code must be able to run by itself: it lacks no table that it reads.
        for name in (name for name in state.pipeline.public_tables if name in self.scope.tables):
            table = state.table(name)
            versions = {build.version for build in table.published().values()}
            is_used = table.version in versions or not (versions or table.rejected_by) or name not in chosen.published
            if is_used and not tables_read_by(state.pipeline, name) - known - used.keys():
                used[name] = folder[name]
        if not self.request.select and not state.pipeline.public_tables.keys() - used.keys() - chosen.stored.keys():
            used |= dict.fromkeys(chosen.published.keys() - folder.keys())
        return code_after_run(
            chosen.published, {name: used[name] for name in sorted(used.keys() - chosen.stored.keys())}
        )


def resolve(workspace: Workspace, request: Request) -> Scope:
    if not request.dates_from:
        return scope_for(workspace, request)
    from partita.inspect.query import query_days

    # A branch that is about to be brought up to date may not have the tables yet.
    on_main = replace(workspace, location=replace(workspace.location, branch=None))
    return scope_for(workspace, request, query_days(on_main, request.dates_from))
