"""`accept TABLE` for a table that has left: takes its rows out of the targets that kept them."""

from dataclasses import replace

from partita.engine.inspection import status
from partita.engine.leftovers import find_leftovers
from partita.engine.owning import name_of
from partita.engine.publishing import read_catalog, require_targets
from partita.engine.workspace import Workspace
from partita.partition import Partition
from partita.planning.facts import Decision, Ruling
from partita.registry.writing import Writer
from partita.targets.kinds import open_target


def accept_removal(workspace: Workspace, writer: Writer, name: str, reason: str) -> str | None:
    """Acts at once, so that nothing lingers to cover a later removal. None if `accept` means something else here."""
    catalog = read_catalog(workspace)
    leftovers = [each for each in find_leftovers(workspace, catalog) if each.table.lower() == name.lower()]
    if not leftovers or _has_failed(workspace, table := leftovers[0].table):
        return None
    require_targets(workspace, catalog)
    catalog = replace(catalog, removals=frozenset(each.table for each in leftovers))
    with writer.undisturbed(workspace.site.store.folder):
        for each in leftovers:
            open_target(each.target, workspace.pipeline.folder, workspace.site).load(catalog)
    writer.add_decision(Partition(table, None), Decision(Ruling.ACCEPT_LOSS, "its rows in the targets"), reason)
    return f"Removed the rows of {table} from {', '.join(dict.fromkeys(name_of(each.target) for each in leftovers))}."


def _has_failed(workspace: Workspace, table: str) -> bool:
    """The same words accept the failure of an unpartitioned table, and that must delete nothing."""
    rows = status(workspace) if table in workspace.pipeline.tables else []
    return any((row["table"], row["partition"], row["state"]) == (table, None, "failed") for row in rows)
