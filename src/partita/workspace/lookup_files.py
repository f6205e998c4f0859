"""Seeds and lookup files, which often change in one commit with the code that reads them, and then go with it.

A partitioned source, such as monthly rates, counts as one if git tracks its files.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from partita.core.delivery import Delivery, StoredDelivery
from partita.core.errors import UsageError
from partita.core.partition import public_name
from partita.core.period import PartitionKey, in_order
from partita.core.request import Command
from partita.core.snapshot import Scan
from partita.pipeline.date_fields import replace_fields
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.published_code import code_in, differing
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.filesystem import is_s3
from partita.workspace.code import code_of
from partita.workspace.git import is_tracked, tracks_any
from partita.workspace.scan import scan_files
from partita.workspace.workspace import Workspace

_History = Mapping[PartitionKey, list[StoredDelivery]]


class _Edit(NamedTuple):
    """The files that differ from their newest kept delivery."""

    files: list[str]
    is_own: bool
    """Not if another checkout has a file that main has had, as it may just not have pulled."""
    follows_branch: bool
    """The kept delivery is the branch's."""
    is_sweeping: bool
    """It replaces most files of most partitions, as a new unit or layout does and a correction does not."""


def edited_with_code(workspace: Workspace, scope: Scope) -> Iterator[str]:
    """Those that a `reprocess` reads, as it would otherwise run the new code over the old rows."""
    if scope.request.command is not Command.REPROCESS:
        return
    for table, changed in _with_changed_readers(workspace):
        is_read = bool(changed & scope.tables)
        may_go_along = is_read or workspace.branch or table.is_partitioned
        if not (table.name in scope.tables and may_go_along and (edit := _edit_of(workspace, table))):
            continue
        if edit.follows_branch or (edit.is_own and (is_read or _has_periods_of_older_code(workspace, table, scope))):
            yield table.name


def with_own_edits(workspace: Workspace, table: Table, scan: Scan) -> Scan:
    """Another checkout's scan, with main's delivery for each period whose file it may just not have pulled."""
    assert table.source is not None
    if scan.deliveries is None or _is_home(workspace) or table.source.date_column or not table.is_partitioned:
        return scan
    behind = {
        period: history[-1].as_delivery()
        for period, history in _history(workspace, table, None).items()
        if period not in scan.deliveries or scan.deliveries[period].digest in _digests(history)
    }
    return replace(scan, deliveries={**scan.deliveries, **behind})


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
        if edit.is_sweeping and (command is Command.REPROCESS or is_tracked(workspace.pipeline.folder, edit.files)):
            raise UsageError(
                f"the file of {table.name} is edited together with {', '.join(sorted(changed))}, "
                f"and the selection leaves out {', '.join(sorted(left_out))}",
                f"Add `--select {table.name}+`, so that they change together.",
            )


def of_other_code(workspace: Workspace) -> Iterator[str]:
    """Those that a run leaves alone, as the file belongs to the folder's code and the published code runs instead.

    The folder has yet to pull a publish, or has a change that was previewed and is not published."""
    pipeline, registry = workspace.pipeline, workspace.registry
    for table in _lookups(pipeline):
        if not (_held_readers(workspace, table) and _is_lookup(pipeline.folder, table)):
            continue
        history, published = _history(workspace, table, None), _published_digests(workspace, table)
        known = {(period, digest) for period, each in history.items() for digest in _digests(each[:-1])}
        known |= registry.reprocessed_digests(table.name)
        found = deliveries_in(pipeline.folder, workspace, table, history if table.is_partitioned else [None])
        if any((key, each.digest) in known and each.digest != published.get(key) for key, each in found.items()):
            yield table.name


def unpaired_edit_error(workspace: Workspace, table: Table) -> str:
    """A file that git tracks may be new data, or half of a change whose other half this run leaves alone."""
    if workspace.branch or not (table in _lookups(workspace.pipeline) and (readers := _held_readers(workspace, table))):
        return ""
    edit = _edit_of(workspace, table)
    if not (edit and edit.is_sweeping and is_tracked(workspace.pipeline.folder, edit.files)):
        return ""
    return (
        f"its file is edited, and so is {', '.join(sorted(readers))}, whose published code would read it\n"
        "  Publish the two together, or take one of the edits back."
    )


def unread_edit_warnings(workspace: Workspace, state: State, scope: Scope) -> Iterator[str]:
    if scope.request.command in (Command.CHECK, Command.ROLLBACK):
        return
    for table in _lookups(state.pipeline):
        name = table.name
        if name in scope.sources or not scope.tables & _with_readers(state.pipeline, table):
            continue
        if not _is_lookup(workspace.location.folder, table):
            continue
        kept = state.table(name).deliveries.newest
        periods = [period for period in kept if table.fits(period) and (name, period) not in scope.superseded]
        found = deliveries_in(workspace.location.folder, workspace, table, periods)
        if any(_is_edited(table, each, kept[period]) for period, each in found.items()):
            yield (
                f"{name}: its file differs from the delivery that was kept, and the tables that read it have the kept "
                "rows. `partita run` on main reads the file, unless the folder has yet to pull the published code."
            )


