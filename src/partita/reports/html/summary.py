"""The top of the report: what needs a person this morning, and the command for it."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from partita.core.partition import Partition, describe_partitions
from partita.core.request import Command
from partita.core.snapshot import Stage
from partita.inspect.causes import merge_causes
from partita.planning.status import PartitionState
from partita.registry.history import PastRun
from partita.reports.html.commands import commands_for
from partita.reports.html.values import STATES, Cell, Overview
from partita.reports.status import REASONS
from partita.reports.text import arguments_of, count, extent, grouped, name_of

_ERRORS_PER_TABLE = 3
_REASONS_PER_TABLE = 2
_REJECTS = "current flag-rejects"


class Line(NamedTuple):
    subject: str
    days: str
    text: str
    link: str | None = None


class Concern(NamedTuple):
    look: str
    """The classes of its mark: a state, a flag, or both."""
    title: str
    lines: Sequence[Line]
    commands: Sequence[tuple[str, str]]
    """Each with what it does."""
    is_expected: bool = False
    """It is listed, but needs no attention."""


def concerns_of(overview: Overview) -> list[Concern]:
    cells = [cell for view in overview.tables for cell in view.cells]
    not_due = _not_due(cells)
    awaited = grouped(cells, lambda cell: bool(not_due) and name_of(cell.row) in not_due)
    by_state = grouped(awaited.get(False, ()), lambda cell: cell.status.state)
    concerns = [*_unscanned(overview), *_of_runs(overview.own_runs)]
    for state in STATES:
        if state in by_state and state not in (PartitionState.CURRENT, PartitionState.SKIPPED, PartitionState.CLOSED):
            concerns.append(_of_state(state, by_state[state], is_branch=bool(overview.branch)))
    if early := awaited.get(True):
        lines = _lines(early, [_cause(cell) for cell in early])
        concerns.append(Concern("waiting", f"{len(early):,} not due yet", lines, [], is_expected=True))
    concerns += _rejects(overview, cells)
    return [*concerns, *_losses(cells), *_warnings(cells), *_behind_close(cells), *_gaps(cells)]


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
    if looks - {"flagged", _REJECTS}:
        return "Needs attention"
    expected = "".join(f", {concern.title}" for concern in concerns if concern.is_expected)
    rejected = next((concern.title for concern in concerns if concern.look == _REJECTS), None)
    lead = f"{rejected}; otherwise up to date" if rejected else "Up to date"
    return f"{lead}{', with warnings' * ('flagged' in looks)}: {count(total, 'partition')}{expected}"


def _unscanned(overview: Overview) -> Iterator[Concern]:
    if lines := [Line(view.name, "", view.scan_error, view.name) for view in overview.tables if view.scan_error]:
        yield Concern("failed", f"{count(len(lines), 'source')} cannot be read", lines, [])


def _of_runs(runs: Sequence[PastRun]) -> Iterator[Concern]:
    """What no partition's state shows: a run that did not end, and a target that lags behind the registry."""
    real = [run for run in runs if not run["options"].get("dry_run")]
    if real and (real[0]["error"] or real[0]["status"] in ("running", "crashed")):
        run = real[0]
        text = run["error"] or "It is still running, or its process has died."
        again = [("partita run", "carries on from what is published, once no other run is at work")]
        yield Concern("failed", "The last run has not finished", [Line(run["command"], "", text)], again)
    ended = next(filter(_has_tried_targets, real), None)
    if loads := [entry for entry in (ended["failed"] if ended else ()) if entry["stage"] == Stage.LOAD]:
        lines = [Line(entry["table"], "", entry["error"]) for entry in loads]
        yield Concern("failed", f"{count(len(loads), 'target')} not loaded", lines, [("partita run", "loads it again")])


def _has_tried_targets(run: PastRun) -> bool:
    is_held_back = run["command"] == Command.PUBLISH and any(each["stage"] != Stage.LOAD for each in run["failed"])
    return bool(run["ended_at"]) and not (run["error"] or is_held_back)


def _of_state(state: PartitionState, cells: Sequence[Cell], is_branch: bool) -> Concern:
    if state is PartitionState.FAILED:
        lines = list(_failure_lines(cells))
    elif state is PartitionState.STALE:
        lines = _change_lines(cells)
    elif state is PartitionState.MISSING:
        lines = list(_missing_lines(cells))
    else:
        lines = _lines(cells, [_cause(cell) for cell in cells])
    is_expected = state is PartitionState.PARTIAL and not any(cell.status.inputs.lacks_inputs for cell in cells)
    return Concern(state, f"{len(cells):,} {state}", lines, commands_for(state, cells, is_branch), is_expected)


def _failure_lines(cells: Sequence[Cell]) -> Iterator[Line]:
    for some in grouped(cells, _table_of).values():
        shown, older = some[-_ERRORS_PER_TABLE:], some[:-_ERRORS_PER_TABLE]
        yield from reversed(_lines(shown, [cell.row["detail"] for cell in shown]))
        yield from _lines(older, ["each one's details have its error"] * len(older))


def _missing_lines(cells: Sequence[Cell]) -> Iterator[Line]:
    for (_, is_undelivered), some in grouped(cells, lambda cell: (_table_of(cell), cell.is_undelivered)).items():
        path = some[-1].expected_path
        where = f" at {path}{' and the like' * (len(some) > 1)}" if path else ""
        yield _line(some, f"no delivery yet{where}" if is_undelivered else STATES[PartitionState.MISSING])


