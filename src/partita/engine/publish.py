"""Publishing a branch: its builds and code become main's in one transaction, if they are still what was reviewed."""

from dataclasses import replace

from partita.core.branch import Branch
from partita.core.changeset import Changeset
from partita.core.code import PROTECTION, is_same_code
from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Partition, describe_all
from partita.core.period import PartitionKey
from partita.core.request import Request
from partita.core.snapshot import Stage
from partita.engine.build_job import has_published_rows
from partita.engine.context import Run
from partita.engine.log import RunLog
from partita.engine.operation import Operation
from partita.planning.closed import closed_moves
from partita.planning.published_code import code_after_publish, code_in, differing
from partita.planning.review import departures, gained_partitions, left_waiting, reviewed_heads
from partita.planning.state import State
from partita.registry.branches import require_branch
from partita.registry.closures import Closure, closed_through
from partita.registry.code import published_code
from partita.storage.relations import scan_file
from partita.storage.session import open_session
from partita.workspace.closed import closed_removals
from partita.workspace.workspace import Workspace


class PublishOperation(Operation):
    def __init__(self, workspace: Workspace, request: Request) -> None:
        if request.restate_closed and not (request.reason or "").strip():
            raise UsageError("restating closed periods needs its reason", 'Add --reason "why".')
        if not request.branch:
            raise UsageError("it names no branch", "`partita branch list` shows them.")
        self._branch = branch = workspace.branch or require_branch(workspace.registry, request.branch)
        self._again = f"`partita reprocess --branch {branch.name}` brings the branch up to date for another look."
        self._new_code = differing(
            code_in(published_code(workspace.registry, branch.base_code)), code_in(workspace.code.published)
        )
        self._refuse_early(workspace, branch)
        super().__init__(workspace, request)
        self._removed = closed_removals(workspace.registry, [name for name, code in branch.code.items() if not code])
        self._base = workspace.registry.heads(branch.base)[1]
        reviewed = reviewed_heads(branch, self._base, self.state.snapshot)
        self.scope = replace(
            self.scope, reviewed=reviewed, limited_to=gained_partitions(branch, self._base, self.state)
        )

    def _refuse_early(self, workspace: Workspace, branch: Branch) -> None:
        if failed := [
            partition for partition, failure in branch.changes.failures().items() if failure and failure.stage.is_fault
        ]:
            remedy = f"`partita status --branch {branch.name}` shows why. {self._again}"
            raise PartitaError(f"the branch {branch.name} has failed partitions: {describe_all(failed)}", remedy)
        code = code_in(workspace.code.published)
        undone = [
            name for name in self._new_code if not is_same_code(branch.code.get(name, code.get(name)), code.get(name))
        ]
        if undone:
            cause = f"main has gained other code for {', '.join(undone)} since {branch.name} was built"
            raise PartitaError(f"{cause}, which publishing would undo", f"Merge the two. Then {self._again}")

    @property
    def delivery_branch(self) -> str:
        return self._branch.id

    def review(self, built: State, log: RunLog) -> None:
        if log.failed(built.changes):
            return
        unreviewed = [name for name in self._new_code if name not in self._branch.code]
        for partition in self._with_other_rows(departures(self._branch, self._base, built, unreviewed), built):
            cause = "main has changed since it was reviewed, and it would now come out differently"
            log.fail(partition, Stage.REVIEW, f"{cause}\n  {self._again}")
        for partition in left_waiting(built, self.scope.limited_to or ()):
            cause = "the branch's code cannot build it yet, as an input is missing"
            log.fail(partition, Stage.REVIEW, f"{cause}\n  {self._again}")
        with self.workspace.registry.database.reading() as connection:
            through = closed_through(connection, built.pipeline.name)
        for partition in () if self.request.restate_closed else closed_moves(built.changes.moves(built.base), through):
            remedy = "Add --restate-closed --reason TEXT, or build a branch with --start after the closed days."
            log.fail(partition, Stage.REVIEW, f"it is closed, and the branch changes its rows\n  {remedy}")
        for partition in () if self.request.restate_closed else self._removed:
            remedy = "Add --restate-closed --reason TEXT, or keep the table."
            log.fail(partition, Stage.REVIEW, f"it is closed, and the branch removes its table\n  {remedy}")

    def _with_other_rows(self, partitions: list[Partition], built: State) -> list[Partition]:
        """Other files may hold the rows that were reviewed: in another order, or in other segments."""
        if not partitions:
            return []
        with open_session(self.workspace.context) as session:

            def is_as_reviewed(name: str, period: PartitionKey) -> bool:
                reviewed = self._branch.changes.table(name).heads[period].latest
                new = built.table(name).head(period).latest
                if not (reviewed and new and session.store.is_intact(*new.file.keys)):
                    return False
                rows = scan_file(session.store, new.file)
                return has_published_rows(built.pipeline.tables[name], reviewed.file, new.file, rows, session)

            return [each for each in partitions if not is_as_reviewed(*each)]

    def is_aborted(self, built: State, log: RunLog) -> bool:
        return bool(log.failed(built.changes))

    def warnings(self, final: State, is_aborted: bool) -> list[str]:
        """Main is stale only by the branch's code, which it does not get if the publish is refused."""
        return [] if is_aborted else super().warnings(final, is_aborted)

    def commit(self, state: State, run: Run, is_aborted: bool) -> bool:
        if is_aborted:
            run.log.notes.append(f"Nothing was published, and the branch {self._branch.name} is as it was.")
            if any(entry["stage"] != Stage.REVIEW for entry in run.log.failed(state.changes)):
                run.log.notes.append(f"Fix what failed. Then {self._again}")
            return False
        code = code_after_publish(self.workspace.code.published, self._branch.code, run.id)
        reason = self.request.reason if self.request.restate_closed else None
        with run.writer.transaction():
            run.writer.remove_branch(self._branch, is_published=True)
            number = run.writer.commit(state.changes | Changeset(code=code), state.base, reason, state.is_partial)
            if reason and self._removed:
                last_day = max(each.period.last_day for each in self._removed if each.period)
                tables = sorted({each.table for each in self._removed})
                run.writer.add_closure(Closure("restate", last_day, tables, reason))
        run.log.notes.append(f"Published the branch {self._branch.name}.")
        if PROTECTION in code and code[PROTECTION].code is None:
            run.log.warnings.append("The pipeline is no longer protected: the branch lacked `protected: true`.")
        self.load(state, number, run)
        return True
