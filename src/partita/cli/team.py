"""The commands that list and drop branches, and close and reopen periods."""

from enum import StrEnum
from typing import Annotated

import typer

from partita.cli.options import HERE, AsJson, Folder, Reason, Select
from partita.cli.output import answer, complain
from partita.cli.progress import watching
from partita.core.errors import UsageError
from partita.reports.maintenance import branch_lines, closure_lines
from partita.reports.problems import warning_lines


class BranchAction(StrEnum):
    LIST = "list"
    DROP = "drop"


def branch(
    action: Annotated[BranchAction, typer.Argument(metavar="list|drop", help="What to do.")] = BranchAction.LIST,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The branch to drop.")] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """List the branches, or drop one.

    `partita reprocess --branch NAME` creates one.

    \b
    Examples:
      partita branch list
      partita branch drop fix/refunds
    """
    if (action is BranchAction.DROP) != (name is not None):
        raise UsageError("`drop` takes a branch's name, and `list` none", "`partita branch list` shows the names.")
    with watching(folder, as_json) as pipeline:
        if name is None:
            listed = pipeline.branches()
            result, lines = dict(listed), list(branch_lines(listed["branches"], pipeline.timezone))
        else:
            result, lines = dict(pipeline.drop_branch(name)), [f"Dropped the branch {name}."]
    answer(as_json, result, lines)


def close(
    through: Annotated[str, typer.Option(metavar="PERIOD", help="The last day to close, or a key such as 2026-01.")],
    reason: Reason,
    select: Select = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Freeze every partition that ends by a day.

    No run or rollback moves them. A late correction is kept, and waits. A table that --select names is closed with
    all that it reads.

    \b
    Example:
      partita close --through 2026-01-31 --reason "January is reported"
    """
    with watching(folder, as_json) as pipeline:
        closed = pipeline.close(through, reason=reason, select=select)
    complain(warning_lines(closed["warnings"]))
    answer(as_json, closed, closure_lines(closed))


def reopen(
    first_day: Annotated[
        str, typer.Option("--from", metavar="PERIOD", help="The first day to reopen, or a key such as 2026-01.")
    ],
    reason: Reason,
    select: Select = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Lift a close from a day on.

    The next run publishes the corrections that were waiting. A table that --select names is reopened with all that
    reads it.

    \b
    Example:
      partita reopen --from 2026-01-01 --reason "the audit found an error"
    """
    with watching(folder, as_json) as pipeline:
        reopened = pipeline.reopen(first_day, reason=reason, select=select)
    answer(as_json, reopened, closure_lines(reopened))
