"""A run on a branch: its changeset is kept under the branch's name, and main is left as it is."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime

from partita.core.branch import Branch
from partita.core.changeset import Changeset, TableChanges
from partita.core.code import PROTECTION, TableCode
from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey
from partita.core.request import Command, Request
from partita.core.snapshot import Head, Stage
from partita.core.user import user_name
from partita.engine.context import Run
from partita.engine.log import RunLog
from partita.engine.operation import Operation
from partita.engine.steps import LoadJob
from partita.planning.published_code import Code, code_in, differing
from partita.planning.review import reviewed_heads
from partita.planning.state import State
from partita.registry.branch_writer import BranchWriter
from partita.workspace.catalog import catalog_of
from partita.workspace.code import checkout_of, code_of
from partita.workspace.state import read_state
from partita.workspace.targets import target_of
from partita.workspace.workspace import Workspace


class BranchOperation(Operation):
    """It starts from today's main, and builds again what the branch had built, which is mostly reused."""

    def __init__(self, workspace: Workspace, request: Request) -> None:
        if request.dry_run:
            raise UsageError("a branch publishes nothing, so it has no dry run", "Leave out --dry-run.")
        super().__init__(workspace, request)
        before = workspace.branch
        self._id = before.id if before else uuid.uuid4().hex
        self._base_code = workspace.code.newest_id
        if before and request.command is Command.CHECK:
            self.state = read_state(workspace, self.scope)
        elif before:
            reviewed = reviewed_heads(before, workspace.registry.heads(before.base)[1], self.state.snapshot)
            self.scope = replace(self.scope, reviewed=reviewed)

    @property
    def delivery_branch(self) -> str:
        return self._id

    def require_targets(self) -> None:
        pass

    def review(self, built: State, log: RunLog) -> None:
        code = self._code(built)
        if PROTECTION in code and code[PROTECTION] is None:
            log.warnings.append("This folder lacks `protected: true`, so publishing the branch ends main's protection.")

    def is_aborted(self, built: State, log: RunLog) -> bool:
        """What passes is kept to be looked at. `publish` refuses a branch in which anything has failed."""
        return False

    @property
    def shows_diff(self) -> bool:
        return self.request.command is not Command.CHECK

    def code_to_show(self, built: State) -> Code:
        return self._code(built)

    def commit(self, state: State, run: Run, is_aborted: bool) -> bool:
        assert isinstance(run.writer, BranchWriter) and run.writer.branch
        before, now = self.workspace.branch, datetime.now(UTC)
        branch = Branch(
            name=run.writer.branch,
            id=self._id,
            run_id=run.id,
            checkout=checkout_of(self.workspace.location),
            user_name=user_name(),
            base=state.base.number,
            base_code=self._base_code,
            first_code=before.first_code if before else self._base_code,
            code=self._code(state),
            changes=_kept_changes(state),
            created_at=before.created_at if before else now,
            updated_at=now,
        )
        if before and self.request.command is Command.CHECK:
            branch = replace(before, run_id=run.id, changes=branch.changes, updated_at=now)
        elif before and self.request.command is not Command.REPROCESS:
            branch = replace(branch, checkout=before.checkout)
        run.writer.save(branch, before)
        self._write_views(state, run)
        return False

    def _code(self, state: State) -> dict[str, TableCode | None]:
        """Code that was not reviewed is not the branch's: `--select` left it out, or a run built nothing with it."""
        chosen, before = self.workspace.code, self.workspace.branch.code if self.workspace.branch else {}
        running = {**code_of(state.pipeline, self.workspace.registry), **chosen.stored}
        covered = {public_name(name) for name in self.scope.tables} | before.keys()
        names = differing(running, code_in(chosen.published))
        if self.request.command is not Command.REPROCESS:
            names = [name for name in names if name in before or not _is_unused(name, state)]
        return {name: running.get(name) for name in names if name in covered or not self.request.select}

    def _write_views(self, state: State, run: Run) -> None:
        [settings] = self.workspace.pipeline.targets
        target, catalog = target_of(self.workspace, settings), catalog_of(self.workspace, state.snapshot)
        try:
            catalog = replace(catalog, removals=frozenset(target.leftovers(catalog)))
            if not target.is_current(catalog):
                job = LoadJob(self.workspace.context, self.workspace.pipeline.folder, settings, catalog)
                run.log.notes.append(run.executor.load(job))
        except (PartitaError, OSError) as error:
            run.log.fail(Partition(f"target {settings}", None), Stage.LOAD, str(error))


def _is_unused(name: str, state: State) -> bool:
    """Whether other versions than today's have built all of the table's rows."""
    table = state.snapshot.tables.get(name)
    versions = {build.version for build in table.published().values()} if table else set()
    return bool(table and versions and table.version not in versions)


def _kept_changes(state: State) -> Changeset:
    heads: dict[str, dict[PartitionKey, Head]] = {name: {} for name in state.changes.tables}
    for (name, period), _, after in state.changes.moves(state.base):
        heads[name][period] = after
    tables = {name: TableChanges(heads[name], each.failures) for name, each in state.changes.tables.items()}
    return Changeset({name: each for name, each in tables.items() if each})
