"""The commands that the report offers, each with what it does."""

from collections.abc import Sequence

from partita.core.request import Command
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState
from partita.reports.html.values import Cell
from partita.reports.text import arguments_of

Commands = list[tuple[str, str]]
_RUN = ("partita run", "builds what is missing or corrected, and validates what is unchecked")


def branch_option(branch: str | None) -> str:
    """Without it, a command copied from a branch's report would work on main."""
    return f" --branch {branch}" if branch else ""


def commands_for(state: PartitionState, cells: Sequence[Cell], is_branch: bool) -> Commands:
    if state is PartitionState.FAILED:
        newest = max(cells, key=Cell.end)
        explain = f"partita explain {arguments_of(newest.row)}"
        return [(explain, "traces it back to its files"), (_retry(newest), "tries again, once it is fixed")]
    if state is PartitionState.HELD:
        override = f"partita reprocess --select {cells[0].row['table']}+"
        return [(override, "overrides the hold, which also ends when the rejected code or data changes")]
    if state in (PartitionState.WAITING, PartitionState.PARTIAL):
        return []
    restated = [cell for cell in cells if cell.row["partition"] and cell.status.reason in LEFT_FOR_REPROCESS]
    commands = [_RUN] if len(restated) < len(cells) else []
    # Only main can skip.
    if not is_branch and (absent := [cell for cell in cells if cell.is_undelivered]):
        skip = f'partita skip {arguments_of(max(absent, key=Cell.end).row)} --reason "why"'
        commands.append((skip, "gives up on a delivery that will never come"))
    if restated and is_branch:
        commands.append(("partita reprocess", "rebuilds them, and shows what would change"))
    elif restated:
        commands += [("partita reprocess --dry-run", "shows what would change"), ("partita reprocess", "publishes it")]
    return commands


def _retry(cell: Cell) -> str:
    """A plain run leaves old periods in their old code, and does not come back to one that needs no work."""
    day, need, failure = cell.row["partition"], cell.status.own_reason, cell.status.failure
    if day and failure and failure.command == Command.REPROCESS and need in LEFT_FOR_REPROCESS:
        return "partita reprocess"
    return f"partita run --date {day}" if day and (need is None or need in LEFT_FOR_REPROCESS) else "partita run"
