"""The commands that build, judge or undo."""

from pathlib import Path
from typing import Annotated

import typer

from partita.cli.options import HERE, AsJson, Atomic, End, Folder, OneDay, Select, Start, make_request
from partita.cli.output import answer, complain, say
from partita.cli.progress import watching
from partita.core.errors import UsageError
from partita.core.location import Location
from partita.core.request import Command, Request
from partita.reports import outcome as outcomes
from partita.reports import problems


def run(
    day: OneDay = None, select: Select = None, atomic: Atomic = False, folder: Folder = HERE, as_json: AsJson = False
) -> None:
    """Build what is missing, and heal what corrected data has changed.

    It covers the pipeline's start to the last complete day, and leaves old days in their old code. With --date it
    reads that day's sources again and makes the day current.

    \b
    Examples:
      partita run
      partita run --date 2026-01-10 --select +daily_sales
    """
    _carry_out(folder, make_request(Command.RUN, day, None, None, select, atomic=atomic), as_json)


def backfill(
    start: Annotated[str, typer.Option(metavar="DAY", help="The first day, as YYYY-MM-DD.")],
    end: Annotated[str, typer.Option(metavar="DAY", help="The last day, which is included.")],
    select: Select = None,
    atomic: Atomic = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Read the sources of a range of days again, and make those days current.

    \b
    Example:
      partita backfill --start 2026-01-01 --end 2026-01-31
    """
    _carry_out(folder, make_request(Command.BACKFILL, None, start, end, select, atomic=atomic), as_json)


def reprocess(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Build and show the diff, but publish nothing.")] = False,
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    dates_from: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only the days that this query of published tables gives.")
    ] = None,
    select: Select = None,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="Rebuild current days too.")] = False,
    atomic: Atomic = True,
    full_diff: Annotated[bool, typer.Option("--full-diff", help="Show every day and column of the diff.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Rebuild what is stale with today's code, and show what changes.

    It reads the kept deliveries, not the sources. Picking days or tables overrides a rollback's hold.

    \b
    Examples:
      partita reprocess --dry-run
      partita reprocess --dates-from "select distinct _partition from orders where status = 'refunded'"
    """
    if dates_from is not None and not dates_from.strip():
        raise UsageError("the query is empty", "Give a SELECT of days, or leave the option out.", "--dates-from")
    more = {"dry_run": dry_run, "dates_from": dates_from, "full_refresh": full_refresh, "atomic": atomic}
    _carry_out(folder, make_request(Command.REPROCESS, day, start, end, select, **more), as_json, full_diff)


def rollback(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="The run's id, or its start.")] = None,
    last: Annotated[bool, typer.Option("--last", help="Undo the newest run that published.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also discard later runs' changes to the same days.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Undo what a run published.

    The days are then held: no plain run publishes the rejected code or data again.

    \b
    Examples:
      partita rollback --last
      partita rollback 3f2a9c1e
    """
    _carry_out(folder, Request(Command.ROLLBACK, undo_run_id=run_id, last=last, force=force), as_json)


def check(
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    select: Select = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Judge published data with today's suites. Nothing is rebuilt.

    \b
    Example:
      partita check --select orders --start 2026-01-01
    """
    from partita.engine import run

    request = make_request(Command.CHECK, day, start, end, select)
    with watching(as_json) as observer:
        report = run.check(Location(folder), request, observer)
    complain([*problems.warning_lines(report["warnings"]), *problems.failure_lines(report["failed"])])
    answer(as_json, report, outcomes.quality_lines(report), failed=not report["passed"])


def _carry_out(folder: Path, request: Request, as_json: bool, full_diff: bool = False) -> None:
    from partita.flows.launch import launch

    with watching(as_json) as observer:
        outcome = launch(folder, request, observer)
    if not as_json:
        say(outcomes.account_lines(outcome, full_diff))
    complain([*problems.warning_lines(outcome["warnings"]), *problems.failure_lines(outcome["failed"])])
    answer(as_json, outcome, outcomes.closing_lines(outcome), failed=bool(outcome["failed"]))
