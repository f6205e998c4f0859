"""Seeds and lookup files, which often change in one commit with the code that reads them, and then go with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from partita.core.delivery import Delivery
from partita.core.errors import UsageError
from partita.core.partition import public_name
from partita.core.request import Command
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.published_code import code_in, differing
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.filesystem import is_s3
from partita.workspace.code import code_of
from partita.workspace.git import is_tracked
from partita.workspace.scan import scan_files
from partita.workspace.workspace import Workspace


class _Edit(NamedTuple):
    """A file that differs from its newest kept delivery."""

    files: list[str]
    is_own: bool
    """Not if another checkout has a file that main has had, as it may just not have pulled."""
    follows_branch: bool
    """The kept delivery is the branch's."""


def edited_with_code(workspace: Workspace, scope: Scope) -> Iterator[str]:
    """Those that a `reprocess` reads, as it would otherwise run the new code over the old rows."""
    if scope.request.command is not Command.REPROCESS:
        return
    for table, changed in _with_changed_readers(workspace):
        is_read = bool(changed & scope.tables)
        edit = _edit_of(workspace, table) if table.name in scope.tables and (is_read or workspace.branch) else None
        if edit and (edit.follows_branch or (edit.is_own and is_read)):
            yield table.name


def require_whole_edits(workspace: Workspace, scope: Scope) -> None:
    """Refuses a selection that has new code without the edited file, or the file without all of its new code."""
    command = scope.request.command
    if not scope.request.select or not (scope.reads_sources or command is Command.REPROCESS):
        return
    for table, changed in _with_changed_readers(workspace):
        left_out = {table.name, *changed} - scope.tables
        if not (left_out and changed & scope.tables and (edit := _edit_of(workspace, table)) and edit.is_own):
            continue
        # Runs may select a data file on a schedule of its own.
        if command is Command.REPROCESS or is_tracked(workspace.pipeline.folder, edit.files):
            raise UsageError(
                f"the file of {table.name} is edited together with {', '.join(sorted(changed))}, "
                f"and the selection leaves out {', '.join(sorted(left_out))}",
                f"Add `--select {table.name}+`, so that they change together.",
            )


def of_other_code(workspace: Workspace) -> Iterator[str]:
    """Those that a run leaves alone, as the file belongs to the folder's code and the published code runs instead.

    The folder has yet to pull a publish, or has a change that was previewed and is not published."""
    pipeline, registry = workspace.pipeline, workspace.registry
    for table in (each for each in _lookups(pipeline) if _held_readers(workspace, each)):
        digest = _delivery_in(pipeline.folder, workspace, table).digest
        known = {*registry.delivered_digests(table.name, None)[:-1], *registry.reprocessed_digests(table.name)}
        if digest in known and digest != _published_digest(workspace, table):
            yield table.name


def unpaired_edit_error(workspace: Workspace, table: Table) -> str:
    """A file that git tracks may be new data, or half of a change whose other half this run leaves alone."""
    if workspace.branch or not (table in _lookups(workspace.pipeline) and (readers := _held_readers(workspace, table))):
        return ""
    if not ((edit := _edit_of(workspace, table)) and is_tracked(workspace.pipeline.folder, edit.files)):
        return ""
    return (
        f"its file is edited, and so is {', '.join(sorted(readers))}, whose published code would read it\n"
        "  Publish the two together, or take one of the edits back."
    )


def unread_edit_warnings(workspace: Workspace, state: State, scope: Scope) -> Iterator[str]:
    if scope.request.command in (Command.CHECK, Command.ROLLBACK):
        return
    for table in _lookups(state.pipeline):
        name, kept = table.name, state.table(table.name).deliveries.newest.get(None)
        if not kept or name in scope.sources or (name, None) in scope.superseded:
            continue
        is_used = scope.tables & _with_readers(state.pipeline, table)
        if is_used and _delivery_in(workspace.location.folder, workspace, table).digest not in ("", kept.digest):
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


def _with_changed_readers(workspace: Workspace) -> Iterator[tuple[Table, set[str]]]:
    pipeline = workspace.pipeline
    if tables := _lookups(pipeline):
        changed = set(differing(code_of(pipeline, workspace.registry), code_in(workspace.code.published)))
        yield from ((table, changed & _with_readers(pipeline, table)) for table in tables)


def _edit_of(workspace: Workspace, table: Table) -> _Edit | None:
    location, found = workspace.location, _delivery_in(workspace.pipeline.folder, workspace, table)
    on_main, kept = (workspace.registry.delivered_digests(table.name, each) for each in (None, workspace.branch_id))
    if not (found.digest and kept) or found.digest == kept[-1]:
        return None
    is_own = found.digest not in on_main or location.home == location.folder.resolve()
    return _Edit([part.location for part in found.parts], is_own, kept != on_main)


def _held_readers(workspace: Workspace, table: Table) -> set[str]:
    """Those that do not run the folder's code."""
    stored = workspace.code.stored
    return stored.keys() & _with_readers(workspace.pipeline, table) if stored else set()


def _published_digest(workspace: Workspace, table: Table) -> str:
    _, heads = workspace.registry.heads(None)
    head = heads[table.name].get(None)
    return head.latest.fingerprint.delivery if head and head.latest else ""


def _delivery_in(folder: Path, workspace: Workspace, table: Table) -> Delivery:
    try:
        found = scan_files(workspace, table, [None], folder).deliveries
    except (UsageError, OSError):
        # A checkout needs neither the files nor the variables in their path.
        found = None
    return (found or {}).get(None, Delivery(None, ""))
