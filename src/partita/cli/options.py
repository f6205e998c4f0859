"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

HERE = Path()

Folder = Annotated[
    Path,
    typer.Option("--pipeline", envvar="PARTITA_PIPELINE", metavar="DIR", help="The folder that holds pipeline.yaml."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select",
        "-s",
        metavar="TABLE",
        help="Only this table. TABLE+ adds its dependants, +TABLE its inputs. May be repeated.",
    ),
]
KEYS = "a day such as 2026-01-10, or 2026-01-10T14+01:00, 2026-W02, 2026-01, 2026-Q1 or 2026"
OneDay = Annotated[str | None, typer.Option("--date", metavar="PERIOD", help=f"One period: {KEYS}.")]
Start = Annotated[str | None, typer.Option("--start", metavar="PERIOD", help=f"The first period: {KEYS}.")]
End = Annotated[str | None, typer.Option("--end", metavar="PERIOD", help="The last period, which is included.")]
Atomic = Annotated[bool, typer.Option("--atomic/--no-atomic", help="Publish nothing if any partition fails.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE", help="A source or a model.")]
TableDay = Annotated[str | None, typer.Argument(metavar="[DATE]", help=f"For a partitioned table: {KEYS}.")]
OnBranch = Annotated[
    str | None, typer.Option("--branch", metavar="NAME", help="Work on this branch. Default: PARTITA_BRANCH, or main.")
]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded, and `history` shows it.")]
