"""A rollback: the inverse of an earlier run's changeset, code included."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from partita.core.changeset import Changeset
from partita.core.code import TableCode
from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Partition, describe_all, describe_partitions, public_name
from partita.core.period import in_order
from partita.core.request import Request
from partita.engine.across_tables import require_unique_values
from partita.engine.column_types import clash_after_rollback
from partita.engine.first_capture import require_no_recaptured_rows
from partita.engine.log import RunLog
from partita.engine.operation import Operation
from partita.engine.split_moves import require_whole_moves
from partita.planning.closed import RESTATE_REMEDY, closed_moves
from partita.planning.cutovers import require_single_periods
from partita.planning.published_code import Code, Published, code_after_rollback, code_in, differing, tables_read_by
from partita.planning.rollback import (
    Rollback,
    UndoneRun,
    builds_before,
    built_on_undone,
    built_since,
    plan_rollback,
    restore_table,
    state_before,
)
from partita.planning.state import State
from partita.registry.code import code_changed_by, code_history
from partita.registry.partial import builds_left_partial
from partita.storage.store import raw_key
from partita.workspace.code import CodeChooser, code_of
from partita.workspace.workspace import Workspace

_PARTITIONS_NAMED = 5


class RollbackOperation(Operation):
    def __init__(self, workspace: Workspace, request: Request, run_id: str, undoes: str | None) -> None:
        super().__init__(workspace, request)
        undone = workspace.registry.past_run(undoes or _run_to_undo(workspace, request))
        self.undoes = undone.run_id
        self._code_changes = code_changed_by(workspace.registry, undone.run_id)
        if returning := self._returning_tables(undone):
            chosen = CodeChooser(workspace.location, workspace.registry, request).for_main(also=returning)
            super().__init__(replace(workspace, code=chosen), request)
        self._rollback = plan_rollback(undone, self.state.snapshot, request.force, self.state.pipeline.gathering_tables)
        self._partial_builds = builds_left_partial(workspace.registry)
        self._code = self._restored_code(undone, run_id)
        if not (self._rollback.inverse.tables or self._rollback.changed_since or self._code):
            raise PartitaError(
                f"nothing that run {undone.run_id} published is left to undo",
                "It has been rolled back already, or changed nothing. `partita history` shows what each run published.",
            )
        _refuse_closed(self.state, self._rollback)
        _require_files(workspace, self.state, self._rollback)
        _require_one_type_a_column(self.state, self._rollback)
        first_state = self.state
        published = {**workspace.code.published, **self._code}
        number = workspace.registry.find_run(undone.run_id)[2]
        after = None if number == self.state.snapshot.number else workspace.registry.heads(number)[1]
        self._undone_code = undone_code = _undone_versions(workspace.code.published, self._code)
        if self._rollback.leaves_holds:
            # An edit or a revert may have replaced them as the published code already.
            undone_code |= {(name, each) for name, (_, gone) in self._rollback.versions.items() for each in gone}
        later = {} if after is None else built_since(after, self.state.snapshot)
        recoded = {each.table for each in later}.intersection(name for name, _ in undone_code)
        edited = self._edited_tables(published, recoded | {each.table for each in self._rollback.outdated})
        if self._code or edited:
            # A table that leaves with the rollback stays for this run, so that its rows are withdrawn.
            leaving = {name: workspace.code.published[name].code for name in self._code if not published[name].code}
            chooser = CodeChooser(workspace.location, workspace.registry, request)
            if leaving:
                _refuse_orphans(chooser, published, leaving, undone.run_id)
            chosen = chooser.for_main(published, {**edited, **leaving})
            super().__init__(replace(workspace, code=chosen), request)
        require_unique_values(self._rollback, self.state, self.workspace)
        require_whole_moves(undone, self._rollback, first_state, workspace)
        tables = self.scope.tables - self._new_tables(published)
        rebuilt = self._rollback.changed_since | self._rollback.overtaken | self._rollback.outdated
        rebuilt |= built_on_undone(later, self._rollback, undone_code, self.state)
        earlier = builds_before(undone, after or {name: each.heads for name, each in first_state.base.tables.items()})
        require_single_periods(self._rollback, earlier, self.state)
        require_no_recaptured_rows(self._rollback, earlier, first_state, workspace.context)
        self.scope = replace(self.scope, tables=tables, limited_to=rebuilt, earlier_builds=earlier)
        self._added = {name for name, (old, _) in self._code_changes.items() if not old.code}
        self._before = None if after is None else state_before(undone, after, self.state)

    def _returning_tables(self, undone: UndoneRun) -> Code:
        """Those that the run withdrew and took out of the pipeline. Their rows must come back with their code."""
        withdrawn = {public_name(move.partition.table) for move in undone.moves} - self.state.pipeline.tables.keys()
        changes = self._code_changes
        return {
            name: old.code for name, (old, new) in changes.items() if name in withdrawn and old.code and not new.code
        }

    def _new_tables(self, published: Published) -> set[str]:
        """Those that only the folder has. They wait for a run, as an edit does."""
        known, tables = code_in(published), self.state.snapshot.tables
        return {name for name, table in tables.items() if public_name(name) not in known and not table.published()}

    def _edited_tables(self, published: Published, with_rebuilds: Collection[str]) -> Code:
        """The published code of those that it may rebuild. A rollback must not be how an edit gets out."""
        pipeline, code = self.state.pipeline, code_in(published)
        rebuilt = {*with_rebuilds, *(each.table for each in self._rollback.changed_since)}
        moved = {*self._rollback.inverse.tables, *rebuilt}
        touched = {public_name(name) for name in moved | pipeline.dependants(moved & pipeline.tables.keys())}
        edited = touched.intersection(
            differing(code_of(pipeline, self.workspace.registry), code), code, pipeline.tables
        )
        return {name: code[name] for name in sorted(edited) if name in rebuilt or not pipeline.tables[name].source}

    def _restored_code(self, undone: UndoneRun, run_id: str) -> Published:
        registry, after = self.workspace.registry, self._rollback.inverse.apply_to(self.state.snapshot)
        rejected = {}
        for name, (earlier, later) in self._rollback.versions.items():
            known = [code for code in code_history(registry, name) if code.version == earlier]
            rejected[name] = known[-1] if known else TableCode(earlier), later

        def is_in_use(name: str, version: str) -> bool:
            builds = after.tables[name].published().values() if name in after.tables else ()
            return any(build.version == version for build in builds)

        changes = self._code_changes
        published = self.workspace.code.published
        restored = code_after_rollback(published, undone.command, changes, rejected, is_in_use, run_id)
        return {**self._removed_inputs(restored), **restored}

    def _removed_inputs(self, restored: Published) -> Published:
        """The tables that the restored code reads, and that have left the pipeline since, as after a rename."""
        workspace = self.workspace
        removed = {
            name: each.replaced_by(history[-1])
            for name, each in workspace.code.published.items()
            if not each.code and name not in restored and (history := code_history(workspace.registry, name))
        }
        if not (removed and restored):
            return {}
        chooser = CodeChooser(workspace.location, workspace.registry, self.request)
        pipeline = chooser.reading({**workspace.code.published, **removed, **restored}, code_in(restored))
        read = {parent for name in code_in(restored) if name in pipeline.tables for parent in pipeline.ancestors(name)}
        return {name: each for name, each in removed.items() if name in read}

    def before_table(self, name: str, state: State) -> Changeset:
        return restore_table(name, state, self._rollback, self._before, is_new=public_name(name) in self._added)

    def partial_in(self, state: State) -> Callable[[Partition], bool]:
        """Restored rows that were partial still are, although their period may be over."""

        def is_partial(partition: Partition) -> bool:
            build = state.table(partition.table).head(partition.period).build
            return bool(build and build.id in self._partial_builds) or state.is_partial(partition)

        return is_partial

    def review(self, built: State, log: RunLog) -> None:
        log.notes.append(f"Rolled back run {self.undoes}.")
        for name, _ in sorted(self._rollback.changed_since):
            if name in built.pipeline.tables and built.pipeline.tables[name].source:
                log.warnings.append(
                    f"{name} is not restored: it keeps a later delivery, which may have the same faults. "
                    f"Correct that, or discard it with `partita rollback {self.undoes} --force`."
                )
        log.warnings.extend(self._left_with_undone_code(built))

    def _left_with_undone_code(self, built: State) -> Iterator[str]:
        """Other runs' periods may have been meant to have that code, so the rollback only names them."""
        if not self._rollback.leaves_holds:
            return
        changes = self._code_changes
        brought = _undone_versions(*({name: each[side] for name, each in changes.items()} for side in (1, 0)))
        for name, version in sorted(brought | self._undone_code):
            published = built.table(name).published() if name in built.pipeline.tables else {}
            if periods := in_order([key for key, build in published.items() if key and build.version == version]):
                cause = (
                    "this rollback rejects. `partita reprocess` restates what is stale"
                    if (name, version) in self._undone_code
                    else "came with the undone run and stays in use. To drop it, revert it and `partita reprocess`"
                )
                yield f"{describe_partitions(name, periods)}: still built with {version}, which {cause}."

    def code_to_publish(self, state: State) -> Published:
        return self._code


