"""From a request to its scope and starting state, with every refusal that needs no work to find."""

from dataclasses import replace
from typing import NamedTuple

from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Partition
from partita.core.request import Command, Request
from partita.engine.column_types import clash_after_rollback
from partita.planning.rollback import Rollback, plan_rollback
from partita.planning.selection import Retry, Scope, scope_of, with_windows
from partita.planning.state import State
from partita.storage.store import raw_key
from partita.workspace.state import read_state
from partita.workspace.workspace import Workspace

_PARTITIONS_NAMED = 5


class Start(NamedTuple):
    scope: Scope
    state: State
    rollback: Rollback | None = None


def prepare(workspace: Workspace, request: Request, run_id: str = "") -> Start:
    scope = resolve(workspace, request)
    state, registry = read_state(workspace, scope), workspace.registry
    scope = with_windows(scope, state.pipeline, state.snapshot)
    undoes, published = registry.earlier_try(run_id)
    if not published and request.last and (unfinished := registry.unfinished_rollback()):
        # Repeating a command that was cut off must not undo what it did.
        run_id, published = unfinished, registry.earlier_try(unfinished)[1]
    if published:
        return Start(replace(scope, retry=Retry(run_id, published)), state)
    if request.command is not Command.ROLLBACK:
        return Start(scope, state)
    run = registry.past_run(undoes or _run_to_undo(workspace, request))
    rollback = plan_rollback(run, state.snapshot, request.force)
    _require_files(workspace, state, rollback)
    _require_one_type_a_column(state, rollback)
    return Start(replace(scope, only=rollback.moved_on), state, rollback)


def resolve(workspace: Workspace, request: Request) -> Scope:
    if not request.dates_from:
        return scope_of(workspace.pipeline, request)
    from partita.inspect.query import query_days

    return scope_of(workspace.pipeline, request, query_days(workspace, request.dates_from))


def _run_to_undo(workspace: Workspace, request: Request) -> str:
    if bool(request.undo_run_id) == request.last:
        raise UsageError("a rollback needs to know which run to undo", "Give either a run's id or --last.")
    if run_id := request.undo_run_id or workspace.registry.last_publisher():
        return run_id
    raise PartitaError("no run has published anything, so there is nothing to roll back")


def _require_files(workspace: Workspace, state: State, rollback: Rollback) -> None:
    store, gone = workspace.context.store, []
    for name, changes in rollback.inverse.tables.items():
        for build in (head.latest for head in changes.heads.values() if head.latest):
            stored = state.table(name).deliveries.behind(build)
            has_raw = all(store.exists(raw_key(part.sha256)) for part in (stored.parts if stored else ()))
            if not (has_raw and all(store.is_intact(file.key) for file in build.files)):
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
