"""The commands that only read. They never wait for a writer."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from partita.api import Pipeline
from partita.api.arguments import parse_states
from partita.cli.options import HERE, AsJson, End, Folder, OnBranch, OneDay, Select, Start, TableDay, TableName
from partita.cli.output import answer, complain, stream
from partita.core.errors import UsageError
from partita.reports import problems

_RUNS_SHOWN = 20


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def plan(
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    select: Select = None,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show what `run` would do, and why.

    With --start and --end, what `backfill` would do.

    \b
    Example:
      partita plan --select daily_sales+
    """
    from partita.reports.status import plan_lines

    planned = Pipeline(folder, branch=branch).plan(day, start=start, end=end, select=select)
    complain(problems.warning_lines(planned["warnings"]))
    answer(as_json, planned, plan_lines(planned))


def status(
    select: Select = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="STATE,...", help="Exit with 1 if a partition is in one of these states."),
    ] = None,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show the state of every partition, and what to run next.

    The states are current, partial, stale, unchecked, missing, waiting, skipped, failed, held and closed.

    \b
    Examples:
      partita status
      partita status --fail-on failed,missing --json
    """
    from partita.reports.status import alarm_lines, status_lines

    watched = parse_states(fail_on)
    found = Pipeline(folder, branch=branch).status(select=select)
    alarming = [row for row in found["partitions"] if row["state"] in watched]
    complain(alarm_lines(alarming))
    complain(problems.warning_lines(found["warnings"]))
    answer(as_json, found, status_lines(found["pipeline"], found["partitions"]), failed=bool(alarming))


def history(
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"How many runs. Default: {_RUNS_SHOWN}; with --json, all.")
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """List past runs and decisions, newest first, with what each published.

    \b
    Example:
      partita history --limit 5
    """
    from partita.reports.history import history_lines

    pipeline = Pipeline(folder)
    past = pipeline.history(limit or (None if as_json else _RUNS_SHOWN))
    answer(as_json, past, history_lines(past, pipeline.timezone))


def explain(
    table: TableName, day: TableDay = None, branch: OnBranch = None, folder: Folder = HERE, as_json: AsJson = False
) -> None:
    """Trace a partition back to the files that were delivered.

    It shows each stage's version, run, rows and checks, the earlier builds, and the stage at which the row count
    departs from the periods around. For a partitioned table with no DATE: an overview, and its newest period.

    \b
    Example:
      partita explain daily_sales 2026-01-10
    """
    from partita.reports.explain import explanation_lines

    pipeline = Pipeline(folder, branch=branch)
    explanation = pipeline.explain(table, day)
    answer(as_json, explanation, explanation_lines(explanation, pipeline.timezone))


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT, in DuckDB's dialect.")],
    form: Annotated[Format, typer.Option("--format", help="JSON is a list of objects, one a row.")] = Format.TABLE,
    as_of: Annotated[
        str | None, typer.Option(metavar="RUN_ID", help="Read what was published when this run ended.")
    ] = None,
    blocked: Annotated[
        bool, typer.Option("--blocked", help="Read the builds that a gate has blocked in place of the published ones.")
    ] = False,
    escape_formulas: Annotated[
        bool, typer.Option(help="In CSV, put ' before text that a spreadsheet would run.")
    ] = True,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Run SQL over what is published.

    Rows also carry _partition, _version and _run_id.

    \b
    Examples:
      partita query "select * from daily_sales order by order_date"
      partita query "from orders" --format csv --as-of 3f2a9c1e > orders.csv
      partita query "from orders where amount < 0" --blocked
    """
    from partita.reports import query_output

    if as_json and form is Format.CSV:
        raise UsageError("--json and --format csv ask for different things", "Give one of them.")
    with Pipeline(folder, branch=branch).open_query(sql, as_of=as_of, blocked=blocked) as relation:
        if as_json:
            stream(query_output.as_json_object(relation))
        elif form is Format.CSV:
            stream(query_output.as_csv(relation, escape_formulas))
        else:
            stream(query_output.as_json_list(relation) if form is Format.JSON else query_output.as_table(relation))


def report(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")] = Path(
        "report.html"
    ),
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write one HTML file with calendars, lineage, checks and runs.

    It needs no network.

    \b
    Example:
      partita report --output shop.html
    """
    written = Pipeline(folder, branch=branch).report(output)
    answer(as_json, written, [f"Wrote {written['output']}"])