def _change_lines(cells: Sequence[Cell]) -> list[Line]:
    """Periods share a line if their causes lie in the same tables."""
    roots = cache(lambda causes: frozenset((cause.table, cause.since) for cause in causes))
    lines = []
    for some in grouped(cells, lambda cell: (_table_of(cell), roots(cell.causes))).values():
        causes = merge_causes(dict.fromkeys(cell.causes for cell in some))
        own = _table_of(some[0]), name_of(some[0].row) if len(some) == 1 else ""
        named = [(str(Partition(cause.table, cause.period)), cause.text) for cause in causes]
        text = "; ".join(f"{'it' if name in own else name} {text}" for name, text in named)
        lines.append(_line(some, text or _cause(some[0])))
    return lines


def _lines(cells: Sequence[Cell], texts: Sequence[str]) -> list[Line]:
    """One for each table and text."""
    alike = grouped(zip(cells, texts, strict=True), lambda pair: (_table_of(pair[0]), pair[1]))
    return [_line([cell for cell, _ in pairs], text) for (_, text), pairs in alike.items()]


def _line(cells: Sequence[Cell], text: str) -> Line:
    """For periods of one table, oldest first. It links to the newest."""
    table, newest = _table_of(cells[0]), cells[-1].row["partition"] or ""
    return Line(table, extent([cell.row for cell in cells], 3), text, f"{table}/{newest}")


def _table_of(cell: Cell) -> str:
    return cell.row["table"]


def _cause(cell: Cell) -> str:
    status = cell.status
    if status.reason:
        return REASONS[status.reason]
    if status.state is PartitionState.WAITING:
        # Without the period, so that those that wait for one table share a line.
        return cell.row["detail"].partition("/")[0]
    if status.state is PartitionState.PARTIAL and "detail" in cell.row:
        return cell.row["detail"]
    return STATES[status.state]


def _losses(cells: Sequence[Cell]) -> Iterator[Concern]:
    if lost := [
        cell for cell in cells if cell.status.inputs.has_vanished and cell.status.state is not PartitionState.SKIPPED
    ]:
        lines = _lines(lost, ["its delivery, or part of it, has vanished, so the published rows are kept"] * len(lost))
        accept = f'partita accept {arguments_of(lost[-1].row)} --reason "why"'
        yield Concern("flagged", f"{len(lost):,} vanished", lines, [(accept, "takes the loss, if it is meant")])


def _rejects(overview: Overview, cells: Sequence[Cell]) -> Iterator[Concern]:
    if short := [cell for cell in cells if cell.rejected_rows]:
        lines = [_line(some, _rejected_share(overview, some)) for some in grouped(short, _table_of).values()]
        explain = f"partita explain {arguments_of(max(short, key=Cell.end).row)}", "shows the rows themselves"
        title = f"{count(sum(cell.rejected_rows for cell in short), 'row')} rejected"
        yield Concern(_REJECTS, title, lines, [explain])


def _rejected_share(overview: Overview, cells: Sequence[Cell]) -> str:
    rejected, published = sum(cell.rejected_rows for cell in cells), sum(cell.row["rows"] or 0 for cell in cells)
    share = f"{count(rejected + published, 'row')} read, {rejected:,} rejected, {published:,} published"
    examples = (
        f"{each.file}:{each.lines[0]}: {each.reasons[0]}" for each in overview.rejections_of(cells[-1].status.published)
    )
    return "\n".join([share, *islice(examples, _REASONS_PER_TABLE)])


def _warnings(cells: Sequence[Cell]) -> Iterator[Concern]:
    if warned := [cell for cell in cells if "warning" in cell.flags and cell.status.state is not PartitionState.FAILED]:
        names = [dict.fromkeys(check.check for check in cell.checks if not check.passed) for cell in warned]
        lines = _lines(warned, [f"published without passing {', '.join(each)}" for each in names])
        yield Concern("flagged", f"{len(warned):,} with warnings", lines, [])


def _gaps(cells: Sequence[Cell]) -> Iterator[Concern]:
    """What is absent needs attention under its own name, unless it was skipped."""
    if over := [cell for cell in cells if cell.gaps]:
        lines = []
        for some in grouped(over, _table_of).values():
            gaps = grouped((gap for cell in some for gap in cell.gaps), lambda gap: (gap.table, gap.is_skipped))
            absent = [
                describe_partitions(name, {period for gap in its for period in gap.periods}) + " (skipped)" * is_skipped
                for (name, is_skipped), its in gaps.items()
            ]
            lines.append(_line(some, f"built without {' and '.join(absent)}"))
        yield Concern("current flag-gap", f"{len(over):,} built over a gap", lines, [], is_expected=True)


def _behind_close(cells: Sequence[Cell]) -> Iterator[Concern]:
    if closed := [cell for cell in cells if "change" in cell.flags]:
        commands = [
            ("partita reprocess --branch NAME", "shows what would change"),
            ('partita publish NAME --restate-closed --reason "why"', "lets it through"),
        ]
        title = f"{len(closed):,} closed with a change waiting"
        yield Concern("closed flag-change", title, _change_lines(closed), commands, is_expected=True)
