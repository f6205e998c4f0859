"""From a request to a planner, with every refusal that needs no work to find."""

from dataclasses import replace
from datetime import date

from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Partition
from partita.core.request import Command, Request
from partita.engine.column_types import clash_after_undo
from partita.planning.planner import Planner
from partita.planning.rollback import Undo, plan_undo
from partita.planning.selection import Retry, scope_of
from partita.storage.store import raw_key
from partita.workspace.workspace import Workspace


def prepare(workspace: Workspace, request: Request, run_id: str = "") -> tuple[Planner, Undo | None]:
    queried: list[date] | None = None
    if request.dates_from:
        from partita.inspect.query import query_days

        queried = query_days(workspace, request.dates_from)
    planner = workspace.planner(scope_of(workspace.pipeline, request, queried))
    undoes, published = workspace.registry.earlier_try(run_id)
    if published:
        planner.scope = replace(planner.scope, retry=Retry(run_id, published))
    if published or request.command is not Command.ROLLBACK:
        return planner, None
    run_id, command, _ = workspace.registry.find_run(undoes or _run_to_undo(workspace, request))
    moves = workspace.registry.moves(run_id)
    undo = plan_undo(run_id, moves, planner.snapshot, request.force, of_rollback=command == Command.ROLLBACK)
    _require_files(workspace, planner, undo)
    _require_one_type_a_column(planner, undo)
    planner.scope = replace(planner.scope, moved_on=undo.moved_on)
    return planner, undo


def _run_to_undo(workspace: Workspace, request: Request) -> str:
    if bool(request.undo_run_id) == request.last:
        raise UsageError("a rollback needs to know which run to undo", "Give either a run's id or --last.")
    if run_id := request.undo_run_id or workspace.registry.last_publisher():
        return run_id
    raise PartitaError("no run has published anything, so there is nothing to roll back")


def _require_files(workspace: Workspace, planner: Planner, undo: Undo) -> None:
    store, gone = workspace.context.store, []
    for name, heads in undo.restored.items():
        facts = planner.snapshot.tables[name]
        for day, head in heads.items():
            if head.proof:
                files = [file.key for file in (head.proof.file, head.proof.companion) if file]
                kept = facts.deliveries.get(head.proof.delivery_id or 0)
                raw = [raw_key(part.sha256) for part in (kept.parts if kept else ())]
                if not (all(map(store.is_intact, files)) and all(map(store.exists, raw))):
                    gone.append(Partition(planner.pipeline.tables[name].shown_name, day))
    if gone:
        listed = ", ".join(map(str, gone[:5])) + (f" and {len(gone) - 5:,} more" if len(gone) > 5 else "")
        raise PartitaError(
            f"run {undo.run_id} cannot be rolled back: `partita gc` has freed the earlier builds of {listed}, "
            "or they are damaged",
            "Nothing was changed. Restore the earlier code or files, then use `partita reprocess` or `partita run`.",
        )


def _require_one_type_a_column(planner: Planner, undo: Undo) -> None:
    for name, heads in undo.restored.items():
        if clash := clash_after_undo(planner.snapshot.tables[name], heads):
            raise PartitaError(
                f"run {undo.run_id} cannot be rolled back in {name}: {clash.splitlines()[0]}",
                "Nothing was changed. Roll back the later run first, or restore the earlier code and `reprocess`.",
            )
