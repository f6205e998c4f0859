"""The commands that build, validate or undo."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from partita.api import Pipeline
from partita.cli.options import HERE, KEYS, AsJson, Atomic, End, Folder, OnBranch, OneDay, Select, Start
from partita.cli.output import answer, complain, result_of, say
from partita.cli.progress import second_interrupt_kills, watching
from partita.core.outcome import Outcome
from partita.flows.environment import own_process
from partita.reports import outcome as outcomes
from partita.reports import problems
from partita.reports.diff.text import SAMPLE_ROWS


def run(
    day: OneDay = None,
    select: Select = None,
    atomic: Atomic = False,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Build what is missing, and rebuild what corrected data has changed.

    It covers the pipeline's start to the last period that is over, and leaves old periods in their old code. With
    --date it reads that period's sources again and makes it current.

    \b
    Examples:
      partita run
      partita run --date 2026-01-10 --select +daily_sales
    """
    _run_and_print(folder, as_json, branch, lambda pipeline: pipeline.run(day, select=select, atomic=atomic))


def backfill(
    start: Annotated[str, typer.Option(metavar="PERIOD", help=f"The first period: {KEYS}.")],
    end: Annotated[str, typer.Option(metavar="PERIOD", help="The last period, which is included.")],
    select: Select = None,
    atomic: Atomic = False,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Read the sources of a range of periods again, and make those current.

    \b
    Example:
      partita backfill --start 2026-01-01 --end 2026-01-31
    """
    _run_and_print(
        folder, as_json, branch, lambda pipeline: pipeline.backfill(start, end, select=select, atomic=atomic)
    )


def reprocess(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Build and show the diff, but publish nothing.")] = False,
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    dates_from: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only the days that this query of published tables gives.")
    ] = None,
    select: Select = None,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="Rebuild current periods too.")] = False,
    atomic: Atomic = True,
    full_diff: Annotated[bool, typer.Option("--full-diff", help="Show every period and column of the diff.")] = False,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Rebuild what is stale with today's code, and show what changes.

    It reads the kept deliveries, not the sources. A delivery that was rolled back stays out, unless --date names its
    day or --select its source. With --branch it creates that branch, or brings it up to date, and publishes nothing.

    \b
    Examples:
      partita reprocess --branch fix/refunds
      partita reprocess --dry-run
      partita reprocess --dates-from "select distinct _partition from orders where status = 'refunded'"
    """
    call = partial(
        Pipeline.reprocess,
        dry_run=dry_run,
        date=day,
        start=start,
        end=end,
        dates_from=dates_from,
        select=select,
        full_refresh=full_refresh,
        atomic=atomic,
        rows=0 if as_json else SAMPLE_ROWS,
    )
    _run_and_print(folder, as_json, branch, call, full_diff)


def publish(
    name: Annotated[str, typer.Argument(metavar="BRANCH", help="The branch.")],
    restate_closed: Annotated[
        bool, typer.Option("--restate-closed", help="Let it change closed periods. Needs --reason.")
    ] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. `history` shows it.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make a branch's tables and code main's, in one step.

    Periods that main has gained are built with the branch's code. If a reviewed one would now come out differently, or
    anything fails, nothing is changed.

    \b
    Examples:
      partita publish fix/refunds
      partita publish fix/refunds --restate-closed --reason "agreed with the auditors"
    """
    call = partial(Pipeline.publish, branch=name, restate_closed=restate_closed, reason=reason)
    _run_and_print(folder, as_json, None, call)


def rollback(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="The run's id, or its start.")] = None,
    last: Annotated[bool, typer.Option("--last", help="Undo the newest run that published.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also discard later runs' changes to the same periods.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Undo what a run published.

    The partitions are then held: no plain run publishes the rejected code or data again.

    \b
    Examples:
      partita rollback --last
      partita rollback 3f2a9c1e
    """
    _run_and_print(folder, as_json, None, lambda pipeline: pipeline.rollback(run_id, last=last, force=force))


def check(
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    select: Select = None,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Validate published data with today's suites. Nothing is rebuilt.

    \b
    Example:
      partita check --select orders --start 2026-01-01
    """
    with watching(folder, as_json, branch) as pipeline:
        report = result_of(lambda: pipeline.check(day, start=start, end=end, select=select))
    complain([*problems.warning_lines(report["warnings"]), *problems.failure_lines(report["failed"])])
    answer(as_json, report, outcomes.quality_lines(report), failed=not report["passed"])


def _run_and_print(
    folder: Path, as_json: bool, branch: str | None, call: Callable[[Pipeline], Outcome], full_diff: bool = False
) -> None:
    # Someone is waiting. By default each request to a Prefect server that has gone is retried for a minute.
    with (
        own_process({"PREFECT_CLIENT_MAX_RETRIES": "2"}),
        second_interrupt_kills(),
        watching(folder, as_json, branch) as pipeline,
    ):
        outcome = result_of(lambda: call(pipeline))
    if not as_json:
        say(outcomes.account_lines(outcome, full_diff))
    complain([*problems.warning_lines(outcome["warnings"]), *problems.failure_lines(outcome["failed"])])
    answer(as_json, outcome, outcomes.closing_lines(outcome), failed=bool(outcome["failed"]))
