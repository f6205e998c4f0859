"""Kept files whose rows now fall into other periods, as after an edit of `sheet` or `records`, or new zone rules.

A period's delivery lists the files that had rows for it then, so a rebuild from it would miss rows.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from partita.core.delivery import Part
from partita.core.errors import UsageError
from partita.core.request import Command
from partita.pipeline.spec import Definition, Table
from partita.pipeline.validation import is_cut_into_periods
from partita.planning.scope import Scope, located_sources
from partita.workspace.lookup_files import deliveries_in
from partita.workspace.workspace import Workspace


def regrouped_sources(workspace: Workspace, scope: Scope) -> Iterator[str]:
    """Those that a `reprocess` has to read."""
    if scope.request.command is not Command.REPROCESS:
        return
    pipeline, home = workspace.pipeline, workspace.location.home
    for name in sorted(located_sources(pipeline) & scope.tables):
        table = pipeline.tables[name]
        if not (table.source and table.source.is_watched and is_cut_into_periods(table.source)):
            continue
        if _is_regrouped(workspace, table, pipeline.folder, scope):
            yield name
        elif home != pipeline.folder.resolve() and _is_regrouped(workspace, table, home, scope):
            raise UsageError(
                f"the files of {name} now have rows for other {table.grain}s, and this folder lacks those files",
                f"Copy them from {home}, or run this there.",
            )


def _is_regrouped(workspace: Workspace, table: Table, folder: Path, scope: Scope) -> bool:
    history = workspace.registry.delivery_history(table.name, workspace.branch_id)
    kept = {period: each[-1] for period, each in history.items() if table.fits(period) and each[-1].digest}
    if any(each.settings.cut != table.fetch_settings.cut for each in kept.values()):
        # Such a delivery is refused when it is built.
        return False
    found = deliveries_in(folder, workspace, table, scope.calendar[table.name].periods)
    heads, definitions = workspace.registry.heads(None)[1][table.name], workspace.registry.definitions(table.name)
    versions = {head.latest.version for head in heads.values() if head.latest}
    if any(_sorting(definitions[each]) != _sorting(table.definition) for each in versions):
        listed = {(period, part.location) for period, each in kept.items() for part in each.parts}
        return any((period, part.location) not in listed for period, each in found.items() for part in each.parts)
    # Otherwise only the same bytes show it. One more file may just be a new delivery.
    on_disk = _contents(part for each in found.values() for part in each.parts)
    return any(
        _contents(found[period].parts) <= _contents(kept[period].parts) <= on_disk
        for period in found.keys() & kept.keys()
        if found[period].digest != kept[period].digest
    )


def _sorting(definition: Definition) -> list[object]:
    """The settings that say which rows a file gives, and where their dates are."""
    settings = json.loads(definition.settings)
    aliases = [
        each.get("aliases") for each in settings.get("columns", ()) if each["name"] == settings.get("date_column")
    ]
    return [settings.get("sheet"), settings.get("records"), aliases]


def _contents(parts: Iterable[Part]) -> set[str]:
    return {part.sha256 for part in parts}