def _run_to_undo(workspace: Workspace, request: Request) -> str:
    if bool(request.undo_run_id) == request.last:
        raise UsageError("a rollback needs to know which run to undo", "Give either a run's id or --last.")
    if run_id := request.undo_run_id or workspace.registry.last_publisher():
        return run_id
    raise PartitaError("no run has published anything, so there is nothing to roll back")


def _undone_versions(published: Published, restored: Published) -> set[tuple[str, str]]:
    """Each table with the version that gives way to another."""
    old, new = code_in(published), code_in(restored)
    return {(name, old[name].version) for name in old.keys() & new.keys() if old[name].version != new[name].version}


def _refuse_closed(state: State, rollback: Rollback) -> None:
    through = {name: table.closed_through for name, table in state.snapshot.tables.items() if table.closed_through}
    if closed := closed_moves(rollback.inverse.moves(state.snapshot), through):
        cause = f"rolling back run {rollback.run_id} would change closed periods: {describe_all(closed)}"
        raise PartitaError(cause, RESTATE_REMEDY)


def _refuse_orphans(chooser: CodeChooser, published: Published, leaving: Code, run_id: str) -> None:
    staying = code_in(published)
    pipeline = chooser.for_main(published, {**staying, **leaving}).pipeline
    for name in (name for name in pipeline.public_tables if name in staying):
        if read := sorted(tables_read_by(pipeline, name).intersection(leaving)):
            raise PartitaError(
                f"rolling back run {run_id} would remove {', '.join(read)}, which {name} has come to read since",
                f"Nothing was changed. First roll back the run that changed {name}, or publish code that does without.",
            )


