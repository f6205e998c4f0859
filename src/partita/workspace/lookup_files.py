"""Seeds and lookup files, which often change in one commit with the code that reads them, and then go with it."""

from collections.abc import Iterator
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.partition import public_name
from partita.core.request import Command
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.published_code import code_in, differing
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.filesystem import is_s3
from partita.workspace.code import code_of
from partita.workspace.scan import scan_files
from partita.workspace.workspace import Workspace


def edited_with_code(workspace: Workspace, scope: Scope) -> Iterator[str]:
    """Those that a `reprocess` reads, as it would otherwise run the new code over the old rows."""
    pipeline, location = workspace.pipeline, workspace.location
    tables = [each for each in _lookups(pipeline) if each.name in scope.tables]
    if scope.request.command is not Command.REPROCESS or not tables:
        return
    changed = scope.tables.intersection(
        differing(code_of(pipeline, workspace.registry), code_in(workspace.code.published))
    )
    for table in (each for each in tables if changed & _with_readers(pipeline, each) or workspace.branch):
        digest = _digest_in(pipeline.folder, workspace, table)
        on_main, kept = (workspace.registry.delivered_digests(table.name, each) for each in (None, workspace.branch_id))
        if not (digest and kept) or digest == kept[-1]:
            continue
        # Another checkout may just not have pulled.
        is_edit = digest not in on_main or location.home == location.folder.resolve()
        if kept != on_main or (is_edit and changed & _with_readers(pipeline, table)):
            yield table.name


def behind_published_code(workspace: Workspace) -> Iterator[str]:
    """Those that a run leaves unread: its folder has not pulled a publish, and still has the earlier file too."""
    pipeline, stored = workspace.pipeline, workspace.code.stored.keys()
    for table in (each for each in _lookups(pipeline) if stored and stored & _with_readers(pipeline, each)):
        *earlier, newest = workspace.registry.delivered_digests(table.name, None) or [""]
        if (digest := _digest_in(pipeline.folder, workspace, table)) != newest and digest in earlier:
            yield table.name


def unread_edit_warnings(workspace: Workspace, state: State, scope: Scope) -> Iterator[str]:
    if scope.request.command in (Command.CHECK, Command.ROLLBACK):
        return
    for table in _lookups(state.pipeline):
        name, kept = table.name, state.table(table.name).deliveries.newest.get(None)
        if not kept or name in scope.sources or (name, None) in scope.superseded:
            continue
        is_used = scope.tables & _with_readers(state.pipeline, table)
        if is_used and _digest_in(workspace.location.folder, workspace, table) not in ("", kept.digest):
            yield (
                f"{name}: its file differs from the delivery that was kept, and the tables that read it have the kept "
                "rows. `partita run` on main reads the file, unless the folder has yet to pull the published code."
            )


def _lookups(pipeline: PipelineSpec) -> list[Table]:
    return [
        table
        for table in pipeline.tables.values()
        if table.source and table.source.is_watched and not (table.is_partitioned or is_s3(table.source.path or ""))
    ]


def _with_readers(pipeline: PipelineSpec, table: Table) -> set[str]:
    return {public_name(name) for name in (table.name, *pipeline.dependants([table.name]))}


def _digest_in(folder: Path, workspace: Workspace, table: Table) -> str:
    try:
        scan = scan_files(workspace, table, [None], folder)
    except (UsageError, OSError):
        # A checkout needs neither the files nor the variables in their path.
        return ""
    found = (scan.deliveries or {}).get(None)
    return found.digest if found else ""
