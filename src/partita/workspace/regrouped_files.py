"""Kept files whose rows now fall into other periods, as after an edit of `sheet` or `records`, or new zone rules.

A period's delivery lists the files that had rows for it then, so a rebuild from it would miss rows.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from partita.core.delivery import Delivery, Part, StoredDelivery
from partita.core.errors import PartitaError, UsageError
from partita.core.period import PartitionKey, Period, describe_periods
from partita.core.request import Command
from partita.pipeline.spec import Definition, Table
from partita.pipeline.validation import is_cut_into_periods
from partita.planning.scope import Scope, located_sources
from partita.storage.store import raw_key
from partita.workspace.lookup_files import deliveries_in
from partita.workspace.workspace import Workspace

_Kept = Mapping[PartitionKey, StoredDelivery]
_Found = Mapping[PartitionKey, Delivery]


def regrouped_sources(workspace: Workspace, scope: Scope) -> Iterator[str]:
    """Those that a `reprocess` has to read."""
    if scope.request.command is not Command.REPROCESS:
        return
    pipeline, home = workspace.pipeline, workspace.location.home
    is_home = home == pipeline.folder.resolve()
    for name in sorted(located_sources(pipeline) & scope.tables):
        table = pipeline.tables[name]
        if not (table.source and table.source.is_watched and is_cut_into_periods(table.source)):
            continue
        kept = _kept(workspace, table)
        if any(each.settings.cut != table.fetch_settings.cut for each in kept.values()):
            # Such a delivery is refused when it is built.
            continue
        edited, periods = _sorted_otherwise(workspace, table), scope.calendar[name].periods
        found = deliveries_in(pipeline.folder, workspace, table, periods)
        if _is_regrouped(kept, found, edited):
            yield name
        elif not is_home and _is_regrouped(kept, deliveries_in(home, workspace, table, periods), edited):
            raise UsageError(
                f"the files of {name} now have rows for other {table.grain}s, and this folder lacks those files",
                f"Copy them from {home}, or run this there.",
            )
        if edited:
            _refuse_gone_files(workspace, table, scope, kept, found, edited)


def _is_regrouped(kept: _Kept, found: _Found, edited: set[PartitionKey]) -> bool:
    if edited:
        listed = _listed(kept)
        return any((period, part.location) not in listed for period, each in found.items() for part in each.parts)
    # Otherwise only the same bytes show it. One more file may just be a new delivery.
    on_disk = _contents(part for each in found.values() for part in each.parts)
    return any(
        _contents(found[period].parts) <= _contents(kept[period].parts) <= on_disk
        for period in found.keys() & kept.keys()
        if found[period].digest != kept[period].digest
    )


def _refuse_gone_files(
    workspace: Workspace, table: Table, scope: Scope, kept: _Kept, found: _Found, edited: set[PartitionKey]
) -> None:
    """Only a file that is there can join another period's delivery."""
    from partita.sources.date_column import tally

    assert table.source is not None
    periods, store, listed = scope.calendar[table.name].periods, workspace.context.store, _listed(kept)
    there = {name for each in found.values() for part in each.parts for name in (part.location, part.sha256)}
    for part in sorted({part for period in edited & kept.keys() for part in kept[period].parts}):
        if there & {part.location, part.sha256} or not store.exists(raw_key(part.sha256)):
            continue
        try:
            with store.raw(part.sha256).open("rb") as stream:
                counts = tally(table.source, part, stream, workspace.pipeline.timezone)
        except PartitaError:
            # Its periods fail when they are built.
            continue
        dated = periods & {Period.parse(key) for key, (_, rows) in counts.items() if rows}
        if missed := [each for each in dated if (each, part.location) not in listed and scope.covers(table.name, each)]:
            raise UsageError(
                f"{table.name}: {part.location} is gone, and its kept copy now has rows for "
                f"{describe_periods(sorted(missed))}, which a rebuild would leave out",
                f"Put it back, or revert the edit. The store keeps it as {raw_key(part.sha256)}.",
            )


def _kept(workspace: Workspace, table: Table) -> dict[PartitionKey, StoredDelivery]:
    history = workspace.registry.delivery_history(table.name, workspace.branch_id)
    return {period: each[-1] for period, each in history.items() if table.fits(period) and each[-1].digest}


def _listed(kept: _Kept) -> set[tuple[PartitionKey, str]]:
    return {(period, part.location) for period, each in kept.items() for part in each.parts}


def _sorted_otherwise(workspace: Workspace, table: Table) -> set[PartitionKey]:
    """The periods that are published with other settings for that."""
    heads, definitions = workspace.registry.heads(None)[1][table.name], workspace.registry.definitions(table.name)
    versions = {period: head.latest.version for period, head in heads.items() if head.latest}
    others = {each for each in {*versions.values()} if _sorting(definitions[each]) != _sorting(table.definition)}
    return {period for period, version in versions.items() if version in others}


def _sorting(definition: Definition) -> list[object]:
    """The settings that say which rows a file gives, and where their dates are."""
    settings = json.loads(definition.settings)
    aliases = [
        each.get("aliases") for each in settings.get("columns", ()) if each["name"] == settings.get("date_column")
    ]
    return [settings.get("sheet"), settings.get("records"), aliases]


def _contents(parts: Iterable[Part]) -> set[str]:
    return {part.sha256 for part in parts}
