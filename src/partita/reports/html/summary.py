"""The top of the report: what needs a person this morning, and the command for it."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from partita.core.period import Period
from partita.core.request import Command
from partita.core.snapshot import Stage
from partita.planning.status import LEFT_FOR_REPROCESS, PartitionState
from partita.registry.history import PastRun
from partita.reports.html.values import STATES, Cell, Overview
from partita.reports.status import REASONS
from partita.reports.text import arguments_of, count, extent, grouped, name_of

_ERRORS_PER_TABLE = 3
_RUN = ("partita run", "builds what is missing or corrected, and validates what is unchecked")


class Line(NamedTuple):
    subject: str
    days: str
    text: str
    link: str | None = None


class Concern(NamedTuple):
    look: str
    """A state, or `flagged`."""
    title: str
    lines: Sequence[Line]
    commands: Sequence[tuple[str, str]]
    """Each with what it does."""
    is_expected: bool = False
    """Time alone will end it."""


def concerns_of(overview: Overview) -> list[Concern]:
    cells = [cell for view in overview.tables for cell in view.cells]
    not_due = _not_due(cells)
    awaited = grouped(cells, lambda cell: name_of(cell.row) in not_due)
    by_state = grouped(awaited.get(False, ()), lambda cell: cell.status.state)
    concerns = [*_unscanned(overview), *_of_runs(overview.history["runs"])]
    for state in STATES:
        if state in by_state and state not in (PartitionState.CURRENT, PartitionState.SKIPPED, PartitionState.CLOSED):
            concerns.append(_of_state(state, by_state[state]))
    if early := awaited.get(True):
        lines = _lines(early, [_cause(cell) for cell in early])
        concerns.append(Concern("waiting", f"{len(early):,} not due yet", lines, [], is_expected=True))
    return [*concerns, *_losses(cells), *_flagged(cells)]


def _not_due(cells: Sequence[Cell]) -> set[str]:
    """The deliveries that are not due yet, and what waits behind them. Each cell comes after those that it reads."""
    names: set[str] = set()
    for cell in cells:
        inputs = cell.status.inputs
        is_behind = inputs.wait is not None and str(inputs.wait.partition) in names
        if cell.status.state is PartitionState.WAITING and (inputs.is_awaited or is_behind):
            names.add(name_of(cell.row))
    return names


def headline(overview: Overview, concerns: Sequence[Concern]) -> str:
    total = sum(len(view.cells) for view in overview.tables)
    if not overview.history["runs"]:
        return "This pipeline has never run"
    looks = {concern.look for concern in concerns if not concern.is_expected}
    if looks - {"flagged"}:
        return "Needs attention"
    expected = "".join(f", {concern.title}" for concern in concerns if concern.is_expected)
    return f"Up to date{', with warnings' if looks else ''}: {count(total, 'partition')}{expected}"


def _unscanned(overview: Overview) -> Iterator[Concern]:
    if lines := [Line(view.name, "", view.scan_error, view.name) for view in overview.tables if view.scan_error]:
        yield Concern("failed", f"{count(len(lines), 'source')} cannot be read", lines, [])


def _of_runs(runs: Sequence[PastRun]) -> Iterator[Concern]:
    """What no partition's state shows: a run that did not end, and a target that lags behind the registry."""
    real = [run for run in runs if not (run["options"].get("dry_run") or run["branch"])]
    if real and (real[0]["error"] or real[0]["status"] in ("running", "crashed")):
        run = real[0]
        text = run["error"] or "It is still running, or its process has died."
        again = [("partita run", "carries on from what is published, once no other run is at work")]
        yield Concern("failed", "The last run has not finished", [Line(run["command"], "", text)], again)
    ended = next((run for run in real if run["ended_at"] and not run["error"]), None)
    if loads := [entry for entry in (ended["failed"] if ended else ()) if entry["stage"] == Stage.LOAD]:
        lines = [Line(entry["table"], "", entry["error"]) for entry in loads]
        yield Concern("failed", f"{count(len(loads), 'target')} not loaded", lines, [("partita run", "loads it again")])


