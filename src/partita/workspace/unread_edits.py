"""The seeds and lookup files that have been edited, where a command builds from their kept deliveries."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.request import Command
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.filesystem import is_s3
from partita.workspace.state import scan_files
from partita.workspace.workspace import Workspace


def unread_edit_warnings(workspace: Workspace, state: State, scope: Scope) -> Iterator[str]:
    """Such a file often changes in one commit with the code that reads it, so this checkout's copy counts too."""
    if scope.request.command in (Command.CHECK, Command.ROLLBACK):
        return
    folders = {workspace.pipeline.folder, workspace.location.folder}
    for name, table in state.pipeline.tables.items():
        if name in scope.sources or not _is_local_lookup(table) or (name, None) in scope.superseded:
            continue
        is_used = name in scope.tables or not state.pipeline.dependants([name]).isdisjoint(scope.tables)
        kept = state.table(name).deliveries.newest.get(None)
        if is_used and kept and {_digest_in(each, workspace, table) for each in folders} - {"", kept.digest}:
            yield (
                f"{name}: its file differs from the delivery that was kept, and the tables that read it have the kept "
                "rows. Only `partita run` on main reads the file."
            )


def _is_local_lookup(table: Table) -> bool:
    source = table.source
    return bool(source and source.is_watched and not table.is_partitioned and not is_s3(source.path or ""))


def _digest_in(folder: Path, workspace: Workspace, table: Table) -> str:
    workspace = replace(workspace, code=replace(workspace.code, pipeline=replace(workspace.pipeline, folder=folder)))
    try:
        found = (scan_files(workspace, table, [None]).deliveries or {}).get(None)
    except (UsageError, OSError):
        # A checkout needs neither the files nor the variables in their path.
        return ""
    return found.digest if found else ""
