"""`partita diff`."""

from pathlib import Path
from typing import Annotated

import typer

from partita.api import Pipeline
from partita.cli.options import HERE, AsJson, Folder, Select
from partita.cli.output import answer


def diff(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A branch, or a run's id or its start.")],
    select: Select = None,
    rows: Annotated[
        int | None,
        typer.Option(metavar="N", help="Sample rows for each table. Markdown and JSON have none without it."),
    ] = None,
    format_: Annotated[
        str | None,
        typer.Option("--format", metavar="text|markdown|html", help="Default: by the suffix of --output, else text."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write it there.")] = None,
    full_diff: Annotated[bool, typer.Option("--full-diff", help="Show every day and column.")] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 1 if a table changes.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show which rows and columns a branch changes, or a run changed.

    \b
    Examples:
      partita diff 48e6b919
      partita diff 48e6b919 --select daily_sales --rows 20
      partita diff fix/refunds --output diff.html
    """
    from partita.reports.diff_formats import format_of

    chosen = format_of(format_, output)
    is_printed = not (output or as_json)
    if is_printed and rows is None:
        rows = chosen.sample_rows
    found = Pipeline(folder).diff(name, select=select, rows=rows, format=format_, output=output, full_diff=full_diff)
    text = chosen.render(found, full_diff) if is_printed else f"Wrote {output and output.absolute()}"
    answer(as_json, found, [text.removesuffix("\n")], failed=exit_code and bool(found["tables"]))