def _lookups(pipeline: PipelineSpec) -> list[Table]:
    """Those that may be one. `_is_lookup` asks git, so it is left for last."""
    return [
        table
        for table in pipeline.tables.values()
        if table.source and table.source.is_watched and not is_s3(table.source.path or "")
    ]


def _is_lookup(folder: Path, table: Table) -> bool:
    assert table.source is not None
    pattern = os.path.expandvars(replace_fields(table.source.path or "", lambda _: "*")).replace("**/", "*")
    return not table.is_partitioned or tracks_any(folder, os.path.expanduser(pattern))


def _with_readers(pipeline: PipelineSpec, table: Table) -> set[str]:
    return {public_name(name) for name in (table.name, *pipeline.dependants([table.name]))}


def _with_changed_readers(workspace: Workspace) -> Iterator[tuple[Table, set[str]]]:
    pipeline = workspace.pipeline
    if tables := _lookups(pipeline):
        changed = set(differing(code_of(pipeline, workspace.registry), code_in(workspace.code.published)))
        yield from ((table, changed & _with_readers(pipeline, table)) for table in tables)


def _has_periods_of_older_code(workspace: Workspace, table: Table, scope: Scope) -> bool:
    """A `reprocess` of some periods has published the code, and left the others' files unread."""
    if not table.is_partitioned:
        return False
    code, (_, heads) = code_of(workspace.pipeline, workspace.registry), workspace.registry.heads(None)
    return any(
        head.latest and head.latest.version != code[name].version
        for name in _with_readers(workspace.pipeline, table) & scope.tables
        for head in heads[name].values()
    )


def _edit_of(workspace: Workspace, table: Table) -> _Edit | None:
    if not _is_lookup(workspace.pipeline.folder, table):
        return None
    on_main, kept = (_history(workspace, table, each) for each in (None, workspace.branch_id))
    found = deliveries_in(workspace.pipeline.folder, workspace, table, kept)
    if not (edited := {period: each for period, each in found.items() if _is_edited(table, each, kept[period][-1])}):
        return None
    is_new = any(each.digest not in _digests(on_main.get(period, [])) for period, each in edited.items())
    files = sorted({part.location for each in edited.values() for part in each.parts})
    follows_branch = any(kept[period] != on_main.get(period) for period in edited)
    old = {part.sha256 for period in edited for part in kept[period][-1].parts}
    replaced = old - {part.sha256 for each in edited.values() for part in each.parts}
    is_sweeping = 2 * len(edited) > len(found) and 2 * len(replaced) > len(old)
    return _Edit(files, is_new or _is_home(workspace), follows_branch, is_sweeping)


def _is_edited(table: Table, found: Delivery, kept: StoredDelivery) -> bool:
    """A period's first rows are no edit, nor are more rows of an open period, or rows that are cut anew."""
    assert table.source is not None
    may_grow = not kept.digest or (kept.early and table.source.date_column)
    if table.is_partitioned and (may_grow or kept.settings.cut != table.fetch_settings.cut):
        return False
    return found.digest != kept.digest


def _is_home(workspace: Workspace) -> bool:
    return workspace.location.home == workspace.location.folder.resolve()


def _history(workspace: Workspace, table: Table, branch_id: str | None) -> _History:
    history = workspace.registry.delivery_history(table.name, branch_id)
    return {period: each for period, each in history.items() if table.fits(period)}


def _digests(deliveries: list[StoredDelivery]) -> set[str]:
    return {each.digest for each in deliveries}


def _held_readers(workspace: Workspace, table: Table) -> set[str]:
    """Those that do not run the folder's code."""
    stored = workspace.code.stored
    return stored.keys() & _with_readers(workspace.pipeline, table) if stored else set()


def _published_digests(workspace: Workspace, table: Table) -> dict[PartitionKey, str]:
    _, heads = workspace.registry.heads(None)
    return {period: head.latest.fingerprint.delivery for period, head in heads[table.name].items() if head.latest}


def deliveries_in(
    folder: Path, workspace: Workspace, table: Table, periods: Collection[PartitionKey]
) -> dict[PartitionKey, Delivery]:
    try:
        found = scan_files(workspace, table, in_order(periods), folder).deliveries if periods else None
    except (UsageError, OSError):
        # A checkout needs neither the files nor the variables in their path.
        found = None
    return {period: each for period, each in (found or {}).items() if each.digest}
