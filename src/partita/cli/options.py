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
OneDay = Annotated[str | None, typer.Option("--date", metavar="DAY", help="One day, as YYYY-MM-DD.")]
Start = Annotated[str | None, typer.Option("--start", metavar="DAY", help="The first day, as YYYY-MM-DD.")]
End = Annotated[str | None, typer.Option("--end", metavar="DAY", help="The last day, which is included.")]
Atomic = Annotated[bool, typer.Option("--atomic/--no-atomic", help="Publish nothing if any partition fails.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE", help="A source or a model.")]
TableDay = Annotated[
    str | None, typer.Argument(metavar="[DATE]", help="The day, as YYYY-MM-DD, of a partitioned table.")
]
OnBranch = Annotated[
    str | None, typer.Option("--branch", metavar="NAME", help="Work on this branch. Default: PARTITA_BRANCH, or main.")
]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded, and `history` shows it.")]
