"""`accept TABLE` for a table that has left: takes its rows out of the targets that kept them."""

from dataclasses import replace

from partita.core.partition import Partition
from partita.core.snapshot import Override, OverrideKind
from partita.inspect.status import status_rows
from partita.registry.writer import Writer
from partita.workspace.catalog import read_catalog
from partita.workspace.home import require_home
from partita.workspace.removed_tables import find_leftovers
from partita.workspace.state import read_state
from partita.workspace.targets import require_targets, target_of
from partita.workspace.workspace import Workspace


def accept_removal(workspace: Workspace, writer: Writer, name: str, reason: str) -> str | None:
    """Acts at once, so that nothing lingers to cover a later removal. None if `accept` means something else here."""
    catalog = read_catalog(workspace)
    leftovers = [each for each in find_leftovers(workspace, catalog) if each.table.lower() == name.lower()]
    if not leftovers or _has_failed(workspace, table := leftovers[0].table):
        return None
    require_targets(workspace, catalog)
    require_home(workspace)
    catalog = replace(catalog, removals=frozenset(each.table for each in leftovers))
    with writer.undisturbed(workspace.context.store.folder):
        for each in leftovers:
            target_of(workspace, each.target).load(catalog)
    writer.add_override(Partition(table, None), Override(OverrideKind.ACCEPT_LOSS, "its rows in the targets"), reason)
    return f"Removed the rows of {table} from {', '.join(dict.fromkeys(str(each.target) for each in leftovers))}."


def _has_failed(workspace: Workspace, table: str) -> bool:
    """The same words accept the failure of an unpartitioned table, and that must delete nothing."""
    rows = status_rows(read_state(workspace)) if table in workspace.pipeline.tables else []
    return any((row["table"], row["partition"], row["state"]) == (table, None, "failed") for row in rows)
