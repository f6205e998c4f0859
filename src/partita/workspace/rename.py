"""What a pipeline or a source would lose with a new name, which starts a new history and replaces the old rows."""

import re
from dataclasses import replace
from fnmatch import fnmatch
from itertools import product

from partita.core.code import PROTECTION
from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.partition import Partition, describe_all
from partita.core.period import PartitionKey, in_order
from partita.core.request import Request
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.deliveries import DeliveryReader
from partita.planning.published_code import code_in
from partita.planning.scope import scope_of
from partita.registry.provenance import newest_keys
from partita.registry.reader import Registry
from partita.sources.files.scan import scan_source
from partita.storage.store import Store
from partita.workspace.closed import closed_removals
from partita.workspace.code import ChosenCode, CodeChooser


def refuse_rename(registry: Registry, pipeline: PipelineSpec, store: Store, is_shared: bool) -> None:
    """In a folder's own registry any other name is a former one. In a shared one, its builds must be in this store."""
    if registry.number():
        return
    captured = [name for name, table in pipeline.tables.items() if table.source and table.source.capture]
    for former in registry.other_pipelines():
        if is_shared and not any(map(store.exists, newest_keys(former))):
            continue
        remedy = f"Nothing was changed. A new name builds everything anew. Restore `name: {former.pipeline}`"
        if closed := closed_removals(former, former.heads()[1].keys()):
            raise PartitaError(
                f"this pipeline was named {former.pipeline}, and has closed periods: {describe_all(closed)}",
                f"{remedy} in pipeline.yaml, and `partita reopen` them before you rename it.",
            )
        if captures := [Partition(name, period) for name in captured for period in former.published_periods(name)]:
            raise PartitaError(
                f"this pipeline was named {former.pipeline}, and has captures that cannot be made again: "
                f"{describe_all(captures)}",
                f"{remedy} in pipeline.yaml, or move .partita aside to start without them.",
            )


def refuse_source_rename(location: Location, registry: Registry, code: ChosenCode, request: Request) -> None:
    """The readers of a source that takes another's place would be rebuilt without what cannot be read again."""
    tables, published = code.pipeline.tables, code_in(code.published)
    new = [each for name, each in tables.items() if each.source and name not in published]
    if not (new and (gone := published.keys() - tables.keys() - {PROTECTION})):
        return
    before = CodeChooser(location, registry, None).reading(code.published, gone).tables
    for old, table in product((before[name] for name in sorted(gone)), new):
        if not (table.source and _takes_place(table, old)):
            continue
        if table.source.capture:
            what, lost = "captures that cannot be made again", registry.published_periods(old.name)
        else:
            what, lost = "rows whose files are gone", _cleared_away(old, table, location, registry, code, request)
        if lost:
            raise PartitaError(
                f"{table.name} seems to be a new name for {old.name}, which has {what}: "
                f"{describe_all([Partition(old.name, period) for period in lost])}",
                f"Nothing was changed. Restore the name. To start again without them, keep {old.name} beside "
                f"{table.name} for one run.",
            )


def _takes_place(new: Table, old: Table) -> bool:
    if not (new.source and old.source and (new.source.capture, new.grain) == (old.source.capture, old.grain)):
        return False
    return old.source.columns.keys() <= new.source.columns.keys()


def _cleared_away(
    old: Table, new: Table, location: Location, registry: Registry, code: ChosenCode, request: Request
) -> list[PartitionKey]:
    """The periods that would count as vanished had the name stayed. None do if these are other files altogether."""
    if not (new.source and new.source.path):
        return []
    pipeline, snapshot = code.pipeline, registry.snapshot({old.name: old}).tables[old.name]
    periods = in_order(snapshot.published())
    try:
        scan = scan_source(new, pipeline.folder, pipeline.timezone, location.state_folder / "cache", periods)
    except PartitaError:
        # The run reports that, and reads nothing.
        return []
    known = [part for each in snapshot.deliveries.newest.values() for part in each.parts]
    found = {part.sha256 for each in (scan.deliveries or {}).values() for part in each.parts}
    pattern = re.sub(r"\$?\{[^}]*\}|\*\*/", "*", new.source.path.removeprefix("./"))
    if not any(part.sha256 in found or fnmatch(part.location, pattern) for part in known):
        return []
    reader = DeliveryReader(new.source, replace(snapshot, scan=scan), scope_of(pipeline, request).calendar[new.name])
    return [period for period in periods if reader.read(period).has_vanished]