def _require_files(workspace: Workspace, state: State, rollback: Rollback) -> None:
    store, gone = workspace.context.store, []
    for name, changes in rollback.inverse.tables.items():
        for build in (head.latest for head in changes.heads.values() if head.latest):
            stored = state.table(name).deliveries.behind(build)
            has_raw = all(store.exists(raw_key(part.sha256)) for part in (stored.parts if stored else ()))
            if not (has_raw and store.is_intact(*build.keys)):
                gone.append(str(Partition(name, build.period)))
    if gone:
        more = f" and {len(gone) - _PARTITIONS_NAMED:,} more" if len(gone) > _PARTITIONS_NAMED else ""
        raise PartitaError(
            f"run {rollback.run_id} cannot be rolled back: `partita gc` has freed the earlier builds of "
            f"{', '.join(gone[:_PARTITIONS_NAMED])}{more}, or they are damaged",
            "Nothing was changed. Restore the earlier code or files, then use `partita reprocess` or `partita run`.",
        )


def _require_one_type_a_column(state: State, rollback: Rollback) -> None:
    for name, changes in rollback.inverse.tables.items():
        if clash := clash_after_rollback(state.table(name), changes.heads):
            raise PartitaError(
                f"run {rollback.run_id} cannot be rolled back in {name}: {clash.splitlines()[0]}",
                "Nothing was changed. Roll back the later run first, or restore the earlier code and `reprocess`.",
            )