def _of_state(state: PartitionState, cells: Sequence[Cell]) -> Concern:
    lines = (
        list(_failure_lines(cells))
        if state is PartitionState.FAILED
        else _lines(cells, [_cause(cell) for cell in cells])
    )
    is_expected = state is PartitionState.PARTIAL and not any(cell.status.inputs.lacks_inputs for cell in cells)
    return Concern(state, f"{len(cells):,} {state}", lines, _commands(state, cells), is_expected)


def _failure_lines(cells: Sequence[Cell]) -> Iterator[Line]:
    for some in grouped(cells, lambda cell: cell.row["table"]).values():
        shown, older = some[-_ERRORS_PER_TABLE:], some[:-_ERRORS_PER_TABLE]
        yield from _lines(shown[::-1], [cell.row["detail"] for cell in shown[::-1]])
        yield from _lines(older, ["each one's details have its error"] * len(older))


def _lines(cells: Sequence[Cell], texts: Sequence[str]) -> list[Line]:
    """One for each table and text. It links to the newest of its periods."""
    lines = []
    for (table, text), pairs in grouped(zip(cells, texts, strict=True), lambda p: (p[0].row["table"], p[1])).items():
        rows = [cell.row for cell, _ in pairs]
        newest = max((cell for cell, _ in pairs), key=_end).row["partition"] or ""
        lines.append(Line(table, extent(rows, 3), text, f"{table}/{newest}"))
    return lines


def _end(cell: Cell) -> tuple[date, float]:
    return Period.parse(key).last_mark if (key := cell.row["partition"]) else (date.min, 0)


def _cause(cell: Cell) -> str:
    status = cell.status
    if status.reason:
        return REASONS[status.reason]
    if status.state is PartitionState.WAITING:
        # Without the period, so that those that wait for one table share a line.
        return cell.row["detail"].partition("/")[0]
    if status.state is PartitionState.MISSING and status.inputs.is_undelivered:
        return "no delivery yet"
    if status.state is PartitionState.PARTIAL and "detail" in cell.row:
        return cell.row["detail"]
    return STATES[status.state]


def _commands(state: PartitionState, cells: Sequence[Cell]) -> list[tuple[str, str]]:
    if state is PartitionState.FAILED:
        newest = max(cells, key=_end)
        explain = f"partita explain {arguments_of(newest.row)}"
        return [(explain, "traces it back to its files"), (_retry(newest), "tries again, once it is fixed")]
    if state is PartitionState.HELD:
        override = f"partita reprocess --select {cells[0].row['table']}+"
        return [(override, "overrides the hold, which also ends when the rejected code or data changes")]
    if state in (PartitionState.WAITING, PartitionState.PARTIAL):
        return []
    restated = [cell for cell in cells if cell.row["partition"] and cell.status.reason in LEFT_FOR_REPROCESS]
    commands = [_RUN] if len(restated) < len(cells) else []
    if restated:
        commands += [("partita reprocess --dry-run", "shows what would change"), ("partita reprocess", "publishes it")]
    return commands


def _retry(cell: Cell) -> str:
    """A plain run leaves old periods in their old code, and does not come back to one that needs no work."""
    day, need, failure = cell.row["partition"], cell.status.own_reason, cell.status.failure
    if day and failure and failure.command == Command.REPROCESS and need in LEFT_FOR_REPROCESS:
        return "partita reprocess"
    return f"partita run --date {day}" if day and (need is None or need in LEFT_FOR_REPROCESS) else "partita run"


def _losses(cells: Sequence[Cell]) -> Iterator[Concern]:
    if lost := [
        cell for cell in cells if cell.status.inputs.has_vanished and cell.status.state is not PartitionState.SKIPPED
    ]:
        lines = _lines(lost, ["its delivery, or part of it, has vanished, so the published rows are kept"] * len(lost))
        accept = f'partita accept {arguments_of(lost[-1].row)} --reason "why"'
        yield Concern("flagged", f"{len(lost):,} vanished", lines, [(accept, "takes the loss, if it is meant")])


def _flagged(cells: Sequence[Cell]) -> Iterator[Concern]:
    if flagged := [cell for cell in cells if cell.is_flagged and cell.status.state is not PartitionState.FAILED]:
        names = [dict.fromkeys(check.check for check in cell.checks if not check.passed) for cell in flagged]
        lines = _lines(flagged, [f"published without passing {', '.join(each)}" for each in names])
        yield Concern("flagged", f"{len(flagged):,} with warnings", lines, [])
